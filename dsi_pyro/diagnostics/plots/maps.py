"""Maps of the turns' z, and of mentions, in two dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from torch.nn.functional import normalize, pad

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import Lattice, Turns
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, domain_labels, slot_label, with_z
from dsi_pyro.diagnostics.plots.style import COLORS, MARKERS, PALE, canvas, finish, legend, look
from dsi_pyro.diagnostics.plots.text import shorten
from dsi_pyro.evaluation.domains import gold_domains
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TracksStates, require
from dsi_pyro.models.interface import model_name
from dsi_pyro.models.priors.latent import responsibilities

Color = Literal["induced", "gold"]
Method = Literal["tsne", "pca"]
MOST_GROUPS = len(COLORS) * len(MARKERS)
LEAST_POINTS = 4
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
    _scatter(ax, points, _largest(points.group), f"{color} domain")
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
    shared = _largest(pd.concat(points.group for points, _ in maps))
    for panel, (title, _), (points, axes) in zip(panels, titled, maps, strict=True):
        gold = color == "gold"
        groups = shared if gold else _largest(points.group)
        _scatter(panel, points, groups, f"{color} domain", not gold or panel is panels[-1])
        finish(panel, shorten(title, 48), *axes)
    return panels


def mentions(
    fit: Fit,
    data: Data = None,
    *,
    method: Method = "tsne",
    most: int = 1500,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Map a sample of the kept slots' mentions by their words, the word before them and their messages.

    The map doesn't know the slots. It knows no topics either, so the dates of two topics lie together.

    Parameters
    ----------
    fit : Fit
        Of DSI-State.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    method : {"tsne", "pca"}
    most : int
        The size of the sample.
    seed : int
        For the sample and for t-SNE.
    ax : Axes, optional
    """
    model = require(fit.model, TracksStates, "has no map of mentions, as DSI-State has")
    batch, schema = some_dialogues(fit, data, DIALOGUES).batch, fit.schema
    labels = {
        k: slot_label(schema, slot) for slots in schema.kept for slot in slots for _, k in slot.clusters
    }
    found = model.posterior(batch).mentions
    found = found.take(found.chosen)
    vectors = _described(Turns.of(batch).user.take(found.span), batch.turns)
    slots = pd.Series(found.slot.numpy()).map(labels).dropna()
    points, axes = _flattened(vectors.numpy(), slots, method, most, seed, ("mentions", "of them"))
    ax = canvas(ax, 8.0, 5.2)
    _scatter(ax, points, _largest(points.group), "slot", width=40)
    return finish(ax, "Mentions by slot", *axes)


def _described(said: Lattice, turns: int) -> torch.Tensor:
    """Return the directions of each span's words, of the word before it and of its message, shape (C, 3E)."""
    vector, first = said.words.vector.float(), said.edges()[0]
    before = pad(vector, (0, 0, 1, 0))[first] * (said.spans.first > 0)[:, None]
    message = vector.new_zeros(turns, vector.shape[1]).index_add(0, said.words.turn, vector)[said.spans.turn]
    return torch.cat([normalize(said.sums(vector)), before, normalize(message)], 1)


def _map(
    fit: Fit, data: Data, color: Color, method: Method, turns: int, seed: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns ``x``, ``y`` and ``group``, and the labels of the two axes."""
    model = with_z(fit)
    if color not in ("induced", "gold"):
        raise DSIError(f'color is "induced" or "gold", not {color!r}')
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
    return _flattened(z.numpy(), domains, method, turns, seed, ("z", "turns"))


def _flattened(
    vectors: np.ndarray, groups: pd.Series, method: Method, most: int, seed: int, names: tuple[str, str]
) -> tuple[pd.DataFrame, list[str]]:
    """Map a sample of the rows that `groups` has. `names` says what is mapped, and what a row is."""
    if method not in ("tsne", "pca"):
        raise DSIError(f'method is "tsne" or "pca", not {method!r}')
    if (size := min(most, len(groups))) < LEAST_POINTS:
        raise DSIError(f"a map of {names[0]} needs {LEAST_POINTS} {names[1]} or more, not {size}")
    groups = groups.sample(size, random_state=seed)
    # A z of one dimension is drawn along a line.
    chosen = np.pad(vectors[groups.index], [(0, 0), (0, int(vectors.shape[1] == 1))])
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
    return pd.DataFrame({"x": flat[:, 0], "y": flat[:, 1], "group": groups.to_numpy()}), axes


def _largest(groups: pd.Series) -> list[str]:
    return groups.value_counts().index[:MOST_GROUPS].tolist()


def _scatter(
    ax: Axes, points: pd.DataFrame, names: list[str], title: str, key: bool = True, width: int = 20
) -> None:
    groups = {name: (points.group == name, look(series)) for series, name in enumerate(names)}
    if not (shown := points.group.isin(names)).all():
        groups[f"{points.group[~shown].nunique()} more"] = ~shown, {"color": PALE, "zorder": 0}
    size = float(np.clip(15000 / len(points), 6, 20))
    handles = [
        ax.scatter(points.x[rows], points.y[rows], s=size, alpha=0.8, linewidths=0, **style)
        for rows, style in groups.values()
    ]
    if key and len(groups) > 1:
        legend(
            ax,
            handles,
            [shorten(name, width) for name in groups],
            outside=True,
            title=title,
            markerscale=(40 / size) ** 0.5,
            labelspacing=0.3,
        )
    ax.set(xticks=[], yticks=[])
