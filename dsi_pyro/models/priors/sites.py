"""`GlobalPrior`, a prior over a global parameter, and `Global`, a named site with its guide."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

import pyro
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.distributions import kl_divergence

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Positive, Spec, must_be
from dsi_pyro.models.distributions import PointMass, logs
from dsi_pyro.models.ownership import Guided, as_own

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


class Global(nn.Module, Guided, ABC):
    """A global parameter. Call it in the model, outside all plates; `SlotModel.guide_globals` is its guide.

    The whole array is one event. Make one with `GlobalPrior.site`.

    Attributes
    ----------
    name : str
        The sample site.
    loc : Tensor
        The centre of the posterior, in log space if the parameter is positive.
    log_spread : Tensor
        The log of its standard deviation in that space, if the posterior is Gaussian there.
    """

    loc: Tensor
    log_spread: Tensor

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
        return self.noted(self.sample_prior())

    def sample_prior(self) -> Tensor:
        """Run the site's part of the model."""
        return pyro.sample(self.name, self.prior())

    def guide(self) -> None:
        """Sample the site from its posterior."""
        if self.mode != "fixed":
            as_own(pyro.sample(self.name, self.posterior()))

    @property
    def value(self) -> Tensor:
        """The central value, or the current draw inside `SlotModel.drawn_globals`."""
        return as_own(self._centre()) if self.override is None else self.override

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

    @torch.no_grad()
    def match(self, draws: Tensor, with_spread: bool) -> None:
        """Take the centre of some draws, which lie along the first axis, and their spread if asked."""
        x = self.unconstrained(draws)
        self.loc.copy_(x.mean(0))
        if with_spread:
            self.log_spread.copy_(logs(x.std(0)))

    def probe(self) -> Tensor:
        """Return a small step in `loc`. Only its signs differ from call to call, and they are random."""
        return random_signs(self.loc.shape) * probe_size(self.log_spread.exp())

    @abstractmethod
    def spread_for(self, curvature: Tensor, probe: Tensor) -> None:
        """Set the spread, given the mean of δ ∘ Hδ over probes δ. -H is the log likelihood's Hessian."""

    @abstractmethod
    def prior(self) -> Any:
        """Return the prior distribution."""

    @abstractmethod
    def constrained(self, x: Tensor) -> Tensor:
        """Map from the space of `loc` to that of the values."""

    @abstractmethod
    def unconstrained(self, value: Tensor) -> Tensor:
        """Map from the space of the values to that of `loc`."""

    def _centre(self) -> Tensor:
        return self.constrained(self.loc)

    @abstractmethod
    def _variational(self) -> Any: ...

    @abstractmethod
    def _log_jacobian(self, centre: Tensor) -> Tensor:
        """Return log |d value / d loc|, which moves a point estimate's mode to the space of `loc`."""

    def extra_repr(self) -> str:
        """Describe the site when the model is printed."""
        return f"{self.name!r}, {tuple(self.loc.shape)}, {self.mode}"


def random_signs(shape: tuple[int, ...]) -> Tensor:
    """Draw 1 or -1 for each entry."""
    return 2.0 * torch.randint(2, shape) - 1


def probe_size(spread: Tensor) -> Tensor:
    """Return a step that is well within a posterior's spread, and over which a gradient is nearly linear."""
    return (0.3 * spread).clamp(1e-5, 0.03)


def probe_of_rows(table: Tensor, trials: Tensor) -> Tensor:
    """Return a probe of logits, given each row's trials. Entries that are next in size move apart."""
    rank = table.argsort(dim=-1, stable=True).argsort(dim=-1)
    return (2 * (rank % 2) - 1) * random_signs((*table.shape[:-1], 1)) * probe_size(trials.rsqrt())


def effective_trials(table: Tensor, curvature: Tensor, probe: Tensor) -> Tensor:
    """Return each row's multinomial trials n, shape (..., 1), with this curvature: n Var(δ) = δᵀHδ."""
    variance = (table * (probe - (table * probe).sum(-1, keepdim=True)).square()).sum(-1, keepdim=True)
    return (curvature.sum(-1, keepdim=True) / variance.clamp(min=1e-20)).clamp(min=0)
