"""CSV and other delimited text."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.tables import HEADER_WITHIN, HeaderTest, Rows, Table, is_header, read_table

_DELIMITERS = ",;\t|"
_FENCE = ["```"]
"""The last row of a table that was copied from Markdown. The opening fence passes for a title."""


def read_csv(source: Source) -> list[MessageTable]:
    """Read the messages in delimited text."""
    with csv_tables(source, partial(is_header, options=source.options)) as tables:
        return [read_table(table, source.options, source.report) for table in tables]


@contextmanager
def csv_tables(source: Source, heads: HeaderTest) -> Iterator[list[Table]]:
    """Yield the table in delimited text, if any. The delimiter is the one under which a header appears."""
    with source.text() as file:
        top = list(islice(file, HEADER_WITHIN))
        if not top:
            yield []
            return
        if "\0" in top[0]:
            raise DSIError(f"{source} holds NUL characters: check --encoding and --format")
        found = next((split for split in _splits(top) if heads(split[2])), None)
        number, delimiter, header = found or max(_splits(top[:5]), key=lambda split: len(split[2]))
        # A heading may run over several lines.
        whole = csv.reader(top[number - 1 :], delimiter=delimiter, skipinitialspace=True)
        lines = 1
        if header and header[-1].endswith("\n") and heads(longer := _first_row(whole)):
            header, lines = longer, whole.line_num
        rows = _rows(chain(top[number - 1 + lines :], file), delimiter, len(header), number, source)
        yield [Table(str(source), source.stem, header, rows, delimiter)]


def _splits(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Split each line alone, so that a stray quote in a title can't swallow the header."""
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            yield (
                number,
                delimiter,
                _first_row(csv.reader([line], delimiter=delimiter, skipinitialspace=True)),
            )


def _first_row(reader: Iterator[list[str]]) -> list[str]:
    try:
        return next(reader)
    except csv.Error:  # One cell is over the limit, as when the delimiter is another.
        return []


def _rows(lines: Iterator[str], delimiter: str, width: int, number: int, source: Source) -> Rows:
    line = ""

    def remembered() -> Iterator[str]:
        nonlocal line
        for line in lines:  # noqa: UP028
            yield line

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        number, start = number + 1, reader.line_num
        try:
            row = next(reader, None)
        except csv.Error as error:
            row = line.rstrip("\n").split(delimiter)
            # Many programs never quote a cell, so a message may just begin with a quotation.
            quoted = delimiter != "\t" and any(cell.startswith('"') and cell.endswith('"') for cell in row)
            if (
                "expected after" not in str(error)
                or reader.line_num > start + 1
                or quoted
                or len(row) != width
            ):
                cause = "its quotes don't pair up"
                if "field limit" in str(error):
                    cause = (
                        f"a cell is over the limit of {limits.MESSAGE_CHARACTERS:,} characters, or {cause}"
                    )
                raise DSIError(f"{source}, row {number}: {cause}") from error
        if row is None:
            return
        if row != _FENCE:
            yield number, row
