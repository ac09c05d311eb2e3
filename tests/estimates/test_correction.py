from dataclasses import replace

import numpy as np
import pytest

import dsi_pyro as dsi
from dsi_pyro.estimates.correction import Labelled, cross_fit
from dsi_pyro.estimates.findings import Findings, slot_row
from dsi_pyro.estimates.groups import Groups
from dsi_pyro.estimates.matching import match_slots
from dsi_pyro.estimates.study import Study
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction


def study(gold, found, labelled):
    """One-turn dialogues with these gold states and predictions, of which the first few are labelled."""
    dialogues = dsi.Corpus(
        dsi.Dialogue(str(i), (dsi.Turn("user", "", {slot: (value,) for slot, value in state.items()}),))
        for i, state in enumerate(gold[:labelled])
    )
    predictions = [DialoguePrediction(str(i), [TurnPrediction(own, own)]) for i, own in enumerate(found)]
    groups = Groups.one(len(found), labelled)
    sample = Labelled.of(dialogues, predictions[:labelled], groups.labelled)
    slots = {slot: "" for own in found for slot in own}
    return Study(slots, Findings.predicted(predictions), [], [], groups, sample)


def test_the_estimate_is_prediction_powered_inference_at_the_tuned_power(rng):
    y = rng.random(5000) < 0.4
    f = rng.random(5000) < np.where(y, 0.7, 0.03)
    gold, found = [{"day": "monday"} if x else {} for x in y], [{"s1": "monday"} if x else {} for x in f]
    (row,) = study(gold, found, 200).estimate(rng).table.itertuples()
    (_, covariance), (_, variance) = np.cov(y[:200], f[:200])
    assert row.share == pytest.approx(y[:200].mean() + covariance / variance * (f.mean() - f[:200].mean()))
    assert (row.slot, row.model_slots, row.found, row.corrected) == ("day", "s1", f.sum(), True)
    assert f.mean() < row.low < y.mean() < row.high


def test_a_dialogues_own_labels_never_name_the_slot_that_it_is_checked_by():
    gold = [{"day": "monday"}] * 2 + [{}] * 18
    own = study(gold, [{"s1": "monday"}] * 2 + [{}] * 18, 20)
    assert own.labelled.names()["s1"].slot == "day"
    counts = cross_fit(own.mode, own.groups.inputs, 1, own.labelled, [("day",)], slot_row)
    assert (counts.hits.item(), counts.misses.item()) == (0, 2)


def test_a_slot_that_the_model_lacks_has_the_labels_own_interval_and_junk_keeps_its_id(rng):
    gold = [{"day": "monday"}] * 3 + [{}] * 997
    table = study(gold, [{}] * 500 + [{"s9": "well"}] * 500, 100).estimate(rng, draws=20_000).table
    day, junk = table.itertuples()
    assert (day.share, day.low, day.high) == pytest.approx((0.03, 0.011, 0.069), abs=0.002)
    assert (junk.slot, junk.share, junk.corrected) == ("s9", 0.5, False)


def test_a_rare_slot_with_no_error_in_the_sample_still_allows_for_some(rng):
    gold = ([{"day": "monday"}] * 3 + [{}] * 97) * 100
    found = [{"day": "monday"} if state else {} for state in gold]
    (row,) = study(gold, found, 100).estimate(rng).table.itertuples()
    assert row.share == pytest.approx(0.03) and row.low < 0.025 and row.high > 0.04


def test_a_value_that_no_label_has_may_have_a_share_of_zero(rng):
    gold = [{"day": "monday"}] * 1000
    own = replace(study(gold, gold[:900] + [{"day": "someday"}] * 100, 100), value_row=lambda *pair: pair)
    monday, someday = own.estimate(rng, values=True).table.itertuples()
    assert (monday.in_labels, someday.in_labels, someday.low) == (100, 0, 0) and monday.low > 0.8


def test_a_split_slot_is_joined_up_and_an_unrelated_one_has_no_match():
    first = Findings.of([[(0, "day", "monday"), (1, "town", "saltby")]] * 10)
    other = Findings.of(
        [[(0, f"s{i % 2}", "monday"), (1, "s2", "saltby" if i < 2 else "x")] for i in range(10)]
    )
    assert match_slots(first, other) == {"s0": "day", "s1": "day"}
