"""Spreads and transitions are what the data say, and not the start or the prior."""

from dataclasses import dataclass

import pyro.distributions as dist
import pytest
import torch

from dsi_pyro.inference import Training, start_model, train
from dsi_pyro.models import Batch, DSIBase, Sizes, priors, seeded

TURNS = 400


@dataclass(frozen=True)
class WithSpares(priors.Prior):
    def sites(self, latent):
        return [
            priors.Normal(0.0, 3.0, mode="variational").site("untouched", (4,)),
            priors.Distribution("Laplace", loc=5, scale=3).site("untouched_too", (40,)),
            priors.LogNormal(0.0, 1.0, mode="variational").site("width", (1,)),
        ]

    def distribution(self, latent, values):
        return dist.Normal(0.0, values["width"]).to_event(1)


@pytest.fixture(scope="module")
def draws():
    with seeded(0):
        turns, slot = torch.arange(TURNS), torch.arange(TURNS) % 2
        value = 2 * slot + (torch.rand(TURNS) < 0.3)
        batch = Batch(TURNS, TURNS, turns, turns, value, 3 * slot[:, None] + 0.2 * torch.randn(TURNS, 3))
        spec = DSIBase(
            prior=WithSpares(),
            slots=2,
            latent=1,
            values=priors.Dirichlet(0.1, mode="variational"),
            means=priors.Normal(mode="variational"),
            scales=dist.HalfNormal(1.0),
        )
        model = start_model(spec, Sizes(values=4, embedding=3), batch)
        train(model, batch, settings=Training(steps=5))
        return model.sample_globals(4000)


def test_a_site_that_no_data_touch_has_its_priors_spread(draws):
    assert draws["untouched"].std(0).tolist() == pytest.approx([3] * 4, rel=0.05)
    # The Gaussian that is nearest to Laplace(b) has a standard deviation of b √(π / 2).
    assert draws["untouched_too"].std(0).mean().item() == pytest.approx(3 * 1.2533, rel=0.05)
    assert draws["untouched_too"].mean().item() == pytest.approx(5, abs=0.2)


def test_the_others_have_the_spread_of_their_data_with_no_training_weight(draws):
    each = TURNS / 2
    assert draws["slot_mean"].std(0).mean().item() == pytest.approx(0.2 / each**0.5, rel=0.1)
    assert draws["slot_scale"].log().std(0).mean().item() == pytest.approx((2 * TURNS) ** -0.5, rel=0.15)
    assert draws["slot_values"].std(0).max().item() == pytest.approx((0.21 / each) ** 0.5, rel=0.1)
    assert draws["width"].log().std().item() == pytest.approx((2 * TURNS) ** -0.5, rel=0.3)


def test_the_chance_of_staying_is_that_of_the_fits_own_path(either_fit):
    model, batch = either_fit.model, either_fit.features.training
    path, continues = model.domain_posterior(batch).argmax(-1), batch.positions() > 0
    before, after = path.roll(1)[continues], path[continues]
    stay = model.transition_matrix().diag()[before].mean().item()
    assert stay == pytest.approx((before == after).float().mean().item(), abs=0.03)
