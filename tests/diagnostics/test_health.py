from copy import deepcopy
from dataclasses import replace

import pyro
import pytest
import torch
from pyro.infer import SVI, TraceMeanField_ELBO

import dsi_pyro as dsi
from dsi_pyro import priors
from dsi_pyro.diagnostics import PredictiveCheck, health
from dsi_pyro.features.dataset import Part
from dsi_pyro.inference import History, start_model, train
from dsi_pyro.models import Tempered, seeded

pytestmark = pytest.mark.usefixtures("few_simulations")


def refit(fit, spec=None, *, resume=True, **settings):
    """Train another model, and skip inducing its slots."""
    features = fit.features
    start = fit.model if resume else None
    model = start_model(spec or fit.model.spec, features.sizes, features.training, start=start)
    history = train(model, features.training, features.stopping, dsi.Training(**settings))
    return replace(fit, model=model, history=history)


def kinds(fit):
    """Return the kinds of fault but misfit, which has a test of its own."""
    return {finding.kind for finding in dsi.diagnose(fit).findings} - {"misfit"}


def test_well_trained_fits(hmm_fit, base_fit, gm_fit):
    four = replace(gm_fit.model.spec, prior=priors.Mixture(4))
    for fit in (hmm_fit, base_fit, refit(gm_fit, four, steps=30, check_every=10, learning_rate=0.001)):
        diagnosis = dsi.diagnose(fit)
        assert {finding.kind for finding in diagnosis.findings} <= {"misfit"}, diagnosis
        assert len(diagnosis.passed) >= 2


def test_a_fit_that_reproduces_no_statistic_has_a_misfit(gm_fit, monkeypatch):
    table = dsi.predictive_check(gm_fit, draws=2, dialogues=20).table().assign(misfit=True)
    table["median"] = 1.5 * table.observed + 0.1
    monkeypatch.setattr(PredictiveCheck, "table", lambda _: table)
    diagnosis = dsi.diagnose(gm_fit, gm_fit.features.select(range(20)))
    (finding,) = (found for found in diagnosis.findings if found.kind == "misfit")
    assert "8 of 8 statistics" in finding.message
    assert any(limit.startswith("Turns are drawn independently") for limit in diagnosis.limits)


def test_limits_are_found_in_real_dialogues_and_not_in_the_models_own(hmm_fit, features, monkeypatch):
    monkeypatch.setattr(health, "SIMULATIONS", 20)
    real = features.select(range(100))
    count, *limits = dsi.diagnose(hmm_fit, real).limits
    misfits = dsi.predictive_check(hmm_fit, real, draws=20).table().misfit.sum()
    assert count.startswith(f"{misfits} of 8 statistics")
    assert any("embedding spread within a value" in limit for limit in limits)
    with seeded(1):
        simulated = real.whole._replace(batch=hmm_fit.model.simulate(real.batch).batch)
    diagnosis = dsi.diagnose(hmm_fit, replace(real, parts=[Part.held(simulated)]))
    assert diagnosis.healthy, diagnosis
    assert str(diagnosis).startswith("No fault found.")


@pytest.mark.parametrize(("copies", "listed"), [(range(6), "0, 1, 2, 3"), ((1, 3), "1, 3 take")])
def test_identical_components(gm_fit, copies, listed):
    """The last two components are spare, since the sample has four topics, and may count as dead."""
    fit, copies = replace(gm_fit, model=deepcopy(gm_fit.model)), list(copies)
    for name in "domain_mean", "domain_scale":
        loc = fit.model.globals()[name].loc.data
        loc[copies] = loc[copies[0]] + 1e-3 * torch.linspace(-1, 1, len(copies))[:, None]
    (finding,) = (found for found in dsi.diagnose(fit).findings if found.kind == "identical")
    assert f"domains {listed}" in finding.message


def test_identical_domains_of_a_chain(hmm_fit):
    fit = replace(hmm_fit, model=deepcopy(hmm_fit.model))
    for name in "domain_words", "slot_weights", "reply_slot_weights":
        loc = fit.model.globals()[name].loc.data
        loc[2] = loc[0]
    assert "identical" in kinds(fit)


def test_z_collapses_under_too_heavy_a_kl_term(features, base_fit):
    fit, batch = replace(base_fit, model=deepcopy(base_fit.model)), features.select(range(30)).batch
    svi = SVI(fit.model.model, fit.model.guide, pyro.optim.Adam({"lr": 0.003}), TraceMeanField_ELBO())
    with seeded(0), pyro.get_param_store().scope(), Tempered({"z": 50}):
        for _ in range(60):
            svi.step(batch)
    assert "collapse" in kinds(fit)
    assert "Posterior collapse" in str(dsi.diagnose(fit))


@pytest.mark.parametrize(
    ("weights", "expected"), [((1,) * 5 + (1e-30,), {"dead"}), ((1,) + (1e-30,) * 5, {"dead", "dominant"})]
)
def test_dead_and_dominant_components(gm_fit, weights, expected):
    prior = priors.Mixture(6, weights=priors.Dirichlet(mode="fixed", value=weights))
    fit = refit(gm_fit, replace(gm_fit.model.spec, prior=prior), steps=2)
    assert kinds(fit) & {"dead", "dominant"} == expected


def test_a_truncation_that_is_too_low(gm_fit):
    assert "truncation" in kinds(
        refit(gm_fit, replace(gm_fit.model.spec, prior=priors.StickBreaking(2)), steps=2)
    )


def test_training_that_stops_too_soon_or_goes_downhill(base_fit):
    astray = replace(base_fit, model=deepcopy(base_fit.model))
    means = astray.model.globals()["slot_mean"]
    means.start_at(means.value.detach() + 0.1)
    short = refit(astray, steps=15, check_every=5, learning_rate=0.003)
    assert "convergence" in kinds(short)
    assert "Training(steps=45)" in " ".join(str(dsi.diagnose(short)).split())
    assert "divergence" in kinds(refit(base_fit, steps=4, learning_rate=0.2))
    assert kinds(replace(base_fit, history=replace(base_fit.history, stopped="interrupted"))) == {
        "convergence"
    }


def test_a_fit_that_keeps_no_slot(base_fit):
    assert kinds(base_fit.reviewed(dict.fromkeys(base_fit.schema.by_id, False))) == {"no slots"}


def test_what_cannot_be_checked_is_said(features, gm_fit):
    bare = replace(gm_fit, features=None, history=History())
    assert len(dsi.diagnose(bare).skipped) == 2
    assert not dsi.diagnose(bare).passed
    assert str(dsi.diagnose(bare)).startswith("No fault found by the checks that could be made.")
    assert len(dsi.diagnose(bare, features).skipped) == 1
