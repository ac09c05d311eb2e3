"""The rows of a corrected sheet of labels, and the dialogues that they make."""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rapidfuzz.distance import OSA

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.content import cell_text, exact_text
from dsi_pyro.corpus.dialogue import Dialogue, GoldState, Speaker, Turn
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.tables import Table
from dsi_pyro.states.cells import truth
from dsi_pyro.states.label_cells import Sets, parse_sets, unguarded
from dsi_pyro.states.sheet import as_typed, heading

COLUMNS = ("dialogue", "speaker", "text", "sets", "checked", "message")
"""The last is always filled, and so gives away a row whose cells have moved."""
WHOLE = "all"
"""In the column ``checked``, marks a row's whole dialogue."""

_SPEAKERS: dict[str, Speaker] = {"user": "user", "agent": "system", "system": "system"}
_POSITION = re.compile(r"(\d+)(?:[.,]0+)?(?: of (\d+))?")

_log = logging.getLogger("dsi_pyro")


class _Message(NamedTuple):
    """A row of a sheet: message `number` of its dialogue's `total`."""

    place: str
    dialogue: str
    number: int
    total: int | None
    turn: Turn
    sets: str
    checked: str


def sheet_dialogues(table: Table) -> list[Dialogue]:
    """Return all of a sheet's dialogues, with states on the checked turns."""
    return _dialogues(_messages(table))


def is_header(row: Sequence[Any]) -> bool:
    """Tell whether a row heads a sheet of labels, and not a table of logs."""
    names = set(map(heading, row))
    return len(names & {*COLUMNS}) > 3 and not names.isdisjoint(("sets", "checked"))


def _messages(table: Table) -> Iterator[_Message]:
    header = list(map(heading, table.header))
    if missing := [name for name in COLUMNS if name not in header and name != "message"]:
        raise DSIError(f"{table.place} is a sheet of labels that lacks the column {listing(missing)}")
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise DSIError(f"{table.place} has two columns called {twice[0]!r}")
    met: Counter[str] = Counter()
    for number, row in table.rows:
        place, raw = f"{table.place}, row {number}", dict(zip(header, row, strict=False))
        cells = {name: (exact_text if name == "dialogue" else cell_text)(raw.get(name)) for name in COLUMNS}
        if not any(map(str.strip, cells.values())) or is_header(row):
            continue
        # In any format, since a CSV file may have been saved as a workbook, or read by pandas.
        cells = {name: unguarded(as_typed(cell)) for name, cell in cells.items()}
        met[cells["dialogue"]] += 1
        yield _message(
            place, cells if "message" in header else cells | {"message": str(met[cells["dialogue"]])}
        )


def _message(place: str, cells: dict[str, str]) -> _Message:
    if not cells["dialogue"]:
        raise DSIError(f"{place} has no dialogue id: fill it in, or delete the row")
    if not (position := _POSITION.fullmatch(fold(cells["message"]))):
        raise DSIError(f"{place}: message must be as in '3 of 12', not {cells['message']!r:.60}")
    if not (speaker := _SPEAKERS.get(fold(cells["speaker"]))):
        raise DSIError(f"{place}: speaker must be user or agent, not {cells['speaker']!r:.60}")
    if (checked := fold(cells["checked"])) != WHOLE:
        try:
            checked = "x" if truth(checked, "checked", place) else ""
        except DSIError:
            raise DSIError(f"{place}: checked must be x, {WHOLE} or empty, not {checked!r:.60}") from None
    limits.check_message(cells["text"], place)
    number, total = int(position[1]), int(position[2]) if position[2] else None
    turn = Turn(speaker, cells["text"])
    return _Message(place, cells["dialogue"], number, total, turn, cells["sets"].strip(), checked)


def _dialogues(messages: Iterable[_Message]) -> list[Dialogue]:
    """Put a sheet's rows, which may have been sorted, together. Only what is checked has to be sound."""
    by_id: defaultdict[str, list[_Message]] = defaultdict(list)
    for message in messages:
        by_id[message.dialogue].append(message)
    said: dict[str, list[tuple[_Message, Sets | None]]] = {}
    for id_, own in by_id.items():
        own.sort(key=lambda message: message.number)
        said[id_] = list(zip(own, _checked_sets(own), strict=True))
    names = _spellings(
        [(message.place, slot) for own in said.values() for message, s in own for slot in s or ()]
    )
    dialogues = []
    for id_, rows in said.items():
        state: GoldState = {}
        turns = []
        for message, sets in rows:
            if sets is not None:
                changed = {**state, **{names[slot]: values for slot, values in sets.items()}}
                state = {slot: values for slot, values in changed.items() if values}
            turns.append(message.turn if sets is None else replace(message.turn, state=state))
        dialogues.append(Dialogue(id_, tuple(turns)))
    return dialogues


def _checked_sets(messages: list[_Message]) -> list[Sets | None]:
    """Return what each message of a dialogue sets, or ``None`` if it is the agent's or nobody checked it."""
    whole = any(message.checked == WHOLE for message in messages)
    counts = [message.turn.speaker == "user" and bool(whole or message.checked) for message in messages]
    if any(message.checked for message in messages):
        _require_complete(messages)
    for index, message in enumerate(messages):
        if message.sets and message.turn.speaker != "user" and (message.checked or any(counts)):
            raise DSIError(
                f"{message.place} is the agent's: put what it sets on the user's row that accepts it"
            )
        if message.sets and not counts[index] and any(counts[index:]):
            raise DSIError(
                f"{message.place} is not checked, but a later row of its dialogue is, whose state would have "
                f"what this one sets: check it, empty its sets, or type {WHOLE} to check the whole dialogue"
            )
    return [
        parse_sets(m.sets, m.place) if counted else None for m, counted in zip(messages, counts, strict=True)
    ]


def _require_complete(messages: list[_Message]) -> None:
    limits.check_turns(len(messages), messages[0].place)
    for expected, message in enumerate(messages, 1):
        if message.number < expected:
            raise DSIError(
                f"{message.place}: dialogue {message.dialogue!r:.80} has message {message.number} twice"
            )
        if message.number > expected or (message is messages[-1] and (message.total or 0) > expected):
            raise DSIError(
                f"{message.place}: dialogue {message.dialogue!r:.80} lacks message "
                f"{expected + (message.number == expected)}: put its row back, and leave it unchecked"
            )


def _spellings(uses: list[tuple[str, str]]) -> dict[str, str]:
    """Give names that differ only in letter case their commonest spelling, and warn of likely typos."""
    counts, usual = Counter(slot for _, slot in uses), dict[str, str]()
    for slot, _ in counts.most_common():
        usual.setdefault(fold(slot), slot)
    for place, slot in uses:
        if counts[slot] == 1 and usual[fold(slot)] == slot:
            near = [other for other in usual.values() if counts[other] > 1 and OSA.distance(slot, other) == 1]
            if near:
                _log.warning("%s: %.60r is a slot of its own. Is it a typo for %.60r?", place, slot, near[0])
    return {slot: usual[fold(slot)] for slot in counts}
