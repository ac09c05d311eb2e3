"""Tables with a header and one row for each message, whatever file they came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.speakers import is_usual, known_sides

HEADER_WITHIN = 50
"""A header is sought in this many rows."""

Rows = Iterable[tuple[int, Sequence[Any]]]
HeaderTest = Callable[[Sequence[Any]], bool]


class Table(NamedTuple):
    """A header and the numbered rows under it. `place` is for errors, and `name` is a default id."""

    place: str
    name: str
    header: Sequence[Any]
    rows: Rows
    delimiter: str | None = None


def is_header(row: Sequence[Any], options: ReadOptions) -> bool:
    """Tell whether a row names at least two of the conversation, speaker and text columns."""
    return len(row) > 1 and Columns(_headings(row), options).is_header()


def read_table(table: Table, options: ReadOptions, report: ReadReport) -> MessageTable:
    """Read the rows under a header."""
    header = _headings(table.header)
    columns = Columns(header, options)
    columns.require(table.place, "conversation", "speaker", "text", "time")
    messages = MessageTable(table.place, table.name, options, report)
    width = max(*columns.conversation, *columns.speaker, *columns.text) + 1
    text = columns.text[0]
    inner_rows: list[tuple[int, dict[int, str]]] = []
    for number, row in table.rows:
        cells = [cell_text(cell).strip() for cell in row] + [""] * (len(header) - len(row))
        if not any(cells):
            report.skipped["empty rows"] += 1
            continue
        if cells[text].lstrip("\ufeff") == header[text] and _headings(cells) == header:
            report.skipped["repeated headers"] += 1
            continue
        if any(cells[len(header) :]):
            raise DSIError(
                f"{messages.where(number)} has more cells than the header: is a message missing its quotes?"
            )
        if table.delimiter:
            inner_rows += [(number, inner) for inner in _inner_rows(row, table.delimiter, width)]
        # A stub of a row is the rest of a message whose quotes are missing.
        if not cells[text] and (
            len(row) <= text or (not cells[columns.speaker[0]] and sum(map(bool, cells)) < 2)
        ):
            lacking = "text" if cells[columns.speaker[0]] else "speaker"
            raise DSIError(f"{messages.where(number)} has no {lacking}: fill it in, or delete the row")
        messages.add_row(number, columns, cells if table.delimiter else [*row, *cells[len(row) :]])
    _refuse_swallowed_rows(inner_rows, columns, messages)
    return messages


def _headings(row: Sequence[Any]) -> list[str]:
    header = [cell_text(cell).lstrip("\ufeff").strip() for cell in row]
    while header and not header[-1]:
        header.pop()
    return header


def _refuse_swallowed_rows(
    inner_rows: list[tuple[int, dict[int, str]]], columns: Columns, messages: MessageTable
) -> None:
    met = {message.speaker for talk in messages.conversations for message in talk.messages}
    speakers = {*known_sides(messages.options), *map(fold, met)}
    for number, inner in inner_rows:
        known_id = any(inner.get(index, "").strip() in messages.by_id for index in columns.conversation)
        if _is_message(inner, inner.get(columns.speaker[0], ""), speakers, known_id):
            raise DSIError(
                f"{messages.where(number)}: a quote opens a cell that runs on over other rows: remove or "
                "close it, or, if the message really quotes rows, save the table as .xlsx"
            )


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
