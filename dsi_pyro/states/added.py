"""Slots that a person adds in a review. No fit predicts them, but a schema-guided tracker can.

Each is a `Decision` under an id such as ``new: voucher``, or ``new d2: voucher`` if it belongs to the topic
of the slots whose ids start with ``d2``.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.states.cells import CONTROLS, refuse_formula_errors, tidy_text, truth
from dsi_pyro.states.schema import Decision, Schema

_ID = re.compile(r"new(?:\s+(?P<topic>[^:]*?))?\s*(?::(?P<name>.*))?", re.IGNORECASE | re.DOTALL)


class Addition(NamedTuple):
    """A row or an entry about an added slot. With no decision, it removes the slot of that id."""

    place: str
    id: str
    decision: Decision | None


def is_added(slot_id: Any) -> bool:
    """Tell whether an id is that of an added slot."""
    return isinstance(slot_id, str) and bool(_ID.fullmatch(slot_id.strip()))


def is_added_row(cells: dict[str, str]) -> bool:
    """Tell whether a row adds a slot. A fitted slot's row that has lost its id still has its count."""
    return is_added(cells["slot"]) or (
        not cells["slot"] and not cells.get("count") and bool(cells.get("name"))
    )


def added_slots(schema: Schema, topic: int | None = None) -> dict[str, Decision]:
    """Return the added slots by id: all, or those of one topic."""
    added = {id_: decision for id_, decision in schema.decisions.items() if is_added(id_)}
    topics = _topics(schema)
    # If a later fit has lost the topic, the slot belongs to all.
    return {id_: each for id_, each in added.items() if topic in (None, topics.get(_parts(id_)[0], topic))}


def listed(choices: Iterable[str]) -> str:
    """Return an added slot's choices as `from_row` reads them. With no semicolon, commas part them."""
    text = "; ".join(choices)
    return f"{text};" if "," in text and ";" not in text else text


def from_row(schema: Schema, place: str, cells: dict[str, str]) -> Addition:
    """Read an added slot's row. A column that the sheet lacks leaves that as it was."""
    refuse_formula_errors(cells, ("name", "description", "values"), place)
    slot_id = cells["slot"] or "new"
    before = schema.decisions.get(slot_id, Decision())
    if truth(cells.get("keep", ""), "keep", place) is False:
        return Addition(place, slot_id if _parts(slot_id)[1] else f"{slot_id}: {cells.get('name')}", None)
    if cells.get("constant"):
        raise DSIError(f"{place}: a new slot takes no constant: list its choices under values")
    typed = cells.get("values", "")
    choices = typed.split(";" if ";" in typed else ",") if "values" in cells else before.choices
    description = cells.get("description", before.description)
    return Addition(place, slot_id, Decision(cells.get("name"), description=description, choices=choices))


def from_entry(slot_id: str, wish: Any, place: str) -> Addition:
    """Read an entry of a review's mapping: a description, a `Decision`, or False."""
    if not isinstance(wish, str | Decision) and wish is not False:
        raise DSIError(f"{place}: {slot_id!r:.60} needs a description, a Decision or False, not {wish!r:.60}")
    return Addition(place, slot_id, Decision(description=wish) if isinstance(wish, str) else wish or None)


def with_additions(schema: Schema, additions: Iterable[Addition]) -> Schema:
    """Return the schema with these slots added, changed or removed. Refuse a name that is taken."""
    decisions, made, topics = dict(schema.decisions), dict[str, Addition](), _topics(schema)
    for place, slot_id, wish in additions:
        topic, earlier_name = _parts(slot_id)
        earlier = decisions.pop(_id(topic, earlier_name), None)
        if wish is None:
            continue
        if topic and topic not in topics and not earlier:
            raise DSIError(
                f"{place}: {topic!r:.60} is no topic: after 'new', write nothing or how the ids of the "
                f"topic's slots start, which is one of {listing(topics)}"
            )
        name, description = tidy_text(wish.name) or earlier_name, tidy_text(wish.description)
        if not name or not description:
            raise DSIError(
                f"{place}: a new slot needs a name and a description, and another row needs its id"
            )
        choices = list(dict.fromkeys(filter(None, map(tidy_text, wish.choices))))
        if CONTROLS.search("".join([name, description, *choices])):
            raise DSIError(f"{place}: the new slot's name, description or values hold a control character")
        addition = Addition(place, _id(topic, name), Decision(name, description=description, choices=choices))
        if (first := made.setdefault(addition.id, addition)).decision != addition.decision:
            raise DSIError(f"{place}: the new slot {name!r:.60} is described otherwise in {first.place}")
    result = schema.reviewed(decisions | {id_: each.decision for id_, each in made.items() if each.decision})
    _refuse_taken_names(result, made)
    return result


def _refuse_taken_names(schema: Schema, made: Mapping[str, Addition]) -> None:
    for topic, rows in enumerate(schema.kept):
        names = {fold(schema.key(row)): row.id for row in rows}
        for slot_id, decision in added_slots(schema, topic).items():
            if (other := names.setdefault(fold(str(decision.name)), slot_id)) != slot_id:
                place = made[slot_id].place if slot_id in made else "the review"
                raise DSIError(f"{place}: the new slot {decision.name!r:.60} has the name of {other}")


def _parts(slot_id: str) -> tuple[str, str]:
    """Return an id's topic and name. Either may be empty."""
    match = _ID.fullmatch(slot_id.strip())
    return (fold(match["topic"] or ""), tidy_text(match["name"]) or "") if match else ("", "")


def _id(topic: str, name: str) -> str:
    return f"new {topic}: {name}" if topic else f"new: {name}"


def _topics(schema: Schema) -> dict[str, int]:
    """Return the number of the topic that each start of an id, such as ``d2``, stands for."""
    starts = ((re.match(r"d\d+", slot.id), slot.domain) for slot in schema.slots)
    return dict(sorted((start[0], topic) for start, topic in starts if start))
