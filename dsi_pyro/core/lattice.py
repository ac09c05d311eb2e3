"""Whole dialogues as words and overlapping spans: what DSI-State takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch, Sizes, members

LONGEST_SPAN = 30
"""The most words in a span."""
NO_WORD = 0
"""The word before a message's first, and after its last."""


class Form(IntEnum):
    """What a word looks like. The first words of every vocabulary, and its first classes, stand for these."""

    EDGE = NO_WORD
    RARE = 1
    SHORT_NUMBER = 2
    THREE_DIGITS = 3
    FOUR_DIGITS = 4
    UP_TO_7_DIGITS = 5
    UP_TO_11_DIGITS = 6
    LONG_NUMBER = 7
    AMOUNT = 8
    TIME = 9
    DATE = 10
    CODE = 11
    ADDRESS = 12


class Meaning(IntEnum):
    """What general knowledge of the language says that a span stands for."""

    ITSELF = 0
    YES_OR_NO = 1
    ANY = 2
    SAME = 3


class Stance(IntEnum):
    """What the words before a span do with it."""

    STATES = 0
    DOES_WITHOUT = 1
    RULES_OUT = 2
    REQUESTS = 3


class Response(IntEnum):
    """How a user's message takes what the system said."""

    OTHER = 0
    ASSENT = 1
    DISSENT = 2


MARKS = {"capitals": 3, "cohesion": 3, "copied": 3, "echoed": 3}
"""The columns of ``Spans.marks``, with the number of levels of each."""

RowsT = TypeVar("RowsT", bound="Rows")


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, whose rows belong to turns.

    Attributes
    ----------
    turn : Tensor, shape (R,)
        Sorted.
    """

    turn: Tensor

    def __len__(self) -> int:
        return len(self.turn)

    def take(self: RowsT, rows: Tensor) -> RowsT:
        """Return some rows, given their numbers or a mask."""
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def of_turns(self: RowsT, turns: Tensor) -> RowsT:
        """Return the rows of some turns, shape (n,), which are numbered anew."""
        rows, turn = members(self.turn, turns)
        return replace(self.take(rows), turn=turn)

    @classmethod
    def concatenate(cls: type[RowsT], parts: Sequence[RowsT], first_turns: Sequence[int]) -> RowsT:
        """Join parts, given the number that each one's first turn gets."""
        shifted = [replace(part, turn=part.turn + n) for part, n in zip(parts, first_turns, strict=False)]
        return cls(**{name: torch.cat([getattr(part, name) for part in shifted]) for name in vars(parts[0])})


@dataclass(frozen=True)
class Bag(Rows):
    """Some words of each turn, in no order.

    Attributes
    ----------
    word : Tensor, shape (R,)
    """

    word: Tensor


@dataclass(frozen=True)
class Words(Rows):
    """The W words of one speaker's messages, in order. A date, a time or a code is one word.

    Attributes
    ----------
    word : Tensor, shape (W,)
        Its index in the vocabulary. A rare word has that of its class.
    left, right : Tensor, shape (W,)
        Its neighbours, past any article on the left. As in all context, a number stands for its `Form`.
    before, after : Tensor, shapes (W, 4) and (W, 2)
        The words next to those, and the nearest content words on that side.
    link : Tensor, shape (W, 2)
        Its pointwise mutual information with the word before it, and with the word after it.
    vector : Tensor, shape (W, E)
        The encoder's vector of the word by itself, in half precision.
    """

    word: Tensor
    left: Tensor
    right: Tensor
    before: Tensor
    after: Tensor
    link: Tensor
    vector: Tensor


@dataclass(frozen=True)
class Spans(Rows):
    """The C runs of words that could be values. They overlap.

    Attributes
    ----------
    first, length : Tensor, shape (C,)
        In words, counted within the message.
    characters : Tensor, shape (C, 2)
        Its start and end in the text.
    string : Tensor, shape (C,)
        Its index among the strings that recur in the corpus, or 0.
    key : Tensor, shape (C,)
        A number from 1 that it shares with the dialogue's other spans of the same words.
    meaning, stance : Tensor, shape (C,)
        A `Meaning` and a `Stance`.
    marks : Tensor, shape (C, 4)
        Whether it is a run of capitalised words, whether its words hold together, whether the other speaker
        just said it, and whether they go on to repeat it. Each is 0 for no, 1 for a part of such a run, and
        2 for the whole. The last is hindsight, which only fitting uses.
    chunk : Tensor, shape (C,)
        Whether it is in the segmentation that fitting starts from.
    """

    first: Tensor
    length: Tensor
    characters: Tensor
    string: Tensor
    key: Tensor
    meaning: Tensor
    stance: Tensor
    marks: Tensor
    chunk: Tensor


class Lattice(NamedTuple):
    """One speaker's messages: their words, and the spans over them."""

    words: Words
    spans: Spans

    def of_turns(self, turns: Tensor) -> Lattice:
        """Return the messages of some turns, shape (n,)."""
        return Lattice(self.words.of_turns(turns), self.spans.of_turns(turns))

    def edges(self) -> tuple[Tensor, Tensor]:
        """Return the rows of `words` at which the spans start and end, both inclusive, each of shape (C,)."""
        first = torch.searchsorted(self.words.turn, self.spans.turn) + self.spans.first
        return first, first + self.spans.length - 1

    def sums(self, rows: Tensor) -> Tensor:
        """Add up the words' rows, shape (W, ...), over each span. Returns shape (C, ...)."""
        first, _ = self.edges()
        length = self.spans.length.long()
        offsets = length.cumsum(0) - length
        inside = torch.arange(int(length.sum())) + (first - offsets).repeat_interleave(length)
        flat = rows.reshape(len(rows), -1) if len(rows) else rows.new_zeros(1, rows.shape[1:].numel())
        total = torch.nn.functional.embedding_bag(inside, flat, offsets, mode="sum")
        return total.view(len(first), *rows.shape[1:])


@dataclass(frozen=True, kw_only=True)
class SpanSizes(Sizes):
    """The sizes that span features fix: L strings (``values``), E (``embedding``) and the topics' ``words``.

    Attributes
    ----------
    vocabulary : int
        V, the number of words, of which the first stand for forms and for classes of rare words.
    classes : int
        The number of classes of words.
    """

    vocabulary: int
    classes: int


@dataclass(frozen=True, kw_only=True)
class SpanBatch(Batch):
    """A `Batch` that has lattices in place of candidates. Its own ``word`` and ``reply`` tell the topics.

    Attributes
    ----------
    user : Lattice
    system : Lattice
        What the system said before each user turn.
    question : Bag
        The words of the system's last question. If it said nothing, those of the user's last message.
    response : Tensor, shape (T,)
        Each turn's `Response`.
    word_class : Tensor, shape (V,)
        The class of each word of the vocabulary.
    """

    user: Lattice
    system: Lattice
    question: Bag
    response: Tensor
    word_class: Tensor

    @property
    def candidates(self) -> int:
        """C, the number of the user's spans."""
        return len(self.user.spans)

    def select(self, dialogues: Tensor) -> SpanBatch:
        """Return a mini-batch of some dialogues, shape (n,), that remembers the size of the corpus."""
        turns, _ = members(self.turn_dialogue, dialogues)
        return SpanBatch(
            **vars(super().select(dialogues)),
            user=self.user.of_turns(turns),
            system=self.system.of_turns(turns),
            question=self.question.of_turns(turns),
            response=self.response[turns],
            word_class=self.word_class,
        )

    def topic_words(self) -> Batch:
        """Return the plain batch inside this one."""
        return Batch(**{name: getattr(self, name) for name in Batch.__dataclass_fields__})

    @staticmethod
    def concatenate(batches: Sequence[Any]) -> SpanBatch:
        """Join span batches into one corpus."""
        first_turns = [0, *accumulate(batch.turns for batch in batches)]

        def joined(lattices: list[Lattice]) -> Lattice:
            words, spans = zip(*lattices, strict=True)
            return Lattice(Words.concatenate(words, first_turns), Spans.concatenate(spans, first_turns))

        return SpanBatch(
            **vars(Batch.concatenate([batch.topic_words() for batch in batches])),
            user=joined([batch.user for batch in batches]),
            system=joined([batch.system for batch in batches]),
            question=Bag.concatenate([batch.question for batch in batches], first_turns),
            response=torch.cat([batch.response for batch in batches]),
            word_class=cast(SpanBatch, batches[0]).word_class,
        )
