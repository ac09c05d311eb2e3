"""Two distributions of probabilities that torch lacks, and what a distribution's support says of it."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from torch import Tensor

from dsi_pyro.models.distributions import NO_SHAPE, from_logs, logs


class SoftmaxNormal(dist.TorchDistribution):
    """θ = softmax(x), with independent x[i] ~ Normal(loc[i], scale[i]): a logistic-normal.

    It treats all outcomes alike, where torch's ``LogisticNormal`` breaks a stick in their order.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {
        "loc": constraints.real_vector,
        "scale": constraints.independent(constraints.positive, 1),
    }
    support = constraints.simplex
    has_rsample = True

    def __init__(self, loc: Tensor, scale: Tensor, validate_args: bool | None = None) -> None:
        self.loc, self.scale = torch.distributions.utils.broadcast_all(loc, scale)
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:], validate_args=validate_args)

    def rsample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Draw the logits, and take their softmax."""
        noise = self.loc.new_empty(self.shape(sample_shape)).normal_()
        return from_logs((self.loc + self.scale * noise).log_softmax(-1))

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the density of x = log θ + c, with c integrated out, times the Jacobian 1 / Π θ."""
        log_value, precision = logs(value), self.scale**-2
        residual, total = log_value - self.loc, precision.sum(-1)
        residual = residual - ((precision * residual).sum(-1) / total).unsqueeze(-1)
        terms = 0.5 * precision * residual.square() + self.scale.log() + log_value
        return -terms.sum(-1) - 0.5 * total.log() - 0.5 * (value.shape[-1] - 1) * math.log(2 * math.pi)


class Binary(dist.TorchDistribution):
    """Two probabilities, of which the one at index `outcome` is drawn from a distribution on (0, 1)."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.simplex

    def __init__(self, base_dist: Any, outcome: Any = 1, validate_args: bool | None = None) -> None:
        self.base_dist, self.outcome = base_dist, int(outcome)
        # As for any parameter of a table, the last axis is the outcomes'. Here it has length 1.
        super().__init__(base_dist.batch_shape[:-1], torch.Size([2]), validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Binary:
        """Return it with this batch shape."""
        return Binary(self.base_dist.expand((*batch_shape, 1)), self.outcome)

    def sample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Draw the one probability, and set the other beside it."""
        chance = self.base_dist.sample(sample_shape).reshape(*sample_shape, *self.batch_shape)
        return torch.stack([1 - chance, chance] if self.outcome else [chance, 1 - chance], -1)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log density of the one probability."""
        eps = torch.finfo(value.dtype).eps
        return self.base_dist.log_prob(value[..., self.outcome, None].clamp(eps**2, 1 - eps))[..., 0]


def matched_concentration(mean: Tensor, variance: Tensor) -> Tensor:
    """Return the total, shape (..., 1), of the Dirichlet whose rows have this mean and total variance."""
    ratio = (mean * (1 - mean)).sum(-1, keepdim=True) / variance.sum(-1, keepdim=True).clamp(min=1e-20)
    return (ratio - 1).clamp(min=1e-3)


def of_one_entry(support: Any) -> Any:
    """Return a constraint without the wrappers that only group entries into events."""
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def is_simplex(support: Any) -> bool:
    """Return whether a support is rows of probabilities."""
    return isinstance(of_one_entry(support), type(constraints.simplex))


def bounds(support: Any) -> tuple[float, float]:
    """Return the least and the greatest that an entry can be."""
    if is_simplex(support):
        return 0.0, 1.0
    support = of_one_entry(support)
    low, high = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
    return float(torch.as_tensor(low).detach().min()), float(torch.as_tensor(high).detach().max())


def described(support: Any) -> str:
    """Say what a support holds, for a message."""
    if is_simplex(support):
        return "rows of probabilities"
    low, high = bounds(support)
    named = {(-math.inf, math.inf): "real numbers", (0.0, math.inf): "positive numbers"}
    return named.get((low, high), f"numbers from {low:g} to {high:g}")
