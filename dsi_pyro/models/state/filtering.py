"""The guide's filter: each turn's mentions given the state so far, and then the state after them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.lattice import Rows, Spans, Turns
from dsi_pyro.models.state.evidence import Options
from dsi_pyro.models.state.segmentation import Forward, Integers, Intervals, Reals, marginals
from dsi_pyro.models.state.slots import Law

EMPTY = 0
"""What a slot holds when it holds no span's key."""
BACKGROUND = -1
"""The label of a span that mentions no slot."""


@dataclass(frozen=True)
class Mentions(Rows):
    """R pairs of a span and a slot, with their posterior. All have shape (R,), and are ordered by span.

    Attributes
    ----------
    span, slot, style : Tensor
    probability : Tensor
        That the span is a mention, and of this slot.
    fills : Tensor
        Whether the slot was empty.
    repeats : Tensor
        The probability that such a mention repeats the value held.
    chosen : Tensor
        Whether it is in the mode, or in the draw. Chosen spans don't overlap.
    """

    span: Tensor
    slot: Tensor
    style: Tensor
    probability: Tensor
    fills: Tensor
    repeats: Tensor
    chosen: Tensor

    @classmethod
    def certain(cls, turns: Turns, span: Tensor, slot: Tensor, style: Tensor) -> Mentions:
        """Take the user's spans, which must be in order, as known mentions."""
        spans = turns.user.spans.take(span)
        own = torch.stack([turns.batch.turn_dialogue[spans.turn], slot], 1)
        previous = previous_of(own)
        repeats = (previous >= 0) & (spans.key[previous] == spans.key)
        sure = torch.ones(len(span))
        return cls(spans.turn, span, slot, style, sure, previous < 0, repeats.float(), sure.bool())

    def labels(self, spans: int) -> Tensor:
        """Return each span's chosen slot, or `BACKGROUND`, shape (C,)."""
        return torch.full((spans,), BACKGROUND).index_put((self.span[self.chosen],), self.slot[self.chosen])


def previous_of(pairs: Tensor) -> Tensor:
    """Return the last earlier row that equals each of `pairs`, shape (n, 2), or -1. The result is (n,)."""
    key = pairs[:, 0] * (int(pairs[:, 1].max()) + 1 if len(pairs) else 1) + pairs[:, 1]
    key, order = key.sort(stable=True)
    follows = (key == key.roll(1)) & (torch.arange(len(key)) > 0)
    return torch.empty_like(order).index_put((order,), torch.where(follows, order.roll(1), -1))


class Filter:
    """Runs through dialogues a turn at a time, all dialogues together.

    Parameters
    ----------
    law : Law
    held : ndarray, shape (N, K)
        The key of the value in each dialogue's slots, or `EMPTY`. It is updated in place.

    Attributes
    ----------
    log_probability : float
        The guide's, of all that it has chosen.
    """

    def __init__(self, law: Law, held: NDArray[np.int64]) -> None:
        self.held, self.log_probability = held, 0.0
        self._fill, self._revise, self._repeat = (
            rate.detach().double().clamp(min=1e-30).log().numpy()
            for rate in (law.fill, law.revise, law.repeat)
        )

    def __call__(
        self, turns: Turns, options: Options, draw: bool = False, given: Tensor | None = None
    ) -> Mentions:
        """Infer the user's mentions: their mode, a draw, or else the labels that are `given`, shape (C,)."""
        spans, position = turns.user.spans.take(options.span), turns.batch.positions()[options.turn]
        dialogue = turns.batch.turn_dialogue[options.turn].numpy()
        wanted = None if given is None else (given[options.span] == options.slot).numpy()
        if given is not None and wanted is not None and wanted.sum() < (given != BACKGROUND).sum():
            self.log_probability = -np.inf
        columns = np.zeros((4, len(options)))
        for rows in position.argsort(stable=True).split(position.bincount().tolist()):
            if len(rows):
                own = None if wanted is None else wanted[rows.numpy()]
                step = self._step(dialogue[rows.numpy()], spans.take(rows), options.take(rows), draw, own)
                columns[:, rows.numpy()] = step
        probability, fills, repeats, chosen = torch.from_numpy(columns).float()
        pairs = options.turn, options.span, options.slot, options.style
        return Mentions(*pairs, probability, fills.bool(), repeats, chosen.bool())

    def _step(
        self, dialogue: Integers, spans: Spans, options: Options, draw: bool, wanted: NDArray[np.bool_] | None
    ) -> tuple[Reals, NDArray[np.bool_], Reals, NDArray[np.bool_]]:
        """Take one turn of each dialogue."""
        slot, key = options.slot.numpy(), spans.key.numpy()
        held = self.held[dialogue, slot]
        fresh = np.where(held == EMPTY, self._fill[slot], self._revise[slot]) + options.value.numpy()
        # The words that take a value back have announced a mention, so it pays no rate.
        again = np.where(held == key, self._repeat[slot] * ~spans.denied.numpy(), -np.inf)
        either = np.logaddexp(fresh, again)
        score = either + options.rest.numpy()
        # Of two values that one turn gives a slot, one is a revision. A step of mean field charges for that.
        rivals = _rivals(spans, options, Choice(spans, options.span, score).probability)
        score += rivals * np.where(held == EMPTY, self._revise[slot] - self._fill[slot], 0)
        choice = Choice(spans, options.span, score)
        chosen = wanted if wanted is not None else choice.draw() if draw else choice.mode()
        self.log_probability += choice.log_probability(chosen)
        self.held[dialogue[chosen], slot[chosen]] = key[chosen]  # the last value wins
        return choice.probability, held == EMPTY, np.exp(again - either), chosen


class Choice:
    """The distribution over labelled spans that don't overlap. A labelling has the sum of its scores.

    Parameters
    ----------
    spans : Spans
        The span of each of R options, at least one.
    span : Tensor, shape (R,)
        Its number, sorted.
    score : ndarray, shape (R,)

    Attributes
    ----------
    probability : ndarray, shape (R,)
    """

    def __init__(self, spans: Spans, span: Tensor, score: Reals) -> None:
        _, self._starts, self._span = np.unique(span.numpy(), return_index=True, return_inverse=True)
        turn, first, length = (
            x.long().numpy()[self._starts] for x in (spans.turn, spans.first, spans.length)
        )
        self._score, self._turn, weight = score, turn, np.logaddexp.reduceat(score, self._starts)
        self._forward: Forward
        self._span_probability, self._forward = marginals(Intervals(turn, first, first + length), weight)
        self.probability: Reals = self._span_probability[self._span] * np.exp(score - weight[self._span])

    def mode(self) -> NDArray[np.bool_]:
        """Choose the spans that are likelier than not, which can't overlap, each with its best slot."""
        return (self._span_probability > 0.5)[self._span] & self._best(self._score)

    def draw(self) -> NDArray[np.bool_]:
        """Draw the spans, and then their slots."""
        gumbel = -torch.empty(len(self._score), dtype=torch.float64).exponential_().log().numpy()
        return self._forward.draw()[self._span] & self._best(self._score + gumbel)

    def log_probability(self, chosen: NDArray[np.bool_]) -> float:
        """Return that of one labelling of every message."""
        messages = np.unique(self._turn, return_index=True)[1]
        return float(self._score[chosen].sum() - self._forward.total[messages].sum())

    def _best(self, score: Reals) -> NDArray[np.bool_]:
        best = np.zeros(len(score), dtype=bool)
        best[np.lexsort((-score, self._span))[self._starts]] = True
        return best


def _rivals(spans: Spans, options: Options, probability: Reals) -> Reals:
    """Return the chance that another span of the same message gives each option's slot another value.

    With a conjunction between them, the two are items of a list, and no rivals.
    """
    turn, slot, key, first, length, at_first, at_last = (
        column.long().numpy()
        for column in (
            spans.turn,
            options.slot,
            spans.key,
            spans.first,
            spans.length,
            *options.conjunctions.T,
        )
    )
    start, end = np.stack([first, at_first]), np.stack([first + length, at_last])
    same_slot = np.unique(turn << 32 | slot, return_inverse=True)[1]
    same_value = np.unique(same_slot << 32 | key, return_inverse=True)[1]
    others, equals = (
        _following(group, start, end, probability) + _following(group, -end, -start, probability)
        for group in (same_slot, same_value)
    )
    return (others - equals).clip(0, 1)


def _following(group: Integers, start: Integers, end: Integers, probability: Reals) -> Reals:
    """Sum over the spans of each one's group that come after it, and before the next conjunction.

    `start` and `end` have shape (2, R): a place among the words, and among the conjunctions. Running sums
    stand in for all the pairs, which a pasted list would make too many to hold.
    """
    start, end = (group << 32) + start, (group << 32) + end
    order = start[0].argsort(kind="stable")
    sums = np.append(0, probability[order].cumsum())
    first, last = start[0, order].searchsorted(end[0]), start[1, order].searchsorted(end[1], "right")
    return np.asarray(sums[np.maximum(first, last)] - sums[first])
