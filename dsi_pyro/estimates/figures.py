"""The plots of shares."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics.plots import style
from dsi_pyro.diagnostics.plots.text import shorten, shorten_name

SHOWN_ROWS, SHOWN_BY_GROUP, SHOWN_LINES = 40, 15, 5
SIDE_BY_SIDE = 4
"""With more groups than this, or periods, the groups go along the x axis."""
MOST_TICKS = 24
SHARE = "share of dialogues"


def plot_shares(
    table: pd.DataFrame,
    level: float,
    by: str,
    new: pd.DataFrame | None,
    slots: Sequence[str] | None,
    ax: Axes | None,
) -> Axes:
    """Plot a `Prevalence.table`, as `Prevalence.plot` describes."""
    groups = list(table.group.unique()) if by else [""]
    across = len(groups) > SIDE_BY_SIDE or (new is not None and len(groups) > 1)
    most = SHOWN_LINES if across else SHOWN_BY_GROUP if len(groups) > 1 else SHOWN_ROWS
    rows = _chosen(table, new, slots, most)
    corrected = {bool(row.corrected.iloc[0]) for row in rows}
    labels = [_label(row.iloc[0], marked=len(corrected) > 1) for row in rows]
    what = "Shares corrected by labels" if True in corrected else "Shares that the model finds"
    title = f"{what}{f', by {shorten(by, 20)}' * bool(by)}, with {level:.0%} intervals"
    note = "\n* not corrected: what the model finds" * (len(corrected) > 1)
    if across:
        ax = _across_groups(rows, labels, groups, new is not None, ax)
        return style.finish(ax, title, shorten(by) + note, SHARE, grid="y")
    ax = style.tall_canvas(ax, len(rows) * max(1, 0.6 * len(groups)), width=7.5)
    places, entries = np.arange(len(rows)), []
    for number, offset in enumerate(_offsets(len(groups))):
        own = pd.DataFrame([row.iloc[number] for row in rows])
        style.intervals(ax, places + offset, own.share, own.low, own.high, **style.look(number))
        entries.append((ax.lines[-1], shorten(groups[number], 20) or "estimate"))
    if True in corrected and len(groups) == 1:
        (crosses,) = ax.plot(
            own.found / own.dialogues, places, "x", color=style.RED, markersize=4, clip_on=False
        )
        entries.append((crosses, "the model alone"))
    if len(entries) > 1:  # given explicitly, or a name that begins with an underscore would be left out
        style.legend(ax, *zip(*entries, strict=True), outside=True)
    style.label_rows(ax, labels)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return style.finish(ax, title, SHARE + note, grid="x")


def _chosen(
    table: pd.DataFrame, new: pd.DataFrame | None, slots: Sequence[str] | None, most: int
) -> list[pd.DataFrame]:
    """Return the part of the table for each slot or value to show."""
    keys = [key for key in ("slot", "value") if key in table]
    if slots is not None:
        slots = [slots] if isinstance(slots, str) else slots
        if unknown := set(slots) - set(table.slot):
            raise DSIError(f"the table has no slot {min(unknown)!r:.60}")
        table, most = table[table.slot.isin(slots)], max(most, len(slots))
    if table.empty:
        raise DSIError("there are no shares to plot")
    fresh = (
        set()
        if new is None
        else {(slot, value)[: 1 + bool(value)] for slot, value in zip(new.slot, new.value, strict=True)}
    )

    def interest(row: pd.DataFrame) -> tuple[float, ...]:
        if "difference" not in row:
            return bool(row.corrected.iloc[0]), row.share.max()
        # Among intervals that hold 0, the margin would favour rare slots, whose intervals are narrow.
        margin = max(0, np.maximum(row.difference_low, -row.difference_high).max())
        return tuple(row[keys].iloc[0]) in fresh, margin, row.difference.abs().max()

    return sorted((row for _, row in table.groupby(keys, sort=False)), key=interest, reverse=True)[:most]


def _across_groups(
    rows: list[pd.DataFrame], labels: list[str], groups: list[str], in_time: bool, ax: Axes | None
) -> Axes:
    ax, places, lines = style.canvas(ax, 9.0, 4.2), np.arange(len(groups)), []
    for number, (row, offset) in enumerate(zip(rows, _offsets(len(rows)), strict=True)):
        look = style.look(number)
        if in_time:
            ax.fill_between(places, row.low, row.high, color=look["color"], alpha=0.18, linewidth=0)
            lines += ax.plot(places, row.share, markersize=3, linewidth=1.2, **look)
        else:
            ax.vlines(places + offset, row.low, row.high, color=look["color"], linewidth=1.2)
            lines += ax.plot(places + offset, row.share, markersize=3, linestyle="", **look)
    step = -(-len(groups) // MOST_TICKS)
    names = [shorten(group, 16) for group in groups[::step]]
    ax.set_xticks(places[::step], names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, lines, labels, outside=True)
    return ax


def _offsets(series: int) -> np.ndarray:
    return 0.7 * (np.arange(series) - (series - 1) / 2) / series


def _label(row: pd.Series, marked: bool) -> str:
    name = (
        f"{shorten_name(row.suggestion, 22)} ({row.slot})" if row.suggestion else shorten_name(row.slot, 28)
    )
    value = f" = {shorten(row['value'], 18)}" if "value" in row else ""
    return name + value + " *" * (marked and not row.corrected)
