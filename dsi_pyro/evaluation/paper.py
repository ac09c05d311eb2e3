"""The protocol of Min et al. (2020), kept for comparison with their figures.

It names slots on the scored dialogues, gives part marks for a wrong value and full marks for an empty turn.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np

from dsi_pyro.evaluation.alignment import Aligned, Pair
from dsi_pyro.evaluation.ratios import Array, ComparedTurn, Comparison, Protocol, Term
from dsi_pyro.states.equality import resemblance

VOTING_RESEMBLANCE = 80


def compare(dialogues: Aligned) -> list[list[ComparedTurn]]:
    """Name each induced slot after the gold slot that it resembles most often, and return labelled turns."""
    tracked = [list(_track(dialogue)) for dialogue in dialogues]
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for _, (gold, guess) in chain.from_iterable(tracked):
        for slot, spellings in gold.items():
            for induced, value in guess.items():
                if resemblance(value, spellings) > VOTING_RESEMBLANCE:
                    tallies[induced][slot] += 1
    names = {induced: max(tally, key=tally.__getitem__) for induced, tally in tallies.items()}

    def named(comparison: Comparison) -> Comparison:
        guess = {names[induced]: value for induced, value in comparison.guess.items() if induced in names}
        return Comparison(comparison.gold, guess)

    return [[ComparedTurn(named(turn), named(joint)) for turn, joint in dialogue] for dialogue in tracked]


def _track(dialogue: list[Pair]) -> Iterator[ComparedTurn]:
    state: dict[str, str] = {}
    for predicted, labels, _ in dialogue:
        said = {induced: value for induced, value in predicted.update.items() if value is not None}
        # A slot's first value stays. The order of the keys decides between slots that get one name.
        state = said | state
        if labels is not None:
            yield ComparedTurn(Comparison(labels.update, said), Comparison(labels.state, state))


def _mark(comparison: Comparison, weight: float) -> list[Term]:
    gold, guess = comparison
    credits = [resemblance(guess[slot], spellings) / 100 for slot, spellings in gold.items() if slot in guess]
    unpaired = len(gold) + len(guess) - 2 * len(credits)
    earned = 2 * sum(credits)
    f1 = earned / (earned + unpaired) if earned else float(not gold and not guess)
    accuracy = math.prod(credits) if unpaired == 0 else 0
    return [(weight * f1, weight), (weight * accuracy, weight)]


def _mean(terms: Array) -> Array:
    # A running sum in turn order fixes the side to which a figure such as 6.25 rounds.
    return np.cumsum(terms[..., 0] / terms[..., 1].sum(axis=0), axis=0)[-1]


PAPER = Protocol(("f1", "accuracy"), _mark, _mean)
