"""Mixtures of Gaussians over z, whose components are the domains."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Positive, must_be
from dsi_pyro.models.distributions import GaussianMixture
from dsi_pyro.models.priors.chains import Count
from dsi_pyro.models.priors.choices import on_probabilities
from dsi_pyro.models.priors.general import Distribution
from dsi_pyro.models.priors.latent import Prior, PriorModule
from dsi_pyro.models.priors.merging import merge_components
from dsi_pyro.models.priors.parameters import (
    Dirichlet,
    LogNormal,
    Normal,
    PositivePrior,
    RealPrior,
    SimplexPrior,
)
from dsi_pyro.models.priors.sites import Global, Mode

TwoOrMore = Annotated[int, Field(ge=2), must_be("a whole number of 2 or more")]


@dataclass(frozen=True)
class GaussianComponents(Prior):
    """d ~ Categorical(w), z ~ Normal(m[d], diag(s[d]² + min_scale²)). Subclasses give the prior on w.

    Attributes
    ----------
    components : int
        D.
    means : Normal
        The prior on m, at the site ``domain_mean``, shape (D, Z).
    scales : LogNormal
        The prior on s, at the site ``domain_scale``, shape (D, Z).
    min_scale : float
        A floor, which keeps a component from shrinking to a point.
    """

    components: TwoOrMore = 10
    means: RealPrior = field(default=Normal(0.0, 3.0), kw_only=True)
    scales: PositivePrior = field(default=LogNormal(0.0, 1.0), kw_only=True)
    min_scale: Positive = field(default=0.37, kw_only=True)

    def sites(self, latent: int) -> list[Global]:
        """Return the weights, means and scales."""
        shape = (self._size(), latent)
        return [
            self._weight_site(),
            self.means.site("domain_mean", shape),
            self.scales.site("domain_scale", shape),
        ]

    def distribution(self, latent: int, values: Mapping[str, Tensor]) -> GaussianMixture:
        """Return p(z), with the domain summed out."""
        variance = values["domain_scale"].square() + self.min_scale**2
        return GaussianMixture(self._log_weights(values), values["domain_mean"], variance)

    def initialize(self, sites: Mapping[str, Any], z: Tensor, responsibilities: Tensor) -> None:
        """Match each component to the moments of its turns."""
        counts = responsibilities.sum(0).unsqueeze(-1)
        share = responsibilities / counts.T.clamp(min=1e-6)
        mean = share.T @ z
        excess = (share.T @ z.square() - mean.square() - self.min_scale**2).clamp(min=self.min_scale**2 / 10)
        variance = excess + self.min_scale**2
        self._start_weights(sites, counts.squeeze(-1))
        sites["domain_mean"].start_at(mean, precision=counts / variance)
        sites["domain_scale"].start_at(excess.sqrt(), precision=2 * counts * (excess / variance).square())

    def _size(self) -> int:
        return self.components

    @abstractmethod
    def _weight_site(self) -> Global: ...

    @abstractmethod
    def _log_weights(self, values: Mapping[str, Tensor]) -> Tensor: ...

    @abstractmethod
    def _start_weights(self, sites: Mapping[str, Any], counts: Tensor) -> None: ...


@dataclass(frozen=True)
class Mixture(GaussianComponents, stored_as="Mixture"):
    """A finite mixture of Gaussians, the prior of the paper's DSI-GM.

    Attributes
    ----------
    components : int or Count
        D, or bounds within which the start chooses it from the dialogues' topics.
    means, scales, min_scale
        See `GaussianComponents`.
    weights : Dirichlet
        The prior on w, at the site ``domain_weights``, shape (D,).
    """

    components: Annotated[TwoOrMore | Count, must_be("a whole number of 2 or more, or a Count")] = 10  # type: ignore[assignment]
    weights: SimplexPrior = field(default=Dirichlet(1.0), kw_only=True)

    def _size(self) -> int:
        return self.components.most if isinstance(self.components, Count) else self.components

    def _weight_site(self) -> Global:
        return self.weights.site("domain_weights", (self._size(),))

    def _log_weights(self, values: Mapping[str, Tensor]) -> Tensor:
        return values["domain_weights"].log()

    def _start_weights(self, sites: Mapping[str, Any], counts: Tensor) -> None:
        sites["domain_weights"].start_at(counts)


def domain_bounds(prior: Prior) -> Count | None:
    """Return the bounds on a prior's number of components, if it leaves that number to the start."""
    return prior.components if isinstance(prior, Mixture) and isinstance(prior.components, Count) else None


@dataclass(frozen=True)
class StickBreaking(GaussianComponents, stored_as="StickBreaking"):
    """A Dirichlet-process mixture, truncated: v[d] ~ Beta(1, concentration), w[d] = v[d] Π (1 - v[<d]).

    Gradients seldom empty a component, so training also tries merges, and keeps those that raise the ELBO.
    The globals are variational by default, for only then does the ELBO charge a component for its parameters.

    Attributes
    ----------
    components : int
        The truncation.
    concentration : float
    sticks : {"variational", "point", "fixed"} or Distribution
        How v is inferred, or another prior on v. The site ``domain_sticks`` holds (v, 1 - v),
        shape (D - 1, 2).
    means, scales, min_scale
        See `GaussianComponents`.
    """

    is_truncated = True

    components: TwoOrMore = 20
    concentration: Positive = 1.0
    sticks: Annotated[Mode | Distribution, must_be("'point', 'variational', 'fixed' or a distribution")] = (
        field(default="variational", kw_only=True)
    )
    means: RealPrior = field(default=Normal(0.0, 3.0, mode="variational"), kw_only=True)
    scales: PositivePrior = field(default=LogNormal(0.0, 1.0, mode="variational"), kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.sticks, Distribution):
            if self.concentration != StickBreaking.concentration:
                raise DSIError("StickBreaking: give a concentration or a prior on the sticks, and not both")
            object.__setattr__(
                self, "sticks", on_probabilities(self.sticks, "StickBreaking: sticks", outcome=0)
            )

    def adapt(self, module: PriorModule, z: Tensor, scale: float) -> str | None:
        """Merge components for as long as that raises the ELBO."""
        merges, gain = merge_components(module, z, scale)
        return f"{merges} merged, for a gain of {gain:.0f} nats" if merges else None

    def _weight_site(self) -> Global:
        sticks = self.sticks
        prior = (
            sticks if isinstance(sticks, Distribution) else Dirichlet((1.0, self.concentration), mode=sticks)
        )
        return prior.site("domain_sticks", (self.components - 1, 2))

    def _log_weights(self, values: Mapping[str, Tensor]) -> Tensor:
        taken, left = values["domain_sticks"].log().unbind(-1)
        return pad(taken, (0, 1)) + pad(left.cumsum(-1), (1, 0))

    def _start_weights(self, sites: Mapping[str, Any], counts: Tensor) -> None:
        later = counts.flip(0).cumsum(0).flip(0)[1:]
        sites["domain_sticks"].start_at(torch.stack([counts[:-1], later], -1))
