"""Random draws that repeat, and that leave the caller's generator as it was."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Run a block with torch's generator at `seed`, and put the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def draw_seed() -> int:
    """Draw a seed for scikit-learn from torch's generator, so that one seed governs both."""
    return int(torch.randint(2**31 - 1, ()))
