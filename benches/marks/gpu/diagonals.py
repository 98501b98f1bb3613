# Copies of diagonals. Each line of the input is a count of matrices and their order.
for shape in sys.stdin:
    batch, order = map(int, shape.split())
    diagonal = torch.rand(batch, order, order, device="cuda").diagonal(dim1=-2, dim2=-1)
    values = torch.rand(batch, order, device="cuda")
    print(seconds(lambda: diagonal.copy_(values)), seconds(diagonal.contiguous))
