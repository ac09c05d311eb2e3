"""The optimiser of a network that is partly pretrained."""

from collections.abc import Iterable

import torch
from torch import nn


def two_rate_adamw(
    network: nn.Module, pretrained: Iterable[nn.Parameter], rate: float, new_rate: float, weight_decay: float
) -> torch.optim.Optimizer:
    """Return AdamW with `rate` for the `pretrained` weights, and `new_rate` for the network's others."""
    old, trained = set(pretrained), [weights for weights in network.parameters() if weights.requires_grad]
    groups = [
        {"params": [weights for weights in trained if weights in old], "lr": rate},
        {"params": [weights for weights in trained if weights not in old], "lr": new_rate},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
