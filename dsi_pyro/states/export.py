"""States and slots in the formats that other programs read."""

from __future__ import annotations

import codecs
import gzip
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.core.forking import batched
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.sgd import write_sgd
from dsi_pyro.states.sheet import csv_bytes, sheet_rows, value_rows, write_csv, write_tabs
from dsi_pyro.states.table import STATE_COLUMNS, StateTable, detailed_json, detailed_table, plain_table

if TYPE_CHECKING:
    import pyarrow

ROWS_PER_GROUP = 100_000
DIALOGUES_PER_PART = 500

T = TypeVar("T")
Predictions = Iterable[DialoguePrediction]
Render = Callable[[list[DialoguePrediction]], bytes]
Tabulate = Callable[[Predictions, bool], StateTable]
"""Makes a table of predictions that aren't states, with or without details."""


def write_states(
    predictions: Predictions, path: PathLike, *, details: bool = False, time_column: str | None = None
) -> None:
    """Write predictions as they come. The file appears whole or not at all.

    Parameters
    ----------
    predictions : iterable of DialoguePrediction
        From `Fit.predict` or `Fit.stream`.
    path : path-like
        ``.jsonl`` and ``.jsonl.gz`` have a line for each dialogue. ``.csv`` and ``.parquet`` have a row for
        each user turn and each slot that is in its state, or that it clears. Where the turn gives the slot
        several values, ``list`` has them all: in CSV, as a JSON array.
    details : bool
        Add each user message's text, time and metadata, what the system said before it, and each value's
        probability. None of it is masked. A table then has a row for a turn with an empty state too.
    time_column : str, optional
        The key of the messages' metadata that has their time, if `read` had to be told it too.
    """
    state_writer(path, details, time_column)(predictions)


def state_writer(
    path: PathLike, details: bool, time_column: str | None, tabulate: Tabulate | None = None
) -> Callable[[Predictions], None]:
    """Return the function that writes states to this file, in the format that its name asks for."""

    def whole_table(predictions: Predictions) -> StateTable | None:
        if tabulate:
            return tabulate(predictions, details)
        return detailed_table(predictions, time_column) if details else None

    def lines(predictions: Predictions) -> None:
        opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
        render = partial(_json_lines, details, time_column)
        with atomic_file(path) as unfinished, opener(unfinished, "wb") as file:
            for part in _parts(predictions, render, unfinished.parent):
                file.write(part)

    def delimited(predictions: Predictions) -> None:
        if table := whole_table(predictions):
            return write_csv(chain([list(table.columns)], _csv_rows(table)), path)
        with atomic_file(path) as unfinished, unfinished.open("wb") as file:
            file.write(codecs.BOM_UTF8 + csv_bytes([list(STATE_COLUMNS)]))
            file.writelines(_parts(predictions, _csv_lines, unfinished.parent))

    def parquet(predictions: Predictions) -> None:
        from pyarrow.ipc import read_record_batch
        from pyarrow.parquet import ParquetWriter

        table = whole_table(predictions)
        schema = _arrow_schema(table.columns if table else STATE_COLUMNS)
        with (
            atomic_file(path) as unfinished,
            unfinished.open("wb") as file,
            ParquetWriter(file, schema) as out,
        ):
            parts: Iterator[bytes]
            if table:
                parts = (_arrow_rows(schema, rows) for rows in batched(table.rows, ROWS_PER_GROUP))
            else:
                parts = _parts(predictions, _arrow_states, unfinished.parent)
            for part in parts:
                out.write_batch(read_record_batch(part, schema))

    return _by_ending(path, {".jsonl": lines, ".jsonl.gz": lines, ".csv": delimited, ".parquet": parquet})


def write_slots(schema: Schema, path: PathLike, values: bool = False) -> None:
    """Write a sheet to review, or the kept slots as SGD's schema, by the file's ending.

    A workbook has a tab of slots and one of values. A CSV file has the slots, or else the `values`.
    """
    writers: dict[str, Callable[[], None]] = {
        ".csv": lambda: write_csv(value_rows(schema) if values else sheet_rows(schema), path),
        ".xlsx": lambda: write_tabs({"slots": sheet_rows(schema), "values": value_rows(schema)}, path),
        ".json": lambda: write_sgd(schema, path),
    }
    _by_ending(path, writers)()


def _by_ending(path: PathLike, choices: Mapping[str, T]) -> T:
    for ending, choice in choices.items():
        if Path(path).name.lower().endswith(ending):
            return choice
    raise DSIError(f"cannot tell which format {path} is to have: end its name in {', '.join(choices)}")


def _parts(predictions: Predictions, render: Render, folder: Path) -> Iterator[bytes]:
    """Yield a file's parts in order. Those of a fresh `Stream` are rendered where they are predicted.

    Workers that can see `folder`, whose name is random, leave their parts there, and so spare the scheduler.
    """
    from dsi_pyro.states.stream import Stream  # it imports torch, which the commands on slots do without

    if not isinstance(predictions, Stream) or predictions.started:
        yield from map(render, batched(predictions, DIALOGUES_PER_PART))
    elif predictions.scheduler is None:
        yield from predictions.by_shard(render)
    else:
        for part in predictions.by_shard(partial(_left_in, folder, render)):
            yield part if isinstance(part, bytes) else _taken(part)


def _left_in(folder: Path, render: Render, predictions: list[DialoguePrediction]) -> Path | bytes:
    part, path = render(predictions), folder / uuid.uuid4().hex
    try:
        path.write_bytes(part)
    except OSError:
        return part
    return path


def _taken(path: Path) -> bytes:
    part = path.read_bytes()
    path.unlink()
    return part


def _json_lines(details: bool, time_column: str | None, predictions: list[DialoguePrediction]) -> bytes:
    records = (detailed_json(each, time_column) if details else each.to_json() for each in predictions)
    # ASCII, so that no reader splits a line at a separator such as U+2028 in a user's text.
    return "".join(f"{json.dumps(record, default=str)}\n" for record in records).encode()


def _csv_lines(predictions: list[DialoguePrediction]) -> bytes:
    return csv_bytes(_csv_rows(plain_table(predictions)))


def _csv_rows(table: StateTable) -> Iterator[list[Any]]:
    for row in table.rows:
        yield [json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell for cell in row]


def _arrow_schema(columns: Mapping[str, type]) -> pyarrow.Schema:
    import pyarrow

    types = {
        str: "string",
        int: "int64",
        float: "float64",
        bool: "bool",
        list: pyarrow.list_(pyarrow.string()),
    }
    return pyarrow.schema({name: types[kind] for name, kind in columns.items()} | {"turn": "int32"})


def _arrow_states(predictions: list[DialoguePrediction]) -> bytes:
    return _arrow_rows(_arrow_schema(STATE_COLUMNS), list(plain_table(predictions).rows))


def _arrow_rows(schema: pyarrow.Schema, rows: list[tuple[Any, ...]]) -> bytes:
    import pyarrow

    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    return pyarrow.record_batch(columns, schema=schema).serialize().to_pybytes()
