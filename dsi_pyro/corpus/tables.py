"""Tables with one row for each message, whatever file they came from."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dsi_pyro.corpus import limits
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.report import ReadReport, listing
from dsi_pyro.corpus.speakers import Conversation
from dsi_pyro.corpus.times import CLOCK, Message, sort_by_time
from dsi_pyro.errors import DSIError

Rows = Iterable[tuple[int, Sequence[Any]]]

# Patterns for each column's name, without case or punctuation. The first that matches any column decides.
_USUAL = {
    "conversation": (
        "(conversation|conv|convo|dialogue|dialog)(id|no|number)",
        "(chat|session|thread|ticket|case|call|interaction)(id|no|number)",
        "conversation|conv|dialogue|dialog|chat|session|thread|ticket|case",
        "id",
    ),
    "speaker": (
        "role|(speaker|sender|author|participant|actor|user)(role|type)",
        "speaker",
        "(sender|author|participant|speaker)(name)?|from|who|actor|party",
    ),
    "text": ("text|utterance|(message|msg)(text|body|content)", "message|msg|body|content", "comment"),
    "time": (
        "timestamp(utc)?|datetime|(created|sent)(at|on|time|date)?|message(time|date)",
        "time|ts",
        "turn(no|number|index|idx)?|seq|sequence|position|message(no|number|index)",
        ".*timestamp.*",
        "date",
        "turnid",
    ),
}
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


class Table(NamedTuple):
    """A header and the numbered rows under it. `place` is for errors, and `name` is a default id."""

    place: str
    name: str
    header: Sequence[Any]
    rows: Rows


def is_header(row: Sequence[Any], options: ReadOptions) -> bool:
    """Tell whether a row names at least two of the conversation, speaker and text columns."""
    found = {tuple(_matches(row, kind, options)) for kind in ("conversation", "speaker", "text")}
    return len(found - {()}) >= 2


def conversations(table: Table, options: ReadOptions, report: ReadReport) -> Iterator[Conversation]:
    """Group a table's rows by conversation, each in the order of time."""
    header = [cell_text(cell).strip() for cell in table.header]
    while header and not header[-1]:
        header.pop()
    by, speaker, text, time = (_column(table.place, header, kind, options) for kind in _USUAL)
    dates = [index for index, name in enumerate(header) if _key(name) == "date"]
    grouped: dict[str, list[Message]] = {}
    for number, row in table.rows:
        place = f"{table.place}, row {number}"
        cells = [cell_text(cell).strip() for cell in row] + [""] * (len(header) - len(row))
        id_, who, said = cells[by[0]] if by else table.name, cells[speaker[0]], cells[text[0]]
        if not any(cells) or [cell.lstrip("\ufeff") for cell in cells[: len(header)]] == header:
            report.skipped["repeated headers" if any(cells) else "empty rows"] += 1
            continue
        if any(cells[len(header) :]):
            raise DSIError(f"{place} has more cells than the header: is a message missing its quotes?")
        if not said and (who or sum(map(bool, cells)) > 1) and len(row) > text[0]:
            report.skipped["messages without text"] += 1
            continue
        if not (id_ and who and said):
            lacking = "speaker" if not who else "text" if not said else "conversation"
            raise DSIError(f"{place} has no {lacking}: fill it in, or delete the row")
        if _ROUNDED_ID.fullmatch(id_):
            raise DSIError(f"{place}: a spreadsheet has rounded the id to {id_}; export the ids as text")
        messages = grouped.setdefault(id_, [])
        when = cells[time[0]] if time else ""
        if dates and CLOCK.fullmatch(when):
            when = f"{cells[dates[0]].removesuffix(' 00:00:00')} {when}"
        messages.append(Message(number, when, who, said))
        limits.check_message(said, place)
        limits.check_turns(len(messages), place)
    alone = len(grouped) > 1 and all(len(messages) == 1 for messages in grouped.values())
    if alone and options.conversation_column is None and _key(header[by[0]]) == "id":
        raise DSIError(
            f"{table.place}: each row has its own id, so it may number messages, not conversations: "
            "name the right column with --conversation-column"
        )
    if sort_by_time(list(grouped.values()), options.time_format, table.place):
        report.note(f"Messages were put in the order of {header[time[0]]!r}.")
    if not time and options.time_column is None:
        report.note("With no --time-column found, messages keep the order of the rows.")
    for id_, messages in grouped.items():
        yield Conversation(id_, [(message.speaker, message.text) for message in messages])


def _column(place: str, header: list[str], kind: str, options: ReadOptions) -> list[int]:
    """Return the index of a column in a list, which is empty if the table may do without."""
    named = getattr(options, f"{kind}_column")
    found = _matches(header, kind, options)
    if len(found) > 1:
        rivals = listing(header[index] for index in found)
        raise DSIError(f"{place}: the {kind} column may be any of {rivals}: choose with --{kind}-column")
    if found or (kind, named) in [("time", None), ("time", "none"), ("conversation", "none")]:
        return found
    lacking = f"column {named!r}" if named else f"{kind} column"
    raise DSIError(f"{place} has no {lacking} among {listing(header, 30)}: name it with --{kind}-column")


def _matches(header: Sequence[Any], kind: str, options: ReadOptions) -> list[int]:
    names = [cell_text(cell).strip() for cell in header]
    keys = [_key(name) for name in names]
    if (named := getattr(options, f"{kind}_column")) is not None:
        exact = [index for index, name in enumerate(names) if name == str(named)]
        return exact or [index for index, key in enumerate(keys) if key and key == _key(str(named))]
    taken = {_key(str(getattr(options, f"{other}_column"))) for other in _USUAL}
    for pattern in _USUAL[kind]:
        if found := [i for i, key in enumerate(keys) if key not in taken and re.fullmatch(pattern, key)]:
            return found
    return []


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def cell_text(cell: Any) -> str:
    """Return a cell as it was typed, so that the id 7 is not "7.0"."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode()
    return "" if cell is None else str(cell)
