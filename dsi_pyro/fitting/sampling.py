"""Tracking as many of some dialogues as a summary of them needs."""

from __future__ import annotations

from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.tracked import COUNTED_TURNS, Tracked


class Sample(NamedTuple):
    """Some dialogues' positions in their corpus, their features, and what a fit predicts of them."""

    positions: list[int]
    features: Features
    tracked: Tracked


def tracked_sample(fit: Fit, data: Features | Corpus | None, turns: int = COUNTED_TURNS) -> Sample | None:
    """Track a fixed random choice of dialogues with about so many user turns. The others aren't encoded.

    By default they are of the fitted dialogues. A loaded fit has none, and the result is then ``None``.
    """
    if (data := fit.features if data is None else data) is None:
        return None
    corpus = data.corpus if isinstance(data, Features) else Corpus.of(data)
    if not sum(corpus.lengths):
        raise DSIError("these dialogues have no user turn")
    positions = corpus.choose(turns)
    if not isinstance(data, Features):
        data = Corpus(corpus[position] for position in positions)
    elif len(positions) < len(corpus):
        data = data.select(positions)
    features = fit.transform(data)
    return Sample(positions, features, Tracked.of(fit.reader(), features))
