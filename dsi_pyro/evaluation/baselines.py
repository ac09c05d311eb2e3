"""Ways to put candidates into slots with no model of the dialogue, which a model should beat."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from dsi_pyro.core.errors import DSIError
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, Update, accumulate

if TYPE_CHECKING:
    from dsi_pyro.features.dataset import Features

Baseline = Callable[["Features"], list[DialoguePrediction]]


def nothing(features: Features) -> list[DialoguePrediction]:
    """Predict an empty state for every turn."""
    return _track(features, ({} for _ in features.candidates))


def random_slots(features: Features, slots: int, seed: int = 0) -> list[DialoguePrediction]:
    """Put each candidate in a slot drawn uniformly at random.

    Parameters
    ----------
    features : Features
    slots : int
        How many slots there are.
    seed : int
    """
    _require_slots(slots)
    return in_slots(features, np.random.default_rng(seed).integers(slots, size=features.batch.candidates))


def distinct_candidates(features: Features) -> list[DialoguePrediction]:
    """Give each distinct value a slot of its own, so that naming the slots amounts to writing a lexicon."""
    return _track(features, ({found.value: found.value for found in turn} for turn in features.candidates))


def fit_kmeans(corpora: Sequence[Features], slots: int, seed: int = 0) -> Baseline:
    """Cluster the candidates' embeddings.

    Parameters
    ----------
    corpora : sequence of Features
        The text to cluster, all from one featurizer.
    slots : int
        How many clusters to find, if there are that many candidates.
    seed : int

    Returns
    -------
    callable
        Takes `Features`, and predicts the nearest cluster as each candidate's slot.
    """
    _require_slots(slots)
    embeddings = np.concatenate([np.asarray(features.batch.embedding) for features in corpora])
    if not len(embeddings):
        return nothing
    kmeans = MiniBatchKMeans(min(slots, len(embeddings)), batch_size=4096, random_state=seed).fit(embeddings)

    def predict(features: Features) -> list[DialoguePrediction]:
        if not features.batch.candidates:
            return nothing(features)
        return in_slots(features, kmeans.predict(np.asarray(features.batch.embedding)))

    return predict


def _require_slots(slots: int) -> None:
    if slots < 1:
        raise DSIError(f"a baseline needs at least 1 slot, not {slots}")


def in_slots(features: Features, slots: Iterable[int]) -> list[DialoguePrediction]:
    """Predict from each candidate's slot, or -1 for none. If a turn fills a slot twice, the last wins."""
    slot = iter(slots)
    updates: Iterable[Update] = (
        {f"s{k}": found.value for found in turn if (k := next(slot)) >= 0} for turn in features.candidates
    )
    return _track(features, updates)


def _track(features: Features, updates: Iterable[Update]) -> list[DialoguePrediction]:
    remaining = iter(updates)
    predictions = []
    for dialogue in features.corpus:
        turns: list[TurnPrediction] = []
        for _, update in zip(dialogue.user_turns, remaining, strict=False):
            turns.append(TurnPrediction(update, accumulate(turns[-1].state if turns else {}, update)))
        predictions.append(DialoguePrediction(dialogue.id, turns))
    return predictions
