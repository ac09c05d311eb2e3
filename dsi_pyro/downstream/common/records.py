"""Reading a user's table that isn't dialogues, from CSV, xlsx, JSON or JSON Lines."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.readers.delimited import csv_tables
from dsi_pyro.corpus.readers.documents import json_values
from dsi_pyro.corpus.readers.workbooks import xlsx_tables
from dsi_pyro.corpus.report import ReadReport, listing
from dsi_pyro.corpus.sources import Source, open_sources
from dsi_pyro.corpus.splits import SplitFilter
from dsi_pyro.corpus.tables import Table
from dsi_pyro.states.sheet import Row, heading

Columns = Mapping[str, Collection[str]]
"""The columns that a table must have, each with the other headings that it may go by, in lower case."""


@contextmanager
def open_file(path: PathLike, encoding: str = "utf-8") -> Iterator[Source]:
    """Yield one file, which may be gzipped. A folder or a zip is refused."""
    path = Path(os.path.expanduser(path))
    if path.is_dir() or path.suffix.lower() == ".zip":
        raise DSIError(f"{path} is a folder or a zip: name one file")
    options, splits = ReadOptions(encoding=encoding), SplitFilter(None, str(path))
    with open_sources(path, options, splits, ReadReport()) as (source,):
        yield source


def read_records(source: Source, columns: Columns) -> list[Row]:
    """Return the rows that aren't empty, with the text of these columns. Headings may be in any case.

    In JSON, a row is an object: one of a list, or one on each line.

    Raises
    ------
    DSIError
        If the file is of another kind, or lacks a column.
    """
    if source.format in ("json", "jsonl"):
        rows = list(_json_rows(source, columns))
    elif source.format in ("csv", "xlsx"):
        with _tables(source, columns) as tables:
            rows = [row for table in tables for row in table_rows(table, columns)]
    else:
        raise DSIError(f"{source} is not a table that can be read: save it as .csv, .xlsx, .json or .jsonl")
    return [row for row in rows if any(row.cells.values())]


def read_texts(path: PathLike, column: Columns, encoding: str = "utf-8") -> list[str]:
    """Read a text file with one text on each line, a JSON list of texts, or a table's one column."""
    with open_file(path, encoding) as source:
        if source.format in (None, "transcript"):
            with source.text() as file:
                content = file.read()
            if "\0" in content:
                raise DSIError(f"{source} is not plain text: save it as .txt, or check --encoding")
            return [line.strip() for line in content.splitlines() if line.strip()]
        values = list(json_values(source)) if source.format in ("json", "jsonl") else []
        texts = [item for _, value in values for item in (value if isinstance(value, list) else [value])]
        if texts and all(isinstance(text, str) for text in texts):
            return texts
        return [" ".join(text.split()) for row in read_records(source, column) for text in row.cells.values()]


def header_of(source: Source, columns: Columns) -> Sequence[Any]:
    """Return the header of the table that has these columns, or else the likeliest header.

    In JSON it is the first object's keys, if it has the columns. Other kinds of file have none.
    """
    if source.format in ("json", "jsonl"):
        first = next((value for _, value in json_values(source)), None)
        first = first[0] if first and isinstance(first, list) else first
        return list(first) if isinstance(first, dict) and _has_all(first, columns) else []
    if source.format not in ("csv", "xlsx"):
        return []
    with _tables(source, columns) as tables:
        return tables[0].header if tables else []


def _has_all(header: Iterable[Any], columns: Columns) -> bool:
    return len(places_in(header, columns)) == len(columns)


def _tables(source: Source, columns: Columns) -> AbstractContextManager[list[Table]]:
    return (xlsx_tables if source.format == "xlsx" else csv_tables)(
        source, lambda row: _has_all(row, columns)
    )


def _json_rows(source: Source, columns: Columns) -> Iterator[Row]:
    for line, value in json_values(source):
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"{source}, item {number}" if isinstance(value, list) else f"{source}, line {line}"
            if not isinstance(record, dict):
                raise DSIError(f"{place} must be an object with {listing(columns)}")
            yield _row(place, list(record.values()), _required_places(list(record), columns, place))


def table_rows(table: Table, columns: Columns) -> Iterator[Row]:
    """Yield the text of these columns in each row of a table."""
    places = _required_places(table.header, columns, table.place)
    for number, cells in table.rows:
        place = f"{table.place}, row {number}"
        if table.delimiter and len(table.header) == 1:  # a lone column has no delimiter to quote
            cells = [f"{table.delimiter} ".join(cells)]
        if table.delimiter and any(map(str.strip, cells[len(table.header) :])):
            raise DSIError(f"{place} has more cells than the header: are quotes missing?")
        if places_in(cells, columns) != places:  # not a repeated header
            yield _row(place, cells, places)


def _row(place: str, cells: Sequence[Any], places: Mapping[str, int]) -> Row:
    return Row(
        place, {name: cell_text(cells[at]).strip() if at < len(cells) else "" for name, at in places.items()}
    )


def places_in(header: Iterable[Any], columns: Columns) -> dict[str, int]:
    """Return where a header has each of the columns, under its own name if it can."""
    headings = list(map(heading, header))
    found = {name: [x for x in (name, *others) if x in headings] for name, others in columns.items()}
    return {name: headings.index(own[0]) for name, own in found.items() if own}


def _required_places(header: Sequence[Any], columns: Columns, place: str) -> dict[str, int]:
    places = places_in(header, columns)
    if lacking := [name for name in columns if name not in places]:
        others = f", only {listing(map(cell_text, header))}" if header else ""
        raise DSIError(f"{place} has no {listing(lacking)}{others}")
    return places
