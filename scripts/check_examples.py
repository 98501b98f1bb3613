"""Runs the built examples as a user would, and checks their output against NumPy."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


def run(program: Path, *arguments: object, succeeds: bool = True) -> str:
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)
    output = result.stdout + result.stderr
    assert result.returncode == (0 if succeeds else 1), output
    return output


def check_halved(program: Path, model: Path, output: Path) -> str:
    """Both formats must equal NumPy's astype, bit for bit. Returns the report for f16."""
    before = load_file(model)
    for flags, narrow in [(["--bf16"], ml_dtypes.bfloat16), ([], np.float16)]:
        report = run(program, model, output, *flags)
        after = load_file(output)
        assert after.keys() == before.keys()
        for name, tensor in before.items():
            with np.errstate(over="ignore"):
                expected = tensor.astype(narrow) if tensor.dtype in (np.float32, np.float64) else tensor
            got = after[name]
            assert (got.dtype, got.shape, got.tobytes()) == (expected.dtype, expected.shape, expected.tobytes()), name
        with safe_open(model, "np") as old, safe_open(output, "np") as new:
            assert old.metadata() == new.metadata()
    return report


def check_halve_weights(program: Path, folder: Path) -> None:
    model, output = folder / "in.safetensors", folder / "out.safetensors"
    weights = np.random.default_rng(0).normal(size=(300, 7))
    tensors = {
        "single": weights.astype(np.float32),
        "double": weights,
        "half": weights.astype(np.float16),
        "large": np.array([1e6, -7e4, 1e-30], np.float32),
        "scalar": np.array(0.1, np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "positions": np.arange(5),
    }
    save_file(tensors, model, metadata={"format": "pt"})
    assert "2 values overflowed, and 1 were flushed" in check_halved(program, model, output)

    run(program, model, output, "--int8")
    stored, single = load_file(output), tensors["single"]
    scales = np.abs(single).max(axis=1) / np.float32(127)
    for name in "single", "double":
        assert np.array_equal(stored[f"{name}.scale"], scales)
        assert np.array_equal(stored[name], np.rint(single / scales[:, None]).astype(np.int8))
    assert stored["large"].dtype == np.float16

    written = output.read_bytes()
    (folder / "taken").mkdir()
    run(program, model, folder / "taken", succeeds=False)
    model.write_bytes(model.read_bytes()[:-1])
    run(program, model, output, succeeds=False)
    assert output.read_bytes() == written
    assert {path.name for path in folder.iterdir()} == {model.name, output.name, "taken"}


def norms(program: Path, a: Path, b: Path) -> list[float]:
    return [float(norm) for norm in re.findall(r"norm ([\d.]+)", run(program, a, b))]


def check_least_squares(program: Path, folder: Path) -> None:
    def matrix_market(name: str, matrix: np.ndarray) -> Path:
        header = "%%MatrixMarket matrix array real general\n{} {}".format(*matrix.shape)
        np.savetxt(folder / name, matrix.ravel(order="F"), header=header, comments="")
        return folder / name

    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(60, 9)), rng.normal(size=(60, 1))
    x = np.linalg.lstsq(a, b)[0]
    rhs = matrix_market("b.mtx", b)
    got = norms(program, matrix_market("a.mtx", a), rhs)
    assert np.allclose(got, [np.linalg.norm(b - a @ x), np.linalg.norm(x)], rtol=0, atol=[1e-9, 1e-4]), got
    assert "column 9" in run(program, matrix_market("a.mtx", np.c_[a, a[:, 0]]), rhs, succeeds=False)
    assert "59 rows" in run(program, matrix_market("a.mtx", a[1:]), rhs, succeeds=False)


def check_spectra(programs: Path, model: Path, rank: int) -> None:
    """The shares of variance and the errors of compression must be those of NumPy's singular values."""
    matrices = {name: tensor.astype(float) for name, tensor in load_file(model).items() if tensor.ndim == 2}
    words = matrices["embeddings.word_embeddings.weight"]
    squares = np.linalg.svdvals(words - words.mean(axis=0)) ** 2
    shares = re.findall(r"([\d.]+)% of the variance", run(programs / "principal_components", model))
    assert np.allclose(np.array(shares, float), 100 * squares[:16] / squares.sum(), rtol=0, atol=1e-3), shares

    errors = re.findall(r"(\S+) .* error ([\d.]+)", run(programs / "compress_weights", model, "--rank", rank))
    assert errors
    for name, error in errors:
        values = np.linalg.svdvals(matrices[name])
        assert abs(float(error) - np.linalg.norm(values[rank:]) / np.linalg.norm(values)) < 1e-4, name


def small_model(path: Path) -> Path:
    rng = np.random.default_rng(2)
    words = rng.normal(size=(900, 120)) * 0.9 ** np.arange(120) + 3
    matrices = {"embeddings.word_embeddings.weight": words, "dense": rng.normal(size=(100, 300)), "thin": np.ones((2, 9))}
    save_file({name: matrix.astype(np.float32) for name, matrix in matrices.items()}, path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with the built examples")
    parser.add_argument("--matrices", type=Path, help="a folder with illc1033.mtx and illc1033_rhs1.mtx")
    parser.add_argument("--model", type=Path, help="the safetensors file of a BERT model, to halve and analyse as well")
    options = parser.parse_args()
    programs = options.programs.resolve()

    fits = ["gaussian_process", "logistic_regression", "streamed_regression", "kalman_tracks", "kriging"]
    for example in ["tour", "doctor", *fits, "point_normals", "align_points", "regulator", "dynamic_modes", "interior_point", "heat", "k_means", "spin_chain"]:
        print(run(programs / example))
    print(run(programs / "kriging", "--sites", 3000, "--memory-limit", 16))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        check_halve_weights(programs / "halve_weights", folder)
        check_least_squares(programs / "least_squares", folder)
        check_spectra(programs, small_model(folder / "small.safetensors"), rank=8)
        if options.model:
            check_spectra(programs, options.model, rank=64)
            print(check_halved(programs / "halve_weights", options.model, folder / "model.safetensors"))
    if options.matrices:
        got = norms(programs / "least_squares", options.matrices / "illc1033.mtx", options.matrices / "illc1033_rhs1.mtx")
        assert got == [0.7521578687, 10302.3152], got
        print("illc1033: residual and solution norms", got)
    print("The examples agree with NumPy.")


if __name__ == "__main__":
    main()
