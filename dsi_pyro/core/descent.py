"""The gradient loop of everything that isn't SVI. `dsi_pyro.training` adds progress and checkpoints to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from dsi_pyro.core.errors import DSIError

B = TypeVar("B")


@torch.enable_grad()
def descend(
    loss: Callable[[B], Tensor],
    batches: Iterable[B],
    optimizers: Sequence[torch.optim.Optimizer],
    *,
    before_update: Callable[[], object] = lambda: None,
    after_update: Callable[[Tensor], object] = lambda loss: None,
) -> None:
    """Take one gradient step on each batch.

    Parameters
    ----------
    loss : callable
        Returns a batch's loss, a scalar.
    batches : iterable
    optimizers : sequence of torch.optim.Optimizer
    before_update : callable, optional
        Called once the gradients are in place, as to clip them.
    after_update : callable, optional
        Called with the loss when the step is complete.

    Raises
    ------
    DSIError
        If a loss is not finite. The weights are then those of the step before.
    """
    for batch in batches:
        if not (value := loss(batch)).isfinite():
            raise DSIError("training diverged, and the loss is not finite: try another seed or a lower rate")
        value.backward()
        before_update()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        after_update(value.detach())
