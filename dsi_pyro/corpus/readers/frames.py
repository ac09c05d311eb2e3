"""Parquet files and DataFrames, whose cells may hold whole chats."""

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from dsi_pyro.corpus import limits
from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.readers.records import RecordReader
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.sources import Source, parsing
from dsi_pyro.corpus.tables import Table, read_table

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(source: Source) -> Iterator[Dialogue | MessageTable]:
    """Read a Parquet file, a few rows at a time."""
    with source.binary() as file, parsing(source, "a Parquet file"):
        table, nested = _parquet_table(file, source)
        yield from _read(table, nested, source.options, source.report, source)


def read_frame(
    frame: "pd.DataFrame", options: ReadOptions, report: ReadReport
) -> Iterator[Dialogue | MessageTable]:
    """Read a DataFrame."""
    import numpy as np

    objects = (column for _, column in frame.items() if column.dtype.kind in "OV")
    kinds = {kind for column in objects for kind in map(type, column)}
    return _read(frame_table(frame), not kinds.isdisjoint((list, tuple, dict, np.ndarray)), options, report)


def frame_table(frame: "pd.DataFrame") -> Table:
    """Return a DataFrame's table. Named levels of its index count as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(level=levels) if levels else frame
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return Table("the DataFrame", "table", list(frame.columns), enumerate(rows, 1))


def _read(
    table: Table, nested: bool, options: ReadOptions, report: ReadReport, source: Source | None = None
) -> Iterator[Dialogue | MessageTable]:
    if not nested:
        yield read_table(table, options, report)
        return
    header = list(map(str, table.header))
    records = ((number, dict(zip(header, map(_as_json, row), strict=True))) for number, row in table.rows)
    yield from RecordReader(MessageTable(table.place, table.name, options, report), source).read(records)


def _as_json(cell: Any) -> Any:
    """Return a cell as JSON would have it. Arrow gives every object each key that any of them has."""
    if isinstance(cell, dict):
        return {str(key): _as_json(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0:
        return [_as_json(item) for item in cell]
    return (
        cell if cell is None or isinstance(cell, str | int | float) else getattr(cell, "item", cell.__str__)()
    )


def _parquet_table(file: IO[bytes], source: Source) -> tuple[Table, bool]:
    """Return the table, and whether any column holds lists or objects."""
    from pyarrow.parquet import ParquetFile
    from pyarrow.types import is_nested

    parquet = ParquetFile(file, pre_buffer=False, buffer_size=2**16)  # or it holds whole row groups
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    limits.check_unpacked(sum(group.total_byte_size for group in groups), source.size_limit, str(source))

    def rows() -> Iterator[tuple[Any, ...]]:
        unpacked = 0  # The declared size counts a repeated value once.
        for batch in parquet.iter_batches(batch_size=512, use_threads=False):
            limits.check_unpacked(unpacked := unpacked + batch.nbytes, source.size_limit, str(source))
            columns = (column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns)
            yield from zip(*columns, strict=True)

    schema = parquet.schema_arrow
    table = Table(str(source), source.stem, schema.names, enumerate(rows(), 1))
    return table, any(map(is_nested, schema.types))
