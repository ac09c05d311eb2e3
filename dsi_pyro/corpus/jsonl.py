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
from dsi_pyro.corpus.dialogue import NO_METADATA, Dialogue, GoldState, Speaker, Turn

T = TypeVar("T")

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}
_FIELDS = ("speaker", "text", "state", "requests", "acts", "spans")
_TURN_KEYS = frozenset(_FIELDS)
_DIALOGUE_KEYS = frozenset(("id", "turns", "data_split", "log", "dialogue"))
_SIDES: dict[str, Speaker] = {"user": "user", "system": "system"}


def write(corpus: Iterable[Dialogue], path: str | os.PathLike[str]) -> None:
    """Write dialogues as JSON Lines, with their gold labels and their metadata.

    Parameters
    ----------
    corpus : Corpus or iterable of Dialogue
    path : path-like
        The file, which is gzipped if it ends in ``.gz``. It appears whole or not at all.
    """
    records = (
        {"id": d.id, **_metadata_keys(d.metadata, _DIALOGUE_KEYS), "turns": list(map(_record, d.turns))}
        for d in corpus
    )
    write_lines((json.dumps(record, ensure_ascii=False, default=str) for record in records), path)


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
    record = {field: getattr(turn, field) for field in _FIELDS}
    if turn.state is not None:
        record["state"] = {slot: said[0] if len(said) == 1 else said for slot, said in turn.state.items()}
    record = {field: value for field, value in record.items() if value is not None}
    return record | _metadata_keys(turn.metadata, _TURN_KEYS) if turn.metadata else record


def _metadata_keys(metadata: Mapping[str, Any], taken: frozenset[str]) -> dict[str, Any]:
    """Return metadata as keys of a record. Those whose names the format needs go under ``metadata``."""
    apart = {key: value for key, value in metadata.items() if key in taken or key == "metadata"}
    beside = {key: value for key, value in metadata.items() if key not in apart}
    return beside | {"metadata": apart} if apart else beside


def parse_metadata(others: dict[str, Any]) -> Mapping[str, Any]:
    """Return the metadata in a record's other keys, and under its ``metadata``."""
    if isinstance(others.get("metadata"), dict):
        others.update(others.pop("metadata"))
    # Each line of JSON has its own copy of every name, and of values such as "web".
    return {
        sys.intern(key): sys.intern(value) if type(value) is str and len(value) < 16 else value
        for key, value in others.items()
    } or NO_METADATA


def parse_turn(record: Any) -> Turn:
    """Check one turn of our format. The readers of other labelled formats translate theirs to it."""
    speaker, text = record["speaker"], record["text"]
    side = _SIDES.get(speaker) or _SIDES[speaker.strip().lower()]
    if type(text) is not str:
        expect(text, str, "'text'")
    if len(record) == 2:
        return Turn(side, text)
    state, spans = record.get("state"), record.get("spans")
    return Turn(
        side,
        text,
        None if state is None else _state(expect(state, dict, "'state'")),
        _names(record.get("requests"), "'requests'"),
        _names(record.get("acts"), "'acts'"),
        None if spans is None else tuple([_span(span, text) for span in expect(spans, list, "'spans'")]),
        NO_METADATA
        if _TURN_KEYS.issuperset(record)
        else parse_metadata({key: value for key, value in record.items() if key not in _TURN_KEYS}),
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
    try:
        return _shared_names(*expect(names, list, what))
    except TypeError:
        raise ValueError(f"each of {what} must be text") from None


@functools.lru_cache(maxsize=4096)
def _shared_names(*names: str) -> tuple[str, ...]:
    return tuple(map(sys.intern, names))


def _span(span: Any, text: str) -> tuple[int, int, str]:
    match span:
        case [int(start), int(end), str(slot)] if 0 <= start <= end <= len(text):
            return start, end, sys.intern(slot)
    raise ValueError(f"a span must be [start, end, slot] within the text, not {json.dumps(span):.60}")
