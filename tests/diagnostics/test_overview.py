"""The analyst's figures, against the synthetic sample's gold labels."""

from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro.corpus.script import DOMAINS
from dsi_pyro.states.asked import asking_messages
from dsi_pyro.text.languages import load_language


@pytest.fixture(scope="module")
def named(state_fit):
    return dsi.name_from_gold(state_fit, state_fit.features.corpus[:150])


@pytest.fixture(scope="module")
def overview(named):
    return dsi.summarize(named)


@pytest.fixture(scope="module")
def gold(state_fit):
    """The dialogues that have each topic, and that fill, ask for and correct each slot."""
    counts = {kind: Counter() for kind in ("topic", "filled", "asked", "corrected")}
    for dialogue in state_fit.features.corpus:
        states = [turn.state for turn in dialogue.user_turns]
        acts = {act for turn in dialogue.turns for act in turn.acts or ()}
        counts["topic"].update({slot.split("-")[0] for slot in states[-1]})
        counts["filled"].update(set(states[-1]))
        counts["asked"].update(act.replace("-request", "") for act in acts if "-request-" in act)
        counts["corrected"].update(
            s for s in states[-1] if len({each[s] for each in states if s in each}) > 1
        )
    return counts


def test_the_figures_are_near_the_gold_ones(overview, gold):
    slots = overview.slots.sort_values("dialogues").drop_duplicates("slot", keep="last").set_index("slot")
    filled, among = slots.index.map(gold["filled"]), slots.index.map(lambda s: gold["topic"][s.split("-")[0]])
    assert len(slots) >= 12
    assert sorted(overview.topics.dialogues)[-4:] == pytest.approx(sorted(gold["topic"].values()), rel=0.1)
    assert (slots.filled - filled / among).abs().mean() < 0.08
    asked = slots.index.map(gold["asked"]) / among
    assert (slots.asked - asked)[asked > 0].abs().mean() < 0.03  # the others are offered, which counts too
    corrected = slots.index.map(gold["corrected"]) / filled
    assert (slots.corrected - corrected).abs().mean() < 0.5 * pd.Series(corrected).mean()


def test_an_offered_slot_comes_last_in_the_usual_order(overview):
    offered = {f"{name}-{domain.offer[0]}" for name, domain in DOMAINS.items()}
    orders = [list(own.slot) for _, own in overview.order.groupby("topic") if offered & set(own.slot)]
    assert orders and all(order[-1] in offered for order in orders)


def test_a_loaded_run_has_the_figures_of_its_dialogues(state_fit, named, overview, tmp_path):
    state_fit.save(tmp_path / "run")
    loaded = dsi.load(tmp_path / "run")
    stored, counted = dsi.summarize(loaded), dsi.summarize(state_fit)
    for table in "topics", "slots", "order":
        pd.testing.assert_frame_equal(getattr(stored, table), getattr(counted, table))
    assert stored.doubts.empty and not stored.values.empty
    merged = dsi.summarize(replace(named, features=None)).slots.merge(overview.slots, on=["topic", "slot"])
    assert (merged.filled_x - merged.filled_y).abs().mean() < 0.02


def test_a_split_off_value_takes_its_share_along(state_fit):
    slot = next(slot for slot in state_fit.schema.slots if "monday" in slot.values)
    split = state_fit.reviewed({slot.id: dsi.Decision(moved={"monday": "start of week"})})
    stored, counted = (
        dsi.summarize(fit).slots.set_index("slot") for fit in (replace(split, features=None), split)
    )
    assert 0 < counted.filled["start of week"] == pytest.approx(stored.filled["start of week"], abs=0.05)


def test_a_doubt_leads_to_its_turn(state_fit):
    doubts, corpus = dsi.summarize(state_fit, turns=400).doubts, state_fit.features.corpus
    assert doubts.probability.is_monotonic_increasing and doubts.dialogue.max() > 100
    for doubt, prediction in zip(
        doubts[:5].itertuples(), state_fit.predict([corpus[i] for i in doubts.dialogue[:5]]), strict=True
    ):
        assert state_fit.masked(prediction).turns[doubt.turn].update[doubt.slot] == doubt.value


def test_values_that_few_dialogues_use_are_shapes_unless_the_fit_knows_them(state_fit):
    said = ["I need a ferry to Quillonby on Monday", "I need a ferry on Monday"]
    corpus = dsi.Corpus(dsi.Dialogue(str(n), (dsi.Turn("user", text),)) for n, text in enumerate(said))
    overview = dsi.summarize(state_fit, corpus)
    found = overview.values.set_index("value")
    assert (found["count"]["monday"], found.masked["monday"], found.masked["xxxxxxxxx"]) == (2, False, True)
    assert overview.slots.asked.isna().all()  # there is no agent


def test_a_question_counts_as_asked_even_where_it_goes_unanswered():
    messages = ["Thanks. Which day?", "Your code, please.", "Is that all?", "It is booked.", ""] * 40
    answers = {"day": range(0, 180, 5), "code": range(1, 200, 15), "name": [2]}
    found = asking_messages(messages, answers, load_language("en", True))
    assert found == {"day": list(range(0, 200, 5)), "code": list(range(1, 200, 5))}
