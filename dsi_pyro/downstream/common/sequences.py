"""Batches of sequences that are padded on the right. Shapes: B rows of at most n positions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence


def padded(rows: Iterable[Sequence[int]], device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """Return B rows of ids with zeros on the right, and where they are real. Both have shape (B, n)."""
    ids = pad_sequence([torch.tensor(row, dtype=torch.long) for row in rows], True, -1).to(device)
    return ids.clamp(min=0), ids >= 0


def mean_of(vectors: Tensor, chosen: Tensor) -> Tensor:
    """Average vectors (B, n, H) where `chosen`, shape (B, n), is true. A row with none gives zeros."""
    return (functional.normalize(chosen.to(vectors.dtype), p=1)[:, None] @ vectors)[:, 0]


def both_ways(rightward: nn.Module, leftward: nn.Module, inputs: Tensor, real: Tensor) -> Tensor:
    """Read inputs (B, n, E) with a recurrent layer each way, and join their states: shape (B, n, 2 H).

    Each row is reversed within its own length, which `real` (B, n) gives. A bidirectional layer would need
    packed sequences, and a CPU is slow with those.
    """
    places = torch.arange(inputs.shape[1], device=inputs.device)
    mirror = ((real.sum(1, keepdim=True) - 1 - places) % inputs.shape[1])[..., None]
    mirrored = leftward(inputs.take_along_dim(mirror, 1))[0]
    return torch.cat([rightward(inputs)[0], mirrored.take_along_dim(mirror, 1)], 2)
