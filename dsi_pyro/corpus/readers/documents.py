"""JSON and JSON Lines files."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any

from dsi_pyro.core import forking
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.checks import for_parent
from dsi_pyro.corpus.dialogue import Dialogue, Pickled
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.readers.records import RecordReader
from dsi_pyro.corpus.sources import Source

Line = tuple[int, str]

FIRST_LINES = 2_000
"""If so many are whole dialogues, all cores share the rest."""
CHUNK_LINES = 200

_VALUE = re.compile(r"\S")


def read_json(source: Source) -> Iterator[Dialogue | Pickled | MessageTable]:
    """Read the dialogues or messages in any layout of JSON."""
    unit = "line" if source.format == "jsonl" else "message"
    reader = RecordReader(MessageTable(str(source), source.stem, source.options, source.report, unit), source)

    def apart(chunk: list[Line]) -> list[Dialogue | Pickled] | None:
        dialogues = reader.by_themselves(_values(chunk, source))
        return None if dialogues is None else for_parent(dialogues)

    with source.text() as file:
        lines = _lines(file, source)
        yield from reader.add(_values(islice(lines, FIRST_LINES), source))
        if reader.self_contained and reader.passes_dialogues and forking.processes() > 1:
            for chunk, dialogues in forking.with_results(apart, forking.batched(lines, CHUNK_LINES)):
                if dialogues is not None and reader.passes_dialogues:
                    reader.chats += len(dialogues)
                    yield from dialogues
                else:
                    yield from reader.add(_values(chunk, source))
        yield from reader.add(_values(lines, source))
    reader.finish()
    yield reader.table


def json_values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, with the line on which it starts."""
    with source.text() as file:
        yield from _values(_lines(file, source), source)


def _lines(file: IO[str], source: Source) -> Iterator[Line]:
    return enumerate(file if source.format == "jsonl" else [file.read()], 1)


def _values(lines: Iterable[Line], source: Source) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    for line, text in lines:
        first, counted, end = line, 0, 0
        while found := _VALUE.search(text, end):
            line += text.count("\n", counted, found.start())
            counted = found.start()
            try:
                value, end = decoder.raw_decode(text, counted)
                if limits.too_deep(text[counted:end]):
                    raise RecursionError
            except json.JSONDecodeError as error:
                line = first + text.count("\n", 0, min(error.pos, len(text.rstrip())))
                raise DSIError(f"{source}, line {line}: not valid JSON ({_cause(error)})") from None
            except RecursionError:
                raise DSIError(
                    f"{source}, line {line}: JSON is nested over the limit of {limits.JSON_DEPTH} levels"
                ) from None
            except ValueError:
                raise DSIError(f"{source}, line {line}: a number has too many digits") from None
            yield line, value


def _cause(error: json.JSONDecodeError) -> str:
    if "\0" in error.doc:
        return "NUL characters: check --encoding"
    if error.doc.strip() in ("[", "{"):
        return "if values run over several lines, give --format json"
    return error.msg.removesuffix(" at")
