"""Metrics as ratios of sums over turns, which makes them cheap to break down and to resample."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import GoldState

Array = NDArray[np.float64]
Term = tuple[float, float]
"""What one turn adds to a metric's numerator and to its denominator."""

LEVELS = ("turn", "joint")


class Comparison(NamedTuple):
    """Gold pairs beside predicted ones, both under gold names."""

    gold: GoldState
    guess: dict[str, str]

    def only(self, slots: set[str]) -> Comparison:
        """Return the comparison on some slots alone."""
        return Comparison(
            {slot: value for slot, value in self.gold.items() if slot in slots},
            {slot: value for slot, value in self.guess.items() if slot in slots},
        )


class ComparedTurn(NamedTuple):
    """A labelled turn at both levels: its update, and the state so far."""

    turn: Comparison
    joint: Comparison


@dataclass(frozen=True)
class Protocol:
    """A set of metrics, and how to compute them from comparisons.

    Attributes
    ----------
    metrics : tuple of str
    mark : callable
        Takes a comparison and the turn's weight in the means over turns, and returns a term for each metric.
    total : callable
        Takes the terms of T turns, shape (T, M, 2), and returns the M metrics.
    """

    metrics: tuple[str, ...]
    mark: Callable[[Comparison, float], Sequence[Term]]
    total: Callable[[Array], Array]

    @property
    def columns(self) -> list[str]:
        """The names of the metrics at both levels."""
        return [f"{level}_{metric}" for level in LEVELS for metric in self.metrics]

    def terms(self, turns: Iterable[ComparedTurn], weight: float = 1) -> Array:
        """Return each metric's numerator and denominator in T turns, shape (T, len(columns), 2)."""
        marks = [[self.mark(level, weight) for level in turn] for turn in turns]
        return np.array(marks, dtype=float).reshape(-1, len(self.columns), 2)


def pair_terms(right: int, guessed: int, gold: int) -> list[Term]:
    """Return the terms of micro-averaged precision, recall and F1."""
    return [(right, guessed), (right, gold), (2 * right, guessed + gold)]


def ratio(terms: Array) -> Array:
    """Sum terms of shape (n, ..., 2) over the first axis and divide. 0 / 0 gives 0."""
    sums = terms.sum(axis=0)
    return sums[..., 0] / np.maximum(sums[..., 1], 1)


def interval(terms: Array, level: float, resamples: int, seed: int) -> Array:
    """Return percentile bootstrap intervals.

    Parameters
    ----------
    terms : ndarray, shape (N, M, 2)
        The terms of M metrics, summed within each of N dialogues.
    level : float
    resamples : int
    seed : int

    Returns
    -------
    ndarray, shape (2, M)
        The lower and the upper ends.
    """
    if not 0 < level < 1 or resamples < 1:
        raise DSIError(f"need 0 < level < 1 and at least 1 resample, not {level} and {resamples}")
    generator, size = np.random.default_rng(seed), len(terms)
    sums = [
        np.tensordot(np.bincount(generator.integers(size, size=size), minlength=size), terms, axes=1)
        for _ in range(resamples)
    ]
    return np.quantile(ratio(np.array([sums])), [(1 - level) / 2, (1 + level) / 2], axis=0)
