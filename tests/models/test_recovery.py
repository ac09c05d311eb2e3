"""Fits of data that the models simulated, against what was planted."""

import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference import Training, start_model, train
from dsi_pyro.models import DSIGM, DSIBase, priors
from dsi_pyro.models.occupancy import occupancy, occupancy_by_concentration

SHAPE = {"slots": 12, "latent": 4, "hidden": 32}
SHORT = Training(steps=200, learning_rate=0.01, check_every=50)


def fitted(spec, batch, sizes, settings=SHORT, **start):
    model = start_model(spec, sizes, batch, **start)
    return model, train(model, batch, settings=settings)


def slots_of(model, batch):
    return model.slot_evidence(batch).logits().argmax(-1)


def domain_agreement(model, drawn):
    return adjusted_rand_score(drawn.sites["domain"], model.domain_posterior(drawn.batch).argmax(-1))


def test_base_recovers_planted_slots(planted):
    drawn, sizes = planted(domains=False)
    model, _ = fitted(DSIBase(**SHAPE), drawn.batch, sizes)
    assert adjusted_rand_score(drawn.sites["slot"], slots_of(model, drawn.batch)) > 0.95


def test_gm_recovers_planted_slots_and_domains(planted):
    drawn, sizes = planted(domains=True)
    model, _ = fitted(DSIGM(prior=priors.Mixture(4), **SHAPE), drawn.batch, sizes)
    assert adjusted_rand_score(drawn.sites["slot"], slots_of(model, drawn.batch)) > 0.95
    assert domain_agreement(model, drawn) > 0.9


def test_the_pooled_likelihood_recovers_planted_domains(planted):
    drawn, sizes = planted(domains=True)
    spec = DSIGM(prior=priors.Mixture(4), likelihood="pooled", embedding_weight=1.0, **SHAPE)
    model, _ = fitted(spec, drawn.batch, sizes)
    assert adjusted_rand_score(drawn.sites["slot"], slots_of(model, drawn.batch)) > 0.8
    assert domain_agreement(model, drawn) > 0.8


def test_stick_breaking_merges_twenty_components_down_to_the_planted_four(planted):
    drawn, sizes = planted(domains=True)
    spec = DSIGM(prior=priors.StickBreaking(20), **SHAPE)
    model, history = fitted(spec, drawn.batch, sizes, Training(steps=400, check_every=50))
    found = occupancy(model, drawn.batch)
    assert 4 <= len(found.occupied) <= 6
    assert str(found) == f"{len(found.occupied)} of 20 components each hold at least 1% of the turns"
    assert history.moves
    assert domain_agreement(model, drawn) > 0.8

    before = model.domain_posterior(drawn.batch)
    counts = occupancy_by_concentration(model, drawn.batch, [0.1, 100.0])
    assert 4 <= len(counts[0.1].occupied) <= len(counts[100.0].occupied)
    assert model.domain_posterior(drawn.batch).equal(before)


def test_a_mixture_starts_from_a_fit_with_a_gaussian_prior(planted):
    drawn, sizes = planted(domains=True)
    base, _ = fitted(DSIBase(**SHAPE), drawn.batch, sizes)
    model = start_model(DSIGM(prior=priors.Mixture(4), **SHAPE), sizes, drawn.batch, start=base)
    assert model.slot_evidence(drawn.batch).logits().equal(base.slot_evidence(drawn.batch).logits())
    assert domain_agreement(model, drawn) > 0.8
    with pytest.raises(DSIError, match="has shape"):
        start_model(DSIBase(**SHAPE | {"slots": 5}), sizes, drawn.batch, start=base)


def test_a_seed_takes_its_slot_and_the_values_that_go_with_it(planted):
    drawn, sizes = planted(domains=False)
    spec = DSIBase(seeds=[priors.Seed("day", ["monday", "friday"])], **SHAPE | {"slots": 13})
    model, _ = fitted(spec, drawn.batch, sizes, seed_values=[[21, 22]])  # two of the sixth slot's four values
    in_seed = slots_of(model, drawn.batch) == 0
    assert (in_seed == (drawn.sites["slot"] == 5)).float().mean() > 0.99
    concentration = model.globals()["slot_values"].prior().base_dist.concentration
    assert torch.nonzero(concentration > 1).tolist() == [[0, 21], [0, 22]]
    with pytest.raises(DSIError, match="none of the seed values for 'day'"):
        start_model(spec, sizes, drawn.batch, seed_values=[[]])
    with pytest.raises(DSIError, match="seed_values must hold"):
        start_model(spec, sizes, drawn.batch)


def test_variational_value_probabilities_match_the_conjugate_posterior(planted):
    drawn, sizes = planted(domains=False)
    spec = DSIBase(values=priors.Dirichlet(0.5, mode="variational"), embedding_weight=1.0, **SHAPE)
    model, _ = fitted(spec, drawn.batch, sizes)
    counts = torch.zeros(12, sizes.values)
    counts.index_put_((slots_of(model, drawn.batch), drawn.batch.value), torch.tensor(1.0), accumulate=True)
    exact, used = torch.distributions.Dirichlet(counts + 0.5), counts > 20
    draws = model.sample_globals(500)["slot_values"]
    assert (draws.mean(0) - exact.mean)[used].abs().max() < 0.03
    assert (draws.std(0) / exact.stddev)[used].mean() == pytest.approx(1, abs=0.25)
