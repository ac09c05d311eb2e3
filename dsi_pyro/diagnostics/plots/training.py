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


def elbo_terms(fit: Fit, ax: Axes | None = None, *, held_out: bool = False) -> Axes:
    """Plot how far each site's part of the ELBO has moved since the first check.

    The terms differ in size by orders of magnitude, so their changes are drawn, and the legend has their
    last values. The globals' terms are summed. DSI-State's aren't drawn, since its moves change which globals
    there are.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    held_out : bool
        Draw the terms of the held-out dialogues, which have none for the globals.
    """
    training, on_held_out, of_globals = _curves(fit)
    if held_out and on_held_out.empty:
        raise DSIError("this fit held no dialogues out")
    terms = on_held_out if held_out else training.assign(globals=of_globals)
    ax, handles = canvas(ax, width=7.4), []
    for series, (site, curve) in enumerate(terms.items()):
        label = f"{'−KL of z' if site == 'z' else site} ({curve.iloc[-1]:,.1f})"
        if site == "globals" and isinstance(fit.model, TracksStates):
            handles.append(Line2D([], [], linestyle="", label=f"{label}, not drawn"))
        else:
            handles += ax.plot(curve - curve.iloc[0], label=label, markersize=4, **look(series))
    legend(ax, outside=True, handles=handles, title="term (its last value)", alignment="left")
    title = f"Changes in the {'held-out' if held_out else 'training'} ELBO's terms"
    return finish(ax, title, "step", "nats per turn, since the first check", grid="y")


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
