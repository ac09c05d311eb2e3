"""The features of a run of dialogues, in the form that the cache holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.passages import Passage
from dsi_pyro.features.vocabulary import Vocabulary
from dsi_pyro.models.batch import CONTEXT_WORDS, UNSEEN, Batch

_SIDES = ("user", "reply")
_KINDS = tuple(Kind)


class Shard(NamedTuple):
    """A batch, with the candidates of each user turn and of each reply."""

    batch: Batch
    candidates: list[list[Candidate]]
    reply_candidates: list[list[Candidate]]


def pack(passages: Sequence[list[Passage]], embeddings: Sequence[Tensor], vocabulary: Vocabulary) -> Entry:
    """Index the users' passages and the replies', which come in that order with their embeddings."""
    data, tensors = {}, dict[str, Tensor]()
    for side, turns, embedding in zip(_SIDES, passages, embeddings, strict=True):
        words = [[i for i in map(vocabulary.word_index, turn.words) if i != UNSEEN] for turn in turns]
        context = [
            vocabulary.word_index(word) for turn in turns for around in turn.context for word in around
        ]
        data[side] = [turn.candidates for turn in turns]
        tensors |= {
            f"{side}.candidate_turn": _owners([len(turn.modelled) for turn in turns]),
            f"{side}.value": _indices([vocabulary.value_index(c) for turn in turns for c in turn.modelled]),
            f"{side}.embedding": embedding,
            f"{side}.context": _indices(context).view(-1, CONTEXT_WORDS),
            f"{side}.word_turn": _owners([len(indices) for indices in words]),
            f"{side}.word": _indices([i for indices in words for i in indices]),
        }
    return data, tensors


def unpack(entry: Entry, dialogues: Corpus) -> Shard:
    """Rebuild what `pack` made of these dialogues."""
    data, tensors = entry
    turn_dialogue = _owners([len(dialogue.user_turns) for dialogue in dialogues])

    def batch(side: str, reply: Batch | None = None) -> Batch:
        columns = {name.removeprefix(f"{side}."): x for name, x in tensors.items() if name.startswith(side)}
        return Batch(len(dialogues), len(dialogues), turn_dialogue, reply=reply, **columns)

    user, replies = (
        [
            [Candidate(start, end, value, _KINDS[kind]) for start, end, value, kind in turn]
            for turn in data[side]
        ]
        for side in _SIDES
    )
    return Shard(batch("user", batch("reply")), user, replies)


def _indices(numbers: list[int]) -> Tensor:
    return torch.tensor(numbers, dtype=torch.long)


def _owners(counts: list[int]) -> Tensor:
    return torch.repeat_interleave(_indices(counts))
