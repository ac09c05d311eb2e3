"""`compare` on data whose prior is known."""

import pytest
import torch

from dsi_pyro.diagnostics import Comparison
from dsi_pyro.diagnostics.held_out import held_out
from dsi_pyro.inference import Training, start_model, train
from dsi_pyro.models import DSIGM, DSIBase, priors
from dsi_pyro.models.amortized import start as initialization

# With exactly the 12 planted slots, k-means misses one for some seeds, and that swamps the priors.
SHAPE = {"slots": 18, "latent": 4, "hidden": 32, "embedding_weight": 1.0}
CONVERGED = Training(steps=150, batch_size=64, learning_rate=0.03, check_every=150)
MODELS = {"Gaussian": DSIBase(**SHAPE), "mixture": DSIGM(prior=priors.Mixture(4), **SHAPE)}


@pytest.mark.parametrize("domains", [True, False])
def test_the_mixture_is_preferred_only_where_there_are_domains(planted, monkeypatch, domains):
    monkeypatch.setattr(initialization, "PRETRAINING_STEPS", 60)
    drawn, sizes = planted(domains, dialogues=400)
    training, unseen = (drawn.batch.select(part).as_corpus() for part in torch.arange(400).split(250))

    def scored(spec, seed):
        model = start_model(spec, sizes, training, seed)
        train(model, training, settings=CONVERGED, seed=seed)
        return held_out(model, unseen, samples=200)

    result = Comparison.of({name: [scored(spec, seed) for seed in range(3)] for name, spec in MODELS.items()})
    assert (result.preferred == "mixture") == domains, str(result)
