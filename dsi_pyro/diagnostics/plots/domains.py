"""The domains: their weights, their course along a dialogue, and the moves between them."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.diagnostics.components import component_posterior
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, domain_labels, one_dialogue
from dsi_pyro.diagnostics.plots.style import (
    BLACK,
    SKY,
    finish,
    heat_map,
    intervals,
    label_rows,
    legend,
    pooled,
    tall_canvas,
)
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import seeded
from dsi_pyro.models.abilities import HasChain, HasComponents, HasDomains, HasLatent, require

DRAWS = 200
MOST_DOMAINS = 20


def weights(fit: Fit, data: Data = None, *, most: int = 30, ax: Axes | None = None) -> Axes:
    """Plot each component's weight, beside its share of the turns if there are dialogues.

    A weight has a 90% interval if it is variational. A chain's weights are those of the first turn.

    Parameters
    ----------
    fit : Fit
        Of DSI-State or DSI-HMM, or with a mixture prior.
    data : Corpus or Features, optional
        By default, the fitted dialogues if the fit holds them.
    most : int
        The components to show. The rest are summed in one row.
    ax : Axes, optional
    """
    check(Natural, most=most)
    model, mixture = fit.model, require(fit.model, HasComponents, "has no components, so no weights to plot")
    with seeded(0), model.frozen():
        central = mixture.component_weights()
        if len(central) == 1:
            raise DSIError("this fit has one component, so it has no weights to plot")
        sites = mixture.component_sites()
        draws = []
        for _ in range(DRAWS if any(site.mode == "variational" for site in sites) else 1):
            with model.globals_at({site.name: site.posterior().sample() for site in sites}):
                draws.append(mixture.component_weights())
    has_dialogues = data is not None or fit.features is not None
    posterior = (
        component_posterior(model, some_dialogues(fit, data, DIALOGUES).batch) if has_dialogues else None
    )
    shares = None if posterior is None else posterior.mean(0)
    order = (central if shares is None else shares).argsort(descending=True)
    labels = [domain_labels(fit, len(order))[domain] for domain in order[:most].tolist()]
    labels += [f"{len(order) - most} more"] * (len(order) > most)

    def rows(x: Tensor) -> np.ndarray:
        return torch.cat([x[..., order[:most]], x[..., order[most:]].sum(-1, True)], -1)[
            ..., : len(labels)
        ].numpy()

    ax, positions = tall_canvas(ax, len(labels), width=7.0), range(len(labels))
    if shares is not None:
        spoken = "\nwith a candidate" * isinstance(model, HasLatent)
        ax.barh(positions, rows(shares), height=0.7, color=SKY, label=f"share of the turns{spoken}")
    low, high = np.quantile(rows(torch.stack(draws)), [0.05, 0.95], axis=0)
    name = "probability at the first turn" if isinstance(model, HasChain) else "weight"
    name += ", 90% interval" * (not np.allclose(low, high))
    intervals(ax, positions, rows(central), low, high, color=BLACK, label=name)
    label_rows(ax, labels)
    ax.set_xlim(left=0)
    legend(ax, outside=True)
    weight = "first-turn probabilities" if isinstance(model, HasChain) else "weights"
    title = f"Components' {'shares and ' * (shares is not None)}{weight}"
    return finish(ax, title, "probability" if shares is None else "share, or probability", grid="x")


def domain_path(
    fit: Fit, dialogue: int | str = 0, data: Data = None, *, turns: slice = slice(30), ax: Axes | None = None
) -> Axes:
    """Plot the posterior of the domain at each user turn of a dialogue, as prediction sees it.

    Parameters
    ----------
    fit : Fit
        Of DSI-State or DSI-HMM, which know the earlier turns, or of DSI-GM, which knows only the one.
    dialogue : int or str
        Its position or its id.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    turns : slice
        The user turns to show.
    ax : Axes, optional
    """
    model = require(fit.model, HasDomains, "has no domains to plot")
    features = one_dialogue(fit, data, dialogue)
    posterior = model.domain_posterior(features.batch).numpy()
    if posterior.shape[1] == 1:
        raise DSIError("this fit has one domain, so every turn is in it")
    masked = fit.masked(fit.predict(features)[0]).dialogue
    assert masked is not None
    said = [f"{shorten(turn.text, 52)}  {n}" for n, turn in enumerate(masked.user_turns)]
    table = pd.DataFrame(posterior, said, domain_labels(fit, posterior.shape[1])).iloc[turns]
    if isinstance(model, HasLatent):  # it sees nothing of a turn with no candidate
        table = table.mul(np.isin(np.arange(len(said))[turns], features.batch.candidate_turn), axis=0)
    if table.empty:
        raise DSIError(f"{turns} holds none of this dialogue's {len(said)} user turns")
    table = pooled(table.T, table.columns.intersection(table.sum().nlargest(MOST_DOMAINS).index)).T
    ax = tall_canvas(ax, 1.2 * len(table), width=4.4 + 0.3 * max(table.shape[1], 10), margin=1.4)
    heat_map(ax, table)
    return finish(
        ax, "Domain posterior", "a blank turn has no candidate" * bool((table.sum(axis=1) == 0).any())
    )


def transitions(fit: Fit, ax: Axes | None = None) -> Axes:
    """Plot the domains' transition matrix. The shading is stretched at the low end, where the moves lie.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    """
    chain = require(fit.model, HasChain, "has no transition matrix, as DSI-State and DSI-HMM have")
    matrix = chain.transition_matrix().detach().numpy()
    labels = domain_labels(fit, len(matrix))
    ax = tall_canvas(ax, 1.3 * len(labels), width=2 + 0.32 * max(len(labels), 8), margin=1.8)
    heat_map(ax, pd.DataFrame(matrix, labels, labels), gamma=0.4)
    return finish(ax, "Transition probabilities", "to", "from")
