# PyTorch's LDLᴴ in f64, for the order in each line of the input.
for line in sys.stdin:
    a = torch.randn(int(line), int(line), dtype=torch.float64, device="cuda")
    print(seconds(lambda: torch.linalg.ldl_factor_ex(a), samples=3))
