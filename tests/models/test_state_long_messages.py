"""DSI-State on a message with thousands of values, such as a pasted list."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dsi_pyro.models.state.filtering import _rivals


def rivals(turn, slot, key, first, length, conjunctions, probability):
    """`conjunctions` counts those before each word."""
    spans = SimpleNamespace(turn=turn, key=key, first=first, length=length)
    between = torch.stack([conjunctions[first], conjunctions[first + length - 1]], 1)
    return _rivals(spans, SimpleNamespace(slot=slot, conjunctions=between), probability)


def test_rivals_are_the_other_values_of_a_slot_with_no_conjunction_between():
    rng = np.random.default_rng(0)
    turn, slot, key, first, length = (torch.tensor(rng.integers(n, size=150)) for n in (2, 2, 4, 30, 3))
    length, conjunctions = length + 1, torch.tensor((rng.random(33) < 0.15).cumsum())
    probability, expected = rng.random(150) / 4, np.zeros(150)
    for a, b in product(range(150), repeat=2):
        if turn[a] == turn[b] and slot[a] == slot[b] and key[a] != key[b]:
            end = first[a] + length[a]
            if end <= first[b] and conjunctions[end - 1] == conjunctions[first[b]]:
                expected[[a, b]] += probability[[b, a]]
    assert expected.min() == 0 and expected.max() > 1
    found = rivals(turn, slot, key, first, length, conjunctions, probability)
    assert found == pytest.approx(expected.clip(max=1))


def test_rivals_are_found_among_more_spans_than_could_be_paired():
    n = 200_000
    same, each = torch.zeros(n, dtype=torch.long), torch.arange(n)
    found = rivals(same, same, each, each, same + 1, same, np.full(n, 0.5 / (n - 1)))
    assert found == pytest.approx(0.5)
