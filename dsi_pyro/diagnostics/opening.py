"""The opening of the report: an `Overview`, arranged by topic, with excerpts from the dialogues."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import pandas as pd

from dsi_pyro.diagnostics.excerpts import Excerpts
from dsi_pyro.diagnostics.overview import DOUBTS_PER_SLOT, overview_of
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.services import topic_names
from dsi_pyro.states.tracked import Tracked

SHOWN_VALUES, SHOWN_EXCERPTS, SHOWN_DOUBTS = 10, 3, 12


def opening(fit: Fit, tracked: Tracked | None) -> dict[str, Any]:
    """Return the variables of the report's template that are about the dialogues. All text is masked."""
    overview, excerpts = overview_of(fit, tracked), tracked and Excerpts(fit, tracked)
    slots, order = _records(overview.slots, "topic"), _records(overview.order, "topic")
    values, kept = _records(overview.values, "topic", "slot"), fit.schema.kept_by_name()
    topics, numbers = overview.topics.to_dict("records"), topic_names(fit.schema)
    for topic in topics:
        name = topic["topic"]
        topic |= {"kept": slots[name,], "order": order[name,]}
        for slot in topic["kept"]:
            key = slot["slot"]
            slot["given"] = _pooled(values[name, key])[:SHOWN_VALUES]
            slot["example"] = (
                fit.masker.message(kept[key].example) if fit.schema.dropped else kept[key].example
            )
            slot["excerpts"] = excerpts and excerpts.of_slot(numbers.index(name), key, SHOWN_EXCERPTS)
    doubts = overview.doubts.head(SHOWN_DOUBTS).to_dict("records")
    for doubt in doubts:
        doubt["messages"] = excerpts and excerpts.around(doubt["dialogue"], [doubt["turn"]], doubt["slot"], 0)
    return {
        "overview": overview,
        "topics": topics,
        "doubts": doubts,
        "has_dialogues": tracked is not None,
        "filling": tracked and tracked.updates.dialogue.nunique(),
        "median_probability": tracked and tracked.updates.probability.median(),
        "unnamed": sum(not fit.schema.decision(kept[key]).name for key in overview.slots.slot),
        "doubts_per_slot": DOUBTS_PER_SLOT,
    }


def _pooled(values: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the shapes that have no digit, which tell a reader only the lengths of some rare words."""
    rare = [row for row in values if row["masked"] and not re.search("[#@]", row["value"])]
    pooled = {"value": "rare values", "share": sum(row["share"] for row in rare), "masked": True}
    return sorted(
        [row for row in values if row not in rare] + [pooled] * bool(rare), key=lambda r: -r["share"]
    )


def _records(table: pd.DataFrame, *keys: str) -> dict[tuple[str, ...], list[dict[str, Any]]]:
    found = defaultdict(list)
    for record in table.to_dict("records"):
        found[tuple(record[key] for key in keys)].append(record)
    return found
