# Each line of the input has an element type, a call, and the shape of each operand. `labels` are those of tensors.rs.
for line in sys.stdin:
    element, call, *shapes = line.strip().split(";")
    x = [torch.randn(eval(shape), dtype=getattr(torch, element), device="cuda") for shape in shapes]
    if "labels" in call:
        labels = (torch.rand(len(x[1]), device="cuda") * len(x[0])).long() % len(x[0])
    torch.use_deterministic_algorithms("index_add" in call)
    print(seconds(eval(f"lambda: {call}"), samples=3))
    del x
    torch.cuda.empty_cache()
