"""How the guide's z stands to the prior."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA
from torch import Tensor, distributions

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, with_z
from dsi_pyro.diagnostics.plots.style import BLACK, BLUE, ORANGE, canvas, finish, legend
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import seeded
from dsi_pyro.models.distributions import GaussianMixture

TURNS, PRIOR_DRAWS, KL_DRAWS = 2000, 100_000, 8
GRID = 120
CONTOURS = {0.9: (ORANGE, "dashed"), 0.5: (BLACK, "solid")}
MOST_LABELS = 32


def prior_posterior(fit: Fit, data: Data = None, *, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Plot the prior against the aggregate posterior, in the posterior's first two principal components.

    Each point is one draw from q(z | turn), for a turn with candidates. If the prior fits, about half of
    them lie within the inner contour and nine tenths within the outer.

    Parameters
    ----------
    fit : Fit
        Of DSI-base or DSI-GM.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    seed : int
    ax : Axes, optional
    """
    with seeded(seed):
        guide, prior = _guide_and_prior(fit, data)
        drawn, from_prior = guide.sample().numpy(), prior.sample((PRIOR_DRAWS,)).numpy()
    if min(drawn.shape) < 2:
        raise DSIError("this plot needs two turns or more, and a z of two dimensions or more")
    pca = PCA(2, random_state=seed).fit(drawn)
    points, from_prior = pca.transform(drawn), pca.transform(from_prior)
    extent = np.vstack([points, *np.quantile(from_prior, [0.002, 0.998], axis=0)])
    counts, edges = np.histogramdd(from_prior, GRID, [(side.min(), side.max()) for side in extent.T])
    mass = gaussian_filter(counts / PRIOR_DRAWS, 2)
    cells = np.sort(mass, axis=None)[::-1]
    levels = cells[np.searchsorted(cells.cumsum(), list(CONTOURS)).clip(max=len(cells) - 1)]

    ax = canvas(ax, 6.2, 4.4)
    dots = ax.scatter(
        points[:, 0], points[:, 1], s=6, color=BLUE, alpha=0.45, linewidths=0, label="aggregate\nposterior"
    )
    x, y = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
    colors, dashes = zip(*CONTOURS.values(), strict=True)
    ax.contour(x, y, mass.T, levels, colors=colors, linestyles=dashes, linewidths=1.2)
    lines = [
        Line2D([], [], color=color, ls=dash, label=f"prior, {share:.0%}")
        for share, (color, dash) in CONTOURS.items()
    ]
    legend(ax, handles=[dots, *lines[::-1]], outside=True, markerscale=2)
    return finish(ax, "Prior against aggregate posterior", "PC 1 of z", "PC 2 of z")


def kl(fit: Fit, data: Data = None, *, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Plot KL(q(z[j] | turn) ‖ p(z[j])) for each dimension j, averaged over the turns with candidates.

    A dimension near 0 says nothing about the turn. Under a mixture p(z[j]) is the marginal, and the bars
    don't add up to the ELBO's term.

    Parameters
    ----------
    fit : Fit
        Of DSI-base or DSI-GM.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    seed : int
        For the Monte Carlo estimate.
    ax : Axes, optional
    """
    with seeded(seed):
        guide, prior = _guide_and_prior(fit, data)
        draws = guide.sample((KL_DRAWS,))
    gaps = [(guide.log_prob(z) - _marginal_log_prob(prior, z)).mean(0) for z in draws]
    divergence, dimension = torch.stack(gaps).mean(0).detach().sort(descending=True)
    ax = canvas(ax, height=3.0)
    ax.bar(range(len(dimension)), divergence.numpy(), color=BLUE)
    labelled = len(dimension) <= MOST_LABELS
    if labelled:
        ax.set_xticks(range(len(dimension)), map(str, dimension.tolist()))
    ax.margins(x=0.01)
    xlabel = "dimension of z" if labelled else "dimensions of z, by rank"
    return finish(ax, "KL from the prior, for each dimension", xlabel, "nats per turn", grid="y")


def _guide_and_prior(fit: Fit, data: Data) -> tuple[distributions.Normal, Any]:
    """Return q(z | turn) for some turns with candidates, with batch shape (T, Z), and p(z)."""
    model = with_z(fit)
    batch = some_dialogues(fit, data, DIALOGUES).batch
    turns = batch.candidate_turn.unique()
    turns = turns[torch.randperm(len(turns))[:TURNS]]
    with fit.model.frozen():
        guide = model.latent_posterior(batch)
        return distributions.Normal(guide.mean[turns], guide.stddev[turns]), model.latent_prior()


def _marginal_log_prob(prior: Any, z: Tensor) -> Tensor:
    """Return log p(z[j]), shape (T, Z)."""
    if isinstance(prior, distributions.Independent):
        return prior.base_dist.log_prob(z)
    if isinstance(prior, distributions.MultivariateNormal):
        return distributions.Normal(prior.mean, prior.stddev).log_prob(z)
    if isinstance(prior, GaussianMixture):
        log_weights, parts = prior.log_weights, distributions.Normal(prior.means, prior.variances.sqrt())
        components = parts.log_prob(z[:, None])
    elif isinstance(prior, distributions.MixtureSameFamily):
        log_weights = prior.mixture_distribution.logits
        components = _marginal_log_prob(prior.component_distribution, z[:, None])
    else:
        raise DSIError(f"the marginals of a {type(prior).__name__} aren't known: use plots.prior_posterior")
    return (log_weights[:, None] + components).logsumexp(1)
