from dataclasses import replace

import pandas as pd
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.diagnostics import PredictiveCheck
from dsi_pyro.diagnostics.summaries import summarize
from dsi_pyro.features.dataset import Part
from dsi_pyro.models import Batch, SlotEvidence, seeded


def test_statistics_of_a_batch_counted_by_hand():
    class Assigner:
        def slot_evidence(self, batch):
            return SlotEvidence({"weight": torch.eye(3)[[0, 0, 1, 0, 2]]}, torch.tensor([0, 0, 0, 1, 1]))

        sample_evidence = reply_evidence = slot_evidence

    value, embedding = torch.tensor([5, 6, 7, 5, 7]), torch.tensor([[0.0], [9], [1], [2], [1]])
    batch = Batch(2, 2, torch.tensor([0, 0, 1]), torch.tensor([0, 0, 0, 1, 2]), value, embedding)
    assert summarize(Assigner(), batch).statistics == pytest.approx(
        {
            "distinct values": 3,
            "share of the 10 commonest values": 1,
            "share of values said in an earlier turn": 1 / 5,
            "distinct values in a candidate's slot": 8 / 5,
            "distinct pairs of slots in a turn": 2,
            "share of a turn's pairs in one slot": 1 / 3,
            "embedding spread within a value": 1,
            "share of turns that change domain": 1,
        }
    )


def test_ties_count_half_in_a_p_value():
    check = PredictiveCheck(
        "prior", pd.Series({"a": 2, "b": 9}), pd.DataFrame({"a": [1, 2, 3, 4], "b": 0}), None, None
    )
    assert check.table().p_value.tolist() == [0.625, 0]
    assert check.table().misfit.tolist() == [False, True]


def test_a_misfit_shows_in_real_dialogues_and_not_in_the_models_own(features, base_fit):
    few = features.select(range(60))
    real = dsi.predictive_check(base_fit, few, draws=20).table()
    # A user seldom fills a slot twice in a turn, while the model draws a turn's slots independently.
    assert real.p_value["share of a turn's pairs in one slot"] == 1
    with seeded(1):
        own = replace(
            few, parts=[Part.held(few.whole._replace(batch=base_fit.model.simulate(few.batch).batch))]
        )
    assert dsi.predictive_check(base_fit, own, draws=20).table().misfit.sum() <= 2 < real.misfit.sum()


@pytest.mark.parametrize("name", ["hmm_fit", "gm_fit", "base_fit"])
def test_the_prior_is_further_from_the_data_than_the_posterior(request, name):
    fit, state = request.getfixturevalue(name), torch.get_rng_state()
    posterior, prior = (
        dsi.predictive_check(fit, kind=kind, draws=3, dialogues=30) for kind in ("posterior", "prior")
    )
    spread = "embedding spread within a value"
    assert prior.observed.equals(posterior.observed)
    assert prior.replicated[spread].min() > 2 * posterior.replicated[spread].max()
    assert posterior.replicated[spread].nunique() == 3
    assert posterior.frequencies.observed.is_monotonic_decreasing
    assert posterior.by_slot.observed.max() > 1
    assert prior.by_slot.empty
    assert spread in str(posterior)
    assert torch.get_rng_state().equal(state)
    assert dsi.predictive_check(fit, draws=3, dialogues=30).replicated.equals(posterior.replicated)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"kind": "post"}, "kind must"), ({"draws": 0}, "draws must"), ({"dialogues": 0.5}, "dialogues must")],
)
def test_bad_arguments(base_fit, arguments, message):
    with pytest.raises(dsi.DSIError, match=message):
        dsi.predictive_check(base_fit, **arguments)


def test_dialogues_with_no_candidates_are_refused(features, base_fit):
    with pytest.raises(dsi.DSIError, match="no candidate"):
        dsi.predictive_check(base_fit, features.select([]))
