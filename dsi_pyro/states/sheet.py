"""The tables of slots and of values as spreadsheets, and the rows of one that a person has edited."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.core.forking import batched
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.readers.delimited import csv_tables
from dsi_pyro.corpus.readers.frames import frame_table
from dsi_pyro.corpus.readers.workbooks import xlsx_tables
from dsi_pyro.corpus.report import ReadReport, listing
from dsi_pyro.corpus.sources import open_sources
from dsi_pyro.corpus.splits import SplitFilter
from dsi_pyro.corpus.tables import Table
from dsi_pyro.states.added import added_slots, listed
from dsi_pyro.states.cells import CONTROLS
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.value_review import value_table

EDITED = ("name", "keep", "constant", "description")
EDITED_OF_VALUES = ("same_as", "move_to", "drop")
SHEET_ROWS = 2**20
"""The most that a worksheet holds, with its header."""

_WIDTHS = dict.fromkeys(("name", "suggestion", "slot_name", "value", "same_as", "move_to"), 24)
_WIDTHS |= {"description": 40, "values": 60, "question": 50, "example": 80, "note": 56}
_HINTS = {
    "name": "What to call the slot. Slots with one name are merged. To split one, see the tab 'values'.",
    "keep": "FALSE drops the slot.",
    "constant": "One value that every mention sets, such as yes.",
    "description": "What the slot means, for schema.json. To add a slot, give a new row a name and this.",
    "same_as": "What to write in place of this value, such as another way to say it.",
    "move_to": "The name or id of the slot that this value belongs to. A new name splits its slot.",
    "drop": "TRUE if this is no value at all.",
}
# Where a spreadsheet may start a cell: in much of Europe it splits a line at semicolons.
_CELL_START = r"(^\s*|[;\t\r\n])"
_FORMULA = r"(?=['\"]*[=+\-@])"
_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?")


class Row(NamedTuple):
    """Where a row is, for errors, and its cells' text by column."""

    place: str
    cells: dict[str, str]


def write_csv(rows: Iterable[Sequence[Any]], path: PathLike) -> None:
    """Write rows so that a spreadsheet shows their accents, and runs none of their text as a formula."""
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        file.writelines(map(csv_bytes, batched(rows, 1000)))


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    """Return some of the rows of `write_csv`."""
    csv.writer(text := io.StringIO()).writerows(map(inert, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def write_xlsx(rows: Sequence[Sequence[Any]], path: PathLike) -> None:
    """Write a header and its rows as a workbook in which text stays text, also when it is edited."""
    write_tabs({"slots": rows}, path)


def write_table(table: pd.DataFrame, path: PathLike, title: str) -> None:
    """Write a table as CSV, or if the name doesn't end so, as a workbook with one tab of this title."""
    rows = [list(table), *table.itertuples(index=False)]
    if os.fspath(path).lower().endswith(".csv"):
        write_csv(rows, path)
    else:
        write_tabs({title: rows}, path)


def write_tabs(tabs: Mapping[str, Sequence[Sequence[Any]]], path: PathLike) -> None:
    """Write several tables as `write_xlsx` does, each on the tab of its name."""
    # Not openpyxl, which passes each sheet through a temporary file, and fails obscurely if the disk is full.
    from xlsxwriter import Workbook

    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        for title, rows in tabs.items():
            write_tab(book, title, rows)
    with atomic_file(path) as partial:
        partial.write_bytes(content.getvalue())


def write_tab(book: Any, title: str, rows: Sequence[Sequence[Any]]) -> None:
    """Add a tab with a header and its rows to an XlsxWriter workbook."""
    if len(rows) > SHEET_ROWS:  # XlsxWriter would drop the others in silence
        raise DSIError(f"a worksheet holds {SHEET_ROWS:,} rows, and there are {len(rows):,}: write a .csv")
    header, *body = rows
    sheet, as_text = book.add_worksheet(title), book.add_format({"num_format": "@"})
    bold, marked = book.add_format({"bold": True}), book.add_format({"bold": True, "bg_color": "#FFF2CC"})
    hints = _HINTS if _is_header(header) else {}
    for column, name in enumerate(header):
        sheet.write_string(0, column, name, marked if name in hints else bold)
        sheet.set_column(column, column, _WIDTHS.get(name, 11))
        if name in hints:
            sheet.data_validation(
                0, column, len(body), column, {"validate": "any", "input_message": hints[name]}
            )
    for row, cells in enumerate(body, start=1):
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                write_text(sheet, row, column, cell, as_text)
            else:
                sheet.write(row, column, cell)
    sheet.freeze_panes("C2")
    sheet.autofilter(0, 0, len(body), len(header) - 1)


def write_text(sheet: Any, row: int, column: int, text: str, look: Any) -> None:
    """Write a cell of an XlsxWriter worksheet, never as a formula or a link."""
    if text.startswith("<r>"):  # in one piece, XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, *text[:2], text[2:], look)
    elif text:
        sheet.write_string(row, column, text, look)
    else:
        sheet.write_blank(row, column, None, look)


def sheet_rows(schema: Schema) -> list[list[Any]]:
    """Return the header and a row for each slot. ``keep`` is empty for junk that nobody has decided on."""
    table = _undecided_as_empty(schema.table(), schema)
    table.insert(0, "rank", range(1, len(table) + 1))
    added = (
        {"slot": id_, "name": x.name, "keep": True, "description": x.description, "values": listed(x.choices)}
        for id_, x in added_slots(schema).items()
    )
    return [*_as_rows(table), *([cells.get(column, "") for column in table] for cells in added)]


def value_rows(schema: Schema) -> list[list[Any]]:
    """Return the header and a row for each value. ``drop`` is empty for one that isn't dropped."""
    table = value_table(schema).astype(object)
    return _as_rows(table.assign(drop=table["drop"].where(table["drop"], None)).where(table.notna(), None))


def _as_rows(table: pd.DataFrame) -> list[list[Any]]:
    rows = table.itertuples(index=False)
    return [list(table), *([CONTROLS.sub(" ", x) if isinstance(x, str) else x for x in row] for row in rows)]


def read_sheet(path: PathLike, encoding: str = "utf-8") -> list[Row]:
    """Read an edited sheet, which is a CSV file or an Excel workbook."""
    path = Path(os.path.expanduser(path))
    if path.is_dir() or path.suffix.lower() in (".zip", ".xls", ".ods", ".numbers"):
        raise DSIError(f"{path} is not a sheet that can be read: save it as .csv or .xlsx")
    options = ReadOptions(encoding=encoding)
    with (
        open_sources(path, options, SplitFilter(None, str(path)), ReadReport()) as (source,),
        (xlsx_tables if source.format == "xlsx" else csv_tables)(source, _is_header) as tables,
    ):
        rows = [row for table in tables for row in _rows(table)]
    if not rows:
        raise DSIError(f"{path} has no rows of slots or values")
    if source.format == "xlsx":
        return rows
    return [Row(place, {column: as_typed(text) for column, text in cells.items()}) for place, cells in rows]


def frame_rows(frame: pd.DataFrame, schema: Schema) -> Iterator[Row]:
    """Read an edited copy of `Schema.table` or `value_table`."""
    frame = frame.reset_index() if frame.index.name == "slot" and "slot" not in frame else frame
    if {"slot", "keep"} <= set(frame.columns) and frame["keep"].dtype == bool:
        frame = _undecided_as_empty(frame, schema)  # that False came from the table, and not from the person
    return _rows(frame_table(frame))


def _undecided_as_empty(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    junk = [slot.id for slot in schema.slots if slot.role != "slot" and schema.decision(slot).keep is None]
    undecided = table["slot"].isin(junk) & ~table["keep"]
    return table.assign(keep=table["keep"].astype(object).mask(undecided, None))


def _is_header(row: Sequence[Any]) -> bool:
    names = set(map(heading, row))
    return "slot" in names and not names.isdisjoint(_edited(names))


def _edited(header: Collection[str]) -> tuple[str, ...]:
    """Return the columns that may be edited. A person's notes on slots may have the heading "value" too."""
    of_values = "value" in header and not {"values", "suggestion", "role", "constant"} & set(header)
    return EDITED_OF_VALUES if of_values else EDITED


def tidy_name(cell: Any) -> str:
    """Return a name of the user's as it is kept: in lower case, with single spaces and nothing invisible."""
    return fold(cell_text(cell).replace("\ufeff", "").replace("\u200b", ""))


def heading(cell: Any) -> str:
    """Return what a known column is found by, however its name is spaced, hyphenated or capitalised."""
    return re.sub("[ -]", "_", tidy_name(cell))


def _rows(table: Table) -> Iterator[Row]:
    header = list(map(heading, table.header))
    edited = _edited(header)
    if not _is_header(table.header):
        raise DSIError(f"{table.place} has no header with the column 'slot' and one of {listing(edited)}")
    own = ("fitted_count", "values") if edited == EDITED else ("value", "rank")
    columns = {name: header.index(name) for name in ("slot", *edited, "count", *own) if name in header}
    if twice := [name for name in columns if header.count(name) > 1]:
        raise DSIError(f"{table.place} has two columns called {twice[0]!r}")
    for number, row in table.rows:
        # Notes may stand beside the table. Beside a name, they can't be told from the rest of that name.
        if header[-1] in edited and any(cell_text(cell).strip() for cell in row[len(header) :]):
            raise DSIError(f"{table.place}, row {number} has more cells than the header: are quotes missing?")
        cells = {name: cell_text(row[at]).strip() if at < len(row) else "" for name, at in columns.items()}
        if any(cells.values()) and not (_is_header(row) and fold(cells["slot"]).endswith("slot")):
            yield Row(f"{table.place}, row {number}", cells)


def inert(cell: Any) -> Any:
    """Return a cell for a CSV file, with an apostrophe before whatever could run as a formula."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, str) and not _NUMBER.fullmatch(cell):
        return re.sub(_CELL_START + _FORMULA, r"\1'", cell)
    return cell


def as_typed(text: str) -> str:
    """Return a cell that `write_csv` wrote without the apostrophes that keep formulas from running."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", text)
