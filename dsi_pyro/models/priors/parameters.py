"""The conjugate priors over global parameters, their sites, and the types of settings that hold priors."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Number, Positive, must_be
from dsi_pyro.models.distributions import TableDirichlet, from_logs, logs
from dsi_pyro.models.priors.families import matched_concentration
from dsi_pyro.models.priors.general import Distribution
from dsi_pyro.models.priors.sites import (
    START_SPREAD,
    Global,
    GlobalPrior,
    Positives,
    effective_trials,
    probe_of_rows,
)


@dataclass(frozen=True, repr=False)
class Dirichlet(GlobalPrior, stored_as="Dirichlet"):
    """Probabilities that sum to 1 along the last axis.

    Attributes
    ----------
    concentration : float or tuple of float
        One for all entries, or one for each.
    """

    concentration: Positives = 1.0
    value: Positives | None = field(default=None, kw_only=True)

    def site(self, name: str, shape: tuple[int, ...], pseudo_counts: Tensor | None = None) -> SimplexGlobal:
        """Return a table of probabilities. `pseudo_counts`, of that shape, add to the concentration."""
        return SimplexGlobal(name, self, shape, pseudo_counts)

    def worth(self, outcomes: int) -> list[float]:
        """Return the observations of each outcome that the prior is worth."""
        return torch.tensor(self.concentration).expand(outcomes).tolist()


@dataclass(frozen=True, repr=False)
class Normal(GlobalPrior, stored_as="Normal"):
    """Independent real numbers, each with this mean and standard deviation."""

    loc: Number = 0.0
    scale: Positive = 1.0

    def site(self, name: str, shape: tuple[int, ...]) -> GaussianGlobal:
        """Return an array of real numbers."""
        return GaussianGlobal(name, self, shape)


@dataclass(frozen=True, repr=False)
class LogNormal(GlobalPrior, stored_as="LogNormal"):
    """Independent positive numbers, whose logarithms have this mean and standard deviation."""

    loc: Number = 0.0
    scale: Positive = 1.0
    value: Positives | None = field(default=None, kw_only=True)

    def site(self, name: str, shape: tuple[int, ...]) -> GaussianGlobal:
        """Return an array of positive numbers."""
        return GaussianGlobal(name, self, shape)


SimplexPrior = Annotated[Dirichlet | Distribution, must_be("a Dirichlet, or a distribution of probabilities")]
RealPrior = Annotated[Normal | Distribution, must_be("a Normal, or a distribution of real numbers")]
PositivePrior = Annotated[
    LogNormal | Distribution, must_be("a LogNormal, or a distribution of positive numbers")
]


class SimplexGlobal(Global):
    """Rows of probabilities. The posterior is Dirichlet(exp(loc)), and the central value is its mean."""

    concentration: Tensor

    def __init__(
        self, name: str, prior: Dirichlet, shape: tuple[int, ...], pseudo_counts: Tensor | None
    ) -> None:
        concentration = _spread_over(name, prior.concentration, shape[-1:]).clone()
        if pseudo_counts is not None:
            concentration = concentration + pseudo_counts
        start = concentration if prior.value is None else _spread_over(name, prior.value, shape)
        super().__init__(name, prior, start.log().expand(shape).contiguous())
        self.register_buffer("concentration", concentration)

    def prior(self) -> Any:
        """Return the prior distribution."""
        return TableDirichlet(self.concentration.expand(self.loc.shape)).to_event()

    def add_pseudo_counts(self, counts: Tensor) -> None:
        """Multiply the prior by Π θ^counts."""
        self.concentration = self.concentration + counts

    @torch.no_grad()
    def start_at(self, counts: Tensor) -> None:
        """Start at the conjugate posterior for these counts, which have the parameter's shape."""
        if not self.pinned:
            self.loc.copy_((self.concentration + counts).log())

    @torch.no_grad()
    def step_towards(self, counts: Tensor, rate: float) -> None:
        """Take a natural step: go this share of the way to the posterior for these counts."""
        if self.mode != "fixed":
            self.start_at(torch.lerp((self.loc.exp() - self.concentration).clamp(min=0), counts, rate))

    @torch.no_grad()
    def match(self, draws: Tensor, with_spread: bool) -> None:
        """Take the mean of some draws, and their total variance if asked."""
        mean, total = draws.mean(0), self.loc.exp().sum(-1, keepdim=True)
        if with_spread and draws.shape[-1] > 1:
            total = matched_concentration(mean, draws.var(0))
        self.loc.copy_(logs(mean * total))

    def probe(self) -> Tensor:
        """Return a small step in the logits."""
        return probe_of_rows(self._centre(), self.loc.exp().sum(-1, keepdim=True))

    @torch.no_grad()
    def spread_for(self, curvature: Tensor, probe: Tensor) -> None:
        """Keep the mean, and set each row's total to the prior's plus the trials that the data are worth."""
        total = self.concentration.sum(-1, keepdim=True) + effective_trials(self._centre(), curvature, probe)
        self.loc.copy_(self.loc.log_softmax(-1) + total.log())

    def constrained(self, x: Tensor) -> Tensor:
        """Map logits to probabilities."""
        return from_logs(x.log_softmax(-1))

    def unconstrained(self, value: Tensor) -> Tensor:
        """Map probabilities to logits."""
        return logs(value)

    def _variational(self) -> Any:
        return TableDirichlet(self.loc.exp()).to_event()

    def _log_jacobian(self, centre: Tensor) -> Tensor:
        return logs(centre).sum()


class GaussianGlobal(Global):
    """Numbers that are Gaussian, or whose logarithms are. The central value is the posterior's median."""

    def __init__(self, name: str, prior: Normal | LogNormal, shape: tuple[int, ...]) -> None:
        positive = isinstance(prior, LogNormal)
        if prior.value is None:
            loc = _spread_over(name, prior.loc, shape)
        else:
            loc = _spread_over(name, prior.value, shape)
            loc = loc.log() if positive else loc
        super().__init__(name, prior, loc.contiguous())
        self.positive, self.prior_loc, self.prior_scale = positive, prior.loc, prior.scale
        if self.mode == "variational":
            self.log_spread = nn.Parameter(torch.full(shape, math.log(START_SPREAD)))

    def prior(self) -> Any:
        """Return the prior distribution."""
        return self._family(torch.full_like(self.loc, self.prior_loc), self.prior_scale)

    @torch.no_grad()
    def start_at(self, value: Tensor, precision: Tensor | None = None) -> None:
        """Start at `value`.

        Parameters
        ----------
        value : Tensor
        precision : Tensor, optional
            What the data say about `value`, or about its logarithm if it is positive: n / σ² for a mean,
            2n for a scale. The start is then the conjugate posterior, which is the prior where n is 0.
        """
        if self.pinned:
            return
        loc = self.unconstrained(value)
        if precision is not None:
            total = precision + self.prior_scale**-2
            loc = self.prior_loc + (loc - self.prior_loc) * precision / total
            if self.mode == "variational":
                self.log_spread.copy_(-0.5 * total.log())
        self.loc.copy_(loc)

    @torch.no_grad()
    def spread_for(self, curvature: Tensor, probe: Tensor) -> None:
        """Add the data's precision to the prior's."""
        self.log_spread.copy_(-0.5 * ((curvature / probe.square()).clamp(min=0) + self.prior_scale**-2).log())

    def _family(self, loc: Tensor, scale: Tensor | float) -> Any:
        return (dist.LogNormal if self.positive else dist.Normal)(loc, scale).to_event()

    def constrained(self, x: Tensor) -> Tensor:
        """Exponentiate, if the numbers are positive."""
        return x.exp() if self.positive else x.clone()

    def unconstrained(self, value: Tensor) -> Tensor:
        """Take logarithms, if the numbers are positive."""
        return value.clamp(min=torch.finfo(value.dtype).eps).log() if self.positive else value

    def _variational(self) -> Any:
        return self._family(self.loc, self.log_spread.exp())

    def _log_jacobian(self, centre: Tensor) -> Tensor:
        return self.loc.sum() if self.positive else self.loc.new_zeros(())


def _spread_over(name: str, setting: float | tuple[float, ...], shape: tuple[int, ...]) -> Tensor:
    if isinstance(setting, tuple) and (len(setting),) != tuple(shape[-1:]):
        raise DSIError(f"the prior on {name} lists {len(setting)} numbers, for an array of shape {shape}")
    return torch.tensor(setting, dtype=torch.get_default_dtype()).expand(shape)
