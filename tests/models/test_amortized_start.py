"""The start of DSI-base and DSI-GM on text: its topics, and the mixture whose size follows them."""

import copy

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro.inference import Training, policy_for, start_model, train
from dsi_pyro.models import DSIGM, DSIBase, from_dict, priors, to_dict
from dsi_pyro.models.weights import load_tensors, stored_tensors

SMALL = {"slots": 60, "hidden": 32}


@pytest.fixture(scope="module")
def started(features):
    return start_model(DSIGM(**SMALL), features.sizes, features.training)


def gold_domains(corpus):
    """The domain of each user turn's first new value, if it has one."""
    for dialogue in corpus:
        before = {}
        for turn in dialogue.user_turns:
            new = [slot for slot, ways in turn.state.items() if before.get(slot) != ways]
            yield new[0].partition("-")[0] if new else None
            before = turn.state


def test_the_components_are_the_topics_and_stay_so_in_training(features, started):
    model = copy.deepcopy(started)
    train(model, features.training, settings=Training(steps=100))
    gold = pd.Series(gold_domains(features.corpus))
    table = pd.crosstab(model.domain_posterior(features.batch).argmax(-1).numpy(), gold)
    assert model.prior.components == gold.nunique() == table.idxmax(axis=1).nunique()
    assert table.max(axis=1).sum() / gold.count() > 0.7  # many turns are bare answers, which name no topic
    assert model.component_weights().equal(started.component_weights())


def test_a_mixture_of_open_size_is_stored_and_copied_with_the_size_that_it_took(features, started):
    loaded = from_dict(to_dict(started.spec)).build(features.sizes)
    assert loaded.prior.components != started.prior.components
    load_tensors(loaded, stored_tensors(started))
    copied = start_model(started.spec, features.sizes, features.training, start=started)
    for model in loaded, copied:
        assert model.domain_posterior(features.stopping).equal(started.domain_posterior(features.stopping))


def test_the_bounds_hold_when_starting_from_a_fit_with_more_domains(features, started):
    spec = DSIGM(prior=priors.Mixture(priors.Count(1, 2)), **SMALL)
    assert start_model(spec, features.sizes, features.training, start=started).prior.components == 2
    with pytest.raises(dsi.DSIError, match="needs a mixture"):
        DSIGM(prior=priors.Mixture(priors.Count(1, 1)))


@pytest.mark.parametrize("kind", [DSIBase, DSIGM])
def test_the_papers_recipe_has_none_of_the_defaults_changes(kind):
    spec = kind.paper()
    policy = policy_for(spec)
    assert (spec.dropout, spec.discount_span, policy.settings().warm_up) == (0.2, False, 0.1)
    assert not policy.step_scales
    assert spec.prior == (priors.Mixture(100) if kind is DSIGM else priors.Gaussian())
