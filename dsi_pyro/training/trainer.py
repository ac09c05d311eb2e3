"""`train`: gradient descent with a schedule, a progress bar and checkpoints."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from time import monotonic
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from dsi_pyro.core.descent import descend
from dsi_pyro.core.devices import gpu_failures_named, has_bfloat16, seeded_on
from dsi_pyro.core.files import PathLike, real_path
from dsi_pyro.core.hashing import digest
from dsi_pyro.core.randomness import draw_seed
from dsi_pyro.training.checkpoints import FINISHED, NAME_DIGITS, UNFINISHED, TrainingState

CHECKPOINT_SECONDS = 15.0
"""The most training that a stop can lose."""

B = TypeVar("B")

_log = logging.getLogger("dsi_pyro")


@dataclass(frozen=True)
class Schedule:
    """How long to train, and how the learning rates change: they rise, hold, and fall to zero.

    Attributes
    ----------
    steps : int
    warmup, decay : float
        The shares of the steps over which the rates rise and fall, in straight lines.
    """

    steps: int
    warmup: float = 0.1
    decay: float = 0.9

    def factor(self, step: int) -> float:
        """Return the share of its peak that a rate has at a step, counted from 0."""
        return min((step + 1) / (self.warmup * self.steps), 1, (1 - step / self.steps) / self.decay)


def train(
    network: nn.Module,
    loss: Callable[[B], Tensor],
    epoch: Callable[[], Sequence[B]],
    optimizers: Sequence[torch.optim.Optimizer],
    schedule: Schedule,
    *,
    inputs: Iterable[object],
    max_norm: float | None = None,
    mixed_precision: bool = False,
    checkpoints: PathLike | None = None,
    progress: bool | None = None,
) -> None:
    """Minimise a loss. On the CPU, a training that is stopped and called again ends as an unbroken one does.

    That holds if `loss` and `epoch` keep no state, and draw from torch's generator, which the caller seeds.

    Parameters
    ----------
    network : torch.nn.Module
        It is in training mode meanwhile, and in evaluation mode afterwards.
    loss : callable
        Returns a batch's loss, a scalar.
    epoch : callable
        Draws the batches of one pass over the data. A batch is anything that `loss` takes.
    optimizers : sequence of torch.optim.Optimizer
        With their rates at the peak. They may also hold parameters from outside `network`.
    schedule : Schedule
    inputs : iterable
        The data and settings that `loss` and `epoch` read: tensors, arrays, values that `repr` shows in full,
        and lists of these. With the first weights, the generator's state and the optimisers' settings, they
        decide which checkpoint is this training's.
    max_norm : float, optional
        Clip the gradient to this length.
    mixed_precision : bool
        Whether `loss` multiplies matrices in bfloat16, on a CPU that has instructions for it. The weights
        stay in float32. It speeds up wide networks.
    checkpoints : path-like, optional
        A folder to save the state in, now and then and at the end. Several trainings can share one.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.

    Raises
    ------
    DSIError
        If the loss is not finite, or a checkpoint can't be written.
    """
    peak_rates = [group["lr"] for group in _groups(optimizers)]
    every = dict.fromkeys(chain(network.parameters(), *(group["params"] for group in _groups(optimizers))))
    parameters = [parameter for parameter in every if parameter.requires_grad]
    state = TrainingState([*parameters, *network.buffers()], optimizers)
    with torch.random.fork_rng(devices=[]):
        device_seed = draw_seed()

    file = None
    if checkpoints is not None:
        name = digest([*inputs, *state.weights, *optimizers, schedule, max_norm, torch.get_rng_state()])
        file = real_path(checkpoints) / f"{name[:NAME_DIGITS]}{UNFINISHED}"
        if stored := [found for found in (file, file.with_suffix(FINISHED)) if found.exists()]:
            state.restore(stored[0])
        if state.step:
            _log.info("Carrying on from step %d of %d.", state.step, schedule.steps)
    saved_at, device = monotonic(), parameters[0].device
    autocast = torch.autocast("cpu", enabled=mixed_precision and has_bfloat16(device))

    def seeded_loss(batch: B) -> Tensor:
        # A GPU draws dropout from a generator of its own, which neither the seed nor a checkpoint covers.
        with seeded_on(device, device_seed + state.step), autocast:
            return loss(batch)

    def before_update() -> None:
        if max_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_norm)
        for group, peak in zip(_groups(optimizers), peak_rates, strict=True):
            group["lr"] = peak * schedule.factor(state.step)

    def after_update(value: Tensor) -> None:
        nonlocal saved_at
        state.step += 1
        bar.set_postfix(loss=float(value), refresh=False)
        bar.update()
        if file and state.step == schedule.steps:
            state.save(file)
            file.replace(file.with_suffix(FINISHED))
        elif file and monotonic() - saved_at >= CHECKPOINT_SECONDS:
            state.save(file)
            saved_at = monotonic()

    hidden = None if progress is None else not progress
    bar = tqdm(desc="Training", total=schedule.steps, initial=state.step, disable=hidden, leave=False)
    network.train()
    with bar, gpu_failures_named():
        batches = _remaining_batches(epoch, state, schedule.steps)
        descend(seeded_loss, batches, optimizers, before_update=before_update, after_update=after_update)
    network.eval()


def _groups(optimizers: Sequence[torch.optim.Optimizer]) -> list[dict[str, Any]]:
    """Return the optimisers' groups of parameters. Restoring a checkpoint replaces them, so keep none."""
    return [group for optimizer in optimizers for group in optimizer.param_groups]


def _remaining_batches(epoch: Callable[[], Sequence[B]], state: TrainingState, steps: int) -> Iterator[B]:
    """Yield the batch for ``state.step`` until that reaches `steps`. The caller advances it."""
    batches: Sequence[B] = []
    if state.step:
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(state.epoch_generator)
            batches = epoch()
    while state.step < steps:
        if state.step - state.epoch_start == len(batches):
            state.epoch_start, state.epoch_generator = state.step, torch.get_rng_state()
            batches = epoch()
        yield batches[state.step - state.epoch_start]
