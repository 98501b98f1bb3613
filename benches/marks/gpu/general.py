# PyTorch's general eigenproblem, for each line of the input. It takes a batch one matrix at a time, so a part of one is timed.
for line in sys.stdin:
    name, count, order = line.split()
    sample = min(int(count), 2048 // int(order) + 1)
    dtype = {"f32": torch.float32, "f64": torch.float64, "c64": torch.complex128}[name]
    a = torch.randn(sample, int(order), int(order), dtype=dtype, device="cuda")
    print(seconds(lambda: torch.linalg.eig(a), samples=3) * int(count) / sample)
