"""Lending a model to a GPU for a run of steps. Between such runs, and afterwards, it is on the CPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from dsi_pyro.core.devices import gpu_failures_named, seeded_on
from dsi_pyro.core.randomness import draw_seed


@contextmanager
def on_device(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, device: torch.device
) -> Iterator[None]:
    """Hold the parameters and the optimiser's moments on a device for a block.

    The device's generator is seeded from the CPU's, which a checkpoint keeps, and is put back afterwards.
    """
    if device.type == "cpu":
        yield
        return
    with gpu_failures_named(), seeded_on(device, draw_seed()):
        try:
            _move(model, optimizer, device)
            yield
        finally:
            _move(model, optimizer, torch.device("cpu"))


def making_tensors_on(device: torch.device) -> AbstractContextManager[object]:
    """Put the tensors that a block creates on a device, so that a user's prior need not name one."""
    return nullcontext() if device.type == "cpu" else device


def _move(model: torch.nn.Module, optimizer: torch.optim.Optimizer, device: torch.device) -> None:
    optimizer.zero_grad()
    model.to(device)
    for moments in optimizer.state.values():
        moments.update({name: x.to(device) for name, x in moments.items()})
