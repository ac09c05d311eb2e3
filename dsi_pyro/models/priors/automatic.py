"""The site of a global with any prior. Its guide is a mean-field Gaussian in unconstrained space, as in ADVI.

A model starts and steps a conjugate site by telling it what the data say: counts, or a value and a precision.
Those stand for a log likelihood ℓ(θ). Here it gives no closed form, so Adam maximises the site's own ELBO,

    E[ℓ(θ) + log p(θ | η) + log p(η) - log q(θ) - log q(η)],

over its guide and those of its hyperparameters η. That reads no data.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from torch import Tensor, nn
from torch.distributions import biject_to

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.models.distributions import NO_SHAPE, from_logs, logs
from dsi_pyro.models.priors.families import SoftmaxNormal, bounds, matched_concentration, of_one_entry
from dsi_pyro.models.priors.sites import START_SPREAD, Global, effective_trials, probe_of_rows

STEPS = 200
FIRST_RATE, LAST_RATE = 0.3, 0.002
"""Adam's steps shrink geometrically, so they cross 10 units and still settle in a narrow posterior."""
SPREAD_GRADIENT = 10.0
"""Near its optimum a log spread's gradient is about 1. Far larger ones would slow Adam's later steps."""
ENTRIES_DRAWN = 20_000
"""A small table gets more draws in a step, up to about this many numbers."""


class AutoGlobal(Global):
    """A global whose prior is a `Distribution`.

    Attributes
    ----------
    loc, log_spread : Tensor
        The guide's mean and log standard deviation, in unconstrained space. A point estimate has no spread.
    parents : sequence of AutoGlobal
        The prior's parameters that have priors. This site samples them, in the model and in the guide.
    """

    base: Tensor | None
    density_dtype: ClassVar[torch.dtype | None] = None

    def __init__(
        self, name: str, spec: Any, shape: tuple[int, ...], parents: list[AutoGlobal], base: Tensor | None
    ) -> None:
        super().__init__(name, spec, torch.zeros(shape))
        self.spec, self.support = spec, of_one_entry(spec.support)
        self.parents: Any = nn.ModuleList(parents)
        self.register_buffer("base", base, persistent=False)
        if self.mode == "variational":
            self.log_spread = nn.Parameter(torch.full(shape, math.log(START_SPREAD)))
        if self.is_free:
            self._check_shape()
            with seeded(0), torch.no_grad():
                self.loc.copy_(self._first_loc())

    @property
    def is_free(self) -> bool:
        """Whether it has anything to infer, as a table with no rows hasn't."""
        return bool(self.loc.numel())

    def sample_prior(self) -> Tensor:
        """Sample the hyperparameters, and then the site given them."""
        return pyro.sample(self.name, _Prior(self, [parent() for parent in self.parents]))

    def guide(self) -> None:
        """Sample the hyperparameters and the site, which the guide takes to be independent."""
        for parent in self.parents:
            parent.guide()
        super().guide()

    def prior(self) -> Any:
        """Return the prior. If it has hyperparameters, it can be sampled but has no ``log_prob``."""
        return _Prior(self, None if len(self.parents) else [])

    def divergence(self) -> Tensor:
        """Estimate KL(q ‖ p) of the site with its hyperparameters, by draws that repeat from call to call."""
        with seeded(0):
            return -self._draw(self._pairs())[1].mean()

    def family(self, values: Sequence[Tensor]) -> Any:
        """Return the user's distribution at these values of `parents`."""
        like = self.loc.new_empty(self.loc.shape[-1], dtype=self.density_dtype)
        return self.spec.given(iter(values), like, self.base)

    def log_density(self, value: Tensor, parents: Sequence[Tensor]) -> Tensor:
        """Return log p(value | parents), summed over the table. Any leading axes remain."""
        return self._total(self.family(parents).log_prob(value), value)

    def _total(self, terms: Tensor, value: Tensor) -> Tensor:
        """Sum terms that are given for each entry or for each row."""
        leading = value.shape[: value.dim() - self.loc.dim()]
        return terms.reshape(*leading, -1).sum(-1).to(self.loc.dtype)

    def _draw(self, pairs: int) -> tuple[Tensor, Tensor]:
        """Return antithetic draws from the guide, and log p - log q of each, with the hyperparameters'."""
        noise = self.loc.new_empty(pairs, *self.loc.shape).normal_()
        spread = self.log_spread.exp() if self.mode == "variational" else 0.0
        x = self.loc + spread * torch.cat([noise, -noise])
        value, drawn = self.constrained(x), [parent._draw(pairs) for parent in self.parents]
        if not self.is_free:
            return value, x.new_zeros(2 * pairs)
        log_q = self._log_guide(x, value)
        log_ratio = _Prior(self, [parent for parent, _ in drawn]).log_prob(value) - log_q
        return value, log_ratio + sum(ratio for _, ratio in drawn)

    def _fit(self, log_likelihood: Callable[[Tensor], Tensor], hold_centre: bool = False) -> None:
        """Maximise the ELBO above, given a function from values to ℓ's terms."""
        free = [x for x in self.parameters() if not (hold_centre and x is self.loc)]
        if not (self.is_free and free):
            return
        spreads = [x for name, x in self.named_parameters() if name.endswith("log_spread")]
        optimizer = torch.optim.Adam(free, betas=(0.8, 0.95))
        with seeded(0), torch.enable_grad():
            for rate in torch.logspace(math.log10(FIRST_RATE), math.log10(LAST_RATE), STEPS).tolist():
                value, log_ratio = self._draw(self._pairs())
                loss = -(self._total(log_likelihood(value), value) + log_ratio).mean()
                if not loss.isfinite():
                    raise DSIError(
                        f"the prior on {self.name}, {self.spec}, has no finite density at the data"
                    )
                self.zero_grad()
                loss.backward()
                for spread in spreads:
                    nn.utils.clip_grad_value_(spread, SPREAD_GRADIENT)
                optimizer.param_groups[0]["lr"] = rate
                optimizer.step()
        self.zero_grad()

    def _pairs(self) -> int:
        return min(max(1, ENTRIES_DRAWN // max(1, self.loc.numel())), 32 if self.mode == "variational" else 1)

    def _first_loc(self) -> Tensor:
        """Return the prior's median in unconstrained space, as far as some draws tell."""
        draws = self.prior().sample((min(1 + 20 * ENTRIES_DRAWN // self.loc.numel(), 1000),))
        return self.unconstrained(draws).median(0).values

    def _check_shape(self) -> None:
        shape = self.loc.shape
        try:
            family = self.family([parent.value.detach() for parent in self.parents])
            own = family.batch_shape + family.event_shape
            if family.event_shape in ((), shape[-1:]) and torch.broadcast_shapes(own, shape) == shape:
                return
            reason = f"it draws arrays of shape {tuple(own)}"
        except (DSIError, RuntimeError, ValueError) as error:
            reason = str(error)
        raise DSIError(f"{self.name} has shape {tuple(shape)}, which {self.spec} doesn't fit: {reason}")

    @abstractmethod
    def _log_guide(self, x: Tensor, value: Tensor) -> Tensor:
        """Return log q(value) for draws, with x their unconstrained form. A point has only its Jacobian."""


class AutoNumbers(AutoGlobal):
    """Numbers, which torch's ``biject_to`` maps from the real line. Their centre is the guide's median."""

    def constrained(self, x: Tensor) -> Tensor:
        """Map unconstrained numbers to the prior's support."""
        return self._transform()(x.clone())

    def unconstrained(self, value: Tensor) -> Tensor:
        """Map values to the real line. One outside the support goes just inside."""
        low, high = bounds(self.support)
        margin = 1e-3 * (high - low) if high - low < math.inf else 1e-6
        return self._transform().inv(value.clamp(low + margin, high - margin)).clamp(-1e6, 1e6)

    @torch.no_grad()
    def start_at(self, value: Tensor, precision: Tensor | None = None) -> None:
        """Start at `value`, or at the posterior if the data's precision is given. See `GaussianGlobal`."""
        if precision is None:
            self.loc.copy_(self.unconstrained(value))
            return
        self.loc.copy_(self.unconstrained(value).where(precision > 0, self.loc))
        if self.mode == "variational":
            self.log_spread.copy_(-0.5 * (precision + 1).log())
        on_scale = logs if bounds(self.support)[0] >= 0 else torch.clone
        self._fit(lambda drawn: -0.5 * precision * (on_scale(drawn) - on_scale(value)).square())

    @torch.no_grad()
    def spread_for(self, curvature: Tensor, probe: Tensor) -> None:
        """Fit the spread and the hyperparameters to a likelihood that is Gaussian about `loc`."""
        precision = (curvature / probe.square()).clamp(min=0)
        self._fit(
            lambda drawn: -0.5 * precision * (self.unconstrained(drawn) - self.loc).square(), hold_centre=True
        )

    def _transform(self) -> Any:
        return biject_to(self.support)

    def _variational(self) -> Any:
        normal = dist.Normal(self.loc, self.log_spread.exp())
        return dist.TransformedDistribution(normal, self._transform().with_cache()).to_event()

    def _log_jacobian(self, centre: Tensor) -> Tensor:
        return self._transform().log_abs_det_jacobian(self.loc, centre).sum()

    def _log_guide(self, x: Tensor, value: Tensor) -> Tensor:
        terms = -self._transform().log_abs_det_jacobian(x, value)
        if self.mode == "variational":
            terms = terms + dist.Normal(self.loc, self.log_spread.exp(), validate_args=False).log_prob(x)
        return self._total(terms, value)


class AutoSimplex(AutoGlobal):
    """Rows of probabilities, whose guide is a `SoftmaxNormal`. The central value is softmax(loc).

    Attributes
    ----------
    counts : Tensor
        The data's, which a natural step averages with a batch's.
    pseudo_counts : Tensor
        Those of seed values. They enter the prior's density, and not its draws.
    """

    counts: Tensor
    pseudo_counts: Tensor
    density_dtype = torch.double  # in single precision, a long row's sum swallows its small entries

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.register_buffer("counts", torch.zeros(self.loc.shape))
        self.register_buffer("pseudo_counts", torch.zeros(()))

    @property
    def is_free(self) -> bool:
        """Whether it has anything to infer, as a table with no rows or with one outcome hasn't."""
        return super().is_free and self.loc.shape[-1] > 1

    def add_pseudo_counts(self, counts: Tensor) -> None:
        """Multiply the prior by Π θ^counts."""
        self.pseudo_counts = self.pseudo_counts + counts

    def log_density(self, value: Tensor, parents: Sequence[Tensor]) -> Tensor:
        """Return log p(value | parents), with the seeds' factor."""
        exact = from_logs(logs(value).double().log_softmax(-1))
        return super().log_density(exact, parents) + self._total(self.pseudo_counts * logs(value), value)

    @torch.no_grad()
    def start_at(self, counts: Tensor) -> None:
        """Start at the posterior for these counts, which have the parameter's shape."""
        self.counts.copy_(counts)
        smoothed = self.counts + self.pseudo_counts + self._centre()
        self.loc.copy_(logs(smoothed))
        if self.mode == "variational":
            self.log_spread.copy_(-0.5 * (smoothed + 1).log())
        self._fit(lambda drawn: self.counts * logs(drawn))
        # Logits are free to shift. At this level, a Dirichlet that starts from this fit reads them as counts.
        self.loc.copy_(self.loc.log_softmax(-1) + smoothed.sum(-1, keepdim=True).log())

    def step_towards(self, counts: Tensor, rate: float) -> None:
        """Take a natural step: average these counts into the earlier ones, and go to their posterior."""
        self.start_at(torch.lerp(self.counts, counts.to(self.counts), rate))

    @torch.no_grad()
    def match(self, draws: Tensor, with_spread: bool) -> None:
        """Take the moments of the draws' centred logits. Centring takes 1 / V of each variance."""
        x, outcomes = logs(draws) - logs(draws).mean(-1, keepdim=True), draws.shape[-1]
        self.loc.copy_(x.mean(0).log_softmax(-1) + self.loc.logsumexp(-1, keepdim=True))
        if with_spread and self.is_free:
            self.log_spread.copy_(0.5 * logs(x.var(0) * outcomes / (outcomes - 1)))

    def probe(self) -> Tensor:
        """Return a small step in the logits."""
        return probe_of_rows(self._centre(), 1 + self.counts.sum(-1, keepdim=True))

    @torch.no_grad()
    def spread_for(self, curvature: Tensor, probe: Tensor) -> None:
        """Fit the spread and the hyperparameters to as many counts as the data are worth."""
        counts = self._centre() * effective_trials(self._centre(), curvature, probe)
        self._fit(lambda drawn: counts * logs(drawn), hold_centre=True)

    def as_dirichlet(self) -> Tensor:
        """Return the concentration that has the guide's centre and, to first order, its variance."""
        centre, variance = self._centre(), (2 * self.log_spread).exp()
        shared = (centre.square() * variance).sum(-1, keepdim=True)
        return centre * matched_concentration(
            centre, centre.square() * (variance * (1 - 2 * centre) + shared)
        )

    def _first_loc(self) -> Tensor:
        return super()._first_loc() if self.base is None else logs(self.base)

    def constrained(self, x: Tensor) -> Tensor:
        """Map logits to probabilities."""
        return from_logs(x.log_softmax(-1))

    def unconstrained(self, value: Tensor) -> Tensor:
        """Map probabilities to logits."""
        return logs(value)

    def _variational(self) -> Any:
        return SoftmaxNormal(self.loc, self.log_spread.exp(), validate_args=False).to_event()

    def _log_jacobian(self, centre: Tensor) -> Tensor:
        return logs(centre).sum()

    def _log_guide(self, x: Tensor, value: Tensor) -> Tensor:
        if self.mode == "variational":
            return self._variational().log_prob(value)
        return -self._total(logs(value), value)


class _Prior(dist.TorchDistribution):
    """A site's prior as one event, given its hyperparameters' values, or ``None`` to draw them too."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, site: AutoGlobal, parents: list[Tensor] | None) -> None:
        self.site, self.parents, axes = site, parents, site.loc.dim()
        leading = torch.broadcast_shapes(*(parent.shape[:-axes] for parent in parents or ()))
        super().__init__(leading, site.loc.shape, validate_args=False)

    @property
    def support(self) -> Any:
        """The constraint on a whole table."""
        own = self.site.support
        return constraints.independent(own, self.event_dim - own.event_dim)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log density of a table."""
        if self.parents is None:
            raise DSIError(
                f"the prior on {self.site.name} has no density until its hyperparameters are given"
            )
        leading = torch.broadcast_shapes(self.batch_shape, value.shape[: -self.event_dim])
        if not self.site.is_free:
            return value.new_zeros(leading)
        whole = (
            value if value.shape == leading + self.event_shape else value.expand(leading + self.event_shape)
        )
        return self.site.log_density(whole, self.parents)

    @torch.no_grad()
    def sample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Draw tables."""
        site, shape = self.site, self.shape(torch.Size(sample_shape))
        if not site.is_free:
            return site.loc.new_ones(shape)
        drawn = self.parents or [parent.prior().sample(sample_shape) for parent in site.parents]
        family = site.family(drawn)
        return family.expand(shape[: len(shape) - len(family.event_shape)]).sample().to(site.loc.dtype)
