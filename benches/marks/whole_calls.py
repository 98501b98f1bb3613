# Times the call that each line of the input names, as whole_calls.rs does.


def work(call: str, count: int, rows: int, order: int) -> Callable[[], object]:
    def draw(*shape: int) -> torch.Tensor:
        return torch.rand((count,) * (count > 1) + shape, dtype=torch.float64, device=sys.argv[1]) * 2 - 1

    a, x = draw(rows, order), draw(order, 1)
    if call == "Gram":
        return lambda: a.mT @ a
    if call == "Cholesky":
        a = a.tril() + a.tril(-1).mT
        a.diagonal(dim1=-2, dim2=-1).fill_(order + 1)
        return lambda: torch.cholesky_solve(x, torch.linalg.cholesky_ex(a).L)
    if call == "KeptLu":
        factors = torch.linalg.lu_factor(a)
        return lambda: torch.linalg.lu_solve(*factors, x)
    b = a.clone()
    return {
        "Matmul": lambda: a @ b,
        "Matvec": lambda: a @ x,
        "Lu": lambda: torch.linalg.solve_ex(a, x),
        "Inverse": lambda: torch.linalg.inv_ex(a),
    }[call]


for line in sys.stdin:
    call, *sizes = line.split()
    print(seconds(work(call, *map(int, sizes)), samples=5))
