"""Maps of the turns' z in two dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, domain_labels, with_z
from dsi_pyro.diagnostics.plots.style import COLORS, MARKERS, PALE, canvas, finish, legend, look
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.evaluation.domains import gold_domains
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.interface import model_name
from dsi_pyro.models.priors.latent import responsibilities

Color = Literal["induced", "gold"]
Method = Literal["tsne", "pca"]
MOST_GROUPS = len(COLORS) * len(MARKERS)
LEAST_TURNS = 4
PERPLEXITY = 30


def latent(
    fit: Fit,
    data: Data = None,
    *,
    color: Color = "induced",
    method: Method = "tsne",
    turns: int = 1500,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Map the mean of q(z | turn) for a sample of the turns that have candidates.

    Parameters
    ----------
    fit : Fit
        Of DSI-base or DSI-GM.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    color : {"induced", "gold"}
        The prior's most responsible component, or the domain of the gold slots that the turn sets. Under
        "gold", only the turns that set one are drawn.
    method : {"tsne", "pca"}
    turns : int
        The size of the sample.
    seed : int
        For the sample and for t-SNE.
    ax : Axes, optional
    """
    points, axes = _map(fit, data, color, method, turns, seed)
    ax = canvas(ax, 6.2, 4.6)
    _scatter(ax, points, _largest(points.domain), color)
    return finish(ax, f"z under {model_name(fit.model.spec)}", *axes)


def latents(
    fits: Sequence[Fit] | Mapping[str, Fit],
    data: Data = None,
    *,
    color: Color = "gold",
    method: Method = "tsne",
    turns: int = 1500,
    seed: int = 0,
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw `latent` for several fits side by side, as the paper does for DSI-base and DSI-GM.

    Parameters
    ----------
    fits : sequence of Fit, or mapping of title to Fit
    data, color, method, turns, seed
        As for `latent`. A gold domain has the same colour in every panel.
    ax : sequence of Axes, optional
        One for each fit.
    """
    titled = (
        list(fits.items()) if isinstance(fits, Mapping) else [(model_name(f.model.spec), f) for f in fits]
    )
    if not titled or (ax is not None and np.size(np.asarray(ax)) != len(titled)):
        raise DSIError("plots.latents needs one fit or more, and in ax as many Axes as fits")
    maps = [_map(fit, data, color, method, turns, seed) for _, fit in titled]
    if ax is None:
        ax = plt.subplots(1, len(maps), figsize=(1.3 + 4.2 * len(maps), 4.3), layout="constrained")[1]
    panels = list(np.ravel(np.asarray(ax)))
    shared = _largest(pd.concat(points.domain for points, _ in maps))
    for panel, (title, _), (points, axes) in zip(panels, titled, maps, strict=True):
        gold = color == "gold"
        _scatter(
            panel, points, shared if gold else _largest(points.domain), color, not gold or panel is panels[-1]
        )
        finish(panel, shorten(title, 48), *axes)
    return panels


def _map(
    fit: Fit, data: Data, color: Color, method: Method, turns: int, seed: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns ``x``, ``y`` and ``domain``, and the labels of the two axes."""
    model = with_z(fit)
    if color not in ("induced", "gold") or method not in ("tsne", "pca"):
        raise DSIError(
            f'color is "induced" or "gold" and method "tsne" or "pca", not {color!r} and {method!r}'
        )
    features = some_dialogues(fit, data, DIALOGUES)
    z = model.latent_posterior(features.batch).mean
    if color == "gold":
        domains = pd.Series(gold_domains(features))
        if domains.isna().all():
            raise DSIError('the gold slots have no domains, as "hotel" in "hotel-area": use color="induced"')
    else:
        probs = responsibilities(model.latent_prior(), z).detach()
        domains = pd.Series(np.array(domain_labels(fit, probs.shape[1]))[probs.argmax(-1).numpy()])
    domains = domains.iloc[features.batch.candidate_turn.unique().numpy()].dropna()
    if min(turns, len(domains)) < LEAST_TURNS:
        raise DSIError(f"a map of z needs {LEAST_TURNS} turns or more, not {min(turns, len(domains))}")
    domains = domains.sample(min(turns, len(domains)), random_state=seed)
    # A z of one dimension is drawn along a line.
    chosen = np.pad(z.numpy()[domains.index], [(0, 0), (0, int(z.shape[1] == 1))])
    if method == "pca":
        pca = PCA(2, random_state=seed)
        flat = pca.fit_transform(chosen)
        axes = [
            f"PC {n} ({share:.0%} of the variance)"
            for n, share in enumerate(pca.explained_variance_ratio_, 1)
        ]
    else:
        perplexity = min(PERPLEXITY, (len(chosen) - 1) / 3)
        flat = TSNE(perplexity=perplexity, max_iter=500, random_state=seed).fit_transform(chosen)
        axes = ["t-SNE 1", "t-SNE 2"]
    return pd.DataFrame({"x": flat[:, 0], "y": flat[:, 1], "domain": domains.to_numpy()}), axes


def _largest(domains: pd.Series) -> list[str]:
    return domains.value_counts().index[:MOST_GROUPS].tolist()


def _scatter(ax: Axes, points: pd.DataFrame, domains: list[str], color: Color, key: bool = True) -> None:
    groups = {name: (points.domain == name, look(series)) for series, name in enumerate(domains)}
    if not (shown := points.domain.isin(domains)).all():
        groups[f"{points.domain[~shown].nunique()} more"] = ~shown, {"color": PALE, "zorder": 0}
    size = float(np.clip(15000 / len(points), 6, 20))
    handles = [
        ax.scatter(points.x[rows], points.y[rows], s=size, alpha=0.8, linewidths=0, **style)
        for rows, style in groups.values()
    ]
    if key and len(groups) > 1:
        legend(
            ax,
            handles,
            [shorten(name, 20) for name in groups],
            outside=True,
            title=f"{color} domain",
            markerscale=(40 / size) ** 0.5,
            labelspacing=0.3,
        )
    ax.set(xticks=[], yticks=[])
