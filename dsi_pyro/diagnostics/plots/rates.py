"""DSI-State's rates against their priors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics import rate_intervals
from dsi_pyro.diagnostics.plots.inputs import Data, slot_label
from dsi_pyro.diagnostics.plots.style import GREY, ORANGE, finish, intervals, label_rows, legend, tall_canvas
from dsi_pyro.fitting.fit import Fit

SHOWN_SLOTS, MOSTLY_PRIOR = 30, 0.5
MEANINGS = {
    "fill": "chance that a word begins a mention of the empty slot",
    "revision": "share of those mentions still made once the slot is full",
    "repeat": "chance that a word begins a repeat of the value held",
    "uptake": "chance that a value which the system brings up is said again",
}


def rates(
    fit: Fit,
    rate: str = "fill",
    slots: Sequence[str] | None = None,
    *,
    data: Data = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot one rate of each slot, with the intervals of `rate_intervals`, over that of the prior.

    Parameters
    ----------
    fit : Fit
        Of DSI-State.
    rate : {"fill", "revision", "repeat", "uptake"}
    slots : sequence of str, optional
        Ids or names. By default, the first 30 that are kept.
    data : Corpus or Features, optional
        By default, the fitted dialogues. A loaded fit with none takes the mentions as known.
    level : float
    ax : Axes, optional
    """
    if rate not in MEANINGS:
        raise DSIError(f"rate is one of {', '.join(MEANINGS)}, not {rate!r}")
    table = rate_intervals(fit, data, slots=slots, level=level)
    table = table[table.rate == rate].iloc[: SHOWN_SLOTS if slots is None else None]
    if table.empty:
        raise DSIError("there are no slots to plot: pass the ids of some")
    ax, prior = tall_canvas(ax, 0.85 * len(table), width=7.0), table.iloc[0]
    known = "\ngiven the mentions" * (rate == "uptake" or (data is None and fit.features is None))
    posterior = "posterior mean" + f",\n{level:.0%} interval{known}" * bool(table.low.notna().any())
    rows, learned = np.arange(len(table)), (table.prior_weight <= MOSTLY_PRIOR).to_numpy()
    for chosen, style in (
        (learned, {"label": posterior}),
        (~learned, {"label": "mostly the prior,\nfor want of data", "color": GREY, "mfc": "white"}),
    ):
        if len(own := table[chosen]):
            intervals(ax, rows[chosen], own.probability, own.low, own.high, **style)
    ax.axvline(prior.prior, color=ORANGE, linewidth=1.2, zorder=1, label="prior mean")
    band = f"prior, {level:.0%} interval"
    ax.axvspan(prior.prior_low, prior.prior_high, color=ORANGE, alpha=0.15, linewidth=0, zorder=0, label=band)
    label_rows(ax, [slot_label(fit.schema, fit.schema.by_id[slot]) for slot in table.slot])
    if rate in ("fill", "repeat"):
        # A Beta with a concentration under 1 reaches down for many decades, so the means set the left end.
        ax.set_xscale("log")
        ax.set_xlim(table[["probability", "prior"]].min(axis=None) / 3, min(1, 1.5 * ax.dataLim.x1))
        ax.xaxis.set_major_locator(LogLocator())
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_xlim(0, 1)
    legend(ax, outside=True)
    return finish(ax, f"{rate.capitalize()} rates against their prior", MEANINGS[rate], grid="x")
