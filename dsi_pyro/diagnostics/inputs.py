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
from dsi_pyro.states.schema import Part, Schema, Slot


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


def merged_slots(schema: Schema, wanted: Sequence[str] | None = None) -> list[list[Slot]]:
    """Return the slots as the review has them: for each, the induced slots that share its name.

    `wanted` has names or ids, and an id stands for all that it is merged with. By default, the slots that
    enter states are returned.
    """
    by_key: dict[str, list[Slot]] = {}
    for slot in filter(schema.keeps, schema.rows):
        by_key.setdefault(schema.key(slot), []).append(slot)
    for rows in by_key.values():
        rows.sort(key=lambda row: isinstance(row, Part))
    if wanted is None:
        return list(by_key.values())
    known = {key: [slot] for slot in reversed(schema.rows) for key in (slot.id, schema.key(slot))}
    known |= {slot.id: parts for parts in by_key.values() for slot in parts} | by_key
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [key for key in wanted if key not in known]:
        raise DSIError(f"this fit has no slot {unknown[0]!r}: `fit.slots()` lists the ids and the names")
    return list({known[key][0].id: known[key] for key in wanted}.values())


def chosen_slots(schema: Schema, wanted: Sequence[str] | None) -> list[Slot]:
    """Return the induced slots with these ids or names, or else those that enter states."""
    if wanted is None:
        return [slot for slot in schema.slots if schema.keeps(slot)]
    found = (
        [schema.by_id[key]] if key in schema.by_id else merged_slots(schema, key)[0]
        for key in ([wanted] if isinstance(wanted, str) else wanted)
    )
    return [slot for parts in found for slot in parts if not isinstance(slot, Part)]


def slot_name(schema: Schema, slot: Slot) -> str:
    """Return a slot's name, or else its suggestion or its commonest value.

    A slot that stays out of the states shows no value, and so no suggestion, which may be one.
    """
    row = next((row for row in schema.rows if row.id == slot.id), slot)
    unnamed = row.suggestion or f"“{next(iter(row.values), '')}”"
    left_out = "dropped" if slot.role == "slot" else slot.role
    return schema.decision(slot).name or (unnamed if schema.keeps(slot) else left_out)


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
