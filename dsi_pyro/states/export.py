"""States and slots in the formats that other programs read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.corpus.jsonl import write_lines
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.sgd import write_sgd
from dsi_pyro.states.sheet import sheet_rows, write_csv, write_xlsx

STATE_COLUMNS = ("dialogue", "turn", "slot", "value", "updated", "list")
ROWS_PER_GROUP = 100_000

T = TypeVar("T")
Predictions = Iterable[DialoguePrediction]


def write_states(predictions: Predictions, path: PathLike) -> None:
    """Write predictions as they come. The file appears whole or not at all.

    Parameters
    ----------
    predictions : iterable of DialoguePrediction
        From `Fit.predict` or `Fit.stream`.
    path : path-like
        ``.jsonl`` and ``.jsonl.gz`` have a line for each dialogue. ``.csv`` and ``.parquet`` have a row for
        each user turn and each slot that is in its state, or that it clears. Where the turn gives the slot
        several values, ``list`` has them all: in CSV, as a JSON array.
    """
    state_writer(path)(predictions, path)


def state_writer(path: PathLike) -> Callable[[Predictions, PathLike], None]:
    """Return the function that writes states in the format that this file's name asks for."""
    writers: dict[str, Callable[[Predictions, PathLike], None]] = {
        ".jsonl": _write_lines,
        ".jsonl.gz": _write_lines,
        ".csv": _write_csv,
        ".parquet": _write_parquet,
    }
    return _by_ending(path, writers)


def write_slots(schema: Schema, path: PathLike) -> None:
    """Write a sheet to review, or the kept slots as SGD's schema, by the file's ending."""
    writers: dict[str, Callable[[], None]] = {
        ".csv": lambda: write_csv(sheet_rows(schema), path),
        ".xlsx": lambda: write_xlsx(sheet_rows(schema), path),
        ".json": lambda: write_sgd(schema, path),
    }
    _by_ending(path, writers)()


def _by_ending(path: PathLike, choices: Mapping[str, T]) -> T:
    for ending, choice in choices.items():
        if Path(path).name.lower().endswith(ending):
            return choice
    raise DSIError(f"cannot tell which format {path} is to have: end its name in {', '.join(choices)}")


def _write_lines(predictions: Predictions, path: PathLike) -> None:
    # ASCII, so that no reader splits a line at a separator such as U+2028 in a user's text.
    write_lines((json.dumps(dialogue.to_json()) for dialogue in predictions), path)


def _rows(predictions: Predictions) -> Iterator[tuple[str, int, str, str | None, bool, list[str] | None]]:
    for dialogue in predictions:
        for number, turn in enumerate(dialogue.turns):
            for slot, value in sorted((turn.state | turn.update).items()):
                yield dialogue.id, number, slot, value, slot in turn.update, turn.lists.get(slot)


def _write_csv(predictions: Predictions, path: PathLike) -> None:
    rows = ((*row, values and json.dumps(values, ensure_ascii=False)) for *row, values in _rows(predictions))
    write_csv(chain([STATE_COLUMNS], rows), path)


def _write_parquet(predictions: Predictions, path: PathLike) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    types = "string", "int32", "string", "string", "bool", pyarrow.list_(pyarrow.string())
    columns, rows = pyarrow.schema(list(zip(STATE_COLUMNS, types, strict=True))), _rows(predictions)
    with atomic_file(path) as partial, partial.open("wb") as file, ParquetWriter(file, columns) as writer:
        while group := list(islice(rows, ROWS_PER_GROUP)):
            writer.write_table(pyarrow.table(list(zip(*group, strict=True)), schema=columns))
