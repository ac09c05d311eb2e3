"""Reading texts and their intents: from a sheet with a row for each, or from dialogues."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus import Corpus, read
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.readers.frames import frame_table
from dsi_pyro.downstream.common.records import (
    header_of,
    open_file,
    places_in,
    read_records,
    table_rows,
)
from dsi_pyro.states.cells import refuse_formula_errors
from dsi_pyro.states.sheet import Row, as_typed, heading

TEXT = ("text", "utterance", "example", "sentence", "query", "question", "message", "phrase", "examples")
INTENT = ("intent", "intent_name", "intents", "label", "category", "class")

Names = tuple[str, ...]
Source: TypeAlias = PathLike | pd.DataFrame | Corpus | Mapping[str, Iterable[str]]


def read_intents(*inputs: Source, intent_column: str | None = None, **options: Any) -> Corpus:
    """Read user turns and whatever intents they have. A row of a sheet becomes a dialogue of one turn.

    Parameters
    ----------
    *inputs : path-like, DataFrame, Corpus or mapping
        A sheet (CSV, xlsx, JSON or a DataFrame) with a column of texts and perhaps one of intents. Or a
        mapping from each intent to its examples. Or any input of `read`, whose user turns may have an intent.
    intent_column : str, optional
        The column or key of the intents, if it isn't ``intent``, or in a sheet ``label`` or ``category``.
    **options
        Those of `read`. For a sheet, only ``text_column``, ``sheet``, ``format`` and ``encoding`` apply.

    Returns
    -------
    Corpus
        An intent is a turn's ``metadata["intent"]``.
    """
    reading = ReadOptions(**options)
    text = (heading(reading.text_column),) if reading.text_column else TEXT
    intent = (heading(intent_column),) if intent_column else INTENT
    listed, logs = list[Dialogue](), []
    for given in inputs:
        if (rows := _rows(given, text, intent, reading)) is None:
            logs.append(given)
        else:
            listed += _dialogues(rows, text[0], intent[0])
    if logs or not inputs:
        listed += (_with_intents(dialogue, intent[0]) for dialogue in read(*logs, **options))
    if not listed:
        raise DSIError("there is no row with a text")
    return Corpus(listed)


def _rows(given: Any, text: Names, intent: Names, options: ReadOptions) -> list[Row] | None:
    """Return the rows of a sheet, or None if the input is of another kind."""
    if isinstance(given, Mapping):
        pairs = [(x, name) for name, own in given.items() for x in ([own] if isinstance(own, str) else own)]
        given = pd.DataFrame(pairs, columns=[text[0], intent[0]])
    if isinstance(given, pd.DataFrame):
        columns = _sheet_columns((table := frame_table(given)).header, text, intent, options)
        return list(table_rows(table, columns)) if columns else None
    path = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
    if path is None or not path.is_file() or path.suffix.lower() == ".zip":
        return None
    with open_file(path, options.encoding) as source:
        source = replace(source, options=options)
        columns = _sheet_columns(header_of(source, {text[0]: text}), text, intent, options)
        return read_records(source, columns) if columns else None


def _sheet_columns(
    header: Sequence[Any], text: Names, intent: Names, options: ReadOptions
) -> dict[str, Names]:
    """Return the columns to read, or none if the header is a log's, with conversations and speakers."""
    log = Columns(list(map(cell_text, header)), options)
    if not header or (
        log.speaker and (options.conversation_column or (log.conversation and not log.bare_id))
    ):
        return {}
    return {text[0]: text} | ({intent[0]: intent} if places_in(header, {intent[0]: intent}) else {})


def _dialogues(rows: Iterable[Row], text: str, intent: str) -> Iterator[Dialogue]:
    for place, cells in rows:
        refuse_formula_errors(cells, (text, intent), place)
        if cells[text]:
            said = as_typed(cells[text]).encode(errors="replace").decode()  # no tokenizer takes half an emoji
            label = {"intent": cells[intent]} if cells.get(intent) else {}
            yield Dialogue(place, (Turn("user", said, metadata=label),))


def _with_intents(dialogue: Dialogue, key: str) -> Dialogue:
    """Put each turn's label under ``intent``. That of a whole dialogue counts if it has one user turn."""
    shared = dialogue.metadata if len(dialogue.user_turns) == 1 else {}

    def labelled(turn: Turn) -> Turn:
        found = {heading(name): value for name, value in {**shared, **turn.metadata}.items()}
        label = found.get(heading(key))
        return (
            turn
            if label == turn.metadata.get("intent")
            else replace(turn, metadata={**turn.metadata, "intent": label})
        )

    return replace(dialogue, turns=tuple(map(labelled, dialogue.turns)))
