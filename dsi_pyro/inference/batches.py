"""The mini-batches of a run of SVI."""

import math
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch, StoredBatch

LONGEST_DIALOGUE = 50
"""A dialogue with more user turns is fitted in pieces, or it would swamp its mini-batch."""
FETCHED_TURNS = 20_000
"""Mini-batches are read from the disk together, up to about this many turns at a time."""


def held_sample(stored: StoredBatch) -> Batch:
    """Return the dialogues that are in memory, in pieces, as a sample of all."""
    return stored.sample.drawn_from(stored.dialogues).in_pieces(LONGEST_DIALOGUE)


def mini_batches(stored: StoredBatch, size: int, seed: int, step: int) -> Iterator[Batch]:
    """Yield batches of about `size` dialogues, from this step on. The seed fixes each epoch's order."""
    sample = held_sample(stored)
    if in_memory := stored.sample.dialogues == stored.dialogues:
        stored = StoredBatch.of(sample)
    per_epoch = min(math.ceil(sample.total_dialogues / size), stored.dialogues)
    together = 1 if in_memory else max(1, int(FETCHED_TURNS * per_epoch / (sample.scale * sample.turns)))
    epoch, first = divmod(step, per_epoch)
    for number in count(epoch):
        order = np.random.default_rng([seed, number]).permutation(stored.dialogues)
        batches = torch.from_numpy(order).tensor_split(per_epoch)
        for start in range(first if number == epoch else 0, per_epoch, together):
            yield from _fetched(stored, batches[start : start + together])


def _fetched(stored: StoredBatch, group: Sequence[Tensor]) -> Iterator[Batch]:
    """Read some batches together. A single one may be large, so no second copy of it is made or kept."""
    if len(group) == 1:
        yield stored.select(group[0]).in_pieces(LONGEST_DIALOGUE)
        return
    block = stored.select(torch.cat(list(group)))
    for rows in torch.arange(block.dialogues).split([len(batch) for batch in group]):
        yield block.select(rows).in_pieces(LONGEST_DIALOGUE)
