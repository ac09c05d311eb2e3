"""Maps of the turns' z, and of values, in two dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from torch.nn.functional import normalize, pad

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import Lattice, Turns
from dsi_pyro.diagnostics.inputs import some_dialogues
from dsi_pyro.diagnostics.plots.gold import NO_MATCH
from dsi_pyro.diagnostics.plots.inputs import DIALOGUES, Data, domain_labels, labels_by_key, with_z
from dsi_pyro.diagnostics.plots.style import PALE, SMALL, canvas, finish, legend, look
from dsi_pyro.diagnostics.plots.text import shorten, shorten_name
from dsi_pyro.evaluation import matches
from dsi_pyro.evaluation.alignment import Labels, align
from dsi_pyro.evaluation.domains import gold_domains
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import HasDomains, TracksStates, require
from dsi_pyro.models.interface import model_name
from dsi_pyro.models.priors.latent import responsibilities
from dsi_pyro.models.state.evidence import LEAST_LOG_ODDS
from dsi_pyro.states.predictions import Mention

Color = Literal["induced", "gold"]
Method = Literal["tsne", "pca"]
MOST_GROUPS = 30
LEAST_POINTS = 4
PERPLEXITY = 30
NAME_ROOM = (0.2, 0.035)
"""The shares of a map's width and height that a name takes."""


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
    """Map what the guide makes of a sample of the turns, or of the values.

    For DSI-base and DSI-GM, a point is the mean of q(z | turn), for a turn with candidates. For DSI-State it
    is a value of a kept slot, by the guide's vector of log odds that it mentions each slot. Slots that the
    guide confuses then lie together.

    Parameters
    ----------
    fit : Fit
        Of DSI-State, DSI-base or DSI-GM.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    color : {"induced", "gold"}
        The prior's most responsible component, or the domain of the gold slots that the turn sets. Under
        "gold", only the turns that set one are drawn. For DSI-State: the induced slot, or the gold slot that
        the turn gives that value.
    method : {"tsne", "pca"}
    turns : int
        The size of the sample.
    seed : int
        For the sample and for t-SNE.
    ax : Axes, optional
    """
    points, axes = _map(fit, data, color, method, turns, seed)
    name, of_values = model_name(fit.model.spec), isinstance(fit.model, TracksStates)
    ax = canvas(ax, *((8.4, 5.8) if of_values else (6.2, 4.6)))
    _scatter(ax, points, _largest(points.group), _legend_title(fit, color))
    if of_values:
        _name_in_place(ax, points)
    return finish(ax, f"Values by the log odds of {name}'s guide" if of_values else f"z under {name}", *axes)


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
    kinds = [_legend_title(fit, color) for _, fit in titled]
    for n, (panel, (title, _), (points, axes)) in enumerate(zip(panels, titled, maps, strict=True)):
        alike = [i for i, kind in enumerate(kinds) if kind == kinds[n]] if color == "gold" else [n]
        groups = _largest(pd.concat(maps[i][0].group for i in alike))
        _scatter(panel, points, groups, kinds[n], key=n == alike[-1])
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
    require(fit.model, TracksStates, "has no map of mentions, as DSI-State has")
    features = some_dialogues(fit, data, DIALOGUES)
    said, slots = _mentions(fit, features, "induced")
    vectors = _described(said, features.batch.turns)
    points, axes = _flattened(vectors.numpy(), slots, method, most, seed, ("mentions", "of them"))
    ax = canvas(ax, 8.4, 5.8)
    _scatter(ax, points, _largest(points.group), "slot")
    return finish(ax, "Mentions by the vectors of their words", *axes)


def _mentions(fit: Fit, features: Features, color: Color) -> tuple[Lattice, pd.Series]:
    """Return the spans of DSI-State's mode, and a label for each of those that are in kept slots."""
    found = fit.model.posterior(features.batch).mentions
    said = Turns.of(features.batch).user.take(found.span[found.chosen])
    labels, predicted = labels_by_key(fit.schema), fit.predict(features)
    mentions = [m for dialogue in predicted for turn in dialogue.turns for m in turn.candidates]
    groups = pd.Series([labels.get(mention.slot) for mention in mentions], dtype=object)
    if color == "gold":
        turns = chain.from_iterable(align(features.corpus, predicted, "given"))
        gold = [_gold_slot(m, turn.labels) for turn in turns for m in turn.predicted.candidates]
        groups = pd.Series(gold, dtype=object).where(groups.notna())
    return said, groups.dropna()


def _gold_slot(mention: Mention, labels: Labels | None) -> str | None:
    if labels is None:
        return None
    return next((slot for slot, ways in labels.update.items() if matches(mention.value, ways)), NO_MATCH)


@torch.no_grad()
def _log_odds(fit: Fit, features: Features, said: Lattice) -> torch.Tensor:
    """Return the log odds that each span fills each slot, with its topic's log probability, shape (C, K).

    They are held above those at which the guide stops considering a slot.
    """
    evidence, turns = cast(TracksStates, fit.model).evidence(), Turns.of(features.batch)
    topics = cast(HasDomains, fit.model).domain_posterior(features.batch)[said.spans.turn].log()
    table = torch.zeros(len(said.spans), len(evidence.law.fill))
    for topic, own in enumerate(evidence.topics):
        if len(own.slots) and len(table):
            terms, prior = (
                own.user(turns, said, False),
                topics[:, topic, None] + evidence.law.fill[own.slots].log(),
            )
            table[:, own.slots] = prior + terms.value + terms.context + terms.marks + terms.displaced
    return table.clamp(min=LEAST_LOG_ODDS)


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
    if color not in ("induced", "gold"):
        raise DSIError(f'color is "induced" or "gold", not {color!r}')
    if isinstance(fit.model, TracksStates):
        features = some_dialogues(fit, data, DIALOGUES)
        said, slots = _mentions(fit, features, color)
        vectors = _log_odds(fit, features, said).numpy()
        return _flattened(vectors, slots, method, turns, seed, ("values", "of them"))
    model, features = with_z(fit), some_dialogues(fit, data, DIALOGUES)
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


def _legend_title(fit: Fit, color: Color) -> str:
    return f"{color} {'slot' if isinstance(fit.model, TracksStates) else 'domain'}"


def _largest(groups: pd.Series) -> list[str]:
    return groups.value_counts().index[:MOST_GROUPS].tolist()


def _scatter(ax: Axes, points: pd.DataFrame, names: list[str], title: str, key: bool = True) -> None:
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
            [shorten(name, 42) for name in groups],
            outside=True,
            title=title,
            markerscale=(40 / size) ** 0.5,
            labelspacing=0.3,
        )
    ax.set(xticks=[], yticks=[])


def _name_in_place(ax: Axes, points: pd.DataFrame) -> None:
    """Write the groups' names over their middles, where there is room: many colours are hard to match."""
    ax.margins(0.1)
    extent, taken = np.ptp(points[["x", "y"]].to_numpy(), axis=0), list[np.ndarray]()
    for name in _largest(points.group):
        own = points.loc[points.group == name, ["x", "y"]].to_numpy()
        middle = own[cdist(own, own).sum(1).argmin()]
        if name != NO_MATCH and all((abs(middle - other) > extent * NAME_ROOM).any() for other in taken):
            taken.append(middle)
            text = shorten_name(name.rsplit(" (", 1)[0], 20)
            written = ax.annotate(text, tuple(middle), (0, 7), textcoords="offset points", ha="center")
            written.set(size=SMALL - 1.5, path_effects=[withStroke(linewidth=2, foreground="white")])
