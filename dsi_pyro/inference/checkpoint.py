"""The state of a run of SVI, and its form on disk."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import atomic_file
from dsi_pyro.inference.history import History
from dsi_pyro.models import SlotModel


@dataclass
class Progress:
    """All that training needs to carry on from a check.

    Attributes
    ----------
    step : int
    best : dict of str to Tensor
        The model's state at ``history.best_step``.
    best_score : float
    stale_checks : int
        Checks since the best score, counted after the warm-up.
    """

    model: SlotModel
    optimizer: torch.optim.Optimizer
    history: History
    step: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)
    best_score: float = -math.inf
    stale_checks: int = 0

    def save(self, path: Path, fit: str) -> None:
        """Write the checkpoint of the fit with this fingerprint, whole or not at all."""
        parts = {"model": self.model.state_dict(), "best": self.best, "random": {"": torch.get_rng_state()}}
        parts |= {str(index): state for index, state in self.optimizer.state_dict()["state"].items()}
        tensors = {
            f"{part}/{name}": x.contiguous() for part, held in parts.items() for name, x in held.items()
        }
        counters = [self.step, self.best_score, self.stale_checks, self.history.to_dict()]
        with atomic_file(path) as partial:
            partial.write_bytes(save(tensors, {"fit": fit, "progress": json.dumps(counters)}))

    def resume(self, path: Path, fit: str) -> None:
        """Take up a checkpoint, which must be that of the fit with this fingerprint."""
        parts: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as stored:
                metadata = stored.metadata() or {}
                for key in stored.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts.setdefault(part, {})[name] = stored.get_tensor(key).clone()
        except (OSError, SafetensorError) as error:
            raise DSIError(f"cannot read the checkpoint {path}: {error}; delete it to start again") from error
        if metadata.get("fit") != fit:
            raise DSIError(
                f"the checkpoint {path} is of other data, settings, seed or start; delete it to start again"
            )
        self.step, self.best_score, self.stale_checks, history = json.loads(metadata["progress"])
        self.history, self.best = History(**history), parts["best"]
        self.model.load_state_dict(parts["model"])
        moments = {int(index): state for index, state in parts.items() if index.isdecimal()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        torch.set_rng_state(parts["random"][""])
