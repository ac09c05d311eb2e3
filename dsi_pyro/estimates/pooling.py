"""The posterior of binomial rates in several groups, which a hierarchical model pools.

Each row, such as a slot, has a model of its own. Its groups' rates can be summed out, which leaves two
hyperparameters. Their posterior is computed on a grid, so the draws are independent and need no warm-up.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax
from torch import Tensor

Array = NDArray[np.float64]

SPREAD_EDGES = np.geomspace(0.005, 15, 41)
"""The grid's cells for τ. In effect, its prior is truncated to their range."""
MEAN_EDGES = np.sinh(np.linspace(-3.5, 3.5, 41))
"""The grid's cells for logit μ, in approximate standard deviations from its approximate mean given τ."""
LARGEST_LOGIT = 16.0
"""Beyond it, differences of log-gamma functions lose their precision."""
CELLS_AT_ONCE = 200
"""Rows times groups, which bounds the memory."""


def model(trials: Tensor, counts: Tensor | None = None, *, summed_out: bool = False) -> None:
    """Run the hierarchical beta-binomial model of K rows in G groups.

    Parameters
    ----------
    trials, counts : Tensor, shape (K, G)
    summed_out : bool
        Integrate the site ``rate`` out.
    """
    with pyro.plate("rows", trials.shape[0], dim=-2):
        mean = pyro.sample("mean", dist.Beta(trials.new_tensor(0.5), 0.5))
        # A density of 0 at 0, or two groups, which say little of the spread, would be pooled by the prior.
        spread = pyro.sample("spread", dist.Gamma(trials.new_tensor(2.0), 1.0))
        yes, no = concentrations(mean, spread)
        with pyro.plate("groups", trials.shape[1], dim=-1):
            if summed_out:
                pyro.sample("count", dist.BetaBinomial(yes, no, trials), obs=counts)
            else:
                rate = pyro.sample("rate", dist.Beta(yes, no))
                pyro.sample("count", dist.Binomial(trials, rate), obs=counts)


def concentrations(mean: Any, spread: Any) -> tuple[Any, Any]:
    """Return (α, β) of the Beta with mean μ whose log odds have a variance of about 1/α + 1/β = τ²."""
    return 1 / ((1 - mean) * spread**2), 1 / (mean * spread**2)


class Rates(NamedTuple):
    """The posterior of K rows' rates in G groups.

    Attributes
    ----------
    estimate : ndarray, shape (K, G)
        With one group, the observed rate, or NaN with no trials. With more, the posterior median.
    draws : ndarray, shape (S, K, G)
    weight : ndarray, shape (K, G)
        The posterior mean of n / (n + α + β): how far a group's rate follows its own count.
    """

    estimate: Array
    draws: Array
    weight: Array


def posterior(counts: Array, trials: Array, draws: int, rng: np.random.Generator) -> Rates:
    """Draw the rates behind counts of shape (K, G). One group has nothing to pool, and Jeffreys' prior."""
    trials = np.broadcast_to(trials, counts.shape).astype(float)
    rows, groups = counts.shape
    if groups == 1:
        observed = np.divide(counts, trials, out=np.full(counts.shape, np.nan), where=trials > 0)
        drawn = rng.beta(counts + 0.5, trials - counts + 0.5, (draws, rows, 1))
        return Rates(observed, drawn, np.ones(counts.shape))
    step = max(1, CELLS_AT_ONCE // groups)
    parts = [
        _hyperparameters(counts[k : k + step], trials[k : k + step], draws, rng) for k in range(0, rows, step)
    ]
    yes, no = concentrations(*np.concatenate(parts, axis=-1)[..., None])
    drawn = rng.beta(yes + counts, no + trials - counts)
    return Rates(np.median(drawn, axis=0), drawn, (trials / (trials + yes + no)).mean(0))


def _hyperparameters(counts: Array, trials: Array, draws: int, rng: np.random.Generator) -> Array:
    """Draw μ and τ, shape (2, S, K): a cell of the grid by its probability, then a point within it."""
    log_edges = np.log(SPREAD_EDGES)
    spread = np.exp((log_edges[1:] + log_edges[:-1]) / 2)[:, None]
    centre, scale = _approximate_mean(counts, trials, spread)
    edges = (centre + scale * MEAN_EDGES[:, None, None]).clip(-LARGEST_LOGIT, LARGEST_LOGIT)
    widths, mean = np.diff(edges, axis=0), expit((edges[1:] + edges[:-1]) / 2)  # each (M, T, K)
    # The cells are measured in logit μ and log τ, so the density takes their Jacobian.
    mass = (
        softmax(_log_joint(counts, trials, mean, spread), axis=(0, 1)) * mean * (1 - mean) * spread * widths
    )
    drawn = np.empty((2, draws, len(counts)))
    for k in range(len(counts)):
        own = mass[..., k]
        m, t = np.unravel_index(rng.choice(own.size, draws, p=own.ravel() / own.sum()), own.shape)
        drawn[0, :, k] = expit(rng.uniform(edges[m, t, k], edges[m + 1, t, k]))
        drawn[1, :, k] = np.exp(rng.uniform(log_edges[t], log_edges[t + 1]))
    return drawn


def _approximate_mean(counts: Array, trials: Array, spread: Array) -> tuple[Array, Array]:
    """Return about the mean and standard deviation of logit μ, shape (T, K). They only place the grid."""
    overall = (counts.sum(-1) + 0.5) / (trials.sum(-1) + 1)
    correlation = 1 / (1 + np.add(*concentrations(overall, spread)))
    design_effect = 1 + (trials - 1).clip(min=0) * correlation[..., None]
    effective = (trials / design_effect).sum(-1) + 1
    mean = ((counts / design_effect).sum(-1) + 0.5) / effective
    return logit(mean), (effective * mean * (1 - mean)) ** -0.5


def _log_joint(counts: Array, trials: Array, mean: Array, spread: Array) -> Array:
    """Return log p(μ, τ, counts) under `model`, for μ of shape (M, T, K) and τ of shape (T, 1)."""
    at = {"mean": torch.tensor(mean[..., None]), "spread": torch.tensor(spread[..., None])}
    traced = pyro.poutine.trace(pyro.poutine.condition(model, at))
    with pyro.poutine.block(), pyro.validation_enabled(False):  # a count may be an average over folds
        sites: Any = traced.get_trace(torch.tensor(trials), torch.tensor(counts), summed_out=True).nodes
        terms = [sites[name]["fn"].log_prob(sites[name]["value"]).sum(-1) for name in (*at, "count")]
    return (terms[0] + terms[1] + terms[2]).numpy()
