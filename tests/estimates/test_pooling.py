"""The grid's posterior is that of the Pyro model."""

import numpy as np
import pyro
import pytest
import torch
from scipy.stats import beta, betabinom, gamma

from dsi_pyro.core.randomness import seeded
from dsi_pyro.estimates import pooling
from dsi_pyro.estimates.model_error import Counts, another_fit, found_shares

QUANTILES = [0.05, 0.5, 0.95]


@pytest.mark.parametrize(
    ("counts", "trials"),
    [([2, 9], [20, 20]), ([0, 0, 0], [30, 10, 5]), ([0, 6, 1], [12, 8, 3]), ([3, 0], [4, 0])],
)
def test_the_draws_agree_with_quadrature_over_the_priors_quantiles(counts, trials, rng):
    counts, trials, nodes = np.array(counts, float), np.array(trials, float), (np.arange(150) + 0.5) / 150
    yes, no = pooling.concentrations(beta.ppf(nodes, 0.5, 0.5)[:, None, None], gamma.ppf(nodes, 2)[:, None])
    weights = betabinom.pmf(counts, trials, yes, no).prod(-1, keepdims=True)
    drawn = pooling.posterior(counts[None], trials, 40_000, rng).draws[:, 0]
    for level in 0.25, 0.5, 0.75:
        below = beta.cdf(np.quantile(drawn, level, axis=0), yes + counts, no + trials - counts)
        assert (weights * below).sum((0, 1)) / weights.sum() == pytest.approx(level, abs=0.012)


def test_the_model_is_the_same_with_the_rates_summed_out():
    trials, counts = torch.full((100_000, 1), 10.0), torch.full((100_000, 1), 3.0)
    at = {"mean": torch.tensor(0.4), "spread": torch.tensor(0.8)}
    traced, chances = pyro.poutine.trace(pyro.poutine.condition(pooling.model, at)), []
    for summed_out in False, True:
        with seeded(0):
            site = traced.get_trace(trials, counts, summed_out=summed_out).nodes["count"]
        chances.append(site["fn"].log_prob(counts).exp().mean().item())
    assert chances[0] == pytest.approx(chances[1], rel=0.01)


def test_one_group_has_jeffreys_interval(rng):
    rates = pooling.posterior(np.array([[3.0]]), np.array([200]), 50_000, rng)
    assert rates.estimate.item() == 3 / 200
    assert np.quantile(rates.draws, QUANTILES) == pytest.approx(beta.ppf(QUANTILES, 3.5, 197.5), rel=0.03)


def test_a_small_group_borrows_from_groups_that_are_alike_and_not_from_ones_that_differ(rng):
    counts = np.array([[300.0] * 8 + [4], [20.0, 900] * 4 + [4]])
    alike, unlike = pooling.posterior(counts, np.array([1000] * 8 + [5]), 4000, rng).estimate[:, -1]
    assert alike == pytest.approx(0.3, abs=0.01) and unlike > 0.7


def test_huge_groups_keep_their_own_intervals(rng):
    counts, trials = np.array([[100_000.0, 120_000, 0]]), np.full(3, 10**6)
    drawn = pooling.posterior(counts, trials, 20_000, rng).draws[:, 0]
    assert drawn.mean(0) == pytest.approx([0.1, 0.12, 0], abs=2e-5)
    assert drawn.std(0)[0] == pytest.approx(0.0003, rel=0.05)


def test_the_interval_reaches_to_where_the_posteriors_draws_lie(rng):
    mode, sizes, none = np.array([[2000.0]]), np.array([10_000.0]), np.empty((0, 1, 1))
    estimate, drawn = found_shares(Counts(mode, mode[None] + 1000, none), sizes, 0.0, 4000, rng)
    assert estimate.item() == 0.2
    assert np.quantile(drawn, [0.05, 0.95]) == pytest.approx([0.195, 0.306], abs=0.003)


def test_what_a_seed_does_to_all_groups_cancels_in_their_contrast(rng):
    drawn = another_fit(np.array([[[0.0, 0.1]], [[0.2, 0.3]], [[0.1, 0.2]]]), 0.01, 20_000, rng)[:, 0]
    assert drawn[:, 1] - drawn[:, 0] == pytest.approx(0.1)
    # The variance is 0.01 with or without the prior, on 2 + 2 degrees of freedom: t = 2.132.
    assert np.quantile(drawn[:, 0], 0.95) == pytest.approx(0.1 + 2.132 * 0.1 * (4 / 3) ** 0.5, rel=0.03)
