"""Sums over all the ways of choosing spans that don't overlap, for many messages at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Reals = NDArray[np.float64]


class Intervals(NamedTuple):
    """C spans, at least one: the words from `first` up to `end` of the message `turn`. Each is (C,)."""

    turn: Integers
    first: Integers
    end: Integers


class Forward:
    """The forward pass. A choice of spans has the sum of their log weights, and the empty choice has 0.

    Parameters
    ----------
    spans : Intervals
    weight : ndarray, shape (C,)

    Attributes
    ----------
    left : ndarray, shape (C,)
        The log of the sum over choices among the spans that end before each one starts.
    total : ndarray, shape (C,)
        The log of the sum over all choices in each one's message.
    """

    def __init__(self, spans: Intervals, weight: Reals) -> None:
        self._order = order = np.lexsort((spans.end, spans.turn))
        turn, first, end = (column[order] for column in spans)
        self._weight, width, start = weight[order], end.max() + 1, np.searchsorted(turn, turn)
        # Entry i + 1 of the sums covers a message's spans up to the i-th by their ends. Entry 0 covers none.
        clear = np.searchsorted(turn * width + end, turn * width + first, "right")
        rank = np.arange(len(turn)) - start
        self._clear = np.where(clear > start, clear, 0)
        self._earlier = np.where(rank > 0, np.arange(len(turn)), 0)
        self._last = np.searchsorted(turn, turn, "right")
        self._sums = sums = np.zeros(len(turn) + 1)
        for i in np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1]):
            sums[i + 1] = np.logaddexp(sums[self._earlier[i]], self._weight[i] + sums[self._clear[i]])
        self.left, self.total = np.empty((2, len(turn)))
        self.left[order], self.total[order] = sums[self._clear], sums[self._last]

    def draw(self) -> NDArray[np.bool_]:
        """Draw one choice for each message. Returns whether it has each span, shape (C,)."""
        chosen, place = np.zeros(len(self._order), dtype=bool), np.unique(self._last)
        while len(place := place[place > 0]):
            i = place - 1
            share = np.exp(self._weight[i] + self._sums[self._clear[i]] - self._sums[place])
            taken = torch.rand(len(i), dtype=torch.float64).numpy() < share
            chosen[self._order[i[taken]]] = True
            place = np.where(taken, self._clear[i], self._earlier[i])
        return chosen


def marginals(spans: Intervals, weight: Reals) -> tuple[Reals, Forward]:
    """Return the probability that each span is chosen, shape (C,), and the forward pass."""
    forward, width = Forward(spans, weight), spans.end.max()
    right = Forward(Intervals(spans.turn, width - spans.end, width - spans.first), weight).left
    return np.exp(forward.left + weight + right - forward.total), forward
