"""A shard, the features of some consecutive dialogues: in memory, and in the form that the cache holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.batch import CONTEXT_WORDS, UNSEEN, Batch, Table, members
from dsi_pyro.features.cache import Entry
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.passages import Passage
from dsi_pyro.features.vocabulary import Vocabulary

_SIDES = ("user", "reply")
_KINDS = tuple(Kind)


@dataclass(frozen=True)
class Spans:
    """One side's R candidates in T turns, as columns. They take a fifth of the memory of `Candidate` objects.

    Attributes
    ----------
    turns : int
    turn : Tensor, shape (R,)
        Sorted.
    places : Tensor, shape (R, 3)
        Start, end and kind.
    value : ndarray of str, shape (R,)
    """

    turns: int
    turn: Tensor
    places: Tensor
    value: NDArray[np.object_]

    @classmethod
    def of(cls, candidates: Sequence[list[Candidate]]) -> Spans:
        """Build the columns from a list of candidates for each turn."""
        flat = [candidate for found in candidates for candidate in found]
        places = _indices([(c.start, c.end, c.kind) for c in flat]).view(-1, 3).int()
        values = np.array([c.value for c in flat], dtype=object)
        return cls(len(candidates), _owners([len(found) for found in candidates]), places, values)

    def by_turn(self) -> list[list[Candidate]]:
        """Return each turn's candidates."""
        start, end, kind = self.places.T.tolist()
        flat = list(map(Candidate, start, end, self.value.tolist(), map(_KINDS.__getitem__, kind)))
        edges = torch.searchsorted(self.turn, torch.arange(self.turns + 1)).tolist()
        return [flat[first:last] for first, last in pairwise(edges)]

    def select(self, turns: Tensor) -> Spans:
        """Return the candidates of some turns, shape (n,), in that order."""
        rows, turn = members(self.turn, turns)
        return Spans(len(turns), turn, self.places[rows], self.value[rows.numpy()])

    @staticmethod
    def concatenate(parts: Sequence[Spans]) -> Spans:
        """Join the candidates of successive turns."""
        first = np.cumsum([0, *(part.turns for part in parts)]).tolist()
        return Spans(
            first[-1],
            torch.cat([part.turn + shift for part, shift in zip(parts, first, strict=False)]),
            torch.cat([part.places for part in parts]),
            np.concatenate([part.value for part in parts]),
        )


class Shard(NamedTuple):
    """A batch, with the candidates of its user turns and of the replies."""

    batch: Batch
    user: Spans
    reply: Spans

    @classmethod
    def of_tables(cls, lengths: Sequence[int], tables: Mapping[str, Table]) -> Shard:
        """Return a shard with no candidates, for dialogues with these numbers of user turns."""
        batch = Batch(len(lengths), len(lengths), _owners(lengths), _indices([]), tables=tables)
        nothing = Spans.of([[]] * batch.turns)
        return cls(batch, nothing, nothing)

    def select(self, dialogues: Tensor) -> Shard:
        """Return some dialogues, shape (n,), as a corpus of their own."""
        turns, _ = members(self.batch.turn_dialogue, dialogues)
        batch = self.batch.select(dialogues).as_corpus()
        return Shard(batch, self.user.select(turns), self.reply.select(turns))

    @staticmethod
    def concatenate(shards: Sequence[Shard]) -> Shard:
        """Join shards into one corpus."""
        batches, user, replies = zip(*shards, strict=True)
        return Shard(Batch.concatenate(batches), Spans.concatenate(user), Spans.concatenate(replies))

    def to_entry(self) -> Entry:
        """Return the shard as plain data and tensors."""
        data: dict = {"dialogues": self.batch.dialogues}
        tensors = {path: x.clone() for path, x in self.batch.tensors().items()}
        for side, spans in zip(_SIDES, self[1:], strict=True):
            index: dict[str, int] = {}
            values = _indices([index.setdefault(value, len(index)) for value in spans.value.tolist()])
            columns = {"turn": spans.turn, "places": spans.places, "value": values.int()}
            tensors |= {f"spans/{side}/{name}": x.clone() for name, x in columns.items()}
            data[side] = list(index)
        return data, tensors

    @classmethod
    def from_entry(cls, data: dict, tensors: dict[str, Tensor]) -> Shard:
        """Rebuild a shard from `to_entry`."""
        batch = Batch.from_tensors(data["dialogues"], tensors)

        def spans(side: str) -> Spans:
            turn, places, value = (tensors[f"spans/{side}/{name}"] for name in ("turn", "places", "value"))
            return Spans(batch.turns, turn, places, np.array(data[side], dtype=object)[value.numpy()])

        return cls(batch, spans("user"), spans("reply"))


def index_passages(
    passages: Sequence[Passage], embedding: Tensor, vocabulary: Vocabulary, lengths: Sequence[int]
) -> Batch:
    """Index one side's passages, given their embedding, shape (C, E), and their dialogues' lengths."""
    index = vocabulary.word_index
    words = [[i for i in map(index, turn.words) if i != UNSEEN] for turn in passages]
    context = [index(word) for turn in passages for around in turn.context for word in around]
    return Batch(
        dialogues=len(lengths),
        total_dialogues=len(lengths),
        turn_dialogue=_owners(lengths),
        candidate_turn=_owners([len(turn.modelled) for turn in passages]),
        value=_indices([vocabulary.value_index(c) for turn in passages for c in turn.modelled]),
        embedding=embedding,
        context=torch.from_numpy(np.array(context, dtype=np.int64).reshape(-1, CONTEXT_WORDS)),
        word_turn=_owners([len(indices) for indices in words]),
        word=_indices([i for indices in words for i in indices]),
    )


def _indices(numbers: Sequence) -> Tensor:
    return torch.from_numpy(np.array(numbers, dtype=np.int64))


def _owners(counts: Sequence[int]) -> Tensor:
    return _indices([owner for owner, count in enumerate(counts) for _ in range(count)])
