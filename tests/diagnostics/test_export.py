from dataclasses import dataclass, replace

import arviz as az
import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest

import dsi_pyro as dsi
from dsi_pyro import priors
from dsi_pyro.diagnostics.draws import IMPORTANCE_SAMPLES
from dsi_pyro.inference import start_model

GROUPS = ("prior", "posterior", "prior_predictive", "posterior_predictive", "observed_data", "log_likelihood")


@dataclass(frozen=True)
class Laplace(priors.Prior):
    def sites(self, latent):
        return [priors.LogNormal(mode="variational").site("spread", (latent,))]

    def distribution(self, latent, values):
        return dist.Laplace(0.0, values["spread"]).to_event(1)


@pytest.mark.parametrize("name", ["hmm_fit", "gm_fit", "base_fit"])
def test_every_group_is_labelled_and_survives_netcdf(request, features, tmp_path, name):
    fit, few = request.getfixturevalue(name), features.select(range(8))
    exported = dsi.to_arviz(replace(fit, features=None), few, draws=2, limit=7, path=tmp_path / "fit.nc")
    loaded = az.from_netcdf(tmp_path / "fit.nc")
    for group in GROUPS:
        assert loaded[group].equals(exported[group])
        assert not any("_dim_" in axis for axis in exported[group].dims)
    table = loaded["posterior"]["slot_values"]
    assert table.dims == ("chain", "draw", "cluster", "entry")
    assert table.shape == (1, 2, 7, 7)
    columns = [features.featurizer.vocabulary.values.index(entry) for entry in table.entry.values]
    whole = fit.model.globals()["slot_values"].value.detach().numpy()
    np.testing.assert_array_equal(table[0, 1], whole[table.cluster.values][:, columns])
    assert (
        loaded["observed_data"]["value_count"].values.tolist() == few.batch.value.bincount()[columns].tolist()
    )
    density = loaded["log_likelihood"]["log_density"]
    assert density.dialogue.values.tolist() == list(range(len(few.corpus)))
    samples = () if name == "hmm_fit" else (IMPORTANCE_SAMPLES,)
    np.testing.assert_allclose(density[0, 0], fit.model.log_likelihood(few.batch, *samples), rtol=1e-5)
    assert ("z" in loaded["posterior"]) == (name != "hmm_fit")


def test_variational_sites_vary_and_arviz_summarises_them(features, base_fit):
    spec = replace(base_fit.model.spec, prior=Laplace(), values=priors.Dirichlet(0.01, mode="variational"))
    model = start_model(spec, features.sizes, features.training, start=base_fit.model)
    exported = dsi.to_arviz(replace(base_fit, model=model), draws=8, dialogues=5, limit=3)
    assert exported["posterior"]["spread"].dims == ("chain", "draw", "spread_dim_0")
    assert (exported["log_likelihood"]["log_density"].std("draw") > 0).all()
    summary = az.summary(exported, var_names=["slot_values", "spread"], kind="stats")
    assert len(summary) == 3 * 3 + spec.latent
    assert summary["sd"].astype(float).max() > 0


def test_the_shares_are_the_whole_corpuss_under_their_names(either_fit):
    first, second, third = either_fit.schema.slots[:3]
    fit = either_fit.reviewed({first.id: "place", second.id: "thing", third.id: "thing"})
    posterior = dsi.to_arviz(fit, draws=25, dialogues=1)["posterior"]
    said = pd.Series(
        [m.slot for each in either_fit.predict() for turn in each.turns for m in turn.candidates]
    ).value_counts(normalize=True)
    by_domain = said.groupby(lambda slot: fit.schema.domains[fit.schema.by_id[slot].domain]).sum()
    shares = posterior["domain_share"].isel(chain=0).to_pandas()
    assert list(shares.columns) == list(posterior.next_domain.values) == fit.schema.domains
    assert shares.mean().to_dict() == pytest.approx(by_domain.to_dict(), abs=0.015)
    # A dialogue keeps to a domain or two, so the spread is about that of 400 draws, and not of every mention.
    assert shares.std().between(0.008, 0.03).all()
    slots = posterior["slot_share"].mean(("chain", "draw")).to_pandas()
    assert slots["place"] == pytest.approx(said[first.id], abs=0.01)
    assert slots[f"thing ({second.id})"] == pytest.approx(said[second.id], abs=0.01)
