"""Draws the ratio to the peer by call, type and size, from the output of `cargo bench --bench sweep`."""

import argparse
import math
import re
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.colors import LogNorm

FAMILIES = {"matrix": "One matrix", "batch": "Batches", "band": "Bands", "array": "Formulas", "real": "Real formulas"}
ELEMENTS = ["f32", "f64", "c128"]
ROW = re.compile(r"^(\w+) (\w+) (\w+) ([\dx]+) +[\d.]+ +[\d.]+ +([\d.]+)$", re.MULTILINE)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", type=Path)
parser.add_argument("picture", type=Path)
options = parser.parse_args()

# The ratios by family, then by call, then by element type and shape.
Column = tuple[int, tuple[int, ...]]
ratios: dict[str, dict[str, dict[Column, float]]] = defaultdict(lambda: defaultdict(dict))
for family, call, element, shape, ratio in ROW.findall(options.output.read_text()):
    ratios[family][call][ELEMENTS.index(element), tuple(map(int, shape.split("x")))] = max(float(ratio), 0.01)

layout = [["matrix", "array", "real"], ["matrix", "batch", "real"], ["matrix", "band", "real"]]
figure, panels = plt.subplot_mosaic(layout, figsize=(14, 10), width_ratios=[18, 15, 10], height_ratios=[23, 13, 4], layout="constrained")
for family, calls in ratios.items():
    axes, names = panels[family], sorted(calls)
    is_by_order = family in ("matrix", "batch", "band")
    size = (lambda shape: shape[-1]) if is_by_order else math.prod
    columns = sorted({column for row in calls.values() for column in row}, key=lambda column: (column[0], size(column[1])))
    cells = [[calls[name].get(column, math.nan) for column in columns] for name in names]
    image = axes.imshow(cells, cmap="RdBu", norm=LogNorm(1 / 8, 8), aspect="auto")
    labels = [f"{ELEMENTS[element]} {size(shape):,}" for element, shape in columns]
    axes.set_xticks(range(len(columns)), labels, rotation=90, fontsize=7)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_title(f"{FAMILIES[family]}, by {'order' if is_by_order else 'elements'}", fontsize=10)
bar = figure.colorbar(image, ax=list(panels.values()), label="times as fast as the peer", shrink=0.6)
bar.set_ticks([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8], labels=["1/8", "1/4", "1/2", "1", "2", "4", "8"])
bar.minorticks_off()
figure.savefig(options.picture, dpi=90)
