"""Whole dialogues as flat tensors: what every model takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

UNSEEN = 0
"""The index of a value or word that the vocabulary lacks."""
CONTEXT_WORDS = 5
FORMS, QUANTITIES = 6, (2, 3, 4)
"""The first words stand for forms: a word, a name, a number, a time, a date and a long name."""


@dataclass(frozen=True)
class Sizes:
    """The sizes that the features fix.

    Attributes
    ----------
    values : int
        V, the number of candidate values, `UNSEEN` included.
    embedding : int
        E, the width of a candidate's embedding.
    words : int
        The number of words, `UNSEEN` included. Only DSI-HMM uses it.
    """

    values: int
    embedding: int
    words: int = 1


@dataclass(frozen=True)
class Batch:
    """N whole dialogues with T user turns, C candidates and W content words.

    The index tensors are sorted. They give the counts, which no model generates. An observation that is
    ``None`` is simulated.

    Attributes
    ----------
    dialogues : int
        N.
    total_dialogues : int
        The size of the corpus that the batch was drawn from.
    turn_dialogue : Tensor, shape (T,)
        Each turn's dialogue.
    candidate_turn : Tensor, shape (C,)
        Each candidate's turn.
    value : Tensor, shape (C,), optional
        Each candidate's index in the vocabulary of values.
    embedding : Tensor, shape (C, E), optional
    context : Tensor, shape (C, 5), optional
        For each candidate: the word before it, the word after it, two words that govern it, and its form.
    word_turn : Tensor, shape (W,), optional
        The turn of each content word.
    word : Tensor, shape (W,), optional
    reply : Batch, optional
        The system's reply to each of the same T turns. Its candidates are names, numbers, times and dates,
        and their embeddings have the span's part alone, of width E / 2.
    """

    dialogues: int
    total_dialogues: int
    turn_dialogue: Tensor
    candidate_turn: Tensor
    value: Tensor | None = None
    embedding: Tensor | None = None
    context: Tensor | None = None
    word_turn: Tensor | None = None
    word: Tensor | None = None
    reply: Batch | None = None

    @property
    def turns(self) -> int:
        """T."""
        return len(self.turn_dialogue)

    @property
    def candidates(self) -> int:
        """C."""
        return len(self.candidate_turn)

    @property
    def scale(self) -> float:
        """The weight that makes every local term an unbiased estimate of the corpus's."""
        return self.total_dialogues / self.dialogues

    def unobserved(self) -> Batch:
        """Return the counts alone, from which a model simulates."""
        reply = self.reply and self.reply.unobserved()
        return replace(self, value=None, embedding=None, context=None, word=None, reply=reply)

    def as_corpus(self) -> Batch:
        """Return these dialogues as a corpus of their own, with a scale of 1."""
        return replace(self, total_dialogues=self.dialogues, reply=self.reply and self.reply.as_corpus())

    def select(self, dialogues: Tensor) -> Batch:
        """Return a mini-batch that remembers the size of the corpus.

        Parameters
        ----------
        dialogues : Tensor, shape (n,)
            Which dialogues to take, in order.
        """
        turns, turn_dialogue = members(self.turn_dialogue, dialogues)
        candidates, candidate_turn = members(self.candidate_turn, turns)
        words, word_turn = (None, None) if self.word_turn is None else members(self.word_turn, turns)
        return Batch(
            dialogues=len(dialogues),
            total_dialogues=self.total_dialogues,
            turn_dialogue=turn_dialogue,
            candidate_turn=candidate_turn,
            value=_rows(self.value, candidates),
            embedding=_rows(self.embedding, candidates),
            context=_rows(self.context, candidates),
            word_turn=word_turn,
            word=_rows(self.word, words),
            reply=self.reply and self.reply.select(dialogues),
        )

    def followed_by(self, later: Batch) -> Batch:
        """Return this one dialogue, continued by the turns of another."""
        columns = {}
        for name in ("turn_dialogue", "candidate_turn", "word_turn", "value", "embedding", "context", "word"):
            if (ours := getattr(self, name)) is not None:
                theirs = getattr(later, name)
                columns[name] = torch.cat([ours, theirs + self.turns if name.endswith("_turn") else theirs])
        return Batch(
            1, 1, **columns, reply=self.reply and later.reply and self.reply.followed_by(later.reply)
        )

    def chunks(self, dialogues: int = 256) -> Iterator[Batch]:
        """Yield the dialogues in order, a few at a time, so that no array covers all candidates and slots."""
        for chosen in torch.arange(self.dialogues).split(dialogues):
            yield self.select(chosen)


def members(group: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Find the rows that belong to some groups.

    Parameters
    ----------
    group : Tensor, shape (R,)
        Each row's group, sorted.
    chosen : Tensor, shape (n,)

    Returns
    -------
    rows : Tensor, shape (r,)
    position : Tensor, shape (r,)
        Where each row's group stands in `chosen`.
    """
    first = torch.searchsorted(group, chosen)
    counts = torch.searchsorted(group, chosen, right=True) - first
    position = torch.repeat_interleave(counts)
    offset = first - (counts.cumsum(0) - counts)
    return torch.arange(len(position), device=group.device) + offset[position], position


def _rows(tensor: Tensor | None, rows: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor[rows]
