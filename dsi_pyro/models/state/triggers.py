"""The words that give a name a constant, as "heating" makes one "yes".

A normal prior on every word's weight would need many examples to find the one word that matters. So each word
is judged by itself, by the share of its labelled turns that took the constant, and a turn by its best word.
"""

from __future__ import annotations

import torch
from torch import Tensor

from dsi_pyro.core.batch import members
from dsi_pyro.core.lattice import Words


def count_triggers(words: Words, turn: Tensor, route: Tensor, took: Tensor, shape: tuple[int, int]) -> Tensor:
    """Count, for V words and J routes, the turns that took the route and those that could: (2, V, J).

    `turn`, `route` and `took` describe R labelled choices, and have shape (R,).
    """
    word, choice = _words_of(words, turn)
    counts = torch.zeros(2, *shape)
    for own, weight in zip(counts, (took.float(), torch.ones(len(took))), strict=True):
        own.index_put_((word, route[choice]), weight[choice], accumulate=True)
    return counts


def trigger_strength(counts: Tensor, words: Words, turn: Tensor, route: Tensor, own: Tensor) -> Tensor:
    """Return the share for the best word of each of R choices, shape (R,), with one count against it.

    `own`, shape (2, R), is what each added to the counts. Without that, a labelled turn is like a new one.
    """
    word, choice = _words_of(words, turn)
    took, could = counts[:, word, route[choice]] - own[:, choice]
    return torch.zeros(len(turn)).scatter_reduce(0, choice, took / (could + 1), "amax")


def _words_of(words: Words, turn: Tensor) -> tuple[Tensor, Tensor]:
    """List the distinct words of the turns of R choices, and each one's choice."""
    pairs = (words.turn << 32 | words.word).unique()
    row, choice = members(pairs >> 32, turn)
    return pairs[row] & (2**32 - 1), choice
