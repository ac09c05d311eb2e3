"""Responses as sequences of token numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from dsi_pyro.downstream.common.replies import Reply, slot_of
from dsi_pyro.downstream.responses.network import END, MAX_TOKENS, UNKNOWN

MIN_COUNT = 3
MAX_WORDS = 5_000


def vocabulary_of(replies: Sequence[Reply]) -> list[str]:
    """List every placeholder and the common tokens, after a place for `END` and one for `UNKNOWN`."""
    counts = Counter(token for reply in replies for token in reply.tokens or ())
    common = {token for token, count in counts.most_common(MAX_WORDS) if count >= MIN_COUNT}
    return ["", "", *(token for token in counts if token in common or slot_of(token) is not None)]


def numbered(replies: Sequence[Reply], vocabulary: Sequence[str]) -> list[Tensor]:
    """Return each reply's tokens and then `END` as their numbers, shape (L,), cut at `MAX_TOKENS`."""
    index = {token: i for i, token in enumerate(vocabulary)}
    return [
        torch.tensor([*(index.get(token, UNKNOWN) for token in reply.tokens or ()), END][:MAX_TOKENS])
        for reply in replies
    ]
