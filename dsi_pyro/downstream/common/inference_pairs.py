"""Natural language inference: pairs of sentences, of which one follows from the other or contradicts it."""

from __future__ import annotations

from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.downstream.common.records import open_file, read_records

LABELS = ("entailment", "neutral", "contradiction")
_COLUMNS = {"premise": ["sentence1"], "hypothesis": ["sentence2"], "label": ["gold_label"]}
_UNDECIDED = "-"
"""SNLI's and MNLI's label for a pair on which their annotators disagreed."""


class Pair(NamedTuple):
    """Two sentences, and a `label`: ``entailment``, ``neutral`` or ``contradiction``."""

    premise: str
    hypothesis: str
    label: str


def read_pairs(path: PathLike, encoding: str = "utf-8") -> list[Pair]:
    """Read inference pairs from CSV, xlsx, JSON or JSON Lines.

    The columns are ``premise``, ``hypothesis`` and ``label``, or SNLI's ``sentence1``, ``sentence2`` and
    ``gold_label``. A pair with the label ``-`` is left out.

    Raises
    ------
    DSIError
        If a column or a sentence is missing, or a label is unknown.
    """
    with open_file(path, encoding) as source:
        rows = read_records(source, _COLUMNS)
    pairs = []
    for place, cells in rows:
        if (label := fold(cells["label"])) == _UNDECIDED:
            continue
        if empty := [name for name, text in cells.items() if not text]:
            raise DSIError(f"{place} has no {empty[0]}")
        if label not in LABELS:
            raise DSIError(f"{place}: the label {cells['label']!r:.60} is none of {listing(LABELS)}")
        pairs.append(Pair(cells["premise"], cells["hypothesis"], label))
    if not pairs:
        raise DSIError(f"{path} has no labelled pairs")
    return pairs
