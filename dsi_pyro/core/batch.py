"""Whole dialogues as flat tensors: what every model takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from dsi_pyro.core.errors import DSIError

UNSEEN = 0
"""The index of a value or word that the vocabulary lacks."""
CONTEXT_WORDS = 5
"""The entries of a candidate's context: four words, and its form."""
FORMS = 6
"""The vocabulary's first entries are forms: a word, a name, a number, a time, a date and a long name."""
QUANTITIES = (2, 3, 4)
"""The forms of numbers, times and dates."""
OBSERVED = ("value", "embedding", "context", "word")
"""The fields of a batch that a model may generate."""


class EmbeddingParts(NamedTuple):
    """The widths of the parts of a user candidate's embedding, in order. A reply's has the span alone."""

    span: int
    before: int
    after: int

    @classmethod
    def of(cls, width: int) -> EmbeddingParts:
        """Divide an embedding of this width between the span and the tokens on either side of it."""
        return cls(width // 2, width // 4, width // 4)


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

    @property
    def span(self) -> int:
        """The width of the span's part, with which every embedding begins."""
        return EmbeddingParts.of(self.embedding).span

    def of_replies(self) -> Sizes:
        """Return the sizes of the system's side of a batch."""
        return replace(self, embedding=self.span)


@dataclass(frozen=True)
class Table:
    """R rows of a model's own features, such as words or spans. ``table["start"]`` is a column.

    Rows move with their turn, so a column that points at other rows must count from the start of the turn.

    Attributes
    ----------
    turn : Tensor, shape (R,)
        Each row's turn, sorted.
    columns : mapping of str to Tensor, each of shape (R, ...)
    """

    turn: Tensor
    columns: Mapping[str, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self.turn)

    def select(self, turns: Tensor) -> Table:
        """Return the rows of some turns, shape (n,), in that order."""
        rows, turn = members(self.turn, turns)
        return Table(turn, {name: x.index_select(0, rows) for name, x in self.columns.items()})

    def to(self, device: torch.device) -> Table:
        """Return the table on a device."""
        return Table(self.turn.to(device), {name: x.to(device) for name, x in self.columns.items()})

    @staticmethod
    def concatenate(tables: Sequence[Table], first_turns: Sequence[int]) -> Table:
        """Join tables, given the number that each one's first turn is to have."""
        turn = torch.cat(list(map(add, (table.turn for table in tables), first_turns)))
        return Table(turn, {name: torch.cat([table[name] for table in tables]) for name in tables[0].columns})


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
        and their embeddings have the span's part alone (see `EmbeddingParts`).
    tables : mapping of str to Table
        Any features that a model's own featurizer adds.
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
    tables: Mapping[str, Table] = field(default_factory=dict)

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

    def sides(self) -> list[Batch]:
        """Return the user's turns, and the system's replies if the batch has any."""
        return [self] if self.reply is None else [self, self.reply]

    def tensors(self) -> dict[str, Tensor]:
        """Return every tensor by its path, such as ``value``, ``reply/value`` or ``tables/words/turn``."""
        found = {name: x for name, x in vars(self).items() if isinstance(x, Tensor)}
        for name, table in self.tables.items():
            found[f"tables/{name}/turn"] = table.turn
            found |= {f"tables/{name}/columns/{column}": x for column, x in table.columns.items()}
        return found | {
            f"reply/{path}": x for path, x in (self.reply.tensors() if self.reply else {}).items()
        }

    @classmethod
    def from_tensors(cls, dialogues: int, tensors: Mapping[str, Tensor]) -> Batch:
        """Rebuild a corpus of so many dialogues from `tensors`."""
        fields: dict[str, Any] = {path: x for path, x in tensors.items() if "/" not in path}
        if reply := _under("reply", tensors):
            fields["reply"] = cls.from_tensors(dialogues, reply)
        rows = _under("tables", tensors)
        names = sorted({path.partition("/")[0] for path in rows})
        tables = {name: Table(rows[f"{name}/turn"], _under(f"{name}/columns", rows)) for name in names}
        return cls(dialogues, dialogues, **fields, tables=tables)

    def observations(self) -> tuple[Tensor, Tensor]:
        """Return the values, shape (C,), and embeddings, shape (C, E), of a batch that must have them."""
        if self.value is None or self.embedding is None:
            raise DSIError("this needs a batch with values and embeddings; only the model simulates them")
        return self.value, self.embedding

    def turn_sums(self, rows: Tensor) -> Tensor:
        """Add up the candidates' rows, shape (C, ...), within each turn. Returns shape (T, ...)."""
        return rows.new_zeros(self.turns, *rows.shape[1:]).index_add(0, self.candidate_turn, rows)

    def unanswered(self) -> Batch:
        """Return these observed turns, each with a reply that says nothing."""
        _, embedding = self.observations()
        columns = ("candidate_turn", "value", "context", "word_turn", "word")
        empty: dict[str, Any] = {name: getattr(self, name)[:0] for name in columns}
        spans = embedding[:0, : EmbeddingParts.of(embedding.shape[1]).span]
        return replace(self, reply=replace(self, **empty, embedding=spans, reply=None, tables={}))

    def unobserved(self) -> Batch:
        """Return the counts alone, from which a model simulates."""
        reply = self.reply and self.reply.unobserved()
        return replace(self, value=None, embedding=None, context=None, word=None, reply=reply)

    def as_corpus(self) -> Batch:
        """Return these dialogues as a corpus of their own, with a scale of 1."""
        return self.drawn_from(self.dialogues)

    def drawn_from(self, total: int) -> Batch:
        """Return these dialogues as a sample of so many."""
        return replace(self, total_dialogues=total, reply=self.reply and self.reply.drawn_from(total))

    def to(self, device: torch.device) -> Batch:
        """Return the batch on a device."""
        moved = {name: x.to(device) for name, x in vars(self).items() if isinstance(x, Tensor | Batch)}
        tables = {name: table.to(device) for name, table in self.tables.items()}
        return replace(self, **cast(dict[str, Any], moved), tables=tables)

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
            tables={name: table.select(turns) for name, table in self.tables.items()},
        )

    @staticmethod
    def concatenate(batches: Sequence[Batch]) -> Batch:
        """Join observed batches, which all have replies or all have none, into one corpus."""
        first_dialogue = [0, *accumulate(batch.dialogues for batch in batches)]
        first_turn = [0, *accumulate(batch.turns for batch in batches)]
        shifts = {"turn_dialogue": first_dialogue, "candidate_turn": first_turn, "word_turn": first_turn}
        columns: dict[str, Any] = {}
        for name, column in vars(batches[0]).items():
            if isinstance(column, Tensor):
                parts = [getattr(batch, name) for batch in batches]
                columns[name] = torch.cat(list(map(add, parts, shifts[name])) if name in shifts else parts)
        if replies := [batch.reply for batch in batches if batch.reply]:
            columns["reply"] = Batch.concatenate(replies)
        columns["tables"] = {
            name: Table.concatenate([batch.tables[name] for batch in batches], first_turn)
            for name in batches[0].tables
        }
        return Batch(first_dialogue[-1], first_dialogue[-1], **columns)

    def regrouped(self, turn_dialogue: Tensor) -> Batch:
        """Return the same turns as other dialogues, given each turn's new one, sorted, shape (T,)."""
        dialogues = int(turn_dialogue[-1]) + 1
        reply = self.reply and self.reply.regrouped(turn_dialogue)
        total = round(self.scale * dialogues)
        return replace(
            self, dialogues=dialogues, total_dialogues=total, turn_dialogue=turn_dialogue, reply=reply
        )

    def positions(self) -> Tensor:
        """Return each turn's place in its dialogue, from 0, shape (T,)."""
        return torch.arange(self.turns) - torch.searchsorted(self.turn_dialogue, self.turn_dialogue)

    def in_pieces(self, turns: int) -> Batch:
        """Cut the dialogues that are longer than this into dialogues of their own."""
        position = self.positions()
        return self.regrouped((position % turns == 0).cumsum(0) - 1) if (position >= turns).any() else self

    def chunks(self, dialogues: int = 256) -> Iterator[Batch]:
        """Yield the dialogues in order, a few at a time, so that no array covers all candidates and slots."""
        for chosen in torch.arange(self.dialogues).split(dialogues):
            yield self.select(chosen)


@dataclass(frozen=True)
class StoredBatch:
    """Dialogues that may be too many for memory.

    Attributes
    ----------
    dialogues : int
    fetch : callable
        Takes the numbers of some dialogues, shape (n,), and returns their batch.
    sample : Batch
        A random part of them, or all, in memory. A model is started and monitored on it.
    key : str
        Tells these dialogues from others with the same sample.
    """

    dialogues: int
    fetch: Callable[[Tensor], Batch]
    sample: Batch
    key: str = ""

    @classmethod
    def of(cls, batch: Batch | StoredBatch) -> StoredBatch:
        """Wrap dialogues that are in memory."""
        if isinstance(batch, StoredBatch):
            return batch
        return cls(batch.dialogues, batch.select, batch.as_corpus())

    def select(self, dialogues: Tensor) -> Batch:
        """Return a batch that remembers the size of the corpus."""
        return self.fetch(dialogues).drawn_from(self.dialogues)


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


def _under(folder: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    prefix = f"{folder}/"
    return {path.removeprefix(prefix): x for path, x in tensors.items() if path.startswith(prefix)}


def _rows(tensor: Tensor | None, rows: Tensor | None) -> Tensor | None:
    return None if tensor is None or rows is None else tensor.index_select(0, rows)
