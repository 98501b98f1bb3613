"""Passes arrays through the extension: NumPy's, with --jax JAX's, and with --torch PyTorch's on a GPU."""

import argparse
import sys
from collections.abc import Callable

import accel
import numpy as np


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except (ValueError, BufferError) as error:
        return str(error)
    raise AssertionError("the call has succeeded")


def with_numpy() -> None:
    x = np.random.default_rng(0).normal(size=(300, 300))
    given, b = x @ x.T + np.eye(300), np.broadcast_to(1.0, 300)
    a = given.copy()
    references = sys.getrefcount(a)

    result = accel.cholesky(a)
    factor = np.from_dlpack(result)
    assert factor.ctypes.data == a.ctypes.data and np.allclose(factor, np.linalg.cholesky(given))
    assert np.allclose(np.from_dlpack(accel.cholesky_solve(factor, b)), np.linalg.solve(given, b))
    assert "once" in refusal(lambda: np.from_dlpack(result))
    del factor

    # Every way of letting go of a tensor must release the array.
    a[...] = given
    accel.cholesky(a).__dlpack__(max_version=(1, 0))
    a[...] = given
    accel.cholesky(a).__dlpack__()
    a[...] = -given
    assert "not positive definite" in refusal(lambda: accel.cholesky(a))
    assert "not f64" in refusal(lambda: accel.cholesky(a.view(np.int64)))
    a.flags.writeable = False
    assert "read-only" in refusal(lambda: accel.cholesky(a))
    assert sys.getrefcount(a) == references
    print("NumPy's array was factored in its own memory.")


def with_jax() -> None:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    x = np.random.default_rng(1).normal(size=(50, 50))
    a, b = jnp.asarray(x @ x.T + np.eye(50)), jnp.ones(50)
    solution = jnp.from_dlpack(accel.cholesky_solve(jnp.linalg.cholesky(a), b))
    assert np.allclose(solution, np.linalg.solve(a, b))
    assert "read-only" in refusal(lambda: accel.cholesky(a))
    print("JAX's arrays were read in their own memory, and it took the result.")


def with_torch() -> None:
    import torch

    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(8192, 8192, dtype=torch.float64, device="cuda")
        for _ in range(3):
            # The product is still queued when the extension is called.
            a = torch.addmm(torch.eye(8192, dtype=x.dtype, device="cuda"), x, x.T)
            factor = torch.from_dlpack(accel.cholesky(a))
            assert factor.data_ptr() == a.data_ptr()
            solution = torch.from_dlpack(accel.cholesky_solve(factor, x[0]))
            assert torch.allclose(x @ (x.T @ solution) + solution, x[0], rtol=0, atol=1e-8)
    held = torch.cuda.memory_allocated() - before
    del x, a, factor, solution
    assert held - (torch.cuda.memory_allocated() - before) >= 2 * 8 * 8192**2
    print("PyTorch's tensor was factored in its own memory.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", action="store_true")
    parser.add_argument("--torch", action="store_true")
    options = parser.parse_args()
    with_numpy()
    if options.jax:
        with_jax()
    if options.torch:
        with_torch()
