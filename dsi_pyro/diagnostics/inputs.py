"""What the checks do with their arguments before any mathematics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.schema import Schema, Slot


def require_fits(fits: Iterable[Any]) -> None:
    """Refuse anything but fits."""
    for fit in fits:
        if not isinstance(fit, Fit):
            raise DSIError(f"expected fits, from `fit` or `load`, and got a {type(fit).__name__}")


def is_prior(kind: str) -> bool:
    """Tell whether simulations are to draw the globals from their priors."""
    if kind not in ("posterior", "prior"):
        raise DSIError(f'kind must be "posterior" or "prior", not {kind!r}')
    return kind == "prior"


def interval_ends(level: float) -> NDArray[np.float64]:
    """Return the two quantiles of an equal-tailed interval."""
    if not 0 < level < 1:
        raise DSIError(f"level must be between 0 and 1, not {level!r}")
    return np.array([1 - level, 1 + level]) / 2


def chosen_slots(schema: Schema, ids: Sequence[str] | None) -> list[Slot]:
    """Return the slots with these ids, or else those that enter states."""
    if ids is None:
        return [slot for slot in schema.slots if schema.keeps(slot)]
    ids = [ids] if isinstance(ids, str) else list(ids)
    if unknown := [slot_id for slot_id in ids if slot_id not in schema.by_id]:
        raise DSIError(f"this fit has no slot {unknown[0]!r}: `fit.slots()` lists the ids")
    return [schema.by_id[slot_id] for slot_id in ids]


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
