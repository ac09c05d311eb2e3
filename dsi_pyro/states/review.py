"""A person's decisions about slots: checking them, and applying all or none."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.states.schema import Decision, Schema, Slot
from dsi_pyro.states.sheet import CONTROLS, Row, frame_rows, read_sheet

Changes: TypeAlias = PathLike | pd.DataFrame | Mapping[str, str | bool | Decision | None]

# Excel writes its TRUE and FALSE in the language of its menus.
_KEEP: dict[str, bool | None] = {
    "": None,
    **dict.fromkeys(["true", "t", "yes", "y", "1", "keep"], True),
    **dict.fromkeys(["wahr", "vrai", "vero", "verdadero", "verdadeiro", "waar"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "drop"], False),
    **dict.fromkeys(["falsch", "faux", "falso", "onwaar"], False),
}
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


class _Change(NamedTuple):
    place: str
    slot: Slot
    decision: Decision


def review(schema: Schema, changes: Changes, encoding: str = "utf-8") -> Schema:
    """Return the schema with these decisions. `Fit.reviewed` describes the forms that they may take.

    Raises
    ------
    DSIError
        If a row is faulty. The message has its number.
    """
    if isinstance(changes, Mapping):
        found = (_from_entry(schema, slot, wish) for slot, wish in changes.items())
    elif isinstance(changes, pd.DataFrame):
        found = (_from_row(schema, row) for row in frame_rows(changes, schema))
    else:
        found = (_from_row(schema, row) for row in read_sheet(changes, encoding))
    made: dict[str, _Change] = {}
    for change in found:
        if CONTROLS.search(f"{change.decision.name}{change.decision.constant}"):
            raise DSIError(
                f"{change.place}: the name or constant of {change.slot.id} holds a control character"
            )
        first = made.setdefault(change.slot.id, change)
        if first.decision != change.decision:
            raise DSIError(f"{change.place}: {change.slot.id} is decided otherwise in {first.place}")
    decisions = {**schema.decisions, **{slot: change.decision for slot, change in made.items()}}
    reviewed = schema.reviewed({slot: d for slot, d in decisions.items() if d != Decision()})
    _refuse_near_names(reviewed, made.values())
    return reviewed


def accept_suggestions(schema: Schema) -> Schema:
    """Return the schema with every kept slot that has no name named as suggested."""
    unnamed = (slot for slot in schema.slots if schema.keeps(slot) and not schema.decision(slot).name)
    return review(schema, {slot.id: slot.suggestion for slot in unnamed if slot.suggestion})


def _from_entry(schema: Schema, slot_id: str, wish: str | bool | Decision | None) -> _Change:
    place = "the review"
    slot = _slot(schema, slot_id, place)
    before = schema.decision(slot)
    match wish:
        case Decision():
            decision = wish
        case str():
            decision = replace(before, name=wish, keep=None)
        case bool():
            decision = replace(before, keep=wish)
        case _:
            raise DSIError(f"{place}: {slot_id} needs a name, True, False or a Decision, not {wish!r:.60}")
    return _Change(place, slot, _settled(slot, decision))


def _from_row(schema: Schema, row: Row) -> _Change:
    place, cells = row
    slot = _slot(schema, cells["slot"], place)
    # Ids recur from one fit to the next, so the count is what ties a row to this run.
    count = cells.get("count")
    if count and (re.sub(r"[.,]00?$|\D", "", count).lstrip("0") or "0") != str(slot.count):
        raise DSIError(
            f"{place}: {slot.id} has a count of {slot.count} in this run, not {count!r:.30}: "
            "the sheet is another run's, or only some of its columns were sorted"
        )
    decision = schema.decision(slot)
    for column in ("name", "constant"):
        if _FORMULA_ERROR.fullmatch(cells.get(column, "")):
            raise DSIError(f"{place}: the {column} is the spreadsheet error {cells[column]}")
    decision = replace(
        decision, name=cells.get("name", decision.name), constant=cells.get("constant", decision.constant)
    )
    if (keep := cells.get("keep")) is not None:
        if keep.casefold() not in _KEEP:
            raise DSIError(f"{place}: keep must be TRUE, FALSE or empty, not {keep!r:.60}")
        decision = replace(decision, keep=_KEEP[keep.casefold()])
    return _Change(place, slot, _settled(slot, decision))


def _slot(schema: Schema, slot_id: str, place: str) -> Slot:
    if not slot_id:
        raise DSIError(f"{place} has no slot id: fill it in, or delete the row")
    if (slot := schema.by_id.get(str(slot_id).casefold())) is None:
        raise DSIError(f"{place}: this run has no slot with the id {slot_id!r:.60}")
    return slot


def _settled(slot: Slot, decision: Decision) -> Decision:
    """Tidy a decision's text, and let naming a slot keep it unless the decision says otherwise."""
    name, constant = _tidy(decision.name), _tidy(decision.constant)
    by_role = slot.role == "slot"
    keep = bool(by_role or name or constant) if decision.keep is None else decision.keep
    says_nothing = keep == by_role and (keep or not (name or constant))
    return replace(decision, name=name, keep=None if says_nothing else keep, constant=constant)


def _tidy(text: str | None) -> str | None:
    visible = re.sub("[\u200b\ufeff]", "", text or "")
    return " ".join(unicodedata.normalize("NFC", visible).split()) or None


def _refuse_near_names(schema: Schema, changes: Iterable[_Change]) -> None:
    """Refuse "Day" beside "day", which a person would take for one name, and which would be two slots."""
    names = {schema.key(slot): slot for slot in schema.slots if schema.keeps(slot)}
    for place, slot, _ in reversed(list(changes)):
        name = schema.key(slot)
        for other in names if schema.keeps(slot) else ():
            if other != name and other.casefold() == name.casefold():
                raise DSIError(
                    f"{place}: {name!r:.60} differs only in letter case from {other!r:.60}, the name of "
                    f"{names[other].id}: spell them alike to merge the slots"
                )
