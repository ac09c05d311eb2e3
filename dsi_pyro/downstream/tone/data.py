"""The replies' labels, and samples in which all labels are equally frequent."""

from __future__ import annotations

import logging
import math
import statistics
from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.downstream.common.metadata import text_under
from dsi_pyro.downstream.common.pieces import masked
from dsi_pyro.downstream.common.replies import by_dialogue
from dsi_pyro.text.private import MIN_DIALOGUES, widely_used

MAX_TONES = 50

_log = logging.getLogger("dsi_pyro")


def labels_of(corpus: Corpus, key: str) -> list[str | None]:
    """Return the label of the reply to each user turn: its first turn's that has one, or its dialogue's."""
    labels: list[str | None] = []
    for dialogue in corpus:
        # A table also gives a dialogue the value that only some of its rows have, which isn't the others'.
        marked = any(text_under(key, turn, dialogue) for turn in dialogue.turns)
        for reply in dialogue.reply_turns():
            found = (text_under(key, owner, dialogue) for owner in (reply if marked else [dialogue]))
            labels.append(next(map(fold, filter(None, found)), None) if reply else None)
    if not any(labels):
        keys = {name for d in corpus for name in chain(d.metadata, *(turn.metadata for turn in d.turns))}
        where = "only other turns have it" if fold(key) in map(fold, keys) else None
        where = where or f"the dialogues have {listing(sorted(keys), 30) or 'no other key or column'}"
        raise DSIError(f"no reply to a user turn has a {key!r:.60}: {where}")
    return labels


def tones_of(corpus: Corpus, labels: Sequence[str | None], key: str) -> list[str]:
    """Return the labels that enough dialogues have. A rarer one may name a person, and can't be learned."""
    every = set(filter(None, labels))
    tones = sorted(widely_used(filter(None, own) for own in by_dialogue(corpus, labels)))
    if not 2 <= len(tones) <= MAX_TONES:
        raise DSIError(
            f"{key!r:.60} can't be a tone: that takes 2 to {MAX_TONES} labels that {MIN_DIALOGUES} or more "
            f"dialogues have, and it has {len(tones):,}"
        )
    if private := [tone for tone in tones if identifier_spans(tone)]:
        raise DSIError(
            f"{key!r:.60} can't be a tone: a run would store its labels, and {masked(private[0])!r:.60} is "
            "an identifier. Give them other names"
        )
    if rare := len(every) - len(tones):
        _log.warning("Left out the labels that fewer than %d dialogues have: %d.", MIN_DIALOGUES, rare)
    return tones


def numbered(labels: Sequence[str | None], tones: Sequence[str]) -> Tensor:
    """Return the number of each of T labels among the tones, or -1. The shape is (T,)."""
    return torch.tensor([tones.index(label) if label in tones else -1 for label in labels], dtype=torch.long)


def balanced(turns: Tensor, tones: Tensor, epochs: int, epoch_replies: int) -> Tensor:
    """Draw the turns of all epochs, equally many of each tone. None repeats until its tone's are used up.

    An epoch has, of each tone, as many turns as the median tone has.

    Parameters
    ----------
    turns : Tensor, shape (N,)
        The indices to draw from.
    tones : Tensor, shape (N,)
    epochs, epoch_replies : int
        As in `ToneSettings`.
    """
    groups = [turns[tones == tone] for tone in tones.unique()]
    median = statistics.median_high(map(len, groups))
    places = torch.arange(epochs * min(median, math.ceil(epoch_replies / len(groups))))
    return torch.cat([group[torch.randperm(len(group))][places % len(group)] for group in groups])
