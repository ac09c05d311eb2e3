"""The record of a run of SVI."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class History:
    """The scores at each check of training. It holds only what JSON can.

    Attributes
    ----------
    steps : list of int
        The number of gradient steps before each check.
    training, held_out : dict of str to list of float
        ``elbo``, and each site's part of it, in nats per turn. A latent site's part is minus its KL term. The
        training weights apply, and KL warm-up doesn't. `training` is measured on a fixed sample of the
        training dialogues. `held_out` leaves out the globals' terms, and is empty if nothing was held out.
    best_step : int
        The step whose parameters were kept.
    stopped : {"budget", "converged", "interrupted", "untrained"}
        Whether the steps ran out, the held-out score stopped rising, or Ctrl-C was pressed.
    weights : dict of str to float
        The training weights by site. Unless all are 1, the fit is a generalised posterior.
    moves : list of str
        The moves that were kept, such as merges.
    settings : dict
        The `Training` settings, with the model's defaults filled in.
    """

    steps: list[int] = field(default_factory=list)
    training: dict[str, list[float]] = field(default_factory=dict)
    held_out: dict[str, list[float]] = field(default_factory=dict)
    best_step: int = 0
    stopped: str = "untrained"
    weights: dict[str, float] = field(default_factory=dict)
    moves: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended training."""
        return self.stopped == "interrupted"

    def record(self, step: int, training: Mapping[str, float], held_out: Mapping[str, float]) -> None:
        """Add the scores of one check."""
        self.steps.append(step)
        for curves, terms in ((self.training, training), (self.held_out, held_out)):
            for name, value in terms.items():
                curves.setdefault(name, []).append(value)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, from which ``History(**data)`` rebuilds it."""
        return asdict(self)
