"""The state of a training between two steps, and its file."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from dsi_pyro.core.files import atomic_file

UNFINISHED, FINISHED = ".checkpoint", ".finished"
"""The endings of checkpoints' names."""
NAME_DIGITS = 16
"""The rest of a name is this much of the training's `digest`."""

_log = logging.getLogger("dsi_pyro")


@dataclass
class TrainingState:
    """All that the rest of a training depends on, beside torch's generator.

    Attributes
    ----------
    weights : sequence of Tensor
        The parameters and buffers that training changes.
    optimizers : sequence of torch.optim.Optimizer
    step : int
        The steps taken.
    epoch_start : int
        The step at which the present epoch began.
    epoch_generator : Tensor
        The generator's state at that moment, from which the epoch's batches can be drawn again.
    """

    weights: Sequence[Tensor]
    optimizers: Sequence[torch.optim.Optimizer]
    step: int = 0
    epoch_start: int = 0
    epoch_generator: Tensor = field(default_factory=torch.get_rng_state)

    def save(self, file: Path) -> None:
        """Write this state and the generator's, whole or not at all."""
        tensors = {
            "steps": torch.tensor([self.step, self.epoch_start]),
            "generator": torch.get_rng_state(),
            "epoch generator": self.epoch_generator,
            **{f"weights/{index}": weights for index, weights in enumerate(self.weights)},
        }
        for number, optimizer in enumerate(self.optimizers):
            for index, moments in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer {number}/{index}/{name}": x for name, x in moments.items()}
        content = save({name: x.detach().cpu().contiguous() for name, x in tensors.items()})
        with atomic_file(file) as partial:
            partial.write_bytes(hashlib.sha256(content).digest() + content)

    @torch.no_grad()
    def restore(self, file: Path) -> None:
        """Take up what `save` wrote. A damaged file is passed over, since training again costs only time."""
        if (tensors := _read(file)) is None:
            _log.warning("The checkpoint %s is damaged, so training starts again.", file)
            return
        self.step, self.epoch_start = tensors["steps"].tolist()
        self.epoch_generator = tensors["epoch generator"].clone()
        torch.set_rng_state(tensors["generator"].clone())
        for index, weights in enumerate(self.weights):
            weights.copy_(tensors[f"weights/{index}"])
        for number, optimizer in enumerate(self.optimizers):
            moments: dict[int, dict[str, Tensor]] = {}
            for key, x in tensors.items():
                if key.startswith(f"optimizer {number}/"):
                    _, parameter, name = key.split("/")
                    moments.setdefault(int(parameter), {})[name] = x.clone()
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def remove_finished(folder: Path) -> None:
    """Delete the checkpoints of finished trainings, and then the folder, unless a stopped one needs it."""
    with suppress(OSError):
        for file in folder.glob("[0-9a-f]" * NAME_DIGITS + FINISHED):
            file.unlink()
        folder.rmdir()


def _read(file: Path) -> dict[str, Tensor] | None:
    """Return a checkpoint's tensors, or None unless they match the SHA-256 that precedes them."""
    stored = file.read_bytes()
    checksum, content = stored[:32], stored[32:]
    return load(content) if hashlib.sha256(content).digest() == checksum else None
