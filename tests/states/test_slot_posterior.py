"""`slot_posterior` sums the domain out."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core.lattice import Turns
from dsi_pyro.states.assignment import Assigner


def alone(*texts):
    return dsi.Corpus([dsi.Dialogue(text, (dsi.Turn("user", text),)) for text in texts])


def by_domain(fit, posterior):
    """Add up the columns of each domain's slots."""
    member = np.eye(len(fit.schema.domains))[[slot.domain for slot in fit.schema.slots]]
    return posterior.to_numpy() @ member


@pytest.mark.parametrize("name", ["hmm_fit", "gm_fit"])
def test_a_domains_slots_share_its_probability(request, features, name):
    fit, few = request.getfixturevalue(name), features.select(range(40))
    domains = fit.model.domain_posterior(few.batch)[few.batch.candidate_turn].numpy()
    assert (domains.max(1) < 0.9).any()
    has_slots = np.isin(range(domains.shape[1]), [slot.domain for slot in fit.schema.slots if slot.clusters])
    np.testing.assert_allclose(by_domain(fit, fit.slot_posterior(few)), domains * has_slots, atol=1e-5)


def test_each_of_the_hmms_domains_weighs_the_clusters_in_its_own_way(hmm_fit):
    features, model = hmm_fit.transform(alone("On Friday, for 3")), hmm_fit.model
    run, values = model.forward_pass(features.batch, model.spec.field_weights()), features.whole.user.value
    assigner = Assigner(hmm_fit.schema, hmm_fit.readout)
    expected = sum(
        p * assigner.posterior(run._given(0, run.after_user, torch.tensor([d])).scores()[0], values.tolist())
        for d, p in enumerate(run.after_user[0].tolist())
    )
    np.testing.assert_allclose(hmm_fit.slot_posterior(features), expected, atol=1e-5)


def test_a_mention_is_scored_in_every_topic(state_fit, monkeypatch):
    """The topics are made doubtful at the last turn, after the same mentions as before."""
    fit = replace(state_fit, model=copy.deepcopy(state_fit.model))
    said = "I need a ferry to Saltby", "On which day?", "On Friday, please"
    turns = tuple(map(dsi.Turn, ("user", "system", "user"), said))
    features = fit.transform(dsi.Corpus([dsi.Dialogue("d", turns)]))
    topics = fit.model.domain_posterior(features.batch)
    last = torch.full_like(topics[0], 0.58 / (topics.shape[1] - 1))
    last[topics[0].argmax()] = 0.42
    monkeypatch.setattr(fit.model.topics, "filtered", lambda _: torch.stack([topics[0], last]))
    row = fit.slot_posterior(features).loc["friday"]

    mode, lattice = fit.model.posterior(features.batch).mentions, Turns.of(features.batch)
    expected = torch.zeros(len(row))
    for topic, probability in enumerate(last):
        certain = torch.stack([topics[0], torch.eye(len(last))[topic]])
        found = fit.model.predictor()(lattice, certain).mentions
        found = found.take(found.span == mode.span[mode.chosen][-1])
        expected[found.slot] = probability * found.probability
    np.testing.assert_allclose(row, expected[[slot.clusters[0][1] for slot in fit.schema.slots]], atol=1e-5)
    assert 0.1 < row.max() <= 0.42
    assert len({fit.schema.by_id[slot].domain for slot in row.index[row > 0.05]}) > 1


def test_dialogues_with_no_mention_give_an_empty_table(either_fit):
    table = either_fit.slot_posterior(alone("It is."))
    assert table.shape == (0, len(either_fit.schema.slots))
