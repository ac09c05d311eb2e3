"""The course of training."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics.plots.style import BLUE, GREY, ORANGE, canvas, finish, legend, look
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TracksStates


def elbo(fit: Fit, ax: Axes | None = None) -> Axes:
    """Plot the ELBO at each check, on training and on held-out dialogues.

    Both curves leave out the globals' terms, which belong to the training set alone. `elbo_terms` has them.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    """
    training, held_out, _ = _curves(fit)
    ax = canvas(ax)
    ax.plot(training.sum(axis=1), color=BLUE, marker="o", markersize=3.5, label="training")
    if not held_out.empty:
        ax.plot(held_out.sum(axis=1), "--", color=ORANGE, marker="^", markersize=4, label="held out")
    ax.axvline(fit.history.best_step, color=GREY, linestyle=":", label="the step that was kept")
    legend(ax)
    weighted = any(weight != 1 for weight in fit.history.weights.values())
    title = "ELBO, under the training weights" if weighted else "ELBO"
    return finish(ax, title, "step", "nats per turn, without the globals' terms", grid="y")


def elbo_terms(fit: Fit, ax: Axes | None = None) -> Axes:
    """Plot how far each site's part of the ELBO has moved since the first check.

    The terms differ in size by orders of magnitude, so their changes are drawn, and the legend has their
    last training values. The globals' terms are summed. DSI-State's aren't drawn, since its moves change
    which globals there are.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    """
    training, held_out, of_globals = _curves(fit)
    ax = canvas(ax, width=7.0)
    handles = []
    for series, (site, curve) in enumerate(training.assign(globals=of_globals).items()):
        style = look(series)
        style["markersize"] = 4
        label = f"{'z (−KL)' if site == 'z' else site}: {curve.iloc[-1]:,.1f}"
        if site == "globals" and isinstance(fit.model, TracksStates):
            handles.append(Line2D([], [], linestyle="", label=f"{label}, not drawn"))
            continue
        handles += ax.plot(curve - curve.iloc[0], label=label, **style)
        if site in held_out:
            ax.plot(
                held_out[site] - held_out[site].iloc[0], "--", linewidth=1, markerfacecolor="white", **style
            )
    handles += [Line2D([], [], color=GREY, linestyle="--", linewidth=1, label="held out")] * (
        not held_out.empty
    )
    legend(ax, outside=True, handles=handles, title=f"training ELBO: {fit.history.training['elbo'][-1]:,.1f}")
    return finish(ax, "The ELBO's terms", "step", "change, in nats per turn", grid="y")


def _curves(fit: Fit) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Return the local terms on training and held-out dialogues, and the globals' sum, each by step."""
    history = fit.history
    if not history.steps:
        raise DSIError("this fit has no training history: its model was trained outside dsi.fit")
    training, held_out = (
        pd.DataFrame(terms, index=np.array(history.steps)).drop(columns="elbo", errors="ignore")
        for terms in (history.training, history.held_out)
    )
    is_global = training.columns.isin(list(fit.model.globals()))
    return training.loc[:, ~is_global], held_out, training.loc[:, is_global].sum(axis=1)
