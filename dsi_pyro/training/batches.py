"""Dividing examples into random batches."""

import torch
from torch import Tensor

SORTED_BATCHES = 16
"""Examples are sorted by length within pools of this many batches, so the batches differ between epochs."""


def epoch_of(examples: Tensor, size: int, lengths: Tensor | None = None) -> list[Tensor]:
    """Draw the batches of one epoch, from torch's generator.

    Parameters
    ----------
    examples : Tensor, shape (N,)
        The indices of the examples.
    size : int
        The most examples in a batch.
    lengths : Tensor, optional
        The length at each index. Examples of like length then share a batch, which saves padding.
    """
    batches: list[Tensor] = []
    for pool in examples[torch.randperm(len(examples))].split(SORTED_BATCHES * size):
        batches += (pool if lengths is None else pool[lengths[pool].argsort(stable=True)]).split(size)
    return [batches[i] for i in torch.randperm(len(batches)).tolist()]
