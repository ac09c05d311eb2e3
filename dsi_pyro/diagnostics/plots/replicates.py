"""Predictive checks: the observed dialogues among the model's replicates."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from dsi_pyro.diagnostics import PredictiveCheck
from dsi_pyro.diagnostics.plots.inputs import require_result
from dsi_pyro.diagnostics.plots.style import (
    BLACK,
    BLUE,
    RED,
    SKY,
    SMALL,
    canvas,
    finish,
    label_rows,
    legend,
    tall_canvas,
)
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.diagnostics.printing import short_number


def predictive(check: PredictiveCheck, ax: Axes | None = None) -> Axes:
    """Plot each observed statistic among its replicates. Each row has a scale of its own.

    Parameters
    ----------
    check : PredictiveCheck
        From `dsi.predictive_check`.
    ax : Axes, optional
    """
    require_result(check, PredictiveCheck, "dsi.predictive_check")
    table = check.table()
    drawn = np.vstack([check.replicated[table.index].to_numpy(float), table.observed])
    least, most = np.nanmin(drawn, axis=0), np.nanmax(drawn, axis=0)
    scaled = np.divide(drawn - least, most - least, out=np.full_like(drawn, 0.5), where=most > least)
    rows, misfit = np.arange(len(table)), table.misfit.to_numpy(bool)
    jitter = np.linspace(-0.2, 0.2, len(scaled) - 1)[:, None]

    ax = tall_canvas(ax, 1.6 * len(table), width=8.0, margin=1.2)
    ax.scatter(scaled[:-1], rows + jitter, s=9, color=SKY, linewidths=0, label="replicates")
    for chosen, color, marker, name in (
        (~misfit, BLACK, "D", "observed"),
        (misfit, RED, "X", "observed, a misfit"),
    ):
        ax.scatter(
            scaled[-1, chosen], rows[chosen], s=45, color=color, marker=marker, linewidths=0, label=name
        )
    for row, line in enumerate(table.itertuples()):
        figures = f"{short_number(line.observed)}  ({short_number(line.low)} to {short_number(line.high)})"
        ax.text(1.02, row, figures, transform=ax.get_yaxis_transform(), va="center", size=SMALL)
    ax.text(1.02, 1.01, "observed (95% of replicates)", transform=ax.transAxes, size=SMALL, style="italic")
    label_rows(ax, [shorten(str(name), 44) for name in table.index])
    ax.set(xticks=[], xlim=(-0.05, 1.05))
    legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, columnspacing=0.8, handletextpad=0.1)
    return finish(ax, f"{check.kind.capitalize()} predictive check", grid="y")


def frequencies(check: PredictiveCheck, ax: Axes | None = None) -> Axes:
    """Plot the counts of the values by rank, as observed and as replicated.

    Parameters
    ----------
    check : PredictiveCheck
        From `dsi.predictive_check`.
    ax : Axes, optional
    """
    require_result(check, PredictiveCheck, "dsi.predictive_check")
    counts = check.frequencies
    ax = canvas(ax)
    ax.fill_between(
        counts.index, counts.low, counts.high, color=SKY, alpha=0.5, lw=0, label="95% of replicates"
    )
    ax.plot(counts["median"].where(counts["median"] > 0), color=BLUE, linewidth=1, label="their median")
    ax.plot(counts.observed.where(counts.observed > 0), color=BLACK, linestyle="--", label="observed")
    ax.set(xscale="log", yscale="log")
    ax.set_ylim(bottom=max(0.8, 0.8 * counts.to_numpy().min()))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axis.set_minor_formatter(NullFormatter())
    legend(ax, loc="best")
    return finish(ax, f"{check.kind.capitalize()} predictive: value frequencies", "rank", "mentions", "both")
