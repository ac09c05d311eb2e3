"""Reading texts and their intents: from a sheet with a row for each, or from dialogues."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus import Corpus, read, sources
from dsi_pyro.corpus.checks import checked
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import cell_text, plain
from dsi_pyro.corpus.dialogue import Dialogue, Turn
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.readers.delimited import csv_tables
from dsi_pyro.corpus.readers.documents import json_values
from dsi_pyro.corpus.readers.frames import frame_table
from dsi_pyro.corpus.readers.workbooks import xlsx_tables
from dsi_pyro.corpus.speakers import is_usual, known_sides
from dsi_pyro.corpus.tables import Table
from dsi_pyro.downstream.common.records import header_of, open_file, places_in, table_rows
from dsi_pyro.states.cells import refuse_formula_errors, tidy_text
from dsi_pyro.states.sheet import as_typed, heading

TEXT = ("text", "utterance", "example", "sentence", "query", "question", "message", "phrase", "examples")
INTENT = ("intent", "intent_name", "intents", "label", "category", "class")

Source: TypeAlias = PathLike | pd.DataFrame | Corpus | Mapping[str, Iterable[str]]


class Headings(NamedTuple):
    """What a sheet's two columns may be called, the best first, and whether the intents' must be there."""

    text: tuple[str, ...]
    intent: tuple[str, ...]
    required: bool

    def columns(self, header: Sequence[Any]) -> dict[str, tuple[str, ...]]:
        """Return the columns to read under this header."""
        intent = {self.intent[0]: self.intent}
        return {self.text[0]: self.text} | (intent if self.required or places_in(header, intent) else {})

    def are_in(self, row: Sequence[Any]) -> bool:
        """Tell whether a row is a header. "Examples" alone is a title."""
        columns = self.columns(row)
        is_title = [name for name in map(heading, row) if name] == ["examples"]
        return len(places_in(row, columns)) == len(columns) and not is_title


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
    headings = Headings(
        (heading(reading.text_column),) if reading.text_column else TEXT,
        (heading(intent_column),) if intent_column else INTENT,
        bool(intent_column),
    )

    def dialogues() -> Iterator[Dialogue]:
        logs: list[Any] = []
        for given in inputs:
            if isinstance(given, Corpus):
                yield from (_with_intents(dialogue, headings.intent[0]) for dialogue in given)
            elif (tables := _tables(given, headings, reading)) and not _has_agents(tables, reading):
                yield from (dialogue for table in tables for dialogue in _dialogues(table, headings))
            else:
                logs.append(given)
        if logs or not inputs:
            yield from (_with_intents(dialogue, headings.intent[0]) for dialogue in read(*logs, **options))

    if not (corpus := Corpus(dialogues())):
        raise DSIError("there is no row with a text")
    return corpus


def _tables(given: Any, headings: Headings, options: ReadOptions) -> list[Table]:
    """Return an input's tables, or none if it is of another kind or has a log's header."""
    if isinstance(given, Mapping):
        pairs = [(x, name) for name, own in given.items() for x in ([own] if isinstance(own, str) else own)]
        given = pd.DataFrame(pairs, columns=[headings.text[0], headings.intent[0]])
    if isinstance(given, pd.DataFrame):
        return [] if _is_log((table := frame_table(given)).header, options) else [_whole(table)]
    path = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
    if path is None or not path.is_file() or path.suffix.lower() == ".zip":
        return []
    with open_file(path, options.encoding) as source:
        source = replace(source, options=options)
        if not (header := header_of(source, {headings.text[0]: headings.text})) or _is_log(header, options):
            return []
        if source.format in ("json", "jsonl"):
            return [_json_table(source, next(x for x in headings.text if x in map(heading, header)))]
        with (xlsx_tables if source.format == "xlsx" else csv_tables)(source, headings.are_in) as tables:
            return list(map(_whole, tables))


def _whole(table: Table) -> Table:
    return table._replace(rows=list(table.rows))


def _json_table(source: sources.Source, text: str) -> Table:
    """Return a row for each object. All must have the key `text`, but one with no intent may lack that."""
    items = (x for _, value in json_values(source) for x in (value if isinstance(value, list) else [value]))
    records = [{heading(key): x[key] for key in x} if isinstance(x, dict) else {} for x in items]
    for number, record in enumerate(records, 1):
        if text not in record:
            raise DSIError(f"{source}, row {number} must be an object with {text!r}")
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [(number, list(map(record.get, header))) for number, record in enumerate(records, 1)]
    return Table(str(source), source.stem, header, rows)


def _is_log(header: Sequence[Any], options: ReadOptions) -> bool:
    log = Columns(list(map(cell_text, header)), options)
    named = options.conversation_column or options.speakers
    return bool(log.speaker and (named or (log.conversation and not log.bare_id)))


def _has_agents(tables: Iterable[Table], options: ReadOptions) -> bool:
    """Tell a log by its speakers, where its header could also be that of examples and their authors."""
    speakers = {
        fold(cell_text(cells[at]))
        for table in tables
        for at in Columns(list(map(cell_text, table.header)), options).speaker
        for _, cells in table.rows
        if at < len(cells)
    }
    return any(is_usual(name) and known_sides(options).get(name) != "user" for name in speakers)


def _dialogues(table: Table, headings: Headings) -> Iterator[Dialogue]:
    columns, text, intent = headings.columns(table.header), headings.text[0], headings.intent[0]
    for name, at in places_in(table.header, columns).items():
        for number, row in table.rows:
            if at < len(row) and pd.api.types.is_list_like(row[at]):
                raise DSIError(
                    f"{table.place}, row {number}: the {name} is {row[at]!r:.60}. Give a row for each "
                    "example, with one text and one intent"
                )
    for place, cells in table_rows(table, columns):
        refuse_formula_errors(cells, (text, intent), place)
        if said := plain(as_typed(cells[text])):
            label = {"intent": found} if (found := tidy_text(as_typed(cells.get(intent, "")))) else {}
            yield checked(Dialogue(place, (Turn("user", said, metadata=label),)), table.place)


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
