"""A person's decisions about values: the table that shows them, and reading and checking its edits."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.states.cells import (
    CONTROLS,
    is_count,
    is_truth,
    refuse_formula_errors,
    slot_of,
    tidy_text,
    truth,
)
from dsi_pyro.states.decisions import Alias, Decision, aliases_in_force, spellings
from dsi_pyro.states.schema import DROPPED, Part, Schema, Slot
from dsi_pyro.text.private import is_shape

INFERRED = "same_as is inferred from the agent's replies: clear it to undo"
POSSIBLE = "the agent's replies suggest same_as: {}"

_ID = re.compile(r"(d\d+)?[sr]\d+")
_log = logging.getLogger("dsi_pyro")


class Wish(NamedTuple):
    """What is to become of one value, as in the columns of `value_table`."""

    same_as: str | None
    move_to: str | None
    drop: bool


class ValueChange(NamedTuple):
    """A wish, with where it was made."""

    place: str
    slot: Slot
    value: str
    wish: Wish


def value_table(schema: Schema) -> pd.DataFrame:
    """Return a row for each value of each slot as fitted, and what becomes of it. Shapes have none."""
    rows = []
    for slot in schema.slots:
        decision, ranks = schema.decision(slot), {value: rank for rank, value in enumerate(slot.values, 1)}
        left_out = "dropped" if slot.role == "slot" else slot.role
        name = decision.name or schema.suggestion(slot) if schema.keeps(slot) else f"({left_out})"
        for value in _known(slot, decision):
            same_as, move_to, drop = _wish(slot, decision, value)
            note = INFERRED if same_as and value not in decision.aliases else ""
            if not same_as and value in slot.possible_synonyms:
                note = POSSIBLE.format(slot.possible_synonyms[value])
            edited = same_as or "", move_to or "", drop
            rows.append((slot.id, name, value, slot.values.get(value), *edited, note, ranks.get(value)))
    columns = "slot slot_name value count same_as move_to drop note rank"
    return pd.DataFrame(rows, columns=columns.split()).astype(
        {"count": "Int64", "drop": bool, "rank": "Int64"}
    )


def from_rows(schema: Schema, rows: Iterable[tuple[str, dict[str, str]]]) -> Iterator[ValueChange]:
    """Read the rows of an edited `value_table`."""
    found = []
    for place, cells in rows:
        slot = slot_of(schema, cells["slot"], place)
        found.append((place, cells, slot, _row_value(schema, slot, cells, place)))
    # A spreadsheet that makes 9:00:00 of the value 9:00 does so in same_as too.
    respelled = {(slot.id, cells["value"]): value for _, cells, slot, value in found}
    for place, cells, slot, value in found:
        wish = _wish(slot, schema.decision(slot), value)
        refuse_formula_errors(cells, ("same_as", "move_to"), place)
        if (typed := cells.get("same_as")) is not None:
            meant = respelled.get((slot.id, typed), typed)
            wish = wish._replace(same_as=typed if meant.lower() == typed.lower() else meant)
        if "drop" in cells:
            wish = wish._replace(drop=bool(truth(cells["drop"], "drop", place)))
        yield ValueChange(place, slot, value, wish._replace(move_to=cells.get("move_to", wish.move_to)))


def from_entry(schema: Schema, key: tuple[Any, ...], said: Any, place: str) -> Iterator[ValueChange]:
    """Read one entry of a mapping, whose key is a slot's id or name and a value."""
    if len(key) != 2 or not all(isinstance(part, str) for part in key):
        raise DSIError(f"{place}: a value's key is a slot and the value, both as text, not {key!r:.60}")
    named = [slot for slot in schema.slots if schema.keeps(slot) and schema.decision(slot).name == key[0]]
    slots = named or [slot_of(schema, key[0], place)]
    for slot in slots:
        value = _spelled(slot, schema.decision(slot), key[1], place)
        wish = _wish(slot, schema.decision(slot), value)
        match said:
            case Alias(str(other)):
                wish = wish._replace(same_as=other)
            case str():
                wish = wish._replace(move_to=said, drop=False)
            case False:
                wish = wish._replace(drop=True)
            case True:
                wish = Wish(None, None, False)
            case _:
                raise DSIError(
                    f"{place}: {key!r:.60} needs a slot to move to, an Alias, True or False, not {said!r:.60}"
                )
        yield ValueChange(place, slot, value, wish)


def from_decision(slot: Slot, decision: Decision, place: str) -> Iterator[ValueChange]:
    """Read what a whole `Decision` says about values, so that it is checked as a sheet's rows are."""
    texts = [*decision.decided_values, *decision.aliases.values(), *decision.moved.values()]
    if others := [text for text in texts if not isinstance(text, str)]:
        raise DSIError(
            f"{place}: the values of {slot.id} and their places must be text, not {others[0]!r:.60}"
        )
    for typed in decision.decided_values:
        value = _spelled(slot, decision, typed, place)
        same_as = decision.aliases.get(typed, slot.synonyms.get(value))
        yield ValueChange(
            place, slot, value, Wish(same_as, decision.moved.get(typed), typed in decision.dropped)
        )


def from_part(
    before: Schema, schema: Schema, part_id: str, name: str | None, keep: bool | None, place: str
) -> Iterator[ValueChange]:
    """Read an edit of a part's row in the table of slots, which holds for all its values.

    `before` is the schema without any of this review, and `schema` has the rest of it. A `name` of ``None``
    is no edit, and an empty one sends the values back to their slot.
    """
    source, _, ending = part_id.partition("/")
    slot, destination = slot_of(schema, source, place), "" if ending == DROPPED else ending
    part_id = f"{slot.id}/{ending}"
    kept = before.keeps(before.by_id[part_id]) if part_id in before.by_id else bool(destination)
    name = destination if name is None else tidy_text(name) or ""
    keep = kept or name != destination if keep is None else keep
    if (name, keep) == (destination, kept):
        return
    decision = schema.decision(slot)
    own = [v for v in (*decision.moved, *decision.dropped) if schema.place(slot, v)[0].id == part_id]
    if not own and name and f"{slot.id}/{name if keep else DROPPED}" not in schema.by_id:
        raise DSIError(f"{place}: {slot.id} no longer has the part {part_id!r:.60}: write the sheet again")
    for value in own:
        wish = _wish(slot, decision, value)
        move_to = wish.move_to if name == destination else name
        yield ValueChange(place, slot, value, Wish(wish.same_as, move_to, not keep))


def with_values(schema: Schema, changes: Iterable[ValueChange]) -> tuple[Schema, list[ValueChange]]:
    """Return the schema with these wishes, and those of them that changed something."""
    made: dict[tuple[str, str], ValueChange] = {}
    for change in changes:
        change = change._replace(wish=_checked(schema, change))
        first = made.setdefault((change.slot.id, change.value), change)
        if first.wish != change.wish:
            raise DSIError(f"{change.place}: {_called(change)} is decided otherwise in {first.place}")
    decisions, changed = dict(schema.decisions), []
    for change in made.values():
        slot, earlier = change.slot, _wish(change.slot, schema.decision(change.slot), change.value)
        if change.wish != earlier:
            decisions[slot.id] = _granted(decisions.get(slot.id, Decision()), change, earlier)
            changed.append(change)
    reviewed = schema.reviewed(decisions)
    for change in reversed(changed):
        aliases = aliases_in_force(change.slot.synonyms, reviewed.decision(change.slot))
        if aliases.get((chain := spellings(change.value, aliases))[-1]) == change.value:
            raise DSIError(
                f"{change.place}: {listing(chain)} stand for each other: clear the one to be written"
            )
    return reviewed, changed


def warn_of_unlisted(schema: Schema, changed: Iterable[ValueChange]) -> None:
    """Say which new decisions are about a value that no slot of that name lists, as a typo would be."""
    listed = {
        (schema.key(slot), value) for slot in schema.slots for value in _known(slot, schema.decision(slot))
    }
    if unlisted := {
        change.value: 0 for change in changed if (schema.key(change.slot), change.value) not in listed
    }:
        _log.warning(
            "Not among their slots' listed values, so check that predictions spell them so: %s.",
            listing(list(unlisted)),
        )


def _known(slot: Slot, decision: Decision) -> list[str]:
    values = dict.fromkeys([*slot.values, *slot.synonyms, *decision.decided_values])
    return [value for value in values if not is_shape(value)]


def _wish(slot: Slot, decision: Decision, value: str) -> Wish:
    same_as = aliases_in_force(slot.synonyms, decision).get(value)
    return Wish(same_as, decision.moved.get(value), value in decision.dropped)


def _called(change: ValueChange) -> str:
    return f"the value {change.value!r:.60} of {change.slot.id}"


def _row_value(schema: Schema, slot: Slot, cells: Mapping[str, str], place: str) -> str:
    """Return a row's value. Its count ties it to this run, and its rank finds one that has been respelled."""
    typed, count = cells["value"], cells.get("count")
    if count and (re.search(r"\d|^#[A-Z/]+[!?]?$", typed) or is_truth(typed)):  # as 7 for 007, or 3-Mar
        for rank, (value, n) in enumerate(slot.values.items(), 1):
            if is_count(cells.get("rank", ""), rank) and is_count(count, n) and not value.isalpha():
                return value
    value = _spelled(slot, schema.decision(slot), typed, place)
    if count and value not in slot.values:
        raise DSIError(
            f"{place}: {slot.id} has no value {typed!r:.60} in this run. To respell a value, type same_as. "
            "To add one that isn't listed, leave its count empty"
        )
    if count and not is_count(count, slot.values[value]):
        raise DSIError(
            f"{place}: {value!r:.60} has a count of {slot.values[value]} in this run, not {count!r:.30}: "
            "the sheet is another run's, or only some of its columns were sorted"
        )
    return value


def _spelled(slot: Slot, decision: Decision, typed: str, place: str) -> str:
    """Return a value as predictions spell it."""
    if (text := tidy_text(typed)) is None:
        raise DSIError(f"{place} has no value of {slot.id}: fill it in, or delete the row")
    if is_shape(text):
        raise DSIError(
            f"{place}: {text!r:.60} is the shape of private values of {slot.id}, and no value. "
            "They stay with their slot: name or drop that, and move the other values out of it"
        )
    if text in slot.values or text in decision.aliases.values():
        return text
    shown = (value for value in slot.values if tidy_text(CONTROLS.sub(" ", value)) == text.lower())
    return next(shown, text.lower())


def _checked(schema: Schema, change: ValueChange) -> Wish:
    """Tidy a wish, and refuse one that can't be met."""
    place, slot, value, (same_as, move_to, drop) = change
    same_as, move_to = tidy_text(same_as), tidy_text(move_to)
    earlier = _wish(slot, schema.decision(slot), value)
    if CONTROLS.search(f"{same_as}{move_to}"):
        raise DSIError(f"{place}: same_as or move_to of {_called(change)} holds a control character")
    if same_as and same_as != earlier.same_as:
        if is_shape(same_as):
            raise DSIError(f"{place}: {same_as!r:.60} is the shape of private values, and no value to write")
        # "Cheap" is the listed "cheap", unless it is there to give that very value its capital.
        listed = (other for other in slot.values if other != value and fold(other) == fold(same_as or ""))
        same_as = next(listed, same_as)
    if move_to and move_to != earlier.move_to:
        move_to = _destination(schema, move_to, place)
    return Wish(
        None if same_as == value else same_as,
        None if move_to == slot.id and schema.keeps(slot) else move_to,
        drop,
    )


def _destination(schema: Schema, typed: str, place: str) -> str:
    """Return the name or the id that a person means. The sheet shows suggestions too, which stand for ids."""
    kept, folded = list(filter(schema.keeps, schema.slots)), typed.casefold()
    if any(schema.decision(slot).name == typed for slot in kept):
        return typed
    if isinstance(part := schema.by_id.get(typed), Part) and part.destination:
        return part.destination
    if _ID.fullmatch(folded):
        if not schema.keeps(slot := slot_of(schema, typed, place)):
            raise DSIError(f"{place}: {slot.id} stays out of the states: keep it, or type a name to move to")
        return slot.id
    if folded in (DROPPED, "(junk)", "(request)"):
        raise DSIError(f"{place}: {typed!r} is no slot to move to: set drop to TRUE")
    return next((slot.id for slot in kept if slot.suggestion.casefold() == folded), typed)


def _granted(decision: Decision, change: ValueChange, earlier: Wish) -> Decision:
    _, slot, value, (same_as, move_to, drop) = change
    aliases, moved = dict(decision.aliases), dict(decision.moved)
    if same_as != earlier.same_as:
        aliases[value] = same_as or value
        if same_as == slot.synonyms.get(value):
            del aliases[value]
    moved.pop(value, None)
    dropped = {*decision.dropped, value} if drop else set(decision.dropped) - {value}
    return replace(
        decision, aliases=aliases, moved=moved | ({value: move_to} if move_to else {}), dropped=dropped
    )
