"""Reading labels: from a sheet that a person has corrected, or from any dialogues with states."""

from __future__ import annotations

import codecs
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from rapidfuzz.distance import OSA

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.content import cell_text, exact_text
from dsi_pyro.corpus.dialogue import NO_METADATA, Corpus, Dialogue, GoldState, Speaker, Turn
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.readers.delimited import csv_tables
from dsi_pyro.corpus.readers.frames import frame_table
from dsi_pyro.corpus.readers.workbooks import xlsx_tables
from dsi_pyro.corpus.reading import read
from dsi_pyro.corpus.report import ReadReport, listing
from dsi_pyro.corpus.sources import Source, open_sources
from dsi_pyro.corpus.splits import SplitFilter
from dsi_pyro.corpus.tables import Table
from dsi_pyro.states.cells import truth
from dsi_pyro.states.label_cells import Sets, parse_sets, unguarded
from dsi_pyro.states.sheet import as_typed

COLUMNS = ("dialogue", "message", "speaker", "text", "sets", "checked", "chosen_by")
CHOSEN_BY = COLUMNS[-1]
"""The column, and the key of a dialogue's metadata, that says how it was chosen for labelling."""
BY_ASK, AT_RANDOM = "ask", "random"
WHOLE = "all"
"""In the column ``checked``, marks a row's whole dialogue."""

_SPEAKERS: dict[str, Speaker] = {"user": "user", "agent": "system", "system": "system"}
_POSITION = re.compile(r"(\d+)(?:[.,]0+)?(?: of (\d+))?")
_ASKED = re.compile(rb'[^\n]*"%b"\s*:\s*"(%b|%b)"' % tuple(map(str.encode, (CHOSEN_BY, BY_ASK, AT_RANDOM))))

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
    chosen_by: str


def read_labels(*inputs: PathLike | pd.DataFrame | Corpus, **options: Any) -> Corpus:
    """Read labelled dialogues: the checked part of sheets from `ask`, or any input of `read` with states.

    Parameters
    ----------
    *inputs : path-like, DataFrame or Corpus
    **options
        Those of `read`. Only ``encoding`` applies to what `ask` wrote, and only if it is no longer UTF-8.

    Returns
    -------
    Corpus
        The dialogues that have a label. A user turn that nobody checked has no state.

    Raises
    ------
    DSIError
        If a sheet is faulty, in which case the message has the row, or if an input has no label.
    """
    if not inputs:
        raise DSIError("nothing to read: give at least one input of labels")
    reading, found, others = ReadOptions(**options), {}, []
    for given in inputs:
        if (sheets := _sheets(given, reading)) is None:
            others.append(given)
        else:
            found[f"{_name(given)} (input {len(found) + 1})" if _name(given) in found else _name(given)] = (
                sheets
            )
    if others:
        found[", ".join(map(_name, others))] = list(read(*others, **options))
    labelled: dict[str, tuple[str, Dialogue]] = {}
    for name, dialogues in found.items():
        for dialogue in _with_labels(dialogues, name):
            first_name, first = labelled.setdefault(dialogue.id, (name, dialogue))
            if first != dialogue:
                raise DSIError(
                    f"{first_name} and {name} differ on dialogue {dialogue.id!r:.80}: keep it in one of them"
                )
    return Corpus(dialogue for _, dialogue in labelled.values())


def _name(given: Any) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else f"the {type(given).__name__}"


def _with_labels(dialogues: list[Dialogue], name: str) -> list[Dialogue]:
    labelled = [dialogue for dialogue in dialogues if dialogue.has_states()]
    if not labelled:
        raise DSIError(
            f"{name} has no labels. In a sheet from ask, type x under 'checked' on each row that is right, "
            f'or {WHOLE} on one row of a dialogue. In JSON, give user turns a "state"'
        )
    turns = [turn.state is not None for dialogue in labelled for turn in dialogue.user_turns]
    if len(labelled) < len(dialogues) or not all(turns):
        counts = (f"{n:,}" for n in (len(labelled), len(dialogues), sum(turns), len(turns)))
        _log.warning("%s has labels in %s of its %s dialogues, on %s of their %s user turns.", name, *counts)
    return labelled


def _sheets(given: Any, options: ReadOptions) -> list[Dialogue] | None:
    """Return the dialogues of an input that `ask` wrote, or ``None`` if it is of another kind."""
    if isinstance(given, pd.DataFrame):
        table = frame_table(given)
        return _dialogues(_messages(table, in_csv=False)) if _is_header(table.header) else None
    if not (isinstance(given, str | os.PathLike) and (path := Path(given).expanduser()).exists()):
        return None
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise DSIError(f"{path} is not a sheet that can be read: save it as .csv or .xlsx")
    plain = ReadOptions(encoding=options.encoding)
    with open_sources(path, plain, SplitFilter(None, str(path)), ReadReport()) as sources:
        found = {str(source): _sheet(source) for source in sources}
    if all(dialogues is None for dialogues in found.values()):
        return None
    if strays := [name for name, dialogues in found.items() if dialogues is None]:
        raise DSIError(
            f"{path} has sheets from ask and other files, such as {strays[0]}: give them one by one"
        )
    return [dialogue for dialogues in found.values() for dialogue in dialogues or ()]


def _sheet(source: Source) -> list[Dialogue] | None:
    if source.format not in ("csv", "xlsx", "jsonl"):
        return None
    with source.binary() as file:
        start = file.read(4096)
    if source.format == "jsonl":
        return list(read(source.path)) if isinstance(source.path, Path) and _ASKED.match(start) else None
    if start.startswith(codecs.BOM_UTF8):  # as it was written, whatever the encoding of the logs
        source = replace(source, options=ReadOptions())
    with (csv_tables if source.format == "csv" else xlsx_tables)(source, _is_header) as tables:
        if not (headed := [table for table in tables if _is_header(table.header)]):
            return None
        return [each for table in headed for each in _dialogues(_messages(table, source.format == "csv"))]


def _heading(cell: Any) -> str:
    return fold(cell_text(cell).replace("\ufeff", "")).replace(" ", "_")


def _is_header(row: Sequence[Any]) -> bool:
    names = set(map(_heading, row))
    return len(names & {*COLUMNS}) > 3 and not names.isdisjoint(("sets", CHOSEN_BY))


def _messages(table: Table, in_csv: bool) -> Iterator[_Message]:
    header = list(map(_heading, table.header))
    if missing := [name for name in COLUMNS if name not in header and name not in ("message", CHOSEN_BY)]:
        raise DSIError(f"{table.place} is a sheet of labels that lacks the column {listing(missing)}")
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise DSIError(f"{table.place} has two columns called {twice[0]!r}")
    met: Counter[str] = Counter()
    for number, row in table.rows:
        place, raw = f"{table.place}, row {number}", dict(zip(header, row, strict=False))
        cells = {name: (exact_text if name == "dialogue" else cell_text)(raw.get(name)) for name in COLUMNS}
        if not any(map(str.strip, cells.values())) or _is_header(row):
            continue
        if in_csv:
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
    if (chosen_by := fold(cells[CHOSEN_BY])) not in ("", BY_ASK, AT_RANDOM):
        raise DSIError(f"{place}: {CHOSEN_BY} is {cells[CHOSEN_BY]!r:.60}: have the row's cells moved?")
    if (checked := fold(cells["checked"])) != WHOLE:
        try:
            checked = "x" if truth(checked, "checked", place) else ""
        except DSIError:
            raise DSIError(f"{place}: checked must be x, {WHOLE} or empty, not {checked!r:.60}") from None
    limits.check_message(cells["text"], place)
    number, total = int(position[1]), int(position[2]) if position[2] else None
    turn = Turn(speaker, cells["text"])
    return _Message(place, cells["dialogue"], number, total, turn, cells["sets"].strip(), checked, chosen_by)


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
        chosen_by = min((message.chosen_by for message, _ in rows if message.chosen_by), default=None)
        dialogues.append(Dialogue(id_, tuple(turns), {CHOSEN_BY: chosen_by} if chosen_by else NO_METADATA))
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
