"""JSON and JSON Lines files."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import limits
from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.readers.records import RecordReader
from dsi_pyro.corpus.sources import Source

_VALUE = re.compile(r"\S")


def read_json(source: Source) -> Iterator[Dialogue | MessageTable]:
    """Read the dialogues or messages in any layout of JSON."""
    unit = "line" if source.format == "jsonl" else "message"
    table = MessageTable(str(source), source.stem, source.options, source.report, unit)
    return RecordReader(table, source).read(json_values(source))


def json_values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, with the line on which it starts."""
    decoder = json.JSONDecoder()
    with source.text() as file:
        for line, text in enumerate(file if source.format == "jsonl" else [file.read()], 1):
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
