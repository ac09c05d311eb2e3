"""DSI-HMM's priors: how sticky its chain is, and how many domains and slots it may have."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Positive, Spec, must_be
from dsi_pyro.models.priors.general import Distribution
from dsi_pyro.models.priors.parameters import Dirichlet, SimplexGlobal
from dsi_pyro.models.priors.sites import Mode


@dataclass(frozen=True)
class Sticky(Spec, stored_as="Sticky"):
    """A Dirichlet prior on each row of the transition matrix, which favours staying in a domain.

    Attributes
    ----------
    stay : float
        The prior mean of p(d[t] = d[t-1]) is ``stay + (1 - stay) / D``.
    strength : float
        How many transitions out of each domain the prior is worth.
    mode : {"point", "variational", "fixed"}
        As for `GlobalPrior`. A fixed matrix is the prior's mean.
    """

    stay: Annotated[float, Field(gt=0, lt=1), must_be("above 0 and below 1")] = 0.9
    strength: Positive = 10.0
    mode: Mode = "point"

    def site(self, name: str, domains: int) -> SimplexGlobal:
        """Return a transition matrix, shape (D, D)."""
        leaving = Dirichlet(self.strength * (1 - self.stay) / domains, mode=self.mode)
        return leaving.site(name, (domains, domains), self.strength * self.stay * torch.eye(domains))


ChainPrior = Annotated[Sticky | Distribution, must_be("a Sticky, or a distribution of probabilities")]


@dataclass(frozen=True)
class Count(Spec, stored_as="Count"):
    """Bounds on a number that is otherwise inferred from the corpus. ``Count(5, 5)`` fixes it at 5."""

    least: Natural
    most: Natural

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.least > self.most:
            raise DSIError(f"Count: least ({self.least}) must not exceed most ({self.most})")

    def clip(self, number: int) -> int:
        """Return the nearest number within the bounds."""
        return min(max(number, self.least), self.most)
