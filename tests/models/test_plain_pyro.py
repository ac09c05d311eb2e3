"""The model and the guide as plain Pyro callables."""

import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, RenyiELBO, Trace_ELBO, TraceMeanField_ELBO

from dsi_pyro.inference import elbo_terms
from dsi_pyro.models import DSIGM, DSIBase, priors

SMALL = {"slots": 3, "latent": 2, "hidden": 4}
BAYESIAN = DSIGM(
    prior=priors.StickBreaking(3),
    values=priors.Dirichlet(1.0, mode="variational"),
    means=priors.Normal(mode="variational"),
    **SMALL,
)
SPECS = {"base": DSIBase(**SMALL), "bayesian": BAYESIAN, "pooled": DSIGM(likelihood="pooled", **SMALL)}


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.parametrize(
    "elbo",
    [
        TraceMeanField_ELBO,
        lambda: Trace_ELBO(2, vectorize_particles=True),
        lambda: RenyiELBO(num_particles=2),
    ],
    ids=["mean-field", "vectorised", "renyi"],
)
def test_a_loop_of_ones_own_raises_the_elbo(tiny, name, elbo):
    batch, sizes = tiny
    model = SPECS[name].build(sizes)
    before = elbo_terms(model, batch)["elbo"]
    svi = SVI(model.model, model.guide, pyro.optim.ClippedAdam({"lr": 0.05}), elbo())
    for _ in range(20):
        svi.step(batch)
    assert elbo_terms(model, batch)["elbo"] > before + 0.5


def test_vectorised_particles_have_the_density_of_single_ones(tiny):
    batch, sizes = tiny
    model = BAYESIAN.build(sizes)
    with pyro.plate("particles", 2, dim=-2):
        drawn = poutine.trace(model.guide).get_trace(batch)
        together = poutine.trace(poutine.replay(model.model, drawn)).get_trace(batch).log_prob_sum()
    apart = 0
    for particle in range(2):
        values = {name: drawn.nodes[name]["value"][particle, 0] for name in model.globals()}
        values["z"] = drawn.nodes["z"]["value"][particle]
        apart += poutine.trace(poutine.condition(model.model, values)).get_trace(batch).log_prob_sum()
    torch.testing.assert_close(together, apart)


def test_a_second_model_neither_takes_nor_changes_the_firsts_weights(tiny):
    batch, sizes = tiny
    first, second = (DSIBase(**SMALL).build(sizes) for _ in range(2))
    SVI(first.model, first.guide, pyro.optim.Adam({}), Trace_ELBO()).step(batch)
    kept, start = (model.slot_logits.weight.clone() for model in (first, second))
    SVI(second.model, second.guide, pyro.optim.Adam({}), Trace_ELBO()).step(batch)
    assert first.slot_logits.weight.equal(kept)
    assert 0 < (second.slot_logits.weight - start).abs().max() < 0.002


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_draws_from_the_prior_and_the_posterior(tiny, name, parallel):
    batch, sizes = tiny
    model = SPECS[name].build(sizes)
    prior = Predictive(model.model, num_samples=7, parallel=parallel)(batch.unobserved())
    posterior = Predictive(
        lambda batch: model.model(batch.unobserved()), guide=model.guide, num_samples=7, parallel=parallel
    )(batch)
    for drawn in (prior, posterior):
        assert (drawn["z"].shape, drawn["value"].shape, drawn["embedding"].shape) == (
            (7, 4, 2),
            (7, 5),
            (7, 5, 2),
        )
        assert not drawn["embedding"][0].equal(drawn["embedding"][1])


def test_conditioning_on_a_global_steers_the_simulation(tiny):
    batch, sizes = tiny
    model = DSIGM(**SMALL).build(sizes)
    steered = poutine.condition(model.model, {"slot_values": torch.eye(4)[[2, 2, 2]]})
    assert poutine.trace(steered).get_trace(batch.unobserved()).nodes["value"]["value"].tolist() == [2] * 5


def test_the_rendered_graph_has_the_storys_arrows(tiny):
    batch, sizes = tiny
    graph = pyro.render_model(
        DSIGM(prior=priors.Mixture(2), **SMALL).build(sizes).model, model_args=(batch,)
    ).source
    for arrow in ("domain_weights -> z", "z -> value", "slot_values -> value", "slot_mean -> embedding"):
        assert arrow in graph
    assert "slot_mean -> value" not in graph


def test_posterior_draws_vary_and_leave_the_mode_alone(tiny):
    batch, sizes = tiny
    model = BAYESIAN.build(sizes)
    mode = model.slot_evidence(batch)
    with model.drawn_globals():
        first, second = model.sample_evidence(batch).terms, model.sample_evidence(batch).terms
    assert first["value"].equal(second["value"])
    assert not first["value"].equal(mode.terms["value"])
    assert not first["weight"].equal(second["weight"])
    assert model.slot_evidence(batch).logits().equal(mode.logits())
