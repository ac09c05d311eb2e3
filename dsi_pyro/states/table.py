"""Predicted states as a table, alone or beside the messages that they came from. Nothing here is masked."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.spool import Spool
from dsi_pyro.corpus.times import with_date
from dsi_pyro.states.predictions import DialoguePrediction

STATE_COLUMNS = {"dialogue": str, "turn": int, "slot": str, "value": str, "updated": bool, "list": list}
DETAIL_COLUMNS = {"probability": float, "system": str, "text": str, "time": str}
EXACT_INTEGERS = 2**53
"""A larger number, such as an id, would lose digits in a column of floats, and so is written as text."""


class StateTable(NamedTuple):
    """The type of each column, by its name, and the rows."""

    columns: Mapping[str, type]
    rows: Iterator[tuple[Any, ...]]


def plain_table(predictions: Iterable[DialoguePrediction]) -> StateTable:
    """Return a row for each user turn and each slot that is in its state, or that it clears."""
    rows = (
        (prediction.id, number, slot, value, slot in turn.update, turn.lists.get(slot))
        for prediction in predictions
        for number, turn in enumerate(prediction.turns)
        for slot, value in sorted((turn.state | turn.update).items())
    )
    return StateTable(STATE_COLUMNS, rows)


def detailed_table(predictions: Iterable[DialoguePrediction], time_column: str | None) -> StateTable:
    """Return `plain_table` with `DETAIL_COLUMNS`, a column for each key of metadata, and every user turn."""
    # The header needs the keys of all dialogues, so the rows wait in a file.
    waiting, dialogues, kinds = Spool(), 0, defaultdict[str, set[type]](set)
    for prediction in predictions:
        waiting.append(rows := list(_detailed_rows(prediction, time_column)))
        dialogues += 1
        for _, metadata in rows:
            for key, value in metadata.items():
                kinds[key].add(_kind(value))
    types = {key: _common_type(found) for key, found in kinds.items()}
    columns = STATE_COLUMNS | DETAIL_COLUMNS
    for key, kind in types.items():
        while key in columns:
            key = f"metadata.{key}"
        columns[key] = kind
    filled = (
        (*row, *(_as_type(metadata.get(key), kind) for key, kind in types.items()))
        for number in range(dialogues)
        for row, metadata in waiting[number]
    )
    return StateTable(columns, filled)


def detailed_json(prediction: DialoguePrediction, time_column: str | None) -> dict[str, Any]:
    """Return a dialogue's line of a predictions file, with its messages and their metadata."""
    line, dialogue = prediction.to_json(), _dialogue_of(prediction)
    for entry, exchange, turn in zip(line["turns"], dialogue.exchanges(), dialogue.user_turns, strict=True):
        time, metadata = _time_and_rest(turn, time_column)
        entry |= {"system": exchange.system, "text": turn.text, "time": time, "metadata": metadata}
    return line | {"metadata": dict(dialogue.metadata)}


def _dialogue_of(prediction: DialoguePrediction) -> Dialogue:
    if prediction.dialogue is None:
        raise DSIError(f"the prediction for {prediction.id!r} has no dialogue to take the details from")
    return prediction.dialogue


def _detailed_rows(
    prediction: DialoguePrediction, time_column: str | None
) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Yield each row's fixed columns, and its metadata."""
    dialogue, probability = _dialogue_of(prediction), dict[str, float | None]()
    messages = zip(prediction.turns, dialogue.exchanges(), dialogue.user_turns, strict=True)
    for number, (turn, exchange, message) in enumerate(messages):
        time, own = _time_and_rest(message, time_column)
        metadata = {key: value for key, value in {**dialogue.metadata, **own}.items() if value is not None}
        for slot in turn.update:
            probability[slot] = max((mention.probability for mention in turn.givers(slot)), default=None)
        cells: list[tuple[Any, ...]] = [
            (slot, value, slot in turn.update, turn.lists.get(slot), probability.get(slot))
            for slot, value in sorted((turn.state | turn.update).items())
        ]
        for row in cells or [(None, None, False, None, None)]:
            yield (prediction.id, number, *row, exchange.system, message.text, time), metadata


def _time_and_rest(message: Turn, time_column: str | None) -> tuple[str | None, dict[str, Any]]:
    """Return a message's time as its log writes it, joined with its date, and its other metadata."""
    rest = dict(message.metadata)
    columns = _columns(tuple(rest), time_column)
    if not columns.time or columns.counts_turns:
        return None, rest
    cells = ["" if value is None else str(value) for value in rest.values()]
    clock = "" if columns.clock is None else cells[columns.clock]
    del rest[columns.header[columns.time[0]]]
    return with_date(cells[columns.time[0]], [cells[date] for date in columns.dates], clock) or None, rest


@lru_cache(maxsize=256)
def _columns(keys: tuple[str, ...], time_column: str | None) -> Columns:
    """Find the time among the keys as the readers do. Subtitles call it ``start``."""
    named = time_column if time_column not in (None, "none") else "start" if keys == ("start",) else None
    return Columns(keys, ReadOptions(time_column=named))


def _kind(value: Any) -> type:
    return str if type(value) is int and abs(value) > EXACT_INTEGERS else type(value)


def _common_type(found: set[type]) -> type:
    if found in ({bool}, {int}):
        return next(iter(found))
    return float if found <= {int, float} else str


def _as_type(value: Any, kind: type) -> Any:
    if value is None or kind is not str:
        return value
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return str(value).encode(errors="replace").decode()  # half an emoji has no UTF-8 form
