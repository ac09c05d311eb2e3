from collections import Counter
from dataclasses import replace

import dsi_pyro as dsi
from dsi_pyro import Decision
from dsi_pyro.states.schema import Schema, Slot
from dsi_pyro.states.succession import Overlap, Succession
from dsi_pyro.text.private import Masker


def schema(counts, decisions=None, junk=()):
    slots = [
        Slot(id_, int(id_[1]), [], [], "junk" if id_ in junk else "slot", 1.0, count, {}, "")
        for id_, count in counts.items()
    ]
    return Schema(slots, ["a", "b"], [{}, {}], decisions=decisions or {})


def succession(old, new, shared, given=()):
    sizes = (Counter({slot.id: slot.count for slot in each.slots}) for each in (old, new))
    return Succession(old, new, Overlap(*sizes, Counter(shared)), given)


def test_ids_and_whole_decisions_follow_the_mentions_and_no_id_is_used_twice():
    day = Decision("day", priority=0.5, aliases={"mon": "monday"}, moved={"noon": "d0s1"}, dropped=["soon"])
    old = schema({"d0s0": 50, "d0s1": 50, "d0s2": 50}, {"d0s0": day, "d0s2": Decision("pet")})
    new = schema({"d1s0": 60, "d1s1": 40, "d1s2": 30, "d0s0": 20}, junk=["d1s1"])
    first = succession(old, new, {("d0s0", "d1s1"): 35, ("d0s1", "d1s0"): 45, ("d0s2", "d1s2"): 3})
    assert [slot.id for slot in first.schema.slots] == ["d0s1", "d0s0", "d0s3", "d1s0"]
    assert first.schema.decisions == {"d0s0": replace(day, keep=True)}
    assert list(first.news())[1:] == ["New (2): d0s3; d1s0.", "Gone (1): d0s2 (pet)."]
    stored = Schema.from_json(first.schema.to_json())
    second = succession(stored, schema({"d0s0": 9, "d0s1": 60}), {("d0s1", "d0s1"): 60})
    assert [slot.id for slot in second.schema.slots] == ["d0s4", "d0s1"]


def test_pieces_of_a_slot_keep_its_decision_and_a_merge_keeps_those_on_values():
    decisions = {
        "d0s0": Decision(keep=False),
        "d0s1": Decision("to"),
        "d0s2": Decision("to", dropped=["home"]),
    }
    old = schema({"d0s0": 100, "d0s1": 80, "d0s2": 20}, decisions)
    shared = {("d0s0", "d0s0"): 30, ("d0s0", "d0s1"): 70, ("d0s1", "d0s2"): 80, ("d0s2", "d0s2"): 20}
    after = succession(old, schema({"d0s0": 30, "d0s1": 70, "d0s2": 100}), shared)
    dropped = Decision(keep=False)
    assert after.schema.decisions == {"d0s3": dropped, "d0s0": dropped, "d0s1": decisions["d0s2"]}
    assert "Gone (1): d0s2 (to), merged into d0s1." in after.news()


def test_a_slot_with_no_decision_takes_the_name_of_one_that_it_absorbs():
    decisions = {"d0s1": Decision("to", description="Where to"), "d0s3": Decision("pin", keep=False)}
    old = schema({"d0s0": 80, "d0s1": 20, "d0s2": 80, "d0s3": 20}, decisions)
    shared = {("d0s0", "d0s0"): 80, ("d0s1", "d0s0"): 20, ("d0s2", "d0s1"): 80, ("d0s3", "d0s1"): 20}
    after = succession(old, schema({"d0s0": 100, "d0s1": 100}), shared)
    assert after.schema.decisions == {"d0s0": decisions["d0s1"]}


def test_a_labels_name_wins_unless_it_is_only_the_slots_id():
    decisions = {"d0s0": Decision("when", keep=False), "d0s1": Decision("to", moved={"noon": "when"})}
    old = schema({"d0s0": 50, "d0s1": 50, "d0s2": 50}, decisions)
    names = {"d0s0": "d0s1", "d0s1": "d0s2", "d0s2": "day"}
    new = schema({"d0s0": 9, "d0s1": 9, "d0s2": 50, "d0s3": 45}, {s: Decision(n) for s, n in names.items()})
    after = succession(old, new, {("d0s0", "d0s2"): 50, ("d0s2", "d0s3"): 20}, names.values())
    assert after.schema.decisions == {
        "d0s1": Decision("to", moved={"noon": "day"}),
        "d0s2": Decision("d0s2"),
        "d0s0": Decision("day"),
    }
    assert after.ids["d0s3"] == "d0s3" and "Renamed (1): d0s0 (when, dropped) is now day." in after.news()


def test_the_same_fit_keeps_every_id(either_fit):
    reviewed = either_fit.reviewed({either_fit.schema.slots[0].id: "first"})
    assert dsi.carry_over(either_fit, reviewed, dsi.sample(20)).schema == reviewed.schema


def test_the_slots_of_a_topic_whose_words_are_new_take_no_earlier_name(state_fit):
    named = state_fit.reviewed({slot.id: slot.id.upper() for own in state_fit.schema.kept for slot in own})
    logs = dsi.sample(60)
    ferry = state_fit.schema.domains.index("ferry")
    others = (each for each in dsi.sample() if "ferry" not in " ".join(each.user_turns[-1].state))
    known = Masker.learn(([turn.text for turn in each.turns] for each in others), named.masker.language)
    phrasebook = replace(named.featurizer.phrasebook, masker=known)
    earlier = replace(named, featurizer=replace(named.featurizer, phrasebook=phrasebook))
    later = replace(state_fit, schema=replace(state_fit.schema, slots=state_fit.schema.slots[::-1]))
    after = dsi.carry_over(later, earlier, logs).schema
    with_names = {slot.domain for slot in after.slots if after.decision(slot).name}
    assert with_names == set(range(len(after.domains))) - {ferry}
