"""What the checks do with their arguments before any mathematics."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit


def require_same_features(fits: Iterable[Any]) -> None:
    """Refuse anything but fits of one set of features."""
    fits = list(fits)
    for fit in fits:
        if not isinstance(fit, Fit):
            raise DSIError(f"expected fits, from `fit` or `load`, and got a {type(fit).__name__}")
    if len({fit.featurizer.fingerprint for fit in fits}) > 1:
        raise DSIError("these fits were made from different features: fit them all on one `featurize` result")


def some_dialogues(fit: Fit, data: Features | Corpus | None, most: int) -> Features:
    """Return the features of `data`, or of a fixed random choice of `most` of its dialogues."""
    check(Natural, dialogues=most)
    data = fit.transform() if data is None else data
    total = len(data.corpus if isinstance(data, Features) else data)
    if total > most:
        chosen = sorted(np.random.default_rng(0).permutation(total)[:most].tolist())
        data = data.select(chosen) if isinstance(data, Features) else Corpus(data[i] for i in chosen)
    return with_candidates(fit.transform(data))


def with_candidates(features: Features) -> Features:
    """Return the features, unless there is nothing in them to check."""
    if not (features.batch.candidates or any(features.batch.tables.values())):
        raise DSIError("these dialogues hold no candidate values, so there is nothing to check")
    return features
