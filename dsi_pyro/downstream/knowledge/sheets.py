"""Reading sheets of records from CSV, Excel or JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.readers.delimited import csv_tables
from dsi_pyro.corpus.readers.documents import json_values
from dsi_pyro.corpus.readers.workbooks import xlsx_tables
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.tables import HeaderTest, Table
from dsi_pyro.downstream.common.records import open_file
from dsi_pyro.downstream.knowledge.words import key_of
from dsi_pyro.states.cells import refuse_formula_errors, tidy_text
from dsi_pyro.states.sheet import Row, tidy_name


class Sheet(NamedTuple):
    """A CSV file, a worksheet or a JSON list: its name, its place for errors, and its rows that have text."""

    name: str
    place: str
    rows: list[Row]


def read_sheets(
    path: PathLike, is_header: HeaderTest, encoding: str = "utf-8", whole: bool = False
) -> list[Sheet]:
    """Read the sheets of one file. A file with only one gives it its own name.

    With `whole`, a cell that has no heading is refused, and not left out, if it is between the columns or
    ends the first row. Either shows that a title was taken for the header.
    """
    with open_file(path, encoding) as source:
        if source.format in ("json", "jsonl"):
            sheets = _json_sheets(source)
        elif source.format in ("csv", "xlsx"):
            with (xlsx_tables if source.format == "xlsx" else csv_tables)(source, is_header) as tables:
                sheets = [Sheet(t.name.rpartition("/")[2], t.place, list(_rows(t, whole))) for t in tables]
        else:
            raise DSIError(f"{path} is not a sheet that can be read: save it as .csv, .xlsx or .json")
    return [sheets[0]._replace(name=source.stem)] if len(sheets) == 1 else sheets


def _rows(table: Table, whole: bool) -> Iterator[Row]:
    header = list(map(tidy_name, table.header))
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise DSIError(f"{table.place} has two columns called {twice[0]!r:.60}")
    gaps = [at for at, name in enumerate(header) if not name and any(header[:at]) and any(header[at:])]
    beside = max((at + 1 for at, name in enumerate(header) if name), default=0)
    for count, (number, row) in enumerate((n, row) for n, row in table.rows if any(map(_text, row))):
        place, texts = f"{table.place}, row {number}", list(map(_text, row))
        if table.delimiter and any(texts[len(header) :]):
            raise DSIError(f"{place} has more cells than the header: are quotes missing?")
        texts += [""] * (len(header) - len(texts))
        if whole and (any(texts[at] for at in gaps) or (not count and any(texts[beside : beside + 1]))):
            raise DSIError(
                f"{place} has a cell under no heading. If this row is the header, delete the rows above it, "
                "and otherwise name the column"
            )
        cells = {name: text for name, text in zip(header, texts, strict=False) if name}
        refuse_formula_errors(cells, tuple(cells), place)
        # Not a row that only has dashes for its blanks, nor a repeated header.
        if any(map(key_of, cells.values())) and any(fold(text) != name for name, text in cells.items()):
            yield Row(place, cells)


def _json_sheets(source: Source) -> list[Sheet]:
    """Read a list of objects, one object a line, or an object that has a list of objects for each sheet."""
    values = [value for _, value in json_values(source)]
    lists: Mapping[str, Sequence[Any]] = {source.stem: values}
    if len(values) == 1 and isinstance(values[0], list):
        lists = {source.stem: values[0]}
    elif len(values) == 1 and isinstance(values[0], dict):
        if values[0] and all(isinstance(x, dict) for x in values[0].values()):
            raise DSIError(f"{source} is an object of objects: save its rows as a list of objects")
        lists = {name: x for name, x in values[0].items() if _has_records(x)} or lists
    sheets = []
    for name, records in lists.items():
        place, rows = str(source) + f", {name!r:.60}" * (name != source.stem), []
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise DSIError(f"{place}, record {number} is not a JSON object")
            if any((cells := dict(_flat(record))).values()):
                rows.append(Row(f"{place}, record {number}", cells))
        sheets.append(Sheet(name, place, rows))
    return sheets


def _has_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _flat(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield a record's cells. An object gives a column for each of its keys, and a list gives none."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name} ")
        elif not isinstance(value, list):
            yield tidy_name(prefix + name), _text(value)


def _text(cell: Any) -> str:
    return tidy_text(cell_text(cell)) or ""
