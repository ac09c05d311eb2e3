"""What the slots hold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics import value_intervals
from dsi_pyro.diagnostics.inputs import merged_slots
from dsi_pyro.diagnostics.plots.inputs import slot_label
from dsi_pyro.diagnostics.plots.style import PALE, finish, intervals, label_rows, tall_canvas
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.fitting.fit import Fit

SHOWN_SLOTS = 5
SOURCES = {"guide": "from the guide", "counts": "from the mentions"}


def values(
    fit: Fit,
    slots: Sequence[str] | str | None = None,
    *,
    top: int = 5,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot some slots' likeliest values, with the intervals of `value_intervals`.

    Parameters
    ----------
    fit : Fit
    slots : sequence of str, optional
        Names or ids. By default, the first five that are kept. Slots with one name are drawn as one.
    top : int
        The values to show for each.
    level : float
    ax : Axes, optional
    """
    schema = fit.schema
    merged = {parts[0].id: parts for parts in merged_slots(schema, slots)}
    shown = list(merged)[: SHOWN_SLOTS if slots is None else None]
    table = value_intervals(fit, slots=shown, top=top, level=level)
    if table.empty:
        raise DSIError("there are no slots with values to plot: pass the ids of some")
    labels: list[str] = []
    headings = []
    for slot, rows in table.groupby("slot", sort=False):
        headings.append(len(labels))
        labels += [slot_label(schema, *merged[str(slot)]), *(shorten(value, 28) for value in rows.value)]
    ax = tall_canvas(ax, 0.85 * len(labels), width=4.7)
    intervals(ax, np.delete(np.arange(len(labels)), headings), table.probability, table.low, table.high)
    label_rows(ax, labels)
    for row in headings:
        ax.get_yticklabels()[row].set_fontweight("bold")
        ax.axhspan(row - 0.4, row + 0.4, color=PALE, alpha=0.45, linewidth=0)
    ax.set_xlim(left=0)
    xlabel = f"probability, with {level:.0%} interval\n{' or '.join(table.source.map(SOURCES).unique())}"
    return finish(ax, "Top values", xlabel, grid="x")
