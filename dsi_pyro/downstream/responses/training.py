"""The settings and the training loop that the act predictor and the response generator share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeVar

import torch
from pydantic import Field
from torch import Tensor, nn
from tqdm.auto import tqdm

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Positive, Share, Spec, must_be
from dsi_pyro.models import seeded

MIN_BATCHES = 40
"""A small corpus gets small batches, so that an epoch has about this many steps."""
MIN_BATCH = 8
SORTED_BATCHES = 16

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True, kw_only=True)
class Settings(Spec):
    """A network's size, and how long and fast it is trained.

    Attributes
    ----------
    epochs : int
    batch : int
        Turns in a step, at most.
    learning_rate : float
        AdamW's at its peak, after a tenth of the steps. It then falls to zero.
    weight_decay : float
    width : int
        Of the hidden layers: a multiple of 32.
    dropout : float
    """

    epochs: Natural
    batch: Natural
    learning_rate: Positive
    weight_decay: Share
    width: Annotated[int, Field(gt=0, multiple_of=32), must_be("a positive multiple of 32")]
    dropout: Share


@torch.enable_grad()
def train(
    network: nn.Module,
    loss: Callable[[Tensor], Tensor],
    turns: Tensor,
    settings: Settings,
    *,
    lengths: Tensor | None = None,
    progress: bool | None = None,
) -> None:
    """Minimise a loss, and leave the network in evaluation mode.

    Parameters
    ----------
    network : torch.nn.Module
    loss : callable
        Takes the indices of B turns, and returns a scalar.
    turns : Tensor, shape (T,)
        The indices of the turns to train on.
    settings : Settings
    lengths : Tensor, optional
        A length at each index. Turns of like length are then batched together, which saves padding.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    """
    size = min(settings.batch, max(MIN_BATCH, len(turns) // MIN_BATCHES))
    steps = settings.epochs * math.ceil(len(turns) / size)
    optimizer = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(10 * (step + 1) / steps, (1 - step / steps) / 0.9, 1)
    )
    batches = (batch for _ in range(settings.epochs) for batch in _epoch(turns, size, lengths))
    network.train()
    hidden = None if progress is None else not progress
    for batch in tqdm(batches, desc="Training", total=steps, disable=hidden, leave=False):
        optimizer.zero_grad()
        if not (value := loss(batch)).isfinite():
            raise DSIError(f"training diverged: try a learning rate under {settings.learning_rate}")
        value.backward()
        optimizer.step()
        schedule.step()
    network.eval()


def restored(build: Callable[[], Network], weights: Mapping[str, Tensor], device: Device) -> Network:
    """Build a network, give it its stored weights, and make it ready to predict."""
    with seeded(0):  # the weights that it draws are replaced, and mustn't move the caller's generator
        network = build()
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise DSIError(
            "the run's weights don't fit the model as it is now defined: train it again"
        ) from error
    return network.to(choose_device(device)).eval()


def _epoch(turns: Tensor, size: int, lengths: Tensor | None) -> Iterator[Tensor]:
    batches: list[Tensor] = []
    for part in turns[torch.randperm(len(turns))].split(SORTED_BATCHES * size):
        batches += (part if lengths is None else part[lengths[part].argsort(stable=True)]).split(size)
    return (batches[i] for i in torch.randperm(len(batches)).tolist())
