"""The plot of how far each prior moves a fit."""

from __future__ import annotations

from os.path import commonprefix
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.report import listing
from dsi_pyro.diagnostics.plots import style
from dsi_pyro.diagnostics.plots.text import shorten

MEASURES = {
    "agreement": "adjusted Rand index with the unchanged fit",
    "mean_shift": "mean change in a slot's share of dialogues",
    "largest_shift": "largest change in a slot's share of dialogues",
    "difference_shift": "largest change in a group's difference from the others",
    "slots": "number of slots",
    "topics": "number of topics",
}
LABEL_WIDTH = 48


def measured(
    table: pd.DataFrame, shares: pd.DataFrame, differences: pd.DataFrame | None, measure: str, group: Any
) -> tuple[pd.Series, str]:
    """Return the numbers of a `Sensitivity` that its `plot` is asked for, and what they are."""
    known = [name for name in MEASURES if name in table]
    if group is not None:
        if differences is None:
            raise DSIError("there are no groups: give sensitivity a column as by")
        if (measure, str(group)) not in differences:
            names = listing(list(differences.columns.unique("group")), 30)
            raise DSIError(
                f"give a slot and one of the groups {names}, not {measure!r:.60} and {group!r:.60}"
            )
        label = f"share that set {shorten(measure)}: {shorten(str(group), 20)} less the other dialogues"
        return differences[measure, str(group)], label
    if measure in known:
        return table[measure], MEASURES[measure]
    if measure not in shares:
        raise DSIError(f"measure must be a slot, or one of {', '.join(known)}, not {measure!r:.60}")
    return shares[measure], f"share of dialogues that set {shorten(measure)}"


def plot_sensitivity(numbers: pd.Series, label: str, seed: str, ax: Axes | None) -> Axes:
    """Plot a number for each fit, of which the first is unchanged. `seed` names the rows of other seeds."""
    unchanged, by_seed, changed = (
        numbers.iloc[0],
        numbers.loc[seed],
        numbers.iloc[1:].drop(seed, level="prior"),
    )
    changed = changed.sort_values(key=lambda x: -abs(x - unchanged), kind="stable")
    ax = style.tall_canvas(ax, 1 + len(changed), width=8.0)
    ax.axvspan(
        by_seed.min(), by_seed.max(), color=style.ORANGE, alpha=0.2, linewidth=0, label="range of the seeds"
    )
    ax.axvline(unchanged, color=style.GREY, linewidth=1, label="unchanged")
    ax.plot(by_seed, [0] * len(by_seed), "o", color=style.ORANGE, markersize=4, label="another seed")
    style.intervals(ax, range(1, 1 + len(changed)), changed, unchanged, changed, label="one change")
    style.label_rows(ax, ["other seeds", *_labels(list(changed.index))])
    if label in (MEASURES["slots"], MEASURES["topics"]):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif label != MEASURES["agreement"]:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.use_sticky_edges = False
    style.legend(ax, outside=True)
    return style.finish(ax, "Each prior's effect, beside the seed's", label, grid="x")


def _labels(changes: list[tuple[str, str]]) -> list[str]:
    """Name each change. Those that would be cut before they differ lose their common start instead."""
    labels = [shorten(f"{prior}: {change}".removesuffix(": "), LABEL_WIDTH) for prior, change in changes]
    told_apart = []
    for label, (prior, change) in zip(labels, changes, strict=True):
        alike = {other for same, (_, other) in zip(labels, changes, strict=True) if same == label}
        shared = commonprefix(list(alike))  # noqa: RUF071 (these are no paths)
        start = shared.rfind(" ") + 1 if len(alike) > 1 else 0
        told_apart.append(shorten(f"{prior}: …{change[start:]}", LABEL_WIDTH) if start else label)
    return told_apart
