"""Getting tables out of CSV, Excel and Parquet files and DataFrames."""

import csv
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.sources import Source, check_archive
from dsi_pyro.corpus.speakers import Conversation
from dsi_pyro.corpus.tables import Rows, Table, conversations, is_header

if TYPE_CHECKING:
    import pandas as pd

_HEADER_WITHIN = 50

HeaderTest = Callable[[Sequence[Any]], bool]


def read_csv(source: Source) -> Iterator[Conversation]:
    """Read the messages in delimited text."""
    with csv_tables(source, partial(is_header, options=source.options)) as tables:
        for table in tables:
            yield from conversations(table, source.options, source.report)


def read_xlsx(source: Source) -> Iterator[Conversation]:
    """Read the messages on each worksheet that has a header."""
    with xlsx_tables(source, partial(is_header, options=source.options)) as tables:
        for table in tables:
            yield from conversations(table, source.options, source.report)


@contextmanager
def csv_tables(source: Source, heads: HeaderTest) -> Iterator[list[Table]]:
    """Yield the table in delimited text, if any. The delimiter is the one under which a header appears."""
    with source.text() as file:
        top = list(islice(file, _HEADER_WITHIN))
        if "\0" in "".join(top[:1]):
            raise DSIError(f"{source} holds NUL characters: check --encoding and --format")
        # Each line is split alone, so that a stray quote in a title can't swallow the header.
        splits = [
            (number, delimiter, next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True)))
            for number, line in enumerate(top, 1)
            for delimiter in ",;\t|"
        ]
        if not splits:
            yield []
            return
        found = next((split for split in splits if heads(split[2])), None)
        number, delimiter, header = found or max(splits[:20], key=lambda split: len(split[2]))
        rows = _csv_rows(chain(top[number:], file), delimiter, number, source)
        yield [Table(str(source), source.stem, header, rows, delimiter)]


def _csv_rows(lines: Iterator[str], delimiter: str, number: int, source: Source) -> Rows:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            number += 1
            yield number, row
    except csv.Error as error:
        cause = "its quotes don't pair up"
        if "field limit" in str(error):
            cause = f"a cell is over the limit of {limits.MESSAGE_CHARACTERS:,} characters, or {cause}"
        raise DSIError(f"{source}, row {number + 1}: {cause}") from error


@contextmanager
def xlsx_tables(source: Source, heads: HeaderTest) -> Iterator[list[Table]]:
    """Yield the worksheets that have a header, or else the widest, for an error to describe."""
    import openpyxl

    options = source.options
    with source.binary() as file, _damaged(source, "an Excel workbook"):
        check_archive(zipfile.ZipFile(file), source.size_limit, str(source))
        with (
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as values,
            closing(openpyxl.load_workbook(file, read_only=True)) as formulas,
        ):
            titles = [sheet.title for sheet in values.worksheets]
            chosen = [title for title in titles if fold(options.sheet or title) == fold(title)]
            if not chosen:
                raise DSIError(f"{source} has no --sheet {options.sheet!r}, only {listing(titles)}")
            tables = [
                _under_header(_sheet_rows(values[title], formulas[title]), source, title, heads)
                for title in chosen
            ]
            headed = [table for table in tables if heads(table.header)]
            source.report.skipped_files += [table.place for table in tables if table not in headed]
            yield headed or [max(tables, key=lambda table: len(table.header))]


def _sheet_rows(values: Any, formulas: Any) -> Iterator[tuple[int, list[Any]]]:
    """Yield a sheet's rows. A formula that was never computed is a message that begins with "="."""
    from openpyxl.utils.escape import unescape

    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs declare too few rows.
    for number, rows in enumerate(zip(values.values, formulas.values, strict=True), 1):
        cells = [formula if value is None else value for value, formula in zip(*rows, strict=True)]
        yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]


def _under_header(
    rows: Iterator[tuple[int, list[Any]]], source: Source, title: str, heads: HeaderTest
) -> Table:
    top = [row for _, row in islice(rows, _HEADER_WITHIN)] or [[]]
    header = next((row for row in top if heads(row)), None)
    header = header or max(top[:5], key=lambda row: sum(cell is not None for cell in row))
    start = top.index(header) + 1
    # A workbook stores no trailing empty cells.
    below = chain(enumerate(top[start:], start + 1), rows)
    padded = ((number, row + [None] * (len(header) - len(row))) for number, row in below)
    return Table(f"{source}, sheet {title!r}", f"{source.stem}/{title}", header, padded)


def read_parquet(source: Source) -> Iterator[Conversation]:
    """Read a Parquet file, a few rows at a time."""
    with source.binary() as file, _damaged(source, "a Parquet file"):
        yield from conversations(_parquet_table(file, source), source.options, source.report)


def _parquet_table(file: IO[bytes], source: Source) -> Table:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file)
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    limits.check_unpacked(sum(group.total_byte_size for group in groups), source.size_limit, str(source))

    def rows() -> Iterator[tuple[Any, ...]]:
        unpacked = 0  # The declared size counts a repeated value once.
        for batch in parquet.iter_batches(batch_size=512):
            limits.check_unpacked(unpacked := unpacked + batch.nbytes, source.size_limit, str(source))
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    return Table(str(source), source.stem, parquet.schema_arrow.names, enumerate(rows(), 1))


def frame_table(frame: "pd.DataFrame") -> Table:
    """Return a DataFrame's table. Named levels of its index count as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(level=levels) if levels else frame
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return Table("the DataFrame", "table", list(frame.columns), enumerate(rows, 1))


@contextmanager
def _damaged(source: Source, kind: str) -> Iterator[None]:
    try:
        yield
    except (DSIError, MemoryError):
        raise
    except Exception as error:  # Neither library has one type of error for a damaged file.
        raise DSIError(f"{source} is damaged, or is not {kind}: {' '.join(str(error).split())}") from error
