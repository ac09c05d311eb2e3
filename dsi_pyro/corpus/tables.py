"""Tables with one row for each message, whatever file they came from."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.report import ReadReport, listing
from dsi_pyro.corpus.speakers import Conversation, is_usual, known_sides
from dsi_pyro.corpus.times import CLOCK, Message, sort_by_time

Rows = Iterable[tuple[int, Sequence[Any]]]

_TURN = "(turn|seq|sequence)(no|num|number|index|idx)?|position|(message|msg)(no|number|index|seq)"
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
        _TURN,
        ".*timestamp.*",
        "date(sent)?",
        "time(sent|utc)",
        "turnid",
    ),
}
# Any other date, such as a "Travel date", need not be the message's.
_OF_A_MESSAGE = "(message|msg|sent)?({})(sent)?(utc)?"
_DATE = re.compile(r"\d\D+\d|\d{8}|\d.*[a-z]|[a-z].*\d", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


class Table(NamedTuple):
    """A header and the numbered rows under it. `place` is for errors, and `name` is a default id."""

    place: str
    name: str
    header: Sequence[Any]
    rows: Rows
    delimiter: str | None = None


class _Timing:
    """The columns that order messages: a time, its date or clock if they are kept apart, and turn numbers."""

    def __init__(self, header: list[str], time: int) -> None:
        self.header, self.time = header, time
        keys = [_key(name) for name in header]
        self.dates = _partners(keys, time, "time", "date|day")
        is_date = re.search("date(?!time)|day", keys[time])
        self.clocks = _partners(keys, time, "date|day", "time") if is_date else []
        self.turns = [i for i, key in enumerate(keys) if i != time and re.fullmatch(f"{_TURN}|turnid", key)]

    def read(self, cells: list[str]) -> tuple[str, int | None]:
        """Return a row's time and its turn number."""
        when, dates = cells[self.time], [cells[index] for index in self.dates]
        if self.clocks and ":" not in re.sub(r"[ T]00:00:00\S*", "", when):
            when, dates = cells[self.clocks[0]], [when]
        if CLOCK.fullmatch(when) and (date := next(filter(_DATE.search, dates), None)):
            when = " ".join([re.sub(r"[ T]\d\d?:.*", "", date), when])
        turn = cells[self.turns[0]] if self.turns else ""
        return when, int(turn) if re.fullmatch(r"\d{1,18}", turn) else None

    def sort(self, talks: list[list[Message]], options: ReadOptions, place: str, report: ReadReport) -> None:
        """Put each conversation in order, in place."""
        used, time_format = [self.time, *self.clocks[:1], *self.turns[:1]], options.time_format
        if all(m.turn is not None and (not m.time or CLOCK.fullmatch(m.time)) for t in talks for m in t):
            # Turn numbers say more than a clock with no date.
            used, time_format = self.turns[:1], None
            for messages in talks:
                messages[:] = [message._replace(time=str(message.turn)) for message in messages]
        if sort_by_time(talks, time_format, place, report):
            report.note(f"Messages were put in the order of {listing(self.header[i] for i in used)}.")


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
    timing = _Timing(header, time[0]) if time else None
    inner_rows: list[tuple[int, dict[int, str]]] = []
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
        if table.delimiter:
            width = max(*by, *speaker, *text) + 1
            inner_rows += [(number, inner) for inner in _inner_rows(row, table.delimiter, width)]
        if not said and (who or sum(map(bool, cells)) > 1) and len(row) > text[0]:
            report.skipped["messages without text"] += 1
            continue
        if not (id_ and who and said):
            lacking = "speaker" if not who else "text" if not said else "conversation"
            raise DSIError(f"{place} has no {lacking}: fill it in, or delete the row")
        if _ROUNDED_ID.fullmatch(id_):
            raise DSIError(f"{place}: a spreadsheet has rounded the id to {id_}; export the ids as text")
        messages = grouped.setdefault(id_, [])
        when, turn = timing.read(cells) if timing else ("", None)
        messages.append(Message(number, when, turn, who, said))
        limits.check_message(said, place)
        limits.check_turns(len(messages), place)
    speakers = {*known_sides(options), *map(fold, {m.speaker for talk in grouped.values() for m in talk})}
    for number, inner in inner_rows:
        known_id = any(inner.get(index, "").strip() in grouped for index in by)
        if _is_message(inner, inner.get(speaker[0], ""), speakers, known_id):
            raise DSIError(
                f"{table.place}, row {number}: a quote opens a cell that runs on over other rows: remove or "
                "close it, or, if the message really quotes rows, save the table as .xlsx"
            )
    alone = len(grouped) > 1 and all(len(messages) == 1 for messages in grouped.values())
    if alone and options.conversation_column is None and _key(header[by[0]]) == "id":
        raise DSIError(
            f"{table.place}: each row has its own id, so it may number messages, not conversations: "
            "name the right column with --conversation-column"
        )
    if timing:
        timing.sort(list(grouped.values()), options, table.place, report)
    elif options.time_column is None:
        report.note("With no --time-column found, messages keep the order of the rows.")
    for id_, messages in grouped.items():
        yield Conversation(id_, [(message.speaker, message.text) for message in messages])


def _inner_rows(row: Sequence[str], delimiter: str, width: int) -> Iterator[dict[int, str]]:
    """Yield the lines of multi-line cells that are wide enough to be rows, as cells by their column."""
    for column, cell in enumerate(row):
        if delimiter not in cell or len(lines := re.split(r"\r\n?|\n", cell)) == 1:
            continue
        for number, line in enumerate(lines, 1):
            # The first line goes on from the cells before it, and the last leads to those after it.
            start = column if number == 1 else 0
            after = len(row) - column - 1 if number == len(lines) else 0
            parts = line.split(delimiter)
            if len(parts) > 1 and start + len(parts) + after >= width:
                yield dict(enumerate(parts, start))


def _is_message(cells: dict[int, str], who: str, speakers: set[str], known_id: bool) -> bool:
    """Tell a swallowed row from prose with commas. It takes two signs, as prose may show any one."""
    known_speaker = is_usual(who) or fold(who) in speakers
    unspaced = not any(cell.startswith(" ") for cell in cells.values())
    return (known_speaker or who[:1].isalpha()) and known_speaker + known_id + unspaced >= 2


def _partners(keys: list[str], column: int, half: str, other_half: str) -> list[int]:
    """Return the columns that may hold the other half of a date and time, the best first."""
    twins = {re.sub(half, word, keys[column]) for word in other_half.split("|")}
    usual = _OF_A_MESSAGE.format(other_half)
    found = [i for i, key in enumerate(keys) if i != column and (key in twins or re.fullmatch(usual, key))]
    return sorted(found, key=lambda index: keys[index] not in twins)


def _column(place: str, header: list[str], kind: str, options: ReadOptions) -> list[int]:
    """Return the index of a column in a list, which is empty if the table may do without."""
    named = getattr(options, f"{kind}_column")
    found = _matches(header, kind, options)
    if kind == "time" and len(found) == 2:  # "Sent Date" and "Sent Time" are halves, not rivals.
        keys = [_key(header[index]) for index in found]
        found = [
            found[i] for i in (0, 1) if "time" in keys[i] and _partners(keys, i, "time", "date")
        ] or found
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
