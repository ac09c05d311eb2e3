"""Our own format: one dialogue a line."""

import functools
import gzip
import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from dsi_pyro.core.files import atomic_file
from dsi_pyro.corpus.dialogue import Dialogue, GoldState, Turn

T = TypeVar("T")

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


def write(corpus: Iterable[Dialogue], path: str | os.PathLike[str]) -> None:
    """Write dialogues as JSON Lines, with their gold labels.

    Parameters
    ----------
    corpus : Corpus or iterable of Dialogue
    path : path-like
        The file, which is gzipped if it ends in ``.gz``. It appears whole or not at all.
    """
    records = ({"id": d.id, "turns": [_record(turn) for turn in d.turns]} for d in corpus)
    write_lines((json.dumps(record, ensure_ascii=False) for record in records), path)


def write_lines(lines: Iterable[str], path: str | os.PathLike[str]) -> None:
    """Write lines of JSON as they come, through gzip if the name ends in ``.gz``, whole or not at all."""
    opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
    with (
        atomic_file(path) as partial,
        # Half an emoji has no UTF-8 form, and its backslash form is valid JSON.
        opener(partial, "wt", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
    ):
        file.writelines(f"{line}\n" for line in lines)


def _record(turn: Turn) -> dict[str, Any]:
    record = {field: getattr(turn, field) for field in Turn.__slots__}
    if turn.state is not None:
        record["state"] = {slot: said[0] if len(said) == 1 else said for slot, said in turn.state.items()}
    return {field: value for field, value in record.items() if value is not None}


def parse_turn(record: Any) -> Turn:
    """Check one turn of our format. The readers of other labelled formats translate theirs to it."""
    speaker = expect(record, dict, "a turn")["speaker"]
    side = expect(speaker, str, "'speaker'").strip().lower()
    if side not in ("user", "system"):
        raise ValueError(f"'speaker' must be 'user' or 'system', not {speaker!r:.60}")
    text = expect(record["text"], str, "'text'")
    state, spans = record.get("state"), record.get("spans")
    return Turn(
        "user" if side == "user" else "system",
        text,
        None if state is None else _state(expect(state, dict, "'state'")),
        _names(record.get("requests"), "'requests'"),
        _names(record.get("acts"), "'acts'"),
        None if spans is None else tuple(_span(span, text) for span in expect(spans, list, "'spans'")),
    )


def expect(value: Any, kind: type[T], what: str) -> T:
    """Return a JSON value if it is of the right kind."""
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be {_KINDS[kind]}, not {json.dumps(value):.60}")
    return value


def _state(state: Mapping[str, Any]) -> GoldState:
    gold = {}
    for slot, value in state.items():
        if value is not None and value != []:
            try:
                gold[sys.intern(slot)] = _spellings(*value) if isinstance(value, list) else _spellings(value)
            except TypeError:
                raise ValueError(f"the value of {slot!r:.60} must be text or a list of texts") from None
    return gold


# States are cumulative, so sharing their values saves most of a corpus's memory.
@functools.lru_cache(maxsize=4096, typed=True)
def _spellings(*values: str | int) -> tuple[str, ...]:
    if any(type(value) not in (str, int) for value in values):
        raise TypeError
    return tuple(map(str, values))


def _names(names: Any, what: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    return tuple(sys.intern(expect(name, str, f"each of {what}")) for name in expect(names, list, what))


def _span(span: Any, text: str) -> tuple[int, int, str]:
    match span:
        case [int(start), int(end), str(slot)] if 0 <= start <= end <= len(text):
            return start, end, sys.intern(slot)
    raise ValueError(f"a span must be [start, end, slot] within the text, not {json.dumps(span):.60}")
