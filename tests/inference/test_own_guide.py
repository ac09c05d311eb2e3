"""A user's own guide, and Pyro's vectorised calls."""

from copy import deepcopy

import pyro
import pytest
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, AutoNormal, init_to_value

import dsi_pyro as dsi
from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference import elbo_terms, start_model
from dsi_pyro.inference.own_guide import adopt_guide, require_own_guide
from dsi_pyro.models import Batch, DSIBase, Sizes, priors, seeded


@pytest.fixture(autouse=True)
def clean_pyro(monkeypatch):
    monkeypatch.setattr("dsi_pyro.inference.own_guide.ENCODER_STEPS", 60)
    with seeded(0), pyro.get_param_store().scope():
        yield


@pytest.fixture
def batch():
    turns = torch.arange(40)
    value = (turns % 2).repeat_interleave(4)
    return Batch(40, 40, turns, turns.repeat_interleave(4), value, value[:, None] + 0.2 * torch.randn(160, 2))


def small(batch, mode):
    spec = DSIBase(
        slots=2, latent=1, hidden=8, values=priors.Dirichlet(1.0, mode=mode), means=priors.Normal(mode=mode)
    )
    return start_model(spec, Sizes(values=3, embedding=2), batch)


def at_centres(model):
    return init_to_value(values={name: site.value.detach() for name, site in model.all_globals().items()})


def steps(model, guide, batch, count):
    svi = SVI(model.model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO())
    for _ in range(count):
        svi.step(batch)


def test_the_model_takes_an_auto_guides_centres_and_spreads_and_fits_its_encoder(batch, caplog):
    model = small(batch, "variational")
    guide = AutoNormal(model.model, init_loc_fn=at_centres(model))
    steps(model, guide, batch, 60)
    with pytest.raises(DSIError, match="pass it as guide="):
        require_own_guide(model)
    adopt_guide(model, guide, batch)
    require_own_guide(model)
    assert "Only the centre of slot_scale is kept" in caplog.text

    theirs, ours = Predictive(guide, num_samples=300)(batch), model.sample_globals(1000)
    for name in "slot_mean", "slot_values":
        drawn = theirs[name].reshape(-1, *ours[name].shape[1:])
        assert ((ours[name].mean(0) - drawn.mean(0)).abs() < 0.3 * drawn.std(0)).all()
        assert 0.7 < ours[name].var(0).sum() / drawn.var(0).sum() < 1.3
    fitted = elbo_terms(model, batch)["elbo"]
    model.encoder = small(batch, "variational").encoder
    assert fitted > elbo_terms(model, batch)["elbo"] + 0.5


def test_the_models_own_guide_needs_no_adopting_and_a_stranger_is_refused(batch):
    model = small(batch, "point")
    steps(model, model.guide, batch, 1)
    require_own_guide(model)
    with pytest.raises(DSIError, match="doesn't sample slot_values"):
        adopt_guide(model, lambda batch: None, batch)


def test_a_fit_has_what_a_guide_of_the_globals_learned(either_fit, without_wording, monkeypatch):
    monkeypatch.setattr("dsi_pyro.inference.own_guide.MOST_DRAWS", 2)
    model, features = deepcopy(either_fit.model), either_fit.features
    site = model.component_sites()[0]
    before, of_globals = site.value.detach(), AutoDelta(model.model_globals, init_loc_fn=at_centres(model))

    def guide(batch):
        of_globals(batch)
        model.guide_locals(batch)

    with pyro.validation_enabled(False):
        steps(model, guide, features.training.select(torch.arange(8)), 1)
    with pytest.raises(DSIError, match="pass it as guide="):
        dsi.Fit.from_model(model, features)
    assert dsi.Fit.from_model(model, features, guide=guide).schema.slots
    torch.testing.assert_close(site.value, of_globals()[site.name])
    assert (site.value - before).abs().max() > 1e-3


def test_the_chain_models_refuse_vectorised_particles(either_fit):
    model, batch = either_fit.model, either_fit.features.training.select(torch.arange(2))
    with pytest.raises(DSIError, match="one particle at a time"):
        Trace_ELBO(2, max_plate_nesting=1, vectorize_particles=True).loss(model.model, model.guide, batch)
    with pytest.raises(DSIError, match="one particle at a time"):
        Predictive(model.model, guide=model.guide, num_samples=2, parallel=True)(batch)
