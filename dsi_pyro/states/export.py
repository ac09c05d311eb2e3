"""States and slots in the formats that other programs read."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.corpus.jsonl import write_lines
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.schema import Schema, Slot
from dsi_pyro.states.sheet import sheet_rows, write_csv, write_xlsx
from dsi_pyro.text.private import is_shape

STATE_COLUMNS = ("dialogue", "turn", "slot", "value", "updated", "list")
ROWS_PER_GROUP = 100_000
MAX_CATEGORIES, CATEGORY_SHARE = 10, 0.98
"""A slot is categorical if so few values make up this share of its mentions."""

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
        ".json": lambda: _write_sgd(schema, path),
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


def _write_sgd(schema: Schema, path: PathLike) -> None:
    """Write a service for each induced domain, whose slots have the keys that predictions use."""
    merged: dict[str, list[Slot]] = {}
    for slot in chain.from_iterable(schema.kept):
        merged.setdefault(schema.key(slot), []).append(slot)
    services = [
        {
            "service_name": domain,
            "description": f"Induced domain {number}",
            "slots": [_sgd_slot(schema, merged[key]) for key in dict.fromkeys(map(schema.key, slots))],
            "intents": [],
        }
        for number, (domain, slots) in enumerate(zip(schema.domains, schema.kept, strict=True))
        if slots
    ]
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(services, indent=2) + "\n", encoding="utf-8")


def _sgd_slot(schema: Schema, slots: list[Slot]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for slot in slots:
        constant = schema.decision(slot).constant
        counts.update({constant: slot.count} if constant else slot.values)
    common = dict(counts.most_common(MAX_CATEGORIES))
    listed = {value: n for value, n in common.items() if not is_shape(value)}
    mentions = sum(slot.count for slot in slots)
    example = f", such as {next(iter(common))!r}" if common else ""
    categorical = bool(listed) and sum(listed.values()) >= CATEGORY_SHARE * mentions
    return {
        "name": schema.key(slots[0]),
        "description": f"Induced as {' + '.join(slot.id for slot in slots)}{example}",
        "is_categorical": categorical,
        "possible_values": list(listed) if categorical else [],
    }
