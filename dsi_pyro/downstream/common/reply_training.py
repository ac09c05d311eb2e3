"""The settings and the recipe for training that the act predictor and the response generator share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from dsi_pyro.core.files import PathLike
from dsi_pyro.core.settings import Natural, Positive, Share, Spec, must_be
from dsi_pyro.training import Schedule, epoch_of, train

MIN_BATCHES = 40
"""A small corpus gets small batches, so that an epoch has about this many steps."""
MIN_BATCH = 8

Weight = Annotated[float, Field(ge=0), must_be("a number of 0 or more")]
"""The weight of one loss among several."""


@dataclass(frozen=True, kw_only=True)
class Settings(Spec):
    """A network's size, and how long and fast it is trained.

    Attributes
    ----------
    epochs : int
    batch : int
        Turns in a step, at most.
    learning_rate : float
        AdamW's peak rate, reached after a tenth of the steps. It then falls to zero.
    weight_decay : float
    width : int
        The width of the hidden layers, a multiple of 32.
    dropout : float
    """

    epochs: Natural
    batch: Natural
    learning_rate: Positive
    weight_decay: Share
    width: Annotated[int, Field(gt=0, multiple_of=32), must_be("a positive multiple of 32")]
    dropout: Share


class Examples(NamedTuple):
    """The replies to a corpus's T user turns, as a generator learns from them.

    Attributes
    ----------
    turns : Tensor, shape (N,)
        The indices of the turns whose reply it can learn from.
    loss : callable
        Takes the indices of B turns, and returns their replies' summed negative log-likelihood.
    tokens : Tensor, shape (T,)
        How many tokens of each reply are scored.
    lengths : Tensor, shape (T,)
        How many the network reads.
    inputs : list
        The data that `loss` reads, as for `dsi_pyro.training.train`.
    """

    turns: Tensor
    loss: Callable[[Tensor], Tensor]
    tokens: Tensor
    lengths: Tensor
    inputs: list[object]


def train_on_turns(
    network: nn.Module,
    loss: Callable[[Tensor], Tensor],
    turns: Tensor,
    settings: Settings,
    *,
    inputs: Iterable[object],
    lengths: Tensor | None = None,
    max_norm: float | None = None,
    mixed_precision: bool = False,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
) -> None:
    """Minimise a loss with AdamW, over random batches of turns.

    Parameters
    ----------
    network : torch.nn.Module
    loss : callable
        Takes the indices of B turns, and returns a scalar.
    turns : Tensor, shape (T,)
        The indices of the turns to train on.
    settings : Settings
    lengths : Tensor, optional
        As for `epoch_of`.
    inputs, max_norm, mixed_precision, checkpoints, progress
        As for `dsi_pyro.training.train`.
    """
    size = min(settings.batch, max(MIN_BATCH, len(turns) // MIN_BATCHES))
    optimizer = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    train(
        network,
        loss,
        partial(epoch_of, turns, size, lengths),
        [optimizer],
        Schedule(settings.epochs * math.ceil(len(turns) / size)),
        inputs=[*inputs, turns, settings],
        max_norm=max_norm,
        mixed_precision=mixed_precision,
        checkpoints=checkpoints,
        progress=progress,
    )
