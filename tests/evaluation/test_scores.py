from dataclasses import replace

import numpy as np
import pytest

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import Corpus, Dialogue, Turn
from dsi_pyro.evaluation import Evaluation, SlotName, name_slots, score
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction


def case(*dialogues, prefix="d", text="hello"):
    """Build gold and predictions from dialogues written as lists of (gold state, predicted update)."""
    gold, predicted = [], []
    for number, turns in enumerate(dialogues):
        states = [None if state is None else {s: (v,) for s, v in state.items()} for state, _ in turns]
        gold.append(Dialogue(f"{prefix}{number}", tuple(Turn("user", text, state) for state in states)))
        predicted.append(DialoguePrediction(gold[-1].id, [TurnPrediction(update, {}) for _, update in turns]))
    return Corpus(gold), predicted


def naming(*turns):
    return case(*([turn] for turn in turns), prefix="n")


def asking(*turns, prefix="d"):
    """Build one-turn dialogues from pairs of gold and predicted requests."""
    gold = [
        Dialogue(f"{prefix}{n}", (Turn("user", "hello", {}, wanted),)) for n, (wanted, _) in enumerate(turns)
    ]
    guesses = [[TurnPrediction({}, {}, requests=asked)] for _, asked in turns]
    return Corpus(gold), [DialoguePrediction(d.id, guess) for d, guess in zip(gold, guesses, strict=True)]


TRIP = [
    ({"bus-to": "leeds"}, {"bus-to": "Leeds"}),
    ({"bus-to": "leeds", "bus-day": "monday"}, {"bus-day": "friday", "inn-area": "north"}),
    ({"bus-to": "leeds", "bus-day": "monday"}, {"inn-area": None}),
]


def test_strict_figures_by_hand():
    # Updates: 1 right of 3 guessed and 2 gold. States: 3 right of 6 guessed and 5 gold.
    assert score(*case(TRIP)).summary()["strict"] == {
        "turn_precision": 33.3,
        "turn_recall": 50.0,
        "turn_f1": 40.0,
        "turn_accuracy": 66.7,
        "joint_precision": 50.0,
        "joint_recall": 60.0,
        "joint_f1": 54.5,
        "joint_accuracy": 33.3,
    }


def test_paper_figures_by_hand():
    turns = [
        ({"to": "york"}, {"s": "york"}),
        ({"to": "yolk"}, {"s": "yolk", "junk": "hi"}),
        ({"to": "yolk"}, {}),
    ]
    # The first value stays, and "york" earns 0.75 against "yolk": an F1 of 1, and an accuracy of 2.5 / 3.
    assert score(*case(turns)).summary()["paper"] == {
        "turn_f1": 100.0,
        "turn_accuracy": 100.0,
        "joint_f1": 100.0,
        "joint_accuracy": 83.3,
    }


def test_predicting_nothing_earns_only_the_papers_empty_turns():
    summary = score(*case([(state, {}) for state, _ in TRIP])).summary()
    assert (summary["strict"]["turn_f1"], summary["paper"]["turn_f1"]) == (0.0, 33.3)


def test_an_unlabelled_turn_is_not_scored_but_its_update_is_kept():
    figures = score(*case([(None, {"to": "york"}), ({"to": "york"}, {})])).summary()["strict"]
    assert (figures["joint_accuracy"], figures["turn_recall"]) == (100.0, 0.0)


def test_respelling_a_held_value_is_no_update():
    turns = [({"area": "centre"}, {"area": "centre"}), ({"area": "centre"}, {"area": "center"})]
    assert score(*case(turns)).summary()["strict"]["turn_precision"] == 100.0


def test_a_name_needs_five_votes_and_three_in_ten():
    right = [({"to": "york"}, {"rare": "york"})] * 4 + [({"to": "york"}, {"a": "york", "b": "york"})] * 6
    wrong = [({}, {"a": "hi", "b": "hi"})] * 14 + [({}, {"b": "hi"})]
    assert name_slots(*naming(*right, *wrong)) == {"a": SlotName("to", None, 0.3)}


def test_a_value_that_was_already_held_earns_half_a_vote():
    turns = [({"to": "york"}, {}), ({"to": "york"}, {"s": "york"})]
    assert name_slots(*case(*[turns] * 9)) == {}
    assert name_slots(*case(*[turns] * 10)) == {"s": SlotName("to", None, 0.5)}


def test_a_slot_can_stand_for_a_constant_and_still_say_no():
    name_on = naming(*[({"pets": "yes"}, {"s": "dog"})] * 5)
    scores = score(*case([({"pets": "yes"}, {"s": "cat"})], [({"pets": "no"}, {"s": "no"})]), name_on)
    assert scores.names == {"s": SlotName("pets", "yes", 1.0)}
    assert scores.summary()["strict"]["turn_f1"] == 100.0


def test_the_more_precise_of_two_slots_wins_and_junk_is_counted():
    name_on = naming(*[({"to": "york"}, {"a": "york", "b": "york"})] * 5, ({}, {"b": "hi", "c": "hi"}))
    summary = score(*case([({"to": "bath"}, {"a": "bath", "b": "ely", "d": "hi"})]), name_on).summary()
    assert summary["strict"]["turn_f1"] == 100.0
    assert list(summary.values())[:4] == [4, 2, 1, 33.3]


def test_intervals_resample_whole_dialogues():
    right, wrong = [({"to": "york"}, {"to": "york"})] * 10, [({"to": "york"}, {"to": "bath"})] * 10
    scores = score(*case(*[right, wrong] * 50))
    table = scores.intervals()
    # The standard error is 5 points for 100 dialogues, and would be 1.6 for 1,000 independent turns.
    assert table.loc["strict", "joint_accuracy"].tolist() == pytest.approx([50, 40.2, 59.8], abs=1.5)
    assert table.equals(scores.intervals())
    assert not scores.intervals(resamples=9).equals(scores.intervals(resamples=9, seed=1))
    with pytest.raises(DSIError, match="level"):
        scores.intervals(level=95)


def test_a_domain_is_charged_for_pairs_in_other_dialogues_but_not_credited_for_their_turns():
    stay = [({"inn-area": "west"}, {"inn-area": "west"})]
    scores = score(*case(TRIP, stay))
    table = scores.by_domain(resamples=20)["estimate"]
    assert table.index.unique("domain").tolist() == ["bus", "inn"]
    assert table["bus", "strict", "turn_f1"] == 50
    assert table["bus", "strict", "joint_accuracy"] == pytest.approx(100 / 3)
    assert table["inn", "strict", "turn_precision"] == 50
    assert table["inn", "strict", "joint_accuracy"] == 100
    slots = scores.by_slot(resamples=20)["estimate"].xs(("strict", "turn_f1"), level=(1, 2))
    assert slots.to_dict() == pytest.approx({"bus-day": 0, "bus-to": 100, "inn-area": 200 / 3})


def test_slots_without_a_prefix_have_no_domains():
    table = score(*case([({"price range": "low"}, {})])).by_domain()
    assert table.empty
    assert table.index.names == ["domain", "protocol", "metric"]


def test_requests_are_named_on_other_dialogues():
    phone = [(("inn-phone",), ["number"])] * 3 + [(("bus-phone",), ["number", "please"])] * 3
    scored = asking(
        (("inn-phone", "inn-address"), ["number", "please"]),
        ((), ["number"]),
        (("inn-price",), []),
        (None, ["number"]),
    )
    scores = score(*scored, asking(*phone, prefix="n"))
    np.testing.assert_allclose(scores.requests()["estimate"], [50, 100 / 3, 40])


def test_requests_are_scored_only_where_both_corpora_have_them():
    labelled, unlabelled = asking((("inn-phone",), ["phone"])), asking((None, ["phone"]), prefix="n")
    assert score(*labelled).requests()["estimate"].tolist() == [100, 100, 100]
    assert score(*unlabelled).requests() is None
    assert score(*labelled, unlabelled).requests() is None


def test_predictions_are_matched_by_id():
    gold, predicted = case(TRIP, [({"to": "york"}, {"to": "york"})])
    assert score(gold, predicted[::-1]).summary() == score(gold, predicted).summary()


def test_mismatches_name_their_cause():
    gold, predicted = case(TRIP)
    with pytest.raises(DSIError, match="scored dialogues have no gold states"):
        score(*case([(None, {})]))
    with pytest.raises(DSIError, match="naming dialogues have no gold states"):
        score(gold, predicted, naming((None, {})))
    with pytest.raises(DSIError, match="'d0' has no prediction"):
        score(gold, [replace(predicted[0], id="other")])
    with pytest.raises(DSIError, match="3 user turns, but 2 are predicted"):
        score(gold, [replace(predicted[0], turns=predicted[0].turns[:2])])
    with pytest.raises(DSIError, match="'d0' occurs 2 times in the predictions"):
        score(gold, predicted * 2)
    with pytest.raises(DSIError, match="'d0' occurs 2 times in the scored"):
        score(Corpus([*gold, *gold]), predicted)


def test_naming_dialogues_cannot_be_scored_but_may_share_ids():
    with pytest.raises(DSIError, match="such as 'd0', are also naming dialogues"):
        score(*case(TRIP, TRIP), case(TRIP))
    assert score(*case(TRIP), case(TRIP, text="another file")).names == {}


def test_one_to_one_keeps_the_slot_that_sets_the_most_new_values():
    often = [[({"to": "york"}, {"often": value})] for value in 7 * ["york"] + 3 * ["hi"]]
    # Always right, and with more votes, but half of its uses repeat what the state holds.
    repeats = [[({"to": "ely"}, {"precise": "ely"})] * 2] * 6
    name_on = case(*often, *repeats, prefix="n")
    assert list(name_slots(*name_on)) == ["often", "precise"]
    assert list(name_slots(*name_on, one_to_one=True)) == ["often"]

    scored = case([({"to": "bath"}, {"often": "bath"})], [({"to": "hull"}, {"precise": "hull"})])
    merged, single = score(*scored, name_on), score(*scored, name_on, one_to_one=True)
    assert merged.one_to_one.summary() == single.summary()
    assert (merged.summary()["strict"]["turn_f1"], merged.summary()["junk_share"]) == (100.0, 0.0)
    assert (single.summary()["strict"]["turn_f1"], single.summary()["junk_share"]) == (66.7, 50.0)

    title, _, row = str(Evaluation(merged, {})).splitlines()[:3]
    assert "one-to-one" in title and row.split()[:2] == ["model", "66.7"]
    assert "merged" in str(Evaluation(merged, {})) and "merged" not in str(Evaluation(single, {}))


def test_one_to_one_breaks_a_tie_by_precision():
    vague = [({"to": "york"}, {"z": value}) for value in 5 * ["york"] + ["hi"]]
    assert list(name_slots(*naming(*vague, *5 * [({"to": "ely"}, {"a": "ely"})]), one_to_one=True)) == ["a"]
