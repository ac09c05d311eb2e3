"""Priors over global parameters, and `Global`, which makes one a named site with its guide."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

import pyro
import pyro.distributions as dist
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.distributions import kl_divergence

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Number, Positive, Spec, must_be
from dsi_pyro.models.distributions import PointMass, TableDirichlet, from_logs, logs

Mode = Literal["point", "variational", "fixed"]
Numbers = Annotated[
    float | Annotated[tuple[float, ...], Field(min_length=1)], must_be("a finite number, or a list of them")
]
Positives = Annotated[
    Positive | Annotated[tuple[Positive, ...], Field(min_length=1)],
    must_be("a positive number, or a list of them"),
]

START_SPREAD = 0.01
"""The standard deviation of a variational posterior whose start gives no precision."""


@dataclass(frozen=True)
class GlobalPrior(Spec, ABC):
    """A prior over a global parameter, and how that parameter is inferred.

    Attributes
    ----------
    mode : {"point", "variational", "fixed"}
        A point estimate (the mode in log or logit space), a mean-field posterior in the prior's own family,
        or no learning at all.
    value : float or tuple of float, optional
        What a fixed parameter is fixed at. Without it, the parameter stays where the model starts it.
    """

    mode: Mode = field(default="point", kw_only=True)
    value: Numbers | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value is not None and self.mode != "fixed":
            raise DSIError(f'{type(self).__name__}: a value needs mode="fixed", not {self.mode!r}')

    def __repr__(self) -> str:
        ordered = sorted(fields(self), key=lambda setting: bool(setting.kw_only))
        names = [setting.name for setting in ordered if getattr(self, setting.name) is not None]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @abstractmethod
    def site(self, name: str, shape: tuple[int, ...]) -> Global:
        """Return a parameter of this shape, as a sample site with this name."""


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


SimplexPrior = Dirichlet
"""A prior on rows of probabilities."""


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


class Global(nn.Module, ABC):
    """A global parameter. Call it in the model, outside all plates; `SlotModel.guide_globals` is its guide.

    The whole array is one event. Make one with `GlobalPrior.site`.

    Attributes
    ----------
    name : str
        The sample site.
    loc : Tensor
        The centre of the posterior, in log space if the parameter is positive.
    """

    loc: Tensor

    def __init__(self, name: str, prior: GlobalPrior, loc: Tensor) -> None:
        super().__init__()
        self.name, self.mode, self.pinned = name, prior.mode, prior.value is not None
        self.override: Tensor | None = None
        if self.mode == "fixed":
            self.register_buffer("loc", loc.clone())
        else:
            self.loc = nn.Parameter(loc.clone())

    def forward(self) -> Tensor:
        """Sample the site from its prior. A fixed parameter is a deterministic site."""
        if self.mode == "fixed":
            return pyro.deterministic(self.name, self.value, event_dim=self.loc.dim())
        return pyro.sample(self.name, self.prior())

    def guide(self) -> None:
        """Sample the site from its posterior."""
        if self.mode != "fixed":
            pyro.sample(self.name, self.posterior())

    @property
    def value(self) -> Tensor:
        """The central value, or the current draw inside `SlotModel.drawn_globals`."""
        return self._centre() if self.override is None else self.override

    def posterior(self) -> Any:
        """Return the guide's distribution: a point mass, unless the mode is variational."""
        if self.mode == "variational":
            return self._variational()
        centre = self._centre()
        return PointMass(centre, log_density=-self._log_jacobian(centre), event_dim=centre.dim())

    def divergence(self) -> Tensor:
        """Return what the site takes from the ELBO: KL(q ‖ p), or minus a point's log prior density."""
        return (
            self.loc.new_zeros(()) if self.mode == "fixed" else kl_divergence(self.posterior(), self.prior())
        )

    @abstractmethod
    def prior(self) -> Any:
        """Return the prior distribution."""

    @abstractmethod
    def _centre(self) -> Tensor: ...

    @abstractmethod
    def _variational(self) -> Any: ...

    @abstractmethod
    def _log_jacobian(self, centre: Tensor) -> Tensor:
        """Return log |d value / d loc|, which moves a point estimate's mode to the space of `loc`."""

    def extra_repr(self) -> str:
        """Describe the site when the model is printed."""
        return f"{self.name!r}, {tuple(self.loc.shape)}, {self.mode}"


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

    def _centre(self) -> Tensor:
        return from_logs(self.loc.log_softmax(-1))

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
        loc = value.clamp(min=torch.finfo(value.dtype).eps).log() if self.positive else value
        if precision is not None:
            total = precision + self.prior_scale**-2
            loc = self.prior_loc + (loc - self.prior_loc) * precision / total
            if self.mode == "variational":
                self.log_spread.copy_(-0.5 * total.log())
        self.loc.copy_(loc)

    def _family(self, loc: Tensor, scale: Tensor | float) -> Any:
        return (dist.LogNormal if self.positive else dist.Normal)(loc, scale).to_event()

    def _centre(self) -> Tensor:
        return self.loc.exp() if self.positive else self.loc.clone()

    def _variational(self) -> Any:
        return self._family(self.loc, self.log_spread.exp())

    def _log_jacobian(self, centre: Tensor) -> Tensor:
        return self.loc.sum() if self.positive else self.loc.new_zeros(())


def _spread_over(name: str, setting: float | tuple[float, ...], shape: tuple[int, ...]) -> Tensor:
    if isinstance(setting, tuple) and (len(setting),) != tuple(shape[-1:]):
        raise DSIError(f"the prior on {name} lists {len(setting)} numbers, for an array of shape {shape}")
    return torch.tensor(setting, dtype=torch.get_default_dtype()).expand(shape)
