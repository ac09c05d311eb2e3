"""Reading labels: from a sheet that a person has corrected, or from any dialogues with states."""

from __future__ import annotations

import codecs
import logging
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.readers.delimited import csv_tables
from dsi_pyro.corpus.readers.frames import frame_table
from dsi_pyro.corpus.readers.workbooks import xlsx_tables
from dsi_pyro.corpus.reading import read
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.sources import Source, open_sources
from dsi_pyro.corpus.splits import SplitFilter
from dsi_pyro.states.label_rows import WHOLE, is_header, sheet_dialogues
from dsi_pyro.states.label_sheet import NOT_MASKED

_ASKED = re.compile(rb'[^\n]*"about"\s*:\s*"%b' % re.escape(NOT_MASKED.encode()))

_log = logging.getLogger("dsi_pyro")


def read_labels(*inputs: PathLike | pd.DataFrame | Corpus, **options: Any) -> Corpus:
    """Read labelled dialogues: the checked part of sheets from `ask`, or any input of `read` with states.

    Parameters
    ----------
    *inputs : path-like, DataFrame or Corpus
    **options
        Those of `read`. Only ``encoding`` applies to what `ask` wrote, and only if it is no longer UTF-8.

    Returns
    -------
    Corpus
        The dialogues that have a label. A user turn that nobody checked has no state.

    Raises
    ------
    DSIError
        If a sheet is faulty, in which case the message has the row, or if an input has no label.
    """
    if not inputs:
        raise DSIError("nothing to read: give at least one input of labels")
    reading, found, others = ReadOptions(**options), list[tuple[str, list[Dialogue]]](), []
    for given in inputs:
        if (sheets := _sheets(given, reading)) is None:
            others.append(given)
        else:
            found.append((_name(given), sheets))
    if others:
        found.append((", ".join(map(_name, others)), list(read(*others, **options))))
    labelled: dict[str, tuple[str, Dialogue]] = {}
    for name, dialogues in found:
        for dialogue in _with_labels(dialogues, name):
            first_name, first = labelled.setdefault(dialogue.id, (name, dialogue))
            if first != dialogue:
                raise DSIError(
                    f"{first_name} and {name} differ on dialogue {dialogue.id!r:.80}: keep it in one of them"
                )
    return Corpus(dialogue for _, dialogue in labelled.values())


def _name(given: Any) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else f"the {type(given).__name__}"


def _with_labels(dialogues: list[Dialogue], name: str) -> list[Dialogue]:
    labelled = [dialogue for dialogue in dialogues if dialogue.has_states()]
    if not labelled:
        raise DSIError(
            f"{name} has no labels. In a sheet from ask, type x under 'checked' on each row that is right, "
            f'or {WHOLE} on one row of a dialogue. In JSON, give user turns a "state"'
        )
    turns = [turn.state is not None for dialogue in labelled for turn in dialogue.user_turns]
    if len(labelled) < len(dialogues) or not all(turns):
        counts = (f"{n:,}" for n in (len(labelled), len(dialogues), sum(turns), len(turns)))
        _log.warning("%s has labels in %s of its %s dialogues, on %s of their %s user turns.", name, *counts)
    return labelled


def _sheets(given: Any, options: ReadOptions) -> list[Dialogue] | None:
    """Return the dialogues of an input that `ask` wrote, or ``None`` if it is of another kind."""
    if isinstance(given, pd.DataFrame):
        table = frame_table(given)
        return sheet_dialogues(table) if is_header(table.header) else None
    if not (isinstance(given, str | os.PathLike) and (path := Path(given).expanduser()).exists()):
        return None
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise DSIError(f"{path} is not a sheet that can be read: save it as .csv or .xlsx")
    plain = ReadOptions(encoding=options.encoding)
    with open_sources(path, plain, SplitFilter(None, str(path)), ReadReport()) as sources:
        found = {str(source): _sheet(source) for source in sources}
    if all(dialogues is None for dialogues in found.values()):
        return None
    if strays := [name for name, dialogues in found.items() if dialogues is None]:
        raise DSIError(
            f"{path} has sheets from ask and other files, such as {strays[0]}: give them one by one"
        )
    return [dialogue for dialogues in found.values() for dialogue in dialogues or ()]


def _sheet(source: Source) -> list[Dialogue] | None:
    if source.format not in ("csv", "xlsx", "jsonl"):
        return None
    with source.binary() as file:
        start = file.read(4096)
    if source.format == "jsonl":
        return list(read(source.path)) if isinstance(source.path, Path) and _ASKED.match(start) else None
    if start.startswith(codecs.BOM_UTF8):  # as it was written, whatever the encoding of the logs
        source = replace(source, options=ReadOptions())
    with (csv_tables if source.format == "csv" else xlsx_tables)(source, is_header) as tables:
        if not (headed := [table for table in tables if is_header(table.header)]):
            return None
        return [each for table in headed for each in sheet_dialogues(table)]
