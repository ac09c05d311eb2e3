"""Responses as sequences of token numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from dsi_pyro.downstream.common.replies import Replies, Reply, slot_of
from dsi_pyro.downstream.responses.network import END, MAX_TOKENS, UNKNOWN
from dsi_pyro.text.private import widely_used

MAX_WORDS = 5_000


def vocabulary_of(replies: Replies) -> list[str]:
    """List every placeholder and the tokens that enough dialogues use, after places for `END` and `UNKNOWN`.

    Only replies with acts count.
    """
    said = [
        [token for reply in own if reply.acts is not None for token in reply.tokens or ()] for own in replies
    ]
    counts = Counter(token for tokens in said for token in tokens)
    common = widely_used(said).intersection(token for token, _ in counts.most_common(MAX_WORDS))
    return ["", "", *(token for token in counts if token in common or slot_of(token) is not None)]


def numbered(replies: Sequence[Reply], vocabulary: Sequence[str]) -> list[Tensor]:
    """Return each reply's tokens and then `END` as their numbers, shape (L,), cut at `MAX_TOKENS`."""
    index = {token: i for i, token in enumerate(vocabulary)}
    return [
        torch.tensor([*(index.get(token, UNKNOWN) for token in reply.tokens or ()), END][:MAX_TOKENS])
        for reply in replies
    ]
