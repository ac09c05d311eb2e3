import json
import tomllib
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import safetensors.torch
import torch
from pyro.infer import SVI, Trace_ELBO, TraceMeanField_ELBO

from dsi_pyro.core.errors import DSIError
from dsi_pyro.inference import Training, start_model, train
from dsi_pyro.models import DSIGM, DSIBase, from_dict, priors, to_dict
from dsi_pyro.models.priors.merging import merge_components, refit

SPREAD = priors.LogNormal(0.0, 0.5, mode="variational")


@dataclass(frozen=True)
class Laplace(priors.Prior):
    spread: priors.LogNormal = SPREAD

    def sites(self, latent):
        return [self.spread.site("spread", (latent,))]

    def distribution(self, latent, values):
        return dist.Laplace(0.0, values["spread"]).to_event(1)


@dataclass(frozen=True)
class HeavyMixture(priors.Prior):
    def sites(self, latent):
        return [priors.Normal(0.0, 3.0).site("centres", (3, latent))]

    def distribution(self, latent, values):
        components = dist.StudentT(4.0, values["centres"], 1.0).to_event(1)
        return dist.MixtureSameFamily(dist.Categorical(torch.ones(3)), components)


SPECS = [
    DSIBase(prior=priors.StudentT(df=3), slots=3, scales=priors.LogNormal(mode="fixed", value=0.2)),
    DSIBase(prior=Laplace(), slots=3, means=priors.Normal(mode="variational")),
    DSIGM(prior=HeavyMixture(), slots=3, seeds=[priors.Seed("day", ["monday"])]),
    DSIGM(prior=priors.StickBreaking(3, 2.0), slots=3, values=priors.Dirichlet(0.5, mode="variational")),
    DSIGM.paper(prior=priors.Mixture(2, weights=priors.Dirichlet((1, 2))), slots=3, latent=2),
]


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: type(spec.prior).__name__)
def test_a_model_trains_and_comes_back_from_json_and_safetensors(tiny, spec, monkeypatch):
    monkeypatch.setattr("dsi_pyro.models.amortized.start.PRETRAINING_STEPS", 3)
    batch, sizes = tiny
    model = start_model(spec, sizes, batch, seed_values=[[1]] * len(spec.seeds))
    history = train(model, batch, settings=Training(steps=5))
    learned = {name for name, site in model.globals().items() if site.mode != "fixed"}
    assert history.training.keys() == {"elbo", "z", "value", "embedding"} | learned

    again = from_dict(json.loads(json.dumps(to_dict(spec))), classes=[Laplace, HeavyMixture])
    assert again == spec
    assert hash(again) == hash(spec)
    loaded = again.build(sizes)
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert loaded.slot_evidence(batch).logits().equal(model.slot_evidence(batch).logits())
    assert loaded.log_likelihood(batch, samples=5).equal(model.log_likelihood(batch, samples=5))


def test_a_spec_is_read_from_toml_and_prints_as_it_is_written():
    spec = from_dict(
        tomllib.loads("""
        type = "DSIGM"
        prior = {type = "StickBreaking", concentration = 2.0}
        values = {type = "Dirichlet", concentration = 0.1, mode = "variational"}
        seeds = [{type = "Seed", name = "day", values = ["monday", "friday"]}]
        """)
    )
    assert spec.prior == priors.StickBreaking(concentration=2.0)
    assert spec.seeds == (priors.Seed("day", ("monday", "friday")),)
    assert repr(spec.values) == "Dirichlet(concentration=0.1, mode='variational')"
    assert eval(repr(spec), {"DSIGM": DSIGM, **vars(priors)}) == spec
    with pytest.raises(FrozenInstanceError):
        spec.slots = 3


def test_numpy_numbers_from_a_sweep_become_plain_ones():
    assert json.loads(json.dumps(to_dict(priors.Mixture(np.int64(4)))))["components"] == 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: priors.Mixture(components=1),
            "components must be a whole number of 2 or more, or a Count, not 1",
        ),
        (lambda: priors.StudentT(df=0), "df must be a positive number"),
        (lambda: priors.Normal(float("nan")), "loc must be a finite number"),
        (lambda: priors.Dirichlet(mode="map"), "mode must be 'point', 'variational' or 'fixed'"),
        (lambda: priors.LogNormal(value=1.0), 'needs mode="fixed"'),
        (lambda: priors.Seed("day", "monday"), "values must be a list of strings"),
        (lambda: DSIBase(slots=2.5), "slots must be a whole number"),
        (lambda: DSIBase(prior=priors.Gaussian), "prior must be a Prior object"),
        (lambda: DSIBase(scales=priors.Normal()), "scales must be a LogNormal, or a distribution"),
        (lambda: DSIGM(prior=priors.Gaussian()), "needs a mixture"),
        (lambda: DSIGM(prior=priors.Mixture(3, weights=priors.Dirichlet((1, 2)))), "lists 2 numbers"),
        (lambda: DSIGM.paper(values=priors.Dirichlet(2.0)), "no effect on pooled"),
        (lambda: Training(steps=0), "steps must be a whole number"),
        (lambda: from_dict({"slots": 3}), 'needs a "type"'),
        (lambda: from_dict({"type": "os.system"}), "unknown type 'os.system'"),
        (lambda: from_dict({"type": "Mixture", "component": 3}), "no setting 'component'"),
        (lambda: from_dict({"type": "Seed"}), "cannot make Seed"),
        (lambda: from_dict(to_dict(DSIBase(prior=Laplace()))), "Laplace is a class of your own"),
    ],
)
def test_a_bad_setting_is_refused_when_made(make, message):
    with pytest.raises(DSIError, match=message):
        make()


def test_fixed_globals_stay_and_the_others_move(tiny):
    batch, sizes = tiny
    spec = DSIBase(
        slots=3, means=priors.Normal(mode="fixed"), scales=priors.LogNormal(mode="fixed", value=0.2)
    )
    model = start_model(spec, sizes, batch)
    model.globals()["slot_values"].start_at(torch.ones(3, 4))
    before = model.sample_globals(1)
    train(model, batch, settings=Training(steps=20))
    after = model.sample_globals(1)
    assert after["slot_mean"].equal(before["slot_mean"])
    torch.testing.assert_close(after["slot_scale"], torch.full((1, 1, 2), 0.2))
    assert not after["slot_values"].equal(before["slot_values"])


@pytest.mark.parametrize("elbo", [Trace_ELBO, TraceMeanField_ELBO])
def test_a_sparse_dirichlets_point_estimate_is_the_conjugate_mean(elbo):
    site, counts = priors.Dirichlet(0.5).site("p", (3,)), torch.tensor([6.0, 2.0, 0.0])

    def model():
        pyro.sample("counts", dist.Multinomial(8, site()), obs=counts)

    def guide():
        pyro.module("site", site)
        site.guide()

    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), elbo())
    for _ in range(150):
        svi.step()
    torch.testing.assert_close(site.value, (counts + 0.5) / 9.5, atol=0.002, rtol=0)


def test_broken_sticks_give_weights_with_the_processs_means():
    prior = priors.StickBreaking(4, concentration=3.0).build(2)
    sticks = prior.sites["domain_sticks"].prior().sample((20_000,))
    values = {name: site.value for name, site in prior.sites.items()} | {"domain_sticks": sticks}
    weights = prior.spec.distribution(2, values).log_weights.exp()
    torch.testing.assert_close(weights.mean(0), torch.tensor([16, 12, 9, 27]) / 64, atol=0.01, rtol=0)


def test_halves_of_one_cluster_merge_and_distinct_clusters_do_not():
    z = torch.cat([torch.randn(300, 2) - 5, torch.randn(300, 2) + 5])
    prior = priors.StickBreaking(3).build(2)
    with torch.no_grad():
        refit(prior, z, torch.eye(3)[torch.where(z[:, 0] < 0, 0, 1 + (z[:, 1] > 5))], scale=1.0)
    merges, gain = merge_components(prior, z, scale=1.0)
    assert merges == 1
    assert gain > 0
    assert prior.responsibilities(z).sum(0).tolist() == pytest.approx([300, 300, 0], abs=1)
    before = prior.sites["domain_mean"].value
    assert merge_components(prior, z, scale=1.0) == (0, 0.0)
    assert prior.sites["domain_mean"].value.equal(before)


def test_a_users_fields_are_not_held_to_their_annotations_and_a_renamed_class_keeps_its_stored_name():
    @dataclass(frozen=True)
    class Renamed(priors.Gaussian, stored_as="Original"):
        widths: list[int] = (1.5,)
        note: "Undefined" = None  # noqa: F821

    stored = to_dict(Renamed(widths=[2.5]))
    assert stored == {"type": "user.Original", "scale": 1.0, "widths": [2.5]}
    assert from_dict(stored, classes=[Renamed]) == Renamed(widths=(2.5,))
    with pytest.raises(DSIError, match="Renamed: scale must be a positive number, not True"):
        Renamed(scale=True)
