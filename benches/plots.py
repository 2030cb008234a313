"""Figures for the manual, which come out the same for the same numbers."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> Figure:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    return Figure(figsize=(width, height), layout="constrained")


def save(figure: Figure, path: Path) -> None:
    unsigned = {"Date": None, "Creator": None}
    figure.savefig(path, metadata=unsigned if path.suffix == ".svg" else None)
