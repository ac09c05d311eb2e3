"""Our own format: one dialogue a line."""

import gzip
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.errors import DSIError
from dsi_pyro.files import atomic_file


def write(corpus: Iterable[Dialogue], path: str | os.PathLike[str]) -> None:
    """Write dialogues as JSON Lines, gzipped if `path` ends in ``.gz``."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    with atomic_file(path) as partial, opener(partial, "wt", encoding="utf-8", newline="\n") as file:
        for dialogue in corpus:
            record = {"id": dialogue.id, "turns": [_record(turn) for turn in dialogue.turns]}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")


def _record(turn: Turn) -> dict[str, Any]:
    record = {field: getattr(turn, field) for field in Turn.__slots__}
    if turn.state is not None:
        record["state"] = {slot: said[0] if len(said) == 1 else said for slot, said in turn.state.items()}
    return {field: value for field, value in record.items() if value is not None}


def _turn(turn: dict[str, Any]) -> Turn:
    labels: dict[str, Any] = {key: tuple(turn[key]) for key in ("requests", "acts") if key in turn}
    if "spans" in turn:
        labels["spans"] = tuple(map(tuple, turn["spans"]))
    if "state" in turn:
        labels["state"] = {k: (v,) if isinstance(v, str) else tuple(v) for k, v in turn["state"].items()}
    return Turn(turn["speaker"], turn["text"], **labels)


def read(*inputs: str | os.PathLike[str]) -> Corpus:
    """Read JSON Lines files, plain or gzipped."""
    dialogues = []
    for path in inputs:
        opener = gzip.open if Path(path).suffix == ".gz" else open
        try:
            with opener(path, "rt", encoding="utf-8-sig") as file:
                for record in map(json.loads, filter(str.strip, file)):
                    dialogues.append(Dialogue(record["id"], tuple(map(_turn, record["turns"]))))
        except (OSError, ValueError, KeyError) as error:
            raise DSIError(f"cannot read {path}: {error}") from error
    return Corpus(dialogues)
