"""A person's decisions about slots: checking them, and applying all or none."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.states import added, value_review
from dsi_pyro.states.cells import CONTROLS, is_count, refuse_formula_errors, slot_of, tidy_text, truth
from dsi_pyro.states.schema import DROPPED, Decision, Schema, Slot
from dsi_pyro.states.sheet import Row, frame_rows, read_sheet
from dsi_pyro.states.value_review import ValueChange

Changes: TypeAlias = PathLike | pd.DataFrame | Mapping[Any, Any]

_MAPPING = "the review"


class _Change(NamedTuple):
    place: str
    slot: Slot
    decision: Decision


class _PartChange(NamedTuple):
    id: str
    name: str | None
    keep: bool | None
    place: str
    description: str | None = None


def review(schema: Schema, changes: Changes, encoding: str = "utf-8") -> Schema:
    """Return the schema with these decisions. `Fit.reviewed` describes the forms that they may take.

    Raises
    ------
    DSIError
        If a row is faulty. The message has its number.
    """
    if isinstance(changes, Mapping):
        found = [
            _from_entry(schema, key, wish) for key, wish in changes.items() if not isinstance(key, tuple)
        ]
    else:
        is_frame = isinstance(changes, pd.DataFrame)
        rows = list(frame_rows(changes, schema) if is_frame else read_sheet(changes, encoding))
        found = [_from_row(schema, row) for row in rows if "value" not in row.cells]
    # Slots come first, so that a value can move to a name that the same review gives.
    of_slots = [change for change in found if isinstance(change, _Change)]
    reviewed = _with_slots(schema, of_slots)
    if isinstance(changes, Mapping):
        reviewed, changed = _with_entries(reviewed, changes)
    else:
        wishes = value_review.from_rows(reviewed, (row for row in rows if "value" in row.cells))
        reviewed, changed = value_review.with_values(reviewed, wishes)
    # Dropped values are restored first, so that a sheet which also drops a part can be applied twice.
    for part in sorted((c for c in found if isinstance(c, _PartChange)), key=lambda c: DROPPED not in c.id):
        reviewed, more = value_review.with_values(
            reviewed, value_review.from_part(schema, reviewed, *part[:4])
        )
        changed += more
    reviewed = _with_part_descriptions(reviewed, (c for c in found if isinstance(c, _PartChange)))
    reviewed = added.with_additions(reviewed, (c for c in found if isinstance(c, added.Addition)))
    reviewed = reviewed.reviewed({slot: d for slot, d in reviewed.decisions.items() if d != Decision()})
    moved = [(place, reviewed.place(slot, value)[0]) for place, slot, value, _ in changed]
    _refuse_near_names(reviewed, [*((place, slot) for place, slot, _ in of_slots), *moved])
    value_review.warn_of_unlisted(schema, changed)
    return reviewed


def accept_suggestions(schema: Schema) -> Schema:
    """Return the schema with every kept slot that has no name named as suggested.

    A suggestion that is already a name gets a number, since it would merge the slots.
    """
    given = [*schema.kept_by_name(), *(str(each.name) for each in added.added_slots(schema).values())]
    taken, names = set(map(str.casefold, given)), {}
    for slot in schema.slots:
        if schema.keeps(slot) and not schema.decision(slot).name and (wanted := schema.suggestion(slot)):
            numbered = (f"{re.sub(r' [0-9]+$', '', wanted)} {number}" for number in itertools.count(2))
            names[slot.id] = next(n for n in itertools.chain([wanted], numbered) if n.casefold() not in taken)
            taken.add(names[slot.id].casefold())
    return review(schema, names)


def _with_slots(schema: Schema, changes: Iterable[_Change]) -> Schema:
    made: dict[str, _Change] = {}
    for change in changes:
        if CONTROLS.search(f"{change.decision.name}{change.decision.constant}{change.decision.description}"):
            raise DSIError(
                f"{change.place}: the name, constant or description of {change.slot.id} holds a control "
                "character"
            )
        first = made.setdefault(change.slot.id, change)
        if first.decision != change.decision:
            raise DSIError(f"{change.place}: {change.slot.id} is decided otherwise in {first.place}")
    return schema.reviewed({**schema.decisions, **{slot: change.decision for slot, change in made.items()}})


def _with_part_descriptions(schema: Schema, changes: Iterable[_PartChange]) -> Schema:
    """Store each part's description under the id that it has after the review, and forget the parts gone."""
    decisions = dict(schema.decisions)
    for part in changes:
        source, _, destination = part.id.partition("/")
        text = (
            schema.decisions.get(part.id, Decision()).description
            if part.description is None
            else part.description
        )
        described = Decision(description=tidy_text(CONTROLS.sub(" ", text or "")))
        decisions[f"{source.casefold()}/{tidy_text(part.name) or destination}"] = described
    return schema.reviewed(
        {id_: d for id_, d in decisions.items() if id_ in schema.by_id or added.is_added(id_)}
    )


def _with_entries(schema: Schema, entries: Mapping[Any, Any]) -> tuple[Schema, list[ValueChange]]:
    """Apply what a mapping says about values: first in whole decisions, and then under keys of their own."""
    whole = (
        change
        for key, wish in entries.items()
        if isinstance(wish, Decision) and not isinstance(key, tuple) and not added.is_added(key)
        for change in value_review.from_decision(slot_of(schema, key, _MAPPING), wish, _MAPPING)
    )
    decided, first = value_review.with_values(schema, whole)
    single = (
        change
        for key, wish in entries.items()
        if isinstance(key, tuple)
        for change in value_review.from_entry(decided, key, wish, _MAPPING)
    )
    reviewed, second = value_review.with_values(decided, single)
    return reviewed, first + second


def _from_entry(schema: Schema, slot_id: str, wish: Any) -> _Change | _PartChange | added.Addition:
    if added.is_added(slot_id):
        return added.from_entry(slot_id, wish, _MAPPING)
    if "/" in str(slot_id):
        if not isinstance(wish, str | bool):
            raise DSIError(f"{_MAPPING}: the part {slot_id!r:.60} needs a name, True or False")
        name, keep = (wish, None) if isinstance(wish, str) else (None, wish)
        return _PartChange(slot_id, name, keep, _MAPPING)
    slot = slot_of(schema, slot_id, _MAPPING)
    before = schema.decision(slot)
    match wish:
        case Decision():
            decision = replace(wish, aliases={}, moved={}, dropped=())  # those are checked with the values
        case str():
            decision = replace(before, name=wish, keep=None)
        case bool():
            decision = replace(before, keep=wish)
        case _:
            raise DSIError(f"{_MAPPING}: {slot_id} needs a name, True, False or a Decision, not {wish!r:.60}")
    return _Change(_MAPPING, slot, _settled(slot, decision))


def _from_row(schema: Schema, row: Row) -> _Change | _PartChange | added.Addition:
    place, cells = row
    if added.is_added_row(cells):
        return added.from_row(schema, place, cells)
    refuse_formula_errors(cells, ("name", "constant", "description"), place)
    keep = truth(cells.get("keep", ""), "keep", place)
    if "/" in cells["slot"]:
        part = schema.by_id.get(cells["slot"])
        if part and tidy_text(cells.get("constant")) not in (None, schema.decision(part).constant):
            raise DSIError(f"{place}: a part of a slot takes no constant: type it as same_as of its values")
        return _PartChange(cells["slot"], cells.get("name"), keep, place, cells.get("description"))
    slot = slot_of(schema, cells["slot"], place)
    # Ids recur from one fit to the next, so the count is what ties a row to this run.
    count = cells.get("fitted_count") or cells.get("count")
    if count and not any(is_count(count, s.count) for s in (slot, *schema.rows) if s.id == slot.id):
        raise DSIError(
            f"{place}: {slot.id} has a count of {slot.count} in this run, not {count!r:.30}: "
            "the sheet is another run's, or only some of its columns were sorted"
        )
    decision = schema.decision(slot)
    decision = replace(
        decision,
        name=cells.get("name", decision.name),
        keep=keep if "keep" in cells else decision.keep,
        constant=cells.get("constant", decision.constant),
        description=cells.get("description", decision.description),
    )
    return _Change(place, slot, _settled(slot, decision))


def _settled(slot: Slot, decision: Decision) -> Decision:
    """Tidy a decision's text, and let naming a slot keep it unless the decision says otherwise."""
    name, constant = tidy_text(decision.name), tidy_text(decision.constant)
    by_role = slot.role == "slot"
    keep = bool(by_role or name or constant) if decision.keep is None else decision.keep
    says_nothing = keep == by_role and (keep or not (name or constant))
    keeping, description = None if says_nothing else keep, tidy_text(decision.description)
    return replace(decision, name=name, keep=keeping, constant=constant, description=description, choices=())


def _refuse_near_names(schema: Schema, changed: list[tuple[str, Slot]]) -> None:
    """Refuse "Day" beside "day", which a person would take for one name, and which would be two slots."""
    names = {schema.key(slot): slot for slot in schema.rows if schema.keeps(slot)}
    for place, slot in reversed(changed):
        name = schema.key(slot)
        for other in names if schema.keeps(slot) else ():
            if other != name and other.casefold() == name.casefold():
                raise DSIError(
                    f"{place}: {name!r:.60} differs only in letter case from {other!r:.60}, the name of "
                    f"{names[other].id}: spell them alike to merge the slots"
                )
