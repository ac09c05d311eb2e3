"""Matching one fit's slots to another's, by the values that both set in the same turns."""

from __future__ import annotations

import pandas as pd

from dsi_pyro.estimates.findings import Findings
from dsi_pyro.states.schema import Schema

LEAST_OVERLAP = 0.25
"""A slot with less of its events in any one slot of the first fit has no match there."""


def match_slots(first: Findings, other: Findings) -> dict[str, str]:
    """Give each of another fit's slots the slot of the first with which it shares the most events.

    Several may get the same one, which joins up a slot that the other fit split.
    """
    ours, theirs = event_table(first), event_table(other)
    both = theirs.merge(ours, on=["dialogue", "turn", "value"], suffixes=("", "_first"))
    shared = both.groupby(["slot", "slot_first"]).size().sort_values(kind="stable")
    sizes = theirs.slot.value_counts()
    return {slot: match for (slot, match), count in shared.items() if count >= LEAST_OVERLAP * sizes[slot]}


def matched(first: Findings, first_schema: Schema, other: Findings, other_schema: Schema) -> Findings:
    """Return another fit's findings in the first fit's slots. A name that both reviews use is a match."""
    named = _names(first_schema) & _names(other_schema)
    return other.renamed(match_slots(first, other) | {name: name for name in named})


def event_table(findings: Findings) -> pd.DataFrame:
    """Return the distinct events, with the columns ``dialogue``, ``turn``, ``slot`` and ``value``."""
    dialogue, turn, pair = findings.events.T
    table = pd.DataFrame(findings.pairs, columns=["slot", "value"], dtype=object).iloc[pair]
    return table.assign(dialogue=dialogue, turn=turn).drop_duplicates()


def _names(schema: Schema) -> set[str]:
    return {name for slot in schema.rows if schema.keeps(slot) and (name := schema.decision(slot).name)}
