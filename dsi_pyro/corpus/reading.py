"""Reading any input into a corpus."""

import contextlib
import dataclasses
import logging
import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.checks import checked, for_parent
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Pickled, corpus_of
from dsi_pyro.corpus.grouping import Block
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.options import FORMATS, ReadOptions
from dsi_pyro.corpus.readers import delimited, documents, frames, transcripts, workbooks
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.sources import Source, open_sources
from dsi_pyro.corpus.speakers import Sides, Speakers
from dsi_pyro.corpus.splits import SplitFilter

if TYPE_CHECKING:
    import pandas as pd

Found = Iterable[Dialogue | Pickled | MessageTable]

_READERS: dict[str, Callable[[Source], Found]] = {
    "jsonl": documents.read_json,
    "json": documents.read_json,
    "csv": delimited.read_csv,
    "xlsx": workbooks.read_xlsx,
    "parquet": frames.read_parquet,
    "transcript": transcripts.read_transcript,
}


def read(*inputs: "str | os.PathLike[str] | pd.DataFrame | Corpus", **options: Any) -> Corpus:
    """Read dialogues from logs or from a public corpus. ``docs/formats.md`` lists the formats.

    Parameters
    ----------
    *inputs : path-like, DataFrame or Corpus
        Files, folders or zips. One that holds several splits needs a choice, as in ``"data/woz:dev"``.
    **options
        The fields of `ReadOptions`.

    Returns
    -------
    Corpus
        Its ``report`` says what was found. It is logged too: as a warning if anything was skipped or assumed.

    Raises
    ------
    DSIError
        If an input is missing, damaged, ambiguous, too large for memory or without user turns.
    """
    if not inputs:
        raise DSIError("nothing to read: give at least one input")
    report = ReadReport()
    names = ", ".join(str(given) for given in inputs if isinstance(given, str | os.PathLike)) or "the input"
    corpus = None
    # What was read is let go at the end of the block. Until then there may be no memory for a message.
    with contextlib.suppress(MemoryError):
        corpus = corpus_of(_all_dialogues(inputs, ReadOptions(**options), report), report)
    if corpus is None:
        raise DSIError(f"out of memory while reading {names}: split it into a folder of smaller files")
    report.user_turns = sum(corpus.lengths)
    if not report.user_turns:
        skipped = "".join(f"; skipped {kind} ({count:,})" for kind, count in report.skipped.items())
        raise DSIError(f"{names} is empty: it has no dialogues with a user turn{skipped}")
    # Python shows a warning even where nobody has set up logging.
    notable = any(report.skipped.values()) or report.skipped_files or report.notes
    logging.getLogger("dsi_pyro").log(logging.WARNING if notable else logging.INFO, "%s", report)
    return corpus


def _all_dialogues(
    inputs: Iterable[Any], options: ReadOptions, report: ReadReport
) -> Iterator[Dialogue | Pickled]:
    speakers = Speakers(options, report)
    origins: dict[str, tuple[int, str]] = {}
    for number, given in enumerate(inputs):
        before = report.dialogues
        for place, found in _files(given, options, report):
            origin = number, place
            for dialogue in _dialogues(found, speakers):
                if options.prefix_ids:
                    prefix = place if isinstance(given, str | os.PathLike) else number + 1
                    dialogue = pickle.loads(dialogue.dialogue) if isinstance(dialogue, Pickled) else dialogue
                    dialogue = dataclasses.replace(dialogue, id=f"{prefix}/{dialogue.id}")
                _refuse_repeated_id(dialogue.id, origin, origins)
                report.dialogues += 1
                report.turns += dialogue.turns if isinstance(dialogue, Pickled) else len(dialogue.turns)
                yield dialogue if isinstance(dialogue, Pickled) else checked(dialogue, place)
        if report.dialogues == before and isinstance(given, str | os.PathLike):
            report.skipped_files.append(str(given))
    speakers.finish()


def _files(given: Any, options: ReadOptions, report: ReadReport) -> Iterator[tuple[str, Found]]:
    """Yield each file of one input: its name, and what it holds."""
    if isinstance(given, Corpus):
        yield "the corpus", given
    elif hasattr(given, "itertuples"):
        yield "the DataFrame", frames.read_frame(given, options, report)
    elif isinstance(given, str | os.PathLike) and str(given):
        path, split = _path_and_split(os.fspath(given))
        splits = SplitFilter(split or options.split, str(path))
        with open_sources(path, options, splits, report) as sources:
            # A JSON file whose name gives no split may give one for each dialogue.
            chosen = [
                source
                for source in sources
                if splits.admits(source.split)
                or (source.split is None and source.format in ("json", "jsonl"))
            ]
            splits.refuse_mixture()
            report.skipped.update("files of other splits" for _ in range(len(sources) - len(chosen)))
            for source in chosen:
                if source.format is None:
                    raise DSIError(f"{source}: unknown kind of file; give --format ({', '.join(FORMATS)})")
                yield str(source), _READERS[source.format](source)
        splits.refuse_mixture()
        splits.refuse_missing()
    else:
        raise DSIError(f"an input must be a path, a DataFrame or a Corpus, not {given!r:.60}")


def _path_and_split(given: str) -> tuple[Path, str | None]:
    given = os.path.expanduser(given)
    path, _, split = given.rpartition(":")
    if path and not os.path.exists(given) and re.fullmatch(r"[\w,-]+", split):
        return Path(path), split
    return Path(given), None


def _dialogues(found: Found, speakers: Speakers) -> Iterator[Dialogue | Pickled]:
    met: Counter[str] = Counter()
    for item in found:
        if not isinstance(item, MessageTable):
            yield item
            continue
        table = item.take()
        met.update(table.drop_unsaid())
        sides = speakers.sides(table.conversations, met, item.where)
        for dialogues, skipped in table.in_order(partial(_finished, speakers, sides)):
            speakers.report.skipped.update(skipped)
            yield from dialogues


def _finished(
    speakers: Speakers, sides: Sides, block: Block
) -> tuple[list[Dialogue | Pickled], Counter[str]]:
    """Turn a block into dialogues. Each conversation is let go, so that a file isn't in memory twice."""
    block.reverse()
    drained, skipped = (block.pop() for _ in range(len(block))), Counter[str]()
    return for_parent(speakers.dialogues(drained, sides, skipped)), skipped


def _refuse_repeated_id(id_: str, origin: tuple[int, str], origins: dict[str, tuple[int, str]]) -> None:
    if origins.get(id_) == origin:
        raise DSIError(f"{origin[1]}: two dialogues have the id {id_!r:.80}")
    if id_ in origins:
        raise DSIError(
            f"{origins[id_][1]} and {origin[1]} both have the id {id_!r:.80}: if these are different "
            "conversations, give --prefix-ids"
        )
    origins[id_] = origin
