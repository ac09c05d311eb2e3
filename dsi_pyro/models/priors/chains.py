"""DSI-HMM's priors: how sticky its chain is, and how many domains and slots it may have."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import COUNT, POSITIVE, Rule, Spec, one_of
from dsi_pyro.models.priors.parameters import Dirichlet, SimplexGlobal


@dataclass(frozen=True)
class Sticky(Spec):
    """A Dirichlet prior on each row of the transition matrix, which favours staying in a domain.

    Attributes
    ----------
    stay : float
        The prior mean of p(d[t] = d[t-1]) is ``stay + (1 - stay) / D``.
    strength : float
        How many transitions out of each domain the prior is worth. Under a weak prior, the chain learns to
        change domain with the dialogue act.
    mode : {"point", "variational", "fixed"}
        As for `GlobalPrior`. A fixed matrix is the prior's mean.
    """

    stay: float = 0.9
    strength: float = 5000.0
    mode: str = "point"

    def rules(self) -> dict[str, Rule]:
        """Return the rule for each field."""
        stay = Rule(lambda x: POSITIVE.holds(x) and x < 1, "above 0 and below 1")
        return {"stay": stay, "strength": POSITIVE, "mode": one_of("point", "variational", "fixed")}

    def site(self, name: str, domains: int) -> SimplexGlobal:
        """Return a transition matrix, shape (D, D)."""
        leaving = Dirichlet(self.strength * (1 - self.stay) / domains, mode=self.mode)
        return leaving.site(name, (domains, domains), self.strength * self.stay * torch.eye(domains))


@dataclass(frozen=True)
class Count(Spec):
    """Bounds on a number that is otherwise inferred from the corpus. ``Count(5, 5)`` fixes it at 5."""

    least: int
    most: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.least > self.most:
            raise DSIError(f"Count: least ({self.least}) must not exceed most ({self.most})")

    def rules(self) -> dict[str, Rule]:
        """Return the rule for each field."""
        return {"least": COUNT, "most": COUNT}

    def clip(self, number: int) -> int:
        """Return the nearest number within the bounds."""
        return min(max(number, self.least), self.most)
