"""Correcting a model's shares with a random sample of labelled dialogues.

Let f say that the model finds a row in a dialogue, and y that the labels have it. Then

    P(y) = P(f) P(y | f) + (1 - P(f)) P(y | not f),

where all the dialogues tell P(f), and the labelled ones tell the other two. With observed rates this is the
prediction-powered estimate, mean(y) + λ (P(f) - mean(f)), at the tuned power λ = cov(y, f) / var(f).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.estimates.findings import Findings, Row, RowOf, tally
from dsi_pyro.estimates.pooling import Array, posterior
from dsi_pyro.evaluation.alignment import Aligned, align
from dsi_pyro.evaluation.naming import SlotName, name_aligned
from dsi_pyro.states.predictions import DialoguePrediction

FOLDS = 10
LEAST_VOTES = 2
"""Fewer than scoring asks for, since the sample is small, and here a wrong name costs only precision."""

Names = Mapping[str, SlotName]


@dataclass(frozen=True)
class Labelled:
    """The labelled sample.

    Attributes
    ----------
    turns : Aligned
        Each turn's prediction beside its labels.
    gold, predicted : Findings
    group : ndarray, shape (n,)
        Each dialogue's group. One that the inputs lack has the number G.
    """

    turns: Aligned
    gold: Findings
    predicted: Findings
    group: NDArray[np.integer]

    @classmethod
    def of(
        cls, dialogues: Corpus, predictions: Sequence[DialoguePrediction], group: NDArray[np.integer]
    ) -> Labelled:
        """Pair labelled dialogues with their predictions, which are in the same order."""
        turns = align(dialogues, predictions, "labelled")
        return cls(turns, Findings.gold(dialogues), Findings.predicted(predictions), group)

    def names(self, held_out: NDArray[np.bool_] | None = None) -> Names:
        """Name the model's slots by the values that they get right, without the held-out dialogues.

        A slot to which a review gave one of the labels' names keeps it.
        """
        used = [turns for i, turns in enumerate(self.turns) if held_out is None or not held_out[i]]
        elected = name_aligned(used, least_votes=LEAST_VOTES)
        gold = {slot for slot, _ in self.gold.pairs}
        kept = (slot for slot in gold if slot not in elected or elected[slot].slot != slot)
        return elected | {slot: SlotName(slot, None, 1.0) for slot in kept}


class Confusion(NamedTuple):
    """The counts of dialogues that the correction needs, each of shape (K, G).

    Attributes
    ----------
    found : ndarray
        Inputs with f, as the mean over the folds' namings.
    hits, flagged : ndarray
        Labelled dialogues with f and y, and all those with f.
    misses, unflagged : ndarray
        Labelled dialogues with y but not f, and all those without f.
    """

    found: Array
    hits: Array
    flagged: Array
    misses: Array
    unflagged: Array


def cross_fit(
    inputs: Findings,
    group: NDArray[np.integer],
    groups: int,
    labelled: Labelled,
    rows: Sequence[Row],
    row_of: RowOf,
) -> Confusion:
    """Count the model's errors, with each labelled dialogue's f from names that its labels didn't choose."""
    truth = labelled.gold.indicators(rows, row_of).toarray() > 0
    flagged, found = np.zeros_like(truth), []
    fold = np.arange(len(truth)) % FOLDS
    for held_out in (fold == number for number in np.unique(fold)):
        named = under_names(labelled.names(held_out), row_of)
        flagged[held_out] = labelled.predicted.indicators(rows, named).toarray()[held_out] > 0
        found.append(tally(inputs.indicators(rows, named), group, groups))
    cells = flagged & truth, flagged, ~flagged & truth, ~flagged
    return Confusion(np.mean(found, 0), *(tally(cell, labelled.group, groups) for cell in cells))


def under_names(names: Names, row_of: RowOf) -> RowOf:
    """Return what gives a model's slot and value the row of their gold name, if they have one."""

    def named(slot: str, value: str) -> Row | None:
        name = names.get(slot)
        return name and row_of(name.slot, name.translate(value) or value)

    return named


def corrected_shares(
    counts: Confusion, sizes: Array, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the estimates of P(y), shape (K, G), and draws, shape (S, K, G), for groups of these sizes."""
    found = posterior(counts.found, sizes, draws, rng)
    right = posterior(counts.hits, counts.flagged, draws, rng)
    missed = posterior(counts.misses, counts.unflagged, draws, rng)
    # Where no labelled dialogue checks the model, the estimate takes its word. The draws don't.
    if_found, if_not = np.nan_to_num(right.estimate, nan=1.0), np.nan_to_num(missed.estimate, nan=0.0)
    estimate = found.estimate * if_found + (1 - found.estimate) * if_not
    return estimate, found.draws * right.draws + (1 - found.draws) * missed.draws
