"""Draws the ratio to PyTorch against order, from the output of `cargo bench -- /sweep`."""

import argparse
import re
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

DEVICES = {"gpu": "GPU", "cpu": "CPU"}
CALLS = {"Lu": "LU", "Cholesky": "Cholesky"}
ROW = re.compile(r"^([cg]pu)/sweep (\w+) (\d+)×(\d+)×\4, .* ([\d.]+)$", re.MULTILINE)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", type=Path)
parser.add_argument("picture", type=Path)
options = parser.parse_args()

# The ratio of the slower layout, by device and call, then by the size of the batch, then by order.
ratios: dict[tuple[str, str], dict[int, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
for device, call, count, order, ratio in ROW.findall(options.output.read_text()):
    line = ratios[device, call][int(count)]
    line[int(order)] = min(float(ratio), line.get(int(order), float("inf")))

figure, panels = plt.subplots(1, len(ratios), figsize=(11, 3.2), sharey=True, squeeze=False, layout="constrained")
for axes, ((device, call), lines) in zip(panels[0], ratios.items()):
    for count, line in lines.items():
        axes.loglog(list(line), list(line.values()), ".-", label=f"batch of {count:,}")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(title=f"{DEVICES[device]}: {CALLS[call]} and solve", xlabel="order")
    axes.set_xticks([2, 8, 32, 128, 512, 4096], labels=["2", "8", "32", "128", "512", "4096"])
    axes.xaxis.minorticks_off()
panels[0][0].set(ylabel="times as fast as PyTorch")
figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside upper right", ncols=4, frameon=False)
figure.savefig(options.picture, dpi=110)
