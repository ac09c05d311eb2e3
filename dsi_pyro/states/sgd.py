"""The kept slots as a schema of the Schema-Guided Dialogue dataset."""

from __future__ import annotations

import json
from collections import Counter
from itertools import chain
from typing import Any

from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.states.schema import Schema, Slot
from dsi_pyro.text.private import is_shape

MAX_CATEGORIES, CATEGORY_SHARE = 10, 0.98
"""A slot is categorical if so few values make up this share of its mentions."""


def write_sgd(schema: Schema, path: PathLike) -> None:
    """Write a service for each induced domain, whose slots have the keys that predictions use."""
    merged: dict[str, list[Slot]] = {}
    for slot in chain.from_iterable(schema.kept):
        merged.setdefault(schema.key(slot), []).append(slot)
    services = [
        {
            "service_name": domain,
            "description": f"Induced domain {number}",
            "slots": [_sgd_slot(schema, merged[key]) for key in dict.fromkeys(map(schema.key, slots))],
            "intents": [],
        }
        for number, (domain, slots) in enumerate(zip(schema.domains, schema.kept, strict=True))
        if slots
    ]
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(services, indent=2) + "\n", encoding="utf-8")


def _sgd_slot(schema: Schema, slots: list[Slot]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for slot in slots:
        constant = schema.decision(slot).constant
        counts.update({constant: slot.count} if constant else slot.values)
    common = dict(counts.most_common(MAX_CATEGORIES))
    listed = {value: n for value, n in common.items() if not is_shape(value)}
    mentions = sum(slot.count for slot in slots)
    example = f", such as {next(iter(common))!r}" if common else ""
    categorical = bool(listed) and sum(listed.values()) >= CATEGORY_SHARE * mentions
    return {
        "name": schema.key(slots[0]),
        "description": f"Induced as {' + '.join(slot.id for slot in slots)}{example}",
        "is_categorical": categorical,
        "possible_values": list(listed) if categorical else [],
    }
