"""Tables with a header and one row for each message, whatever file they came from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.forking import batched, with_results
from dsi_pyro.corpus import message_table
from dsi_pyro.corpus.blocks import Blocks
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.message_table import MessageTable, Part
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.speakers import is_usual, known_sides

HEADER_WITHIN = 50
"""A header is sought in this many rows."""

Rows = Iterable[tuple[int, Sequence[Any]]]
InnerRows = list[tuple[int, dict[int, str]]]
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
    rows, inner_rows = iter(table.rows), Blocks[InnerRows]()
    add = partial(_add_rows, header, columns, table.delimiter)

    @without_collection()
    def apart(chunk: Rows) -> tuple[Part, InnerRows] | None:
        own = MessageTable(table.place, table.name, options, ReadReport())
        with suppress(DSIError):  # With the earlier rows known, another may be the first to fail.
            inner = add(chunk, own)
            return own.as_part(), inner
        return None

    inner_rows.append(add(islice(rows, message_table.HELD_ROWS), messages))
    for chunk, read in with_results(apart, batched(rows, 1 + message_table.HELD_ROWS // 8)):
        inner_rows.append(read[1] if read and messages.add_part(read[0], columns) else add(chunk, messages))
    _refuse_swallowed_rows(chain.from_iterable(inner_rows), columns, messages)
    return messages


def _add_rows(
    header: list[str], columns: Columns, delimiter: str | None, rows: Rows, messages: MessageTable
) -> InnerRows:
    """Add rows to a table, and return the lines in their cells that may be rows too."""
    width = max(*columns.conversation, *columns.speaker, *columns.text) + 1
    text, skipped, inner_rows = columns.text[0], messages.report.skipped, InnerRows()
    for number, row in rows:
        cells = list(map(str.strip, row if delimiter else map(cell_text, row)))
        cells += [""] * (len(header) - len(row))
        if not any(cells):
            skipped["empty rows"] += 1
            continue
        if cells[text].lstrip("\ufeff") == header[text] and _headings(cells) == header:
            skipped["repeated headers"] += 1
            continue
        if any(cells[len(header) :]):
            raise DSIError(
                f"{messages.where(number)} has more cells than the header: is a message missing its quotes?"
            )
        if delimiter and "\n" in "".join(row):
            inner_rows += [(number, inner) for inner in _inner_rows(row, delimiter, width)]
        # A stub of a row is the rest of a message whose quotes are missing.
        if not cells[text] and (
            len(row) <= text or (not cells[columns.speaker[0]] and sum(map(bool, cells)) < 2)
        ):
            lacking = "text" if cells[columns.speaker[0]] else "speaker"
            raise DSIError(f"{messages.where(number)} has no {lacking}: fill it in, or delete the row")
        messages.add_row(number, columns, cells if delimiter else [*row, *cells[len(row) :]])
    return inner_rows


def _headings(row: Sequence[Any]) -> list[str]:
    header = [cell_text(cell).lstrip("\ufeff").strip() for cell in row]
    while header and not header[-1]:
        header.pop()
    return header


def _refuse_swallowed_rows(
    inner_rows: Iterable[tuple[int, dict[int, str]]], columns: Columns, messages: MessageTable
) -> None:
    speakers = {*known_sides(messages.options), *map(fold, messages.speakers)}
    for number, inner in inner_rows:
        known_id = any(messages.has_id(inner.get(index, "").strip()) for index in columns.conversation)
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
