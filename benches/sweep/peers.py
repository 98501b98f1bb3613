"""Times the case that each line of the input names. The argument is "numpy" or a device of PyTorch's, and a number of threads."""

import functools
import math
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

PEER, THREADS = sys.argv[1].split()
ON_GPU, WITH_TORCH = PEER == "cuda", PEER != "numpy"
os.environ["OPENBLAS_NUM_THREADS"] = THREADS

import numpy as np

if WITH_TORCH:
    import torch

    torch.set_num_threads(int(THREADS))
else:
    import scipy.linalg as sl
    import scipy.special as special

# Each call in NumPy or SciPy, and then in PyTorch if it has one. `xp` is NumPy or PyTorch, and `la` its `linalg`.
CALLS: dict[str, tuple[str, ...]] = {
    "matmul": ("a @ b",) * 2,
    "matrix_times_vector": ("a @ x",) * 2,
    "vector_times_matrix": ("x @ a",) * 2,
    "gram": ("tall.T @ tall",) * 2,
    "triangular_solve": ("sl.solve_triangular(h, b, lower=True, check_finite=False)", "la.solve_triangular(h, b, upper=False)"),
    "triangular_solve_vector": ("sl.solve_triangular(h, x, lower=True, check_finite=False)", "la.solve_triangular(h, column, upper=False)"),
    "lu": ("sl.lu_factor(a, check_finite=False)", "la.lu_factor_ex(a)"),
    "solve": ("la.solve(a, column)",) * 2,
    "kept_lu_solve": ("sl.lu_solve(lu, x, check_finite=False)", "la.lu_solve(*lu, column)"),
    "inverse": ("la.inv(a)",) * 2,
    "det": ("la.det(a)",) * 2,
    "ln_det": ("la.slogdet(a)",) * 2,
    "rcond": ("sl.get_lapack_funcs('gecon', [a])(lu[0], la.norm(a, 1))",),
    "cholesky": ("la.cholesky(h)",) * 2,
    "kept_cholesky_solve": ("sl.cho_solve((l, True), x, check_finite=False)", "torch.cholesky_solve(column, l)"),
    "cholesky_inverse": ("sl.get_lapack_funcs('potri', [l])(l, lower=True)", "torch.cholesky_inverse(l)"),
    "cholesky_update": ("sl.qr_insert(eye, l.T, x, len(x), check_finite=False)",),
    "pivoted_cholesky": ("sl.get_lapack_funcs('pstrf', [h])(h, lower=True)",),
    "ldl": ("sl.get_lapack_funcs('hetrf' if a.dtype.kind == 'c' else 'sytrf', [a])(a, lower=True, lwork=64 * len(a))", "la.ldl_factor_ex(a, hermitian=True)"),
    "pivoted_qr": ("sl.qr(a, mode='raw', pivoting=True, check_finite=False)",),
    "tridiagonal_solve": ("sl.get_lapack_funcs('gtsv', [a])(b[1:], a, b[:-1], x)",),
    "band_solve": ("sl.solve_banded((5, 5), packed, x, check_finite=False)",),
    "band_cholesky_solve": ("sl.solveh_banded(packed[5:], x, lower=True, check_finite=False)",),
    "tridiagonal_eigh": ("sl.eigh_tridiagonal(a, b[1:], check_finite=False)",),
    "qr_r": ("la.qr(a, mode='r')",) * 2,
    "thin_q": ("la.qr(tall)",) * 2,
    "lstsq": ("la.lstsq(tall, y)", "la.lstsq(tall, y[:, None])"),
    "eigenvalues": ("la.eigvalsh(h)",) * 2,
    "eigh": ("la.eigh(h)",) * 2,
    "largest_eigenpairs": ("sl.eigh(h, subset_by_index=[len(h) - 3, len(h) - 1], check_finite=False)",),
    "generalized_eigh": ("sl.eigh(a, h, check_finite=False)",),
    "singular_values": ("la.svdvals(a)",) * 2,
    "svd": ("la.svd(a)",) * 2,
    "pseudo_inverse": ("la.pinv(a)",) * 2,
    "polar": ("sl.polar(a)",),
    "matrix_exp": ("sl.expm(slow)", "la.matrix_exp(slow)"),
    "general_eigenvalues": ("la.eigvals(a)",) * 2,
    "eig": ("la.eig(a)",) * 2,
    "schur": ("sl.schur(a, check_finite=False)",),
    "ordered_schur": ("sl.schur(a, sort='lhp', check_finite=False)",),
    "sylvester": ("sl.solve_sylvester(shifted, slow, b)",),
    "lyapunov": ("sl.solve_continuous_lyapunov(shifted, h)",),
    "discrete_lyapunov": ("sl.solve_discrete_lyapunov(shifted, h)",),
    "matrix_sqrt": ("sl.sqrtm(shifted)",),
    "matrix_ln": ("sl.logm(shifted)",),
    "matrix_power": ("la.matrix_power(slow, 11)",) * 2,
    "conjugate_gradients": ("conjugate_gradients(a, x)",) * 2,
    "one_norm": ("la.norm(a, 1)", "la.norm(a, 1).item()"),
    "frobenius_norm": ("la.norm(a)", "la.norm(a).item()"),
    "trace": ("a.trace()", "a.trace().item()"),
    "diagonal": ("a.diagonal().copy()", "a.diagonal().clone()"),
    "triangle": ("xp.tril(a)",) * 2,
    "matvec": ("np.matvec(a, x)", "a @ column"),
    "add": ("a + b",) * 2,
    "scaled_sum": ("2 * a + b",) * 2,
    "multiply": ("a * b",) * 2,
    "divide": ("a / b",) * 2,
    "subtract_row": ("a - x",) * 2,
    "abs": ("abs(a)",) * 2,
    "exp": ("xp.exp(a)",) * 2,
    "sin": ("xp.sin(a)",) * 2,
    "cos": ("xp.cos(a)",) * 2,
    "tanh": ("xp.tanh(a)",) * 2,
    "sum": ("a.sum()", "a.sum().item()"),
    "sum_down": ("a.sum(0)",) * 2,
    "sum_across": ("a.sum(1)",) * 2,
    "mean_down": ("a.mean(0)",) * 2,
    "var": ("a.var()", "a.var().item()"),
    "std_down": ("a.std(0)",) * 2,
    "norm": ("la.norm(a)", "la.norm(a).item()"),
    "norm_across": ("la.norm(a, axis=1)",) * 2,
    "cumsum_across": ("a.cumsum(1)",) * 2,
    "vecdot": ("la.vecdot(a, b)",) * 2,
    "select_rows": ("a.take(rows, 0)", "a.index_select(0, rows)"),
    "concatenate": ("xp.concatenate([a, b])",) * 2,
    "sqrt": ("xp.sqrt(u)",) * 2,
    "ln": ("xp.log(u)",) * 2,
    "log10": ("xp.log10(u)",) * 2,
    "ln_1p": ("xp.log1p(u)",) * 2,
    "exp_m1": ("xp.expm1(a)",) * 2,
    "tan": ("xp.tan(a)",) * 2,
    "sinh": ("xp.sinh(a)",) * 2,
    "asin": ("xp.asin(u)",) * 2,
    "atan": ("xp.atan(a)",) * 2,
    "atan2": ("xp.atan2(a, u)",) * 2,
    "hypot": ("xp.hypot(a, u)",) * 2,
    "powf": ("u ** a",) * 2,
    "erf": ("special.erf(a)", "a.erf()"),
    "floor": ("xp.floor(a)",) * 2,
    "clamp": ("a.clip(-1, 1)",) * 2,
    "if_else": ("xp.where(a > 0, a, u)",) * 2,
    "count": ("np.count_nonzero(a > 0)", "torch.count_nonzero(a > 0).item()"),
    "max": ("a.max()", "a.max().item()"),
    "min_across": ("a.min(1)", "a.amin(1)"),
    "argmax": ("a.argmax()", "a.argmax().item()"),
    "argmin_across": ("a.argmin(1)",) * 2,
    "ln_sum_exp_across": ("special.logsumexp(a, 1)", "a.logsumexp(1)"),
    "softmax_across": ("special.softmax(a, 1)", "a.softmax(1)"),
    "sort_across": ("np.sort(a, 1, stable=True)", "a.sort(dim=1, stable=True)"),
    "argsort_across": ("np.argsort(a, 1, stable=True)", "a.argsort(dim=1, stable=True)"),
    "top_k_across": ("top_k(a, 8)", "a.topk(8)"),
    "median_down": ("np.median(a, 0)", "a.median(0)"),
    "take_along": ("np.take_along_axis(a, places, 1)", "a.gather(1, places)"),
    "index_add": ("np.add.at(b, labels, a)", "b.index_add_(0, labels, a)"),
    "index_assign": ("b.__setitem__(rows, a)", "b.index_copy_(0, rows, a)"),
    "masked_select": ("a[u > 0.5]",) * 2,
    "flatnonzero": ("np.flatnonzero(u > 0.5)", "(u > 0.5).ravel().nonzero()"),
    "einsum_chain": ("np.einsum('nij,njk,nlk->nil', a, b, h, optimize=True)", "torch.einsum('nij,njk,nlk->nil', a, b, h)"),
    "einsum_reduction": ("xp.einsum('nij,nj->i', a, x)",) * 2,
    "tensordot": ("xp.tensordot(a, b, ([0, 2], [0, 1]))",) * 2,
    "to_half": ("a.astype('f2')", "a.half()"),
    "random_uniform": ("generator.random(a.shape, a.dtype)", "torch.rand_like(a)"),
    "random_normal": ("generator.standard_normal(a.shape, a.dtype)", "torch.randn_like(a)"),
}


def conjugate_gradients(a: Any, b: Any) -> Any:
    x, r, p, squares = b * 1, b * 1, b * 1, (b @ b).item()
    for _ in range(1, min(len(b), 51)):
        image = a @ p
        step, old = squares / ((p @ image).item() or 1), squares or 1
        x += step * p
        r -= step * image
        squares = (r @ r).item()
        p = r + squares / old * p
    return x


def top_k(a: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k greatest of each row in descending order, and their places."""
    places = np.argpartition(a, -k)[:, -k:]
    places = np.take_along_axis(places, np.argsort(-np.take_along_axis(a, places, 1)), 1)
    return np.take_along_axis(a, places, 1), places


@functools.lru_cache(maxsize=16)
def operand(name: str, element: str, shape: tuple[int, ...], column_major: bool) -> Any:
    """The operand that the calls know by this name, with values like those of calls.rs."""
    generator, dtype, n = np.random.default_rng(list(name.encode())), {"f32": "f4", "f64": "f8", "c128": "c16"}[element], shape[-1]
    other = functools.partial(operand, element=element, shape=shape, column_major=column_major)

    def placed(array: np.ndarray) -> Any:
        array = array.mT.copy().mT if column_major and array.ndim > 1 else array
        return torch.from_numpy(array).to(PEER) if WITH_TORCH else array

    def draw(*sizes: int) -> Any:
        parts = generator.standard_normal((*sizes, 1 + (dtype == "c16")))
        return placed((parts.view(dtype) / math.sqrt(2) if dtype == "c16" else parts.astype(dtype))[..., 0])

    def definite() -> Any:
        if len(shape) == 2:
            product = other("tall").conj().T @ other("tall")
        else:
            product = (other("a") + other("a").conj().mT) / 2 + placed(4 * n * np.eye(n, dtype=dtype))
        return placed(np.ascontiguousarray(product.cpu() if WITH_TORCH else product))

    return {
        "a": lambda: draw(*shape),
        "b": lambda: draw(*shape),
        "u": lambda: placed(generator.random(shape, dtype)),
        "x": lambda: draw(*shape[:-2], n),
        "y": lambda: draw(3 * n),
        "column": lambda: other("x")[..., None],
        "rows": lambda: placed(np.arange(shape[0]) * 7919 % shape[0]),
        "labels": lambda: other("rows") % 20,
        "places": lambda: other("u").argsort(1),
        "tall": lambda: draw(3 * n, n) if len(shape) == 2 else other("a"),
        "slow": lambda: other("a") / math.sqrt(n),
        "shifted": lambda: other("slow") + placed(3 * np.eye(n, dtype=dtype)),
        "eye": lambda: placed(np.eye(n, dtype=dtype)),
        "packed": lambda: placed(np.where(np.arange(11)[:, None] == 5, 30, draw(11, n))),
        "h": definite,
        "lu": lambda: (la if WITH_TORCH else sl).lu_factor(other("a")),
        "l": lambda: la.cholesky(other("h")) if WITH_TORCH else np.asfortranarray(la.cholesky(other("h"))),
    }[name]()


def work(form: str, element: str, shape: tuple[int, ...], column_major: bool) -> Callable[[], object]:
    names = set(compile(form, "<call>", "eval").co_names) & {"a", "b", "u", "x", "y", "column", "rows", "labels", "places", "tall", "slow", "shifted", "eye", "packed", "h", "lu", "l"}
    return eval(f"lambda: {form}", globals() | {name: operand(name, element, shape, column_major) for name in names})


def seconds(work: Callable[[], object]) -> float:
    """The seconds of a call, as main.rs finds them."""
    repeat = functools.partial(mean_seconds, work)
    first = repeat(1)
    once = first if first > 0.3 and not ON_GPU else repeat(1)
    return once if once > 0.1 else min(repeat(math.ceil(0.0005 / once)) for _ in range(5 if once < 0.003 else 2))


xp = torch if WITH_TORCH else np
la, generator = xp.linalg, np.random.default_rng(0)
np.seterr(all="ignore")
warnings.simplefilter("ignore")
for line in sys.stdin:
    _, call, element, size = line.split()
    shape, forms = tuple(map(int, size.split("x"))), CALLS[call][WITH_TORCH:]
    print(min(seconds(work(forms[0], element, shape, column_major)) for column_major in (False, True)) if forms else math.inf)
