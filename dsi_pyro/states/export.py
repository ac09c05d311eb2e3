"""States and slots in the formats that other programs read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.corpus.jsonl import write_lines
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.sgd import write_sgd
from dsi_pyro.states.sheet import sheet_rows, value_rows, write_csv, write_tabs
from dsi_pyro.states.table import StateTable, detailed_json, detailed_table, plain_table

ROWS_PER_GROUP = 100_000

T = TypeVar("T")
Predictions = Iterable[DialoguePrediction]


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


def state_writer(path: PathLike, details: bool, time_column: str | None) -> Callable[[Predictions], None]:
    """Return the function that writes states to this file, in the format that its name asks for."""

    def lines(predictions: Predictions) -> None:
        records = (detailed_json(each, time_column) if details else each.to_json() for each in predictions)
        # ASCII, so that no reader splits a line at a separator such as U+2028 in a user's text.
        write_lines((json.dumps(record, default=str) for record in records), path)

    def table(predictions: Predictions) -> StateTable:
        return detailed_table(predictions, time_column) if details else plain_table(predictions)

    writers: dict[str, Callable[[Predictions], None]] = {
        ".jsonl": lines,
        ".jsonl.gz": lines,
        ".csv": lambda predictions: _write_csv(table(predictions), path),
        ".parquet": lambda predictions: _write_parquet(table(predictions), path),
    }
    return _by_ending(path, writers)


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


def _write_csv(table: StateTable, path: PathLike) -> None:
    rows = (
        [json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell for cell in row]
        for row in table.rows
    )
    write_csv(chain([list(table.columns)], rows), path)


def _write_parquet(table: StateTable, path: PathLike) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    types = {
        str: "string",
        int: "int64",
        float: "float64",
        bool: "bool",
        list: pyarrow.list_(pyarrow.string()),
    }
    columns = pyarrow.schema({name: types[kind] for name, kind in table.columns.items()} | {"turn": "int32"})
    with atomic_file(path) as partial, partial.open("wb") as file, ParquetWriter(file, columns) as writer:
        while group := list(islice(table.rows, ROWS_PER_GROUP)):
            writer.write_table(pyarrow.table(list(zip(*group, strict=True)), schema=columns))
