"""The models' densities, against calculations that share none of their code."""

import math
from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import Trace_ELBO, TraceEnum_ELBO, TraceMeanField_ELBO
from scipy import integrate, special, stats

from dsi_pyro.inference import elbo_terms
from dsi_pyro.inference.elbo import site_terms
from dsi_pyro.models import DSIGM, Batch, DSIBase, Tempered, priors, seeded

SMALL = {"slots": 3, "latent": 2, "hidden": 4}


def scrambled(spec, sizes):
    model = spec.build(sizes)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.4 * torch.randn_like(parameter))
    return model


def array(tensor):
    return tensor.detach().double().numpy()


def hand_elbo(model, batch, z, power=1.0):
    """The ELBO of DSI-GM with point estimates at one z, in NumPy. Each point's density is that of its log."""
    at = {name: array(site.value) for name, site in model.globals().items()}
    theta, mu, sigma = at["slot_values"], at["slot_mean"], at["slot_scale"]
    w, m, s = at["domain_weights"], at["domain_mean"], at["domain_scale"]
    total = sum(stats.dirichlet([0.5] * 4).logpdf(row / row.sum()) + np.log(row).sum() for row in theta)
    total += stats.dirichlet([1, 1]).logpdf(w / w.sum()) + np.log(w).sum()
    total += stats.norm(0, 1).logpdf(mu).sum() + stats.norm(-2, 1).logpdf(np.log(sigma)).sum()
    total += stats.norm(0, 3).logpdf(m).sum() + stats.norm(0, 1).logpdf(np.log(s)).sum()
    guide = model.latent_posterior(batch)
    total -= stats.norm(array(guide.mean), array(guide.stddev)).logpdf(z).sum()
    for turn in z:
        total += math.log(w @ stats.norm(m, np.hypot(s, 0.37)).pdf(turn).prod(1))
    pi = special.softmax(z @ array(model.slot_logits.weight).T + array(model.slot_logits.bias), axis=1)
    for turn, value, x in zip(batch.candidate_turn, batch.value, array(batch.embedding), strict=True):
        gaussian = stats.norm(mu, np.hypot(sigma, 0.02)).pdf(x) ** [
            power**2,
            power,
        ]  # the span is the first half
        total += math.log((pi[turn] * theta[:, value] * gaussian.prod(1)).sum())
    return total


@pytest.mark.parametrize("elbo", [Trace_ELBO, TraceMeanField_ELBO])
@pytest.mark.parametrize("power", [1.0, 0.1])
def test_the_elbo_equals_a_hand_calculation(tiny, elbo, power):
    batch, sizes = tiny
    spec = DSIGM(prior=priors.Mixture(2), values=priors.Dirichlet(0.5), shared_scale=False, **SMALL)
    model = scrambled(spec, sizes)
    with seeded(1):
        z = poutine.trace(model.guide).get_trace(batch).nodes["z"]["value"]
    with seeded(1), Tempered({"embedding": power}):
        loss = elbo().loss(model.model, model.guide, batch)
    assert -loss == pytest.approx(hand_elbo(model, batch, array(z), power), rel=1e-5)


def test_summing_out_equals_pyros_enumeration(tiny):
    _, sizes = tiny
    model = scrambled(DSIGM(prior=priors.Mixture(2), **SMALL), sizes)
    value, x, z = torch.randint(4, (2, 5)), 0.3 * torch.randn(2, 5, 2), torch.randn(5, 2)
    theta, mu, variance = model.likelihood.decoders()
    mixture = model.prior.distribution()

    def enumerated():
        with pyro.plate("turns", 5, dim=-1):
            d = pyro.sample(
                "d", dist.Categorical(logits=mixture.log_weights), infer={"enumerate": "parallel"}
            )
            pyro.sample("z", dist.Normal(mixture.means[d], mixture.variances[d].sqrt()).to_event(1), obs=z)
            with pyro.plate("candidates", 2, dim=-2):
                k = pyro.sample(
                    "k", dist.Categorical(logits=model.slot_logits(z)), infer={"enumerate": "parallel"}
                )
                pyro.sample("value", dist.Categorical(theta[k]), obs=value)
                pyro.sample("embedding", dist.Normal(mu[k], variance[0].sqrt()).to_event(1), obs=x)

    turns = torch.arange(5)
    batch = Batch(5, 5, turns, turns.repeat_interleave(2), value.T.flatten(), x.transpose(0, 1).flatten(0, 1))
    held = {name: site.value for name, site in model.globals().items()}
    trace = poutine.trace(poutine.condition(model.model, held | {"z": z})).get_trace(batch)
    ours = trace.log_prob_sum(lambda name, _: name not in held).item()
    assert ours == pytest.approx(
        -TraceEnum_ELBO(max_plate_nesting=2).loss(enumerated, lambda: None), rel=1e-5
    )


@pytest.mark.parametrize("likelihood", ["marginal", "pooled"])
@pytest.mark.parametrize("kind", [DSIBase, DSIGM])
def test_mini_batch_elbos_average_to_the_full_one(tiny, kind, likelihood):
    batch, sizes = tiny
    model = scrambled(kind(likelihood=likelihood, **SMALL), sizes)
    z = torch.randn(batch.turns, 2)

    def elbo(part, rows):
        drawn = poutine.Trace()
        drawn.add_node("z", type="sample", value=z[rows], is_observed=False, infer={})
        return -Trace_ELBO().loss(model.model, poutine.replay(model.guide, drawn), part)

    parts = [elbo(batch.select(torch.tensor([n])), batch.turn_dialogue == n) for n in range(3)]
    assert np.mean(parts) == pytest.approx(elbo(batch, slice(None)), rel=1e-5)


def test_warm_up_touches_only_z(tiny):
    batch, sizes = tiny
    model = scrambled(DSIGM(**SMALL), sizes)
    with seeded(1):
        plain = site_terms(model, batch)
    with seeded(1), Tempered({"z": 0.25}):
        warming = site_terms(model, batch)
    assert warming == pytest.approx(plain | {"z": 0.25 * plain["z"]}, rel=1e-5)


def test_the_reported_terms_add_up_to_pyros_elbo(tiny):
    batch, sizes = tiny
    model = scrambled(DSIGM(**SMALL), sizes)
    with seeded(0):
        loss = Trace_ELBO().loss(model.model, model.guide, batch)
    assert elbo_terms(model, batch)["elbo"] * batch.turns == pytest.approx(-loss, rel=1e-5)


@pytest.mark.parametrize(("discount_span", "powers"), [(True, [0.09, 0.3]), (False, [0.3, 0.3])])
def test_the_evidence_is_the_exact_slot_posterior(tiny, discount_span, powers):
    batch, sizes = tiny
    model = scrambled(DSIBase(shared_scale=False, discount_span=discount_span, **SMALL), sizes)
    theta, mu, variance = model.likelihood.decoders()
    gaussian = dist.Normal(mu, variance.sqrt()).log_prob(batch.embedding[:, None])
    weight = model.slot_logits(model.latent_posterior(batch).mean).log_softmax(-1)[batch.candidate_turn]
    evidence = model.slot_evidence(batch)
    assert list(evidence.terms) == ["weight", "value", "mean", "variance"]
    categorical = weight + theta.T[batch.value].log()
    torch.testing.assert_close(
        sum(evidence.terms.values()), categorical + gaussian.sum(-1), atol=1e-3, rtol=1e-4
    )
    torch.testing.assert_close(
        evidence.logits(), categorical + gaussian @ torch.tensor(powers), atol=1e-3, rtol=1e-4
    )


@pytest.mark.parametrize("likelihood", ["marginal", "pooled"])
def test_the_importance_sampled_likelihood_equals_quadrature(tiny, likelihood):
    batch, sizes = tiny
    model = DSIBase(slots=3, latent=1, likelihood=likelihood).build(sizes)
    with torch.no_grad():
        model.slot_logits.weight.copy_(torch.tensor([[2.0], [0.0], [-2.0]]))
        for parameter in model.likelihood.parameters():
            parameter.add_(0.5 * torch.randn_like(parameter))
    last = batch.select(torch.tensor([2])).as_corpus()
    held = {name: site.value for name, site in model.globals().items()}

    def log_joint(z):
        trace = poutine.trace(poutine.condition(model.model, held | {"z": torch.tensor([[z]])})).get_trace(
            last
        )
        return trace.log_prob_sum(lambda name, _: name not in held).item()

    grid = np.linspace(-6, 6, 61)
    exact = math.log(integrate.trapezoid(np.exp([log_joint(float(z)) for z in grid]), grid))
    estimate = model.log_likelihood(batch, samples=3000)
    assert estimate[2].item() == pytest.approx(exact, abs=0.05)
    assert estimate[1].item() == pytest.approx(0, abs=1e-5)  # no candidates, so nothing to explain


def test_simulated_values_follow_the_density(tiny):
    _, sizes = tiny
    model = scrambled(DSIBase(**SMALL), sizes)
    counts = Batch(1, 1, torch.tensor([0]), torch.zeros(20_000, dtype=torch.long))
    drawn = model.simulate(counts)
    theta, mu, _ = model.likelihood.decoders()
    pi = model.log_slot_weights(drawn.sites["z"])[0].exp()
    close = {"atol": 0.015, "rtol": 0}
    torch.testing.assert_close(drawn.sites["slot"].bincount(minlength=3) / 20_000, pi, **close)
    torch.testing.assert_close(drawn.batch.value.bincount(minlength=4) / 20_000, pi @ theta, **close)
    torch.testing.assert_close(drawn.batch.embedding.mean(0), pi @ mu, **close)


@pytest.mark.parametrize("likelihood", ["marginal", "pooled"])
def test_read_outs_repeat_and_ignore_the_rest_of_the_batch(tiny, likelihood):
    batch, sizes = tiny
    model = scrambled(DSIGM(likelihood=likelihood, **SMALL), sizes).train()
    together, alone = model.slot_evidence(batch), model.slot_evidence(batch.select(torch.tensor([2])))
    torch.testing.assert_close(alone.logits(), together.logits()[3:])
    assert alone.domain.tolist() == together.domain[3:].tolist()
    assert model.log_likelihood(batch).equal(model.log_likelihood(batch))
    assert model.training
    assert not pyro.get_param_store().keys()


@pytest.mark.parametrize("likelihood", ["marginal", "pooled"])
@pytest.mark.parametrize("turns", [0, 1])
def test_a_dialogue_with_no_candidates_or_no_turns(tiny, turns, likelihood):
    batch, sizes = tiny
    empty = batch.select(torch.tensor([1]))
    empty = replace(empty, turn_dialogue=empty.turn_dialogue[:turns])
    model = DSIGM(likelihood=likelihood, **SMALL).build(sizes).train()
    assert math.isfinite(Trace_ELBO().loss(model.model, model.guide, empty))
    assert model.slot_evidence(empty).logits().shape == model.sample_evidence(empty).logits().shape == (0, 3)
    assert model.domain_posterior(empty).shape == (turns, model.prior.components)
    assert model.log_likelihood(empty).tolist() == pytest.approx([0], abs=1e-5)
    assert model.simulate(empty).batch.value.shape == (0,)
