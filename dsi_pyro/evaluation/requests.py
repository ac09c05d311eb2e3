"""Scoring what the user asks to be told."""

from __future__ import annotations

from itertools import chain

import numpy as np

from dsi_pyro.evaluation.alignment import Aligned, Pair
from dsi_pyro.evaluation.naming import elect
from dsi_pyro.evaluation.ratios import Array, pair_terms

REQUEST_METRICS = ["precision", "recall", "f1"]


def request_terms(scored: Aligned, naming: Aligned | None) -> Array | None:
    """Name each distinct requested string as slots are named, and score the other dialogues.

    With no `naming` dialogues, the strings are taken to be gold names already.

    Returns
    -------
    ndarray, shape (N, 3, 2), or None
        The terms of each dialogue that has labelled requests. None if either corpus has no gold request.
    """
    if not _has_requests(scored) or (naming is not None and not _has_requests(naming)):
        return None
    names = None if naming is None else _name(naming)
    dialogues = []
    for dialogue in scored:
        marks = []
        for asked, gold in _labelled(dialogue):
            guess = _bare(asked) if names is None else {names[text] for text in asked if text in names}
            marks.append(pair_terms(len(guess & gold), len(guess), len(gold)))
        if marks:
            dialogues.append(np.sum(marks, axis=0, dtype=float))
    return np.array(dialogues)


def _name(dialogues: Aligned) -> dict[str, str]:
    turns = chain.from_iterable(map(_labelled, dialogues))
    ballots = ((text, dict.fromkeys(gold, 1.0)) for asked, gold in turns for text in asked)
    return {text: name for _, text, name in elect(ballots)}


def _has_requests(dialogues: Aligned) -> bool:
    return any(pair.requests for pair in chain.from_iterable(dialogues))


def _labelled(dialogue: list[Pair]) -> list[tuple[set[str], set[str]]]:
    return [
        (set(pair.predicted.requests), _bare(set(pair.requests)))
        for pair in dialogue
        if pair.requests is not None
    ]


def _bare(slots: set[str]) -> set[str]:
    return {slot.split("-", 1)[-1] for slot in slots}
