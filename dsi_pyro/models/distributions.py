"""Distributions that sum out a slot or a domain, by matrix products.

Leading dimensions broadcast, so that vectorised particles and parallel prediction work.
"""

from __future__ import annotations

import math
from copy import copy
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from pyro.ops.indexing import Vindex
from torch import Size, Tensor
from torch.distributions import register_kl

NO_SHAPE = Size()


def gaussian_terms(x: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Score points under K diagonal Gaussians, with no array of shape (C, K, E).

    Parameters
    ----------
    x : Tensor, shape (C, E)
    mean : Tensor, shape (K, E)
    variance : Tensor, shape (K, E) or (1, E)

    Returns
    -------
    distance : Tensor, shape (C, K)
        -½ Σ (x - mean)² / variance.
    volume : Tensor, shape (K,) or (1,)
        -½ Σ log(2π variance). The two add up to the log density.
    """
    natural_mean = mean / variance
    distance = torch.einsum("...e,...ke->...k", x, natural_mean) - 0.5 * (mean * natural_mean).sum(-1)
    distance = distance + torch.einsum("...e,...ke->...k", x.square(), -0.5 / variance)
    return distance, -0.5 * (2 * math.pi * variance).log().sum(-1)


def embedding_powers(weight: float, like: Tensor, span: int) -> Tensor:
    """Return each dimension's training weight, shape (E,), for `like` of shape (..., E).

    The first `span` dimensions have the square of `weight`.
    """
    powers = like.new_full(like.shape[-1:], weight)
    powers[:span] *= weight
    return powers


def powered_gaussians(x: Tensor, mean: Tensor, variance: Tensor, powers: Tensor) -> Tensor:
    """Return the log densities of `gaussian_terms`, shape (C, K), with a power on each dimension, (E,)."""
    distance, _ = gaussian_terms(x, mean, variance / powers)
    return distance - 0.5 * (2 * math.pi * variance).log() @ powers


def from_logs(log_probs: Tensor) -> Tensor:
    """Return probabilities that remember their logarithms, which spares `logs` a pass over a large table."""
    probs = log_probs.exp()
    vars(probs)["exact_log"] = log_probs
    return probs


def logs(probs: Tensor) -> Tensor:
    """Return the logarithms of probabilities. A probability that has underflowed stays finite."""
    known = getattr(probs, "exact_log", None)
    return probs.clamp(min=torch.finfo(probs.dtype).tiny).log() if known is None else known


def normalized(log_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log of the total, shape (...), and the log shares, for log weights of shape (..., K).

    It gives `logsumexp` by way of `log_softmax`, which is several times faster when most terms underflow.
    """
    log_shares, largest = log_weights.log_softmax(-1), log_weights.detach().max(-1, keepdim=True).indices
    return (log_weights.gather(-1, largest) - log_shares.gather(-1, largest)).squeeze(-1), log_shares


def value_log_probs(log_table: Tensor, value: Tensor) -> Tensor:
    """Look up values, shape (C,), in a table of log probabilities, shape (K, V). Returns shape (C, K)."""
    if log_table.dim() == 2 and value.dim() == 1:
        # Columns are slow to gather, so each is taken once. Unlike indexing's, this gradient repeats exactly.
        used, index = value.unique(return_inverse=True)
        return log_table.index_select(1, used).T.contiguous().index_select(0, index)
    return Vindex(log_table.transpose(-1, -2))[..., value, :]


class GaussianMixture(dist.TorchDistribution):
    """k ~ Categorical(exp(log_weights)), x ~ Normal(mean[k], diag variance[k]), with k summed out.

    Parameters
    ----------
    log_weights : Tensor, shape (..., K)
        Normalised.
    mean : Tensor, shape (K, E)
    variance : Tensor, shape (K, E) or (1, E)
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, log_weights: Tensor, mean: Tensor, variance: Tensor) -> None:
        self.log_weights, self.means, self.variances = log_weights, mean, variance
        batch_shape = torch.broadcast_shapes(log_weights.shape[:-1], mean.shape[:-2], variance.shape[:-2])
        super().__init__(batch_shape, mean.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> GaussianMixture:
        """Broadcast the weights alone."""
        wider = copy(self)
        GaussianMixture.__init__(wider, self.log_weights.expand(*batch_shape, -1), self.means, self.variances)
        return wider

    def log_joint(self, x: Tensor) -> Tensor:
        """Return log p(k, x), shape (..., K)."""
        distance, volume = gaussian_terms(x, self.means, self.variances)
        return self.log_weights + (distance + volume)

    def log_prob(self, value: Tensor) -> Tensor:
        """Return log p(x)."""
        return normalized(self.log_joint(value))[0]

    def responsibilities(self, x: Tensor) -> Tensor:
        """Return p(k | x), shape (..., K)."""
        return self.log_joint(x).softmax(-1)

    @torch.no_grad()
    def sample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Draw a component, then a point from it."""
        k = dist.Categorical(logits=self.log_weights.expand(*self.batch_shape, -1)).sample(sample_shape)
        mean, variance = torch.broadcast_tensors(self.means, self.variances)
        return dist.Normal(Vindex(mean)[..., k, :], Vindex(variance)[..., k, :].sqrt()).sample()


class EmbeddingMixture(GaussianMixture):
    """A Gaussian mixture whose training weight acts inside the sum, and so softens the slot posterior.

    Parameters
    ----------
    log_weights, mean, variance
        See `GaussianMixture`.
    power : float
        The training weight on the Gaussians. The density is normalised only when it is 1.
    span : int
        So many leading dimensions have its square.
    """

    def __init__(
        self, log_weights: Tensor, mean: Tensor, variance: Tensor, power: float = 1.0, span: int = 0
    ) -> None:
        super().__init__(log_weights, mean, variance)
        self.power, self.span = power, span

    def tempered(self, weight: float) -> EmbeddingMixture:
        """Return this mixture with each Gaussian raised to a power."""
        return EmbeddingMixture(self.log_weights, self.means, self.variances, self.power * weight, self.span)

    def log_joint(self, x: Tensor) -> Tensor:
        """Return log p(k, x) under the training weight, shape (..., K)."""
        powers = embedding_powers(self.power, x, self.span)
        return self.log_weights + powered_gaussians(x, self.means, self.variances, powers)


class CategoricalMixture(dist.TorchDistribution):
    """k ~ Categorical(exp(log_weights)), value ~ Categorical(table[k]), with k summed out.

    Parameters
    ----------
    log_weights : Tensor, shape (..., K)
        Normalised.
    table : Tensor, shape (K, V)
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.nonnegative_integer

    def __init__(self, log_weights: Tensor, table: Tensor) -> None:
        self.log_weights, self.table = log_weights, table
        self._scored: tuple[Tensor, Tensor, Tensor] | None = None
        super().__init__(
            torch.broadcast_shapes(log_weights.shape[:-1], table.shape[:-2]), validate_args=False
        )

    def log_prob(self, value: Tensor) -> Tensor:
        """Return log p(value)."""
        return self._score(value)[0]

    def log_posterior(self, value: Tensor) -> Tensor:
        """Return log p(k | value), shape (..., K)."""
        return self._score(value)[1]

    @torch.no_grad()
    def sample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Draw a component, then a value from it."""
        k = dist.Categorical(logits=self.log_weights.expand(*self.batch_shape, -1)).sample(sample_shape)
        if self.table.dim() > 2:
            return dist.Categorical(probs=Vindex(self.table)[..., k, :], validate_args=False).sample()
        # Row k's distribution function is laid on (k, k + 1], which saves copying a row for each draw.
        totals = self.table.double().cumsum(-1)
        edges = totals / totals[:, -1:] + torch.arange(len(totals)).unsqueeze(-1)
        point = k + 1 - torch.rand(k.shape, dtype=edges.dtype)
        return torch.searchsorted(edges.flatten(), point) % totals.shape[-1]

    def _score(self, value: Tensor) -> tuple[Tensor, Tensor]:
        # A model asks for both the marginal and the posterior of the same values.
        if self._scored is None or self._scored[0] is not value:
            joint = self.log_weights + value_log_probs(logs(self.table), value)
            self._scored = value, *normalized(joint)
        return self._scored[1:]


class TableDirichlet(dist.Dirichlet):
    """A Dirichlet that is quick on a large table whose rows share their concentration."""

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        # torch can't validate a table with no rows, as a model with no slots has.
        super().__init__(concentration, validate_args if concentration.numel() else False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> TableDirichlet:
        """Return it with this batch shape. torch requires this of a subclass with its own constructor."""
        return super().expand(batch_shape, self._get_checked_instance(TableDirichlet, _instance))

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log density of each row."""
        rows = tuple(slice(None) if stride else slice(1) for stride in self.concentration.stride()[:-1])
        concentration = self.concentration[rows]
        normalizer = concentration.sum(-1).lgamma() - concentration.lgamma().sum(-1)
        if concentration.shape[:-1].numel() == 1 and concentration.dim() <= value.dim():
            return logs(value) @ (concentration.flatten() - 1) + normalizer
        return ((concentration - 1) * logs(value)).sum(-1) + normalizer


class PointMass(dist.Delta):
    """A Delta whose `log_density`, a log Jacobian, also counts under `TraceMeanField_ELBO`."""

    def log_prob(self, x: Tensor) -> Tensor:
        """Return `log_density` at the point, and minus infinity elsewhere."""
        return self.log_density if x is self.v else super().log_prob(x)

    def rsample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Return the point."""
        return super().rsample(sample_shape) if sample_shape else self.v


@register_kl(PointMass, dist.Distribution)
def _kl_from_point(q: PointMass, p: Any) -> Tensor:
    return q.log_density - p.log_prob(q.v)
