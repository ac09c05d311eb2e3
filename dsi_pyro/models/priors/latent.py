"""Priors over a turn's state z: the base class that a user extends, and the two with one mode."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Positive
from dsi_pyro.models.distributions import GaussianMixture
from dsi_pyro.models.priors.choices import HasPriors
from dsi_pyro.models.priors.sites import Global

WEIGHT_DRAWS = 2000
"""Draws of z that estimate the weights of a mixture which doesn't state them."""


@dataclass(frozen=True)
class Prior(HasPriors, ABC):
    """A prior over z. Subclass it as a frozen dataclass and write `distribution`; the rest is optional.

    Attributes
    ----------
    is_truncated : bool
        Whether it stands for an infinite mixture, some of whose components ought to be empty.
    """

    is_truncated: ClassVar[bool] = False

    def sites(self, latent: int) -> list[Global]:
        """Return the prior's global parameters, each made by ``some_prior.site(name, shape)``."""
        return []

    @abstractmethod
    def distribution(self, latent: int, values: Mapping[str, Tensor]) -> Any:
        """Return p(z), with event shape ``(latent,)``, given a value for each of `sites` by name.

        DSI-GM needs a mixture: a ``MixtureSameFamily``, or any distribution with ``responsibilities(z)``.
        """

    def initialize(self, sites: Mapping[str, Any], z: Tensor, responsibilities: Tensor) -> None:
        """Start the sites from the turns' z, shape (T, Z), and their domains, shape (T, D).

        The rows of `responsibilities` sum to the number of training turns that each stands for.
        """

    def adapt(self, module: PriorModule, z: Tensor, scale: float) -> str | None:
        """Try a move that gradients can't make, and describe it if one was kept.

        Each row of `z`, shape (T, Z), is a draw from the guide that stands for `scale` training turns.
        """
        return None

    def build(self, latent: int) -> PriorModule:
        """Return the module that holds this prior's parameters, for a z of `latent` dimensions."""
        return PriorModule(self, latent)


class PriorModule(nn.Module):
    """A prior with its parameters. Calling it samples the globals and returns p(z).

    Attributes
    ----------
    sites : mapping of str to Global
    components : int
        D, which is 1 unless the prior is a mixture.
    """

    def __init__(self, spec: Prior, latent: int) -> None:
        super().__init__()
        self.spec, self.latent = spec, latent
        self.sites: Any = nn.ModuleDict({site.name: site for site in spec.sites(latent)})
        shape = tuple(self.distribution().event_shape)
        if shape != (latent,):
            name = type(spec).__name__
            raise DSIError(f"{name}.distribution has event shape {shape}, not ({latent},): use .to_event(1)")
        self.components = self.responsibilities(torch.zeros(1, latent)).shape[-1]

    def forward(self) -> Any:
        """Sample the globals from their priors, and return p(z | globals)."""
        return self.spec.distribution(self.latent, {name: site() for name, site in self.sites.items()})

    def distribution(self) -> Any:
        """Return p(z) at the globals' central values."""
        return self.spec.distribution(self.latent, {name: site.value for name, site in self.sites.items()})

    def responsibilities(self, z: Tensor) -> Tensor:
        """Return p(d | z) at the globals' central values: shape (T, D), for z of shape (T, Z)."""
        return responsibilities(self.distribution(), z)

    def weights(self) -> Tensor:
        """Return p(d) at the globals' central values, shape (D,)."""
        prior = self.distribution()
        if isinstance(prior, GaussianMixture):
            return prior.log_weights.exp()
        if isinstance(prior, torch.distributions.MixtureSameFamily):
            return prior.mixture_distribution.probs
        # Under any mixture, a weight is the mean responsibility.
        return responsibilities(prior, prior.sample((WEIGHT_DRAWS,))).mean(0)


def responsibilities(prior: Any, z: Tensor) -> Tensor:
    """Return p(d | z) under a distribution of z, shape (..., D). One that is no mixture has D = 1."""
    if hasattr(prior, "responsibilities"):
        return prior.responsibilities(z)
    if isinstance(prior, torch.distributions.MixtureSameFamily):
        log_density = prior.component_distribution.log_prob(z.unsqueeze(-2))
        return (prior.mixture_distribution.logits + log_density).softmax(-1)
    return torch.ones_like(z[..., :1])


@dataclass(frozen=True)
class Gaussian(Prior, stored_as="Gaussian"):
    """z ~ Normal(0, scale² I), the prior of the paper's DSI-base."""

    scale: Positive = 1.0

    def distribution(self, latent: int, values: Mapping[str, Tensor]) -> Any:
        """Return p(z)."""
        return dist.Normal(torch.zeros(latent), self.scale).to_event(1)


@dataclass(frozen=True)
class StudentT(Prior, stored_as="StudentT"):
    """Each dimension of z is an independent Student's t, so that a turn may be extreme in a few."""

    df: Positive = 4.0
    scale: Positive = 1.0

    def distribution(self, latent: int, values: Mapping[str, Tensor]) -> Any:
        """Return p(z)."""
        return dist.StudentT(self.df, torch.zeros(latent), self.scale).to_event(1)
