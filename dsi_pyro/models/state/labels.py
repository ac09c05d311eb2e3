"""Labelled dialogues: what their states say of each turn, and which mentions that leaves possible."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.batch import Batch, Table
from dsi_pyro.core.lattice import Lattice, Turns

NO_NAME = -1
UNKNOWN = -(2**30)
"""The value of a name in a turn of which the labels don't tell it."""
CERTAIN = 1e3
"""Log odds that no evidence outweighs."""


class Glossary(NamedTuple):
    """The words that the labels' numbers stand for. The model only keeps them for its reader.

    Attributes
    ----------
    names : tuple of str
        The N slots that the labels have.
    constants : tuple of str
        The values that labels give where the text doesn't spell them. The first is ``dontcare``.
    """

    names: tuple[str, ...]
    constants: tuple[str, ...]

    def kinship(self) -> Tensor:
        """Return which names have each word that several have, such as the "to" of "ferry to": (words, N)."""
        words = [set(re.findall(r"[^\W_]+", name.casefold())) for name in self.names]
        rows = {tuple(word in own for own in words) for word in set[str]().union(*words)}
        return (
            torch.tensor(sorted(row for row in rows if 1 < sum(row) < len(words)))
            .view(-1, len(words))
            .float()
        )


def constant_key(number: Tensor) -> Tensor:
    """Return the keys of constants, which are negative. This is its own inverse."""
    return -1 - number


class Labels(NamedTuple):
    """The labels of T turns. A value is a key: a span's, a `constant_key`, 0 for none, or `UNKNOWN`.

    Attributes
    ----------
    before, after : Tensor, shape (T, N)
        Each name's value before the turn, and after it.
    user, system : Tensor, shape (C,) for each
        The value that each span spells. Spans that are one labelled value have one key here.
    span_name : Tensor, shape (C,)
        The name to which each of the user's spans gives its new value, or `NO_NAME`.
    """

    before: Tensor
    after: Tensor
    user: Tensor
    system: Tensor
    span_name: Tensor

    @classmethod
    def of(cls, batch: Batch) -> Labels | None:
        """Return a batch's labels, if it has any."""
        if "labels" not in batch.tables:
            return None
        turns, user, system = (batch.tables[name] for name in ("labels", "user_labels", "system_labels"))
        return cls(turns["before"], turns["after"], user["value"], system["value"], user["name"])

    @classmethod
    def unknown(cls, turns: Turns, names: int) -> Labels:
        """Return labels that tell nothing, so that unlabelled dialogues can join labelled ones."""
        value, user = torch.full((turns.batch.turns, names), UNKNOWN, dtype=torch.int32), turns.user.spans.key
        return cls(value, value, user, turns.system.spans.key, torch.full((len(user),), NO_NAME))

    def on(self, turns: Turns) -> Batch:
        """Return the batch of these turns with the labels in it."""
        tables = {
            "labels": Table(torch.arange(turns.batch.turns), {"before": self.before, "after": self.after}),
            "user_labels": Table(turns.user.spans.turn, {"value": self.user, "name": self.span_name}),
            "system_labels": Table(turns.system.spans.turn, {"value": self.system}),
        }
        return replace(turns.batch, tables={**turns.batch.tables, **tables})

    @property
    def names(self) -> int:
        """N."""
        return self.after.shape[1]

    @property
    def sets(self) -> Tensor:
        """Whether each turn gives each name a new value, shape (T, N)."""
        return (self.after != self.before) & (self.after != UNKNOWN) & (self.after != 0)

    def spelled(self, turns: Turns) -> Tensor:
        """Tell whether a span of each turn gives each name its new value, shape (T, N)."""
        given = self.span_name != NO_NAME
        cells = turns.user.spans.turn[given], self.span_name[given]
        return torch.zeros(self.after.shape, dtype=torch.bool).index_put(cells, torch.tensor(True))

    def unspelled_constants(self, turns: Turns) -> Tensor:
        """Tell whether each turn gives each name a constant that no span spells, shape (T, N)."""
        return self.sets & (self.after < 0) & ~self.spelled(turns)

    def log_odds(self, turns: Turns, span: Tensor, slot_name: Tensor) -> Tensor:
        """Return what the labels add to the log odds that c spans mention k slots, shape (c, k).

        A labelled span is a mention of its name. Where a name keeps its value, its slot has no mention of
        another. All else stays latent: repeats, a list's other items, and the slots that the labels lack.
        """
        spans, named = turns.user.spans.take(span), slot_name != NO_NAME
        before, after = (x[spans.turn][:, slot_name] for x in (self.before, self.after))
        kept = named & (after == before) & (after != UNKNOWN)
        contradicts = kept & (self.user[span, None] != after) & ~spans.denied[:, None]
        return CERTAIN * ((named & (self.span_name[span, None] == slot_name)).float() - contradicts.float())

    def votes(self, turns: Turns, span: Tensor) -> Tensor:
        """Return what M of the user's spans are labelled as, one-hot: a name, or lastly none: (M, N + 1).

        A row is empty if the labels don't tell.
        """
        spans = turns.user.spans
        turn, name = spans.turn[span], self.span_name[span]
        after, holders = self.after[turn], self.after[spans.turn] == self.user[:, None]
        # A span that repeats the value of just one name, as when it names the thing chosen, is of that name.
        # That name must be set among these spans, or a slot that the labels lack could be taken for it.
        held = holders[span] & torch.isin(torch.arange(self.names), name)
        name = torch.where((name == NO_NAME) & (held.sum(1) == 1), held.byte().argmax(1), name)
        unlabelled = (after != UNKNOWN).all(1) & ~touching(turns.user, holders.any(1))[span]
        # A word such as "heating" may be why a name became "yes".
        unlabelled &= ~self.unspelled_constants(turns)[turn].any(1)
        return (
            pad(name[:, None] == torch.arange(self.names), (0, 1))
            .float()
            .index_put((unlabelled.nonzero()[:, 0], torch.tensor(self.names)), torch.tensor(1.0))
        )


def touching(lattice: Lattice, chosen: Tensor) -> Tensor:
    """Tell whether each span shares a word with a chosen one. Both have shape (C,)."""
    return (
        lattice.sums(torch.zeros(len(lattice.words)).index_fill(0, lattice.take(chosen).inside()[0], 1)) > 0
    )


def without_labels(batch: Batch) -> Batch:
    """Return the same dialogues, of which nothing is known but their text."""
    return replace(batch, tables={name: x for name, x in batch.tables.items() if not name.endswith("labels")})


def only_labelled(batch: Batch) -> Batch:
    """Return the dialogues of a batch with labels that have one."""
    return batch.select(batch.turn_dialogue[(batch.tables["labels"]["after"] != UNKNOWN).any(1)].unique())


def with_labelled(unlabelled: Batch, labelled: Batch) -> Batch:
    """Join two batches, of which the second has labels."""
    turns, names = Turns.of(unlabelled), labelled.tables["labels"]["after"].shape[1]
    return Batch.concatenate([Labels.unknown(turns, names).on(turns), labelled])
