"""The spelling under which a value is counted and written out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from functools import cache

from dsi_pyro.estimates.findings import Findings, Row, RowOf
from dsi_pyro.states.equality import is_constant, matches
from dsi_pyro.states.schema import Schema
from dsi_pyro.text.private import Masker, shape


def value_rows(
    found: Findings, gold: Findings | None, schema: Schema, masker: Masker, withheld: Collection[str] = ()
) -> RowOf:
    """Return what gives a slot and value their row.

    A value takes the spelling of the commonest gold value that it matches, if any. One that is rare, an
    identifier, or only a dropped slot's, such as those in `withheld`, then counts under its shape.
    """
    spellings: list[str] = []
    for value, _ in Counter(gold.pairs[pair][1] for pair in gold.events[:, 2]).most_common() if gold else ():
        if not matches(value, spellings):
            spellings.append(value)

    @cache
    def standard(value: str) -> str:
        return next((spelling for spelling in spellings if matches(value, spelling)), value)

    def spelled(_: str, value: str) -> Row:
        return (standard(value),)

    # The larger count and not the sum, since the labelled dialogues may be among the inputs.
    uses = found.uses(spelled) | gold.uses(spelled) if gold else found.uses(spelled)
    kept = {standard(value) for slots in schema.kept for slot in slots for value in slot.values}
    dropped = set(map(standard, [*withheld, *(v for slot in schema.dropped for v in slot.values)])) - kept
    constants = {decision.constant for decision in schema.decisions.values()}

    @cache
    def shown(value: str) -> str:
        if is_constant(spelling := standard(value)) or value in constants:
            return spelling
        return shape(spelling) if spelling in dropped else masker.value(spelling, uses[spelling,])

    return lambda slot, value: (slot, shown(value))
