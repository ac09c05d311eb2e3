"""Predictions against gold states."""

from __future__ import annotations

from collections import Counter
from itertools import chain

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.diagnostics import Calibration
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, labels_by_key, require_result
from dsi_pyro.diagnostics.plots.style import (
    BLUE,
    GREY,
    PALE,
    SKY,
    canvas,
    finish,
    heat_map,
    intervals,
    label_rows,
    legend,
    look,
    pooled,
    tall_canvas,
)
from dsi_pyro.diagnostics.plots.text import shorten, shorten_name
from dsi_pyro.evaluation import Evaluation, Scores, matches
from dsi_pyro.evaluation.alignment import Aligned, align
from dsi_pyro.evaluation.naming import name_aligned
from dsi_pyro.fitting.fit import Fit

METRICS = {"turn_f1": "turn F1", "joint_f1": "joint F1", "joint_accuracy": "joint accuracy"}
NO_MATCH = "(no match)"


def confusion(fit: Fit, data: Data = None, *, most: int = 40, ax: Axes | None = None) -> Axes:
    """Plot induced against gold slots: which gold slot took each predicted value in the same turn.

    A row's shares sum to 1. Several dark cells in a row are gold slots that the fit confuses, and several in
    a column are fragments of one.

    Parameters
    ----------
    fit : Fit
    data : Corpus or Features, optional
        Dialogues with gold states. By default, the fitted ones.
    most : int
        The induced slots with the most matches to show, and the commonest gold slots. The rest are summed.
    ax : Axes, optional
    """
    check(Natural, most=most)
    features, schema = some_dialogues(fit, data, DIALOGUES), fit.schema
    counts = _matches(align(features.corpus, fit.predict(features), "given"))
    matched = counts.drop(columns=NO_MATCH)
    rows, columns = matched.sum(axis=1).nlargest(most).index, matched.columns[:most].sort_values()
    if len(columns):  # by gold slot, and last those that match none
        nearest = matched.loc[rows].idxmax(axis=1).where(matched.any(axis=1))
        rows = nearest.sort_values(kind="stable").index
    table = pooled(pooled(matched.T, columns).T.join(counts[NO_MATCH]), rows)

    labels = labels_by_key(schema)
    totals = table.sum(axis=1)
    table = table.div(totals, axis=0).rename(columns=lambda gold: shorten_name(gold, 26))
    table.index = pd.Index([f"{labels.get(slot, slot)}  {round(n):,}" for slot, n in totals.items()])
    ax = tall_canvas(ax, 0.8 * len(table), width=4.4 + 0.2 * max(table.shape[1], 12), margin=2.2)
    heat_map(ax, table)
    return finish(
        ax,
        "Induced against gold slots",
        "gold slot: its share of the row",
        "induced slot, and its number of values",
    )


def scores(result: Evaluation | Scores, ax: Axes | None = None) -> Axes:
    """Plot the strict scores for each gold domain, with 95% bootstrap intervals.

    Parameters
    ----------
    result : Evaluation or Scores
        From `evaluate` or `score`.
    ax : Axes, optional
    """
    scored = result.model if isinstance(result, Evaluation) else result
    require_result(scored, Scores, "dsi.evaluate")
    by_domain = scored.by_domain()
    domains = list(by_domain.index.unique("domain"))
    tables = [scored.intervals(), *(by_domain.loc[domain] for domain in domains)]
    ax = tall_canvas(ax, 1.8 * len(tables), width=6.4)
    for series, (metric, name) in enumerate(METRICS.items()):
        figures = pd.DataFrame([table.loc["strict", metric] for table in tables])
        rows = np.arange(len(tables)) + 0.25 * (series - 1)
        style = look(series) | {"marker": "o^s"[series], "label": name}
        intervals(ax, rows, figures.estimate, figures.low, figures.high, **style)
    for row in range(0, len(tables), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=PALE, alpha=0.3, linewidth=0, zorder=0)
    label_rows(ax, ["all domains", *(shorten(domain, 24) for domain in domains)])
    ax.set_xlim(-1, 101)
    legend(ax, outside=True)
    naming = "Merged" if scored.is_merged else "Strict" if scored.names is None else "One-to-one"
    return finish(ax, f"{naming} scores by gold domain", "%, with 95% interval", grid="x")


def reliability(calibration: Calibration, ax: Axes | None = None) -> Axes:
    """Plot how often a candidate is right against the probability that the fit states.

    Parameters
    ----------
    calibration : Calibration
        From `dsi.calibration`.
    ax : Axes, optional
    """
    require_result(calibration, Calibration, "dsi.calibration")
    curve = calibration.curve
    ax = canvas(ax, 5.8, 4.0)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="calibrated")
    shares = curve["count"] / curve["count"].sum()
    ax.bar(curve.probability, shares, 0.025, color=SKY, alpha=0.5, label="share of the\ncandidates")
    ax.vlines(curve.probability, curve.low, curve.high, color=BLUE, linewidth=1)
    ax.plot(curve.probability, curve.accuracy, "o", color=BLUE, ms=4, label="observed,\n95% interval")
    ax.set(xlim=(0, 1.02), ylim=(-0.02, 1.02))
    legend(ax, outside=True)
    title = f"Reliability: calibration error {calibration.ece:.3f}"
    return finish(ax, title, "stated probability", "share that is right, or of the candidates", grid="both")


def _matches(dialogues: Aligned) -> pd.DataFrame:
    """Count the predicted values by induced slot and by gold slot, the commonest gold slots first."""
    names = name_aligned(dialogues)  # for the slots that stand for a constant, such as "yes"
    gold: Counter[str] = Counter()
    rows = []
    for predicted, labels, _ in chain.from_iterable(dialogues):
        if labels is None:
            continue
        gold.update(labels.update.keys())
        for slot, value in predicted.update.items():
            if value is not None:
                meant = (names[slot].translate(value) if slot in names else None) or value
                found = [name for name, ways in labels.update.items() if matches(meant, ways)] or [NO_MATCH]
                rows += [(slot, name, 1 / len(found)) for name in found]
    if not rows:
        raise DSIError("the fit predicts no value in the labelled turns, so there is nothing to plot")
    counts = pd.DataFrame(rows).groupby([0, 1])[2].sum().unstack(fill_value=0.0)
    return counts.reindex(columns=[*(name for name, _ in gold.most_common()), NO_MATCH], fill_value=0.0)
