"""The one style. It is set on each Axes, so matplotlib's own settings stay as the user has them."""

from __future__ import annotations

from collections.abc import Sequence
from colorsys import hsv_to_rgb
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_hex
from matplotlib.text import Text

from dsi_pyro.diagnostics.plots.text import keep_literal

# The palette of Okabe and Ito, whose colours stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK = COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#000000",
)
# Fourteen more. They are less distinct, so each seven have a marker of their own.
_MORE_COLORS = (
    "332288 999933 882255 44AA99 AA4499 8C510A 66CC33 EE3377 225555 DDCC77 9988EE CC3311 117733 FFAABB"
)
PALETTE = (*COLORS, *(f"#{color}" for color in _MORE_COLORS.split()))
GREY, PALE = "#767676", "#D5D5D5"
MARKERS = ("o", "^", "s")
SMALL = 8.5
ROW_HEIGHT = 0.21
"""Inches for a row with a label."""
MOST_WRITTEN_CELLS = 400


def canvas(ax: Axes | None, width: float = 6.0, height: float = 3.6) -> Axes:
    """Return `ax`, or the Axes of a new figure of this size in inches."""
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def tall_canvas(ax: Axes | None, rows: float, width: float = 6.0, margin: float = 1.0) -> Axes:
    """Return a `canvas` with room for this many labelled rows."""
    return canvas(ax, width, margin + ROW_HEIGHT * max(rows, 5))


def look(series: int) -> dict[str, Any]:
    """Return the colour and the marker of a series. No two have one colour."""
    # Past the palette, steps of the golden ratio around the hues never meet.
    color = PALETTE[series] if series < len(PALETTE) else to_hex(hsv_to_rgb(series * 0.618034 % 1, 0.6, 0.7))
    return {"color": color, "marker": MARKERS[series // len(COLORS) % len(MARKERS)]}


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Label the rows 0, 1, ... from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def intervals(ax: Axes, rows: Any, centre: Any, low: Any, high: Any, **style: Any) -> None:
    """Draw a point on each row, with a line from `low` to `high`."""
    usual: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 4}
    style = usual | style
    ax.hlines(rows, low, high, color=style["color"], linewidth=1.4)
    ax.plot(centre, rows, linestyle="", **style)


def pooled(table: pd.DataFrame, shown: pd.Index) -> pd.DataFrame:
    """Return the rows that are shown, then the sum of any others."""
    others = table.drop(shown)
    pooled = [others.sum().to_frame(f"({len(others)} more)").T] if len(others) else []
    return pd.concat([table.loc[shown], *pooled])


def heat_map(ax: Axes, table: pd.DataFrame, gamma: float = 1.0) -> None:
    """Shade a table of shares, with a colour bar or, if small, its figures. A `gamma` under 1 darkens it."""
    shares, norm = table.to_numpy(), PowerNorm(gamma, 0, 1)
    image = ax.imshow(shares, cmap="Blues", norm=norm, aspect="auto", interpolation="nearest")
    label_rows(ax, list(table.index))
    ax.set_xticks(range(table.shape[1]), table.columns, rotation=55, ha="right", rotation_mode="anchor")
    ax.set_xticks(np.arange(1, table.shape[1]) - 0.5, minor=True)
    ax.set_yticks(np.arange(1, table.shape[0]) - 0.5, minor=True)
    ax.tick_params(which="minor", length=0)
    ax.grid(which="minor", color=PALE, linewidth=0.4)
    if shares.size <= MOST_WRITTEN_CELLS:
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            ink = "white" if norm(share) > 0.6 else BLACK
            written = f"{share:.2f}".lstrip("0").removesuffix(".00")
            ax.text(column, row, written, ha="center", va="center", color=ink, size=SMALL - 1)
    else:
        bar = ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.02, aspect=30)
        bar.ax.tick_params(labelsize=SMALL)


def legend(ax: Axes, *entries: Any, outside: bool = False, **options: Any) -> None:
    """Add a legend, within the Axes or to their right."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if outside else {}
    ax.legend(*entries, frameon=False, fontsize=SMALL, title_fontsize=SMALL, **place | options)


def finish(ax: Axes, title: str, xlabel: str = "", ylabel: str = "", grid: Any = None) -> Axes:
    """Label and style the Axes. Every plot ends with this, which also keeps its text literal."""
    ax.set_title(title, loc="left", size=SMALL + 1.5, weight="bold")
    ax.set_xlabel(xlabel, size=SMALL + 0.5)
    ax.set_ylabel(ylabel, size=SMALL + 0.5)
    ax.tick_params(labelsize=SMALL, color=GREY)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    if grid:
        ax.grid(axis=grid, color=PALE, linewidth=0.5)
        ax.set_axisbelow(True)
    keep_literal(ax.findobj(Text))
    return ax
