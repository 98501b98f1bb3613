# PyTorch's SVD, through the routine of cuSOLVER that each line of the input names. Its default is Jacobi's method.
for line in sys.stdin:
    driver, name, wanted, *shape = line.split()
    a = torch.randn(*map(int, shape), dtype={"f64": torch.float64, "c64": torch.complex128}[name], device="cuda")
    if wanted == "Values":
        print(seconds(lambda: torch.linalg.svdvals(a, driver=driver), samples=3))
    else:
        print(seconds(lambda: torch.linalg.svd(a, full_matrices=False, driver=driver), samples=3))
