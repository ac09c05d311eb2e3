"""Whole dialogues as words and overlapping spans: what DSI-State takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Self

import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch, Sizes, Table
from dsi_pyro.core.errors import DSIError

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


CAPITALS, COHESION, COPIED, ECHOED = range(4)
"""The columns of ``Spans.marks``."""
PART, WHOLE = 1, 2
"""A mark's levels above 0."""


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, whose rows belong to turns.

    Attributes
    ----------
    turn : Tensor, shape (R,)
    """

    turn: Tensor

    def __len__(self) -> int:
        return len(self.turn)

    def take(self, rows: Tensor) -> Self:
        """Return some rows, given their numbers or a mask."""
        rows = rows.nonzero()[:, 0] if rows.dtype == torch.bool else rows  # once for all the columns
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def of(cls, table: Table) -> Self:
        """Name the columns of a batch's table."""
        return cls(table.turn, **table.columns)

    def table(self) -> Table:
        """Return the table that a batch holds."""
        return Table(self.turn, {name: column for name, column in vars(self).items() if name != "turn"})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join rows that belong to the turns of one batch."""
        return cls(**{name: torch.cat([getattr(part, name) for part in parts]) for name in vars(parts[0])})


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
        Its neighbours, past articles and quotes on the left. In context, a number stands for its `Form`.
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
        A `Meaning` and a `Stance`. A span that means "any" or "the same" has the words that may name a slot.
    marks : Tensor, shape (C, 4)
        Whether it is a run of capitalised words, whether its words hold together, whether the other speaker
        just said it, and whether they go on to repeat it. Each is 0 for no, 1 for a part of such a run, and
        2 for the whole. The last is hindsight, which only fitting uses.
    chunk : Tensor, shape (C,)
        Whether fitting starts from it.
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

    @property
    def denied(self) -> Tensor:
        """Whether each is ruled out or done without, shape (C,)."""
        return (self.stance == Stance.RULES_OUT) | (self.stance == Stance.DOES_WITHOUT)


class Lattice(NamedTuple):
    """One speaker's messages: their words, and the spans over them."""

    words: Words
    spans: Spans

    def take(self, rows: Tensor) -> Lattice:
        """Keep all the words, and some of the spans."""
        return Lattice(self.words, self.spans.take(rows))

    def edges(self) -> tuple[Tensor, Tensor]:
        """Return the rows of `words` at which the spans start and end, both inclusive, each of shape (C,)."""
        first = torch.searchsorted(self.words.turn, self.spans.turn) + self.spans.first
        return first, first + self.spans.length - 1

    def inside(self) -> tuple[Tensor, Tensor]:
        """List every span's words: their rows in `words`, and their spans, both of shape (n,)."""
        length = self.spans.length.long()
        span = torch.repeat_interleave(length)
        return torch.arange(len(span)) + (self.edges()[0] - length.cumsum(0) + length)[span], span

    def sums(self, rows: Tensor) -> Tensor:
        """Add up the words' rows, shape (W, ...), over each span. Returns shape (C, ...)."""
        word, span = self.inside()
        return rows.new_zeros(len(self.spans), *rows.shape[1:]).index_add(0, span, rows[word])


@dataclass(frozen=True, kw_only=True)
class SpanSizes(Sizes):
    """The sizes that span features fix: L strings (``values``), E (``embedding``) and the topics' ``words``.

    Attributes
    ----------
    word_class : tuple of int
        The class of each of the vocabulary's V words. The classes are, in order: the forms, G of rare content
        words, the same G of known ones, and those of function words and marks. The vocabulary begins with a
        word for each of the first two kinds.
    content_classes : int
        G.
    context_words : int
        V′. Only the vocabulary's first words serve as context.
    conjunctions : tuple of int
        The words that join a list's items.
    """

    word_class: tuple[int, ...] = field(repr=False)
    content_classes: int
    context_words: int
    conjunctions: tuple[int, ...] = ()

    @property
    def first_known(self) -> int:
        """The first class of known content words, which is also the first word that stands for itself."""
        return len(Form) + self.content_classes

    @property
    def first_function(self) -> int:
        """The first class of function words."""
        return self.first_known + self.content_classes


class Turns(NamedTuple):
    """The T turns of a batch of span features.

    Attributes
    ----------
    batch : Batch
        Its own ``word`` and ``reply`` tell the topics.
    user : Lattice
    system : Lattice
        What the system said before each user turn.
    question : Bag
        The words of the system's last question. If it said nothing, those of the user's last message.
    response : Tensor, shape (T,)
        Each turn's `Response`.
    """

    batch: Batch
    user: Lattice
    system: Lattice
    question: Bag
    response: Tensor

    @classmethod
    def of(cls, batch: Batch) -> Turns:
        """Name the tables of a batch."""
        tables = batch.tables
        if "user_spans" not in tables:
            raise DSIError("DSI-State needs span features: use fit.transform, or featurize(corpus, model)")
        user, system = (
            Lattice(Words.of(tables[f"{who}_words"]), Spans.of(tables[f"{who}_spans"]))
            for who in ("user", "system")
        )
        return cls(batch, user, system, Bag.of(tables["question"]), tables["turns"]["response"])

    def as_batch(self) -> Batch:
        """Return the batch that `of` takes."""
        tables = {
            "question": self.question.table(),
            "turns": Table(torch.arange(self.batch.turns), {"response": self.response}),
        }
        for who, lattice in ("user", self.user), ("system", self.system):
            tables |= {f"{who}_words": lattice.words.table(), f"{who}_spans": lattice.spans.table()}
        return replace(self.batch, tables=tables)
