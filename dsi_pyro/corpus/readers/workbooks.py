"""Excel workbooks."""

import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.content import Shown
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.readers.number_formats import displayed
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.sources import Source, check_archive, parsing
from dsi_pyro.corpus.tables import HEADER_WITHIN, HeaderTest, Table, is_header, read_table


def read_xlsx(source: Source) -> list[MessageTable]:
    """Read the messages on each worksheet that has a header."""
    with xlsx_tables(source, partial(is_header, options=source.options)) as tables:
        return [read_table(table, source.options, source.report) for table in tables]


@contextmanager
def xlsx_tables(source: Source, heads: HeaderTest) -> Iterator[list[Table]]:
    """Yield the worksheets that have a header, or else the widest, for an error to describe."""
    import openpyxl

    options = source.options
    with source.binary() as file, parsing(source, "an Excel workbook"):
        check_archive(archive := zipfile.ZipFile(file), source.size_limit, str(source))
        # XlsxWriter stores 0 as each formula's result, and asks for them all to be computed.
        book = zipfile.Path(archive, "xl/workbook.xml")
        blanks = (None, 0) if book.exists() and b'fullCalcOnLoad="1"' in book.read_bytes() else (None,)
        with (
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as values,
            closing(openpyxl.load_workbook(file, read_only=True)) as formulas,
        ):
            titles = [sheet.title for sheet in values.worksheets]
            chosen = [title for title in titles if fold(options.sheet or title) == fold(title)]
            if not chosen:
                raise DSIError(f"{source} has no --sheet {options.sheet!r}, only {listing(titles)}")
            tables = [
                _under_header(_sheet_rows(values[title], formulas[title], blanks), source, title, heads)
                for title in chosen
            ]
            headed = [table for table in tables if heads(table.header)]
            source.report.skipped_files += [table.place for table in tables if table not in headed]
            yield headed or [max(tables, key=lambda table: len(table.header))]


def _sheet_rows(values: Any, formulas: Any, blanks: tuple[Any, ...]) -> Iterator[tuple[int, list[Any]]]:
    """Yield a sheet's rows as it shows them. A formula whose result is in `blanks` was never computed."""
    from openpyxl.utils.escape import unescape

    def shown(cell: Any, formula: Any) -> Any:
        # Such a formula is a message that begins with "=".
        value = formula if cell.value in blanks else cell.value
        if value is None or isinstance(value, str):
            return value and unescape(value)
        text = Shown(displayed(value, cell.number_format))
        text.value = value
        return text

    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs declare too few rows.
    for number, rows in enumerate(zip(values.rows, formulas.values, strict=True), 1):
        yield number, [shown(cell, formula) for cell, formula in zip(*rows, strict=True)]


def _under_header(
    rows: Iterator[tuple[int, list[Any]]], source: Source, title: str, heads: HeaderTest
) -> Table:
    top = [row for _, row in islice(rows, HEADER_WITHIN)] or [[]]
    header = next((row for row in top if heads(row)), None)
    header = header or max(top[:5], key=lambda row: sum(cell is not None for cell in row))
    start = top.index(header) + 1
    # A workbook stores no trailing empty cells.
    below = chain(enumerate(top[start:], start + 1), rows)
    padded = ((number, row + [None] * (len(header) - len(row))) for number, row in below)
    return Table(f"{source}, sheet {title!r}", f"{source.stem}/{title}", header, padded)
