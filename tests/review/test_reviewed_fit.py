from dataclasses import replace

import pytest

import dsi_pyro as dsi
from dsi_pyro.evaluation import matches, name_slots


def updates(fit, data):
    return [turn.update for dialogue in fit.predict(data) for turn in dialogue.turns]


def test_names_drops_and_constants_reach_the_states_and_can_be_undone(either_fit, features, tmp_path):
    data = features.select(range(60))
    first, second, third, fourth = either_fit.slots().slot[:4]
    reviewed = either_fit.reviewed(
        {first: "a", second: "a", third: False, fourth: dsi.Decision("b", constant="on")}
    )
    before, after = updates(either_fit, data), updates(reviewed, data)

    def values(found, *keys):
        return {update[key] for update in found for key in keys if key in update} - {None, "dontcare", "no"}

    assert all(values(before, slot) for slot in (first, second, third, fourth))
    assert values(after, "a") & values(before, first) and values(after, "a") & values(before, second)
    assert values(after, "b") == {"on"}
    assert not values(after, first, second, third, fourth)
    assert reviewed.slots().slot.equals(either_fit.slots().slot)

    reviewed.save(tmp_path)
    loaded = dsi.load(tmp_path)
    assert updates(loaded, data) == after
    assert updates(loaded.before_review(), data) == before
    with pytest.raises(dsi.DSIError, match="no review to undo"):
        loaded.before_review().before_review()


def test_gold_dialogues_name_slots_as_the_strict_protocol_does(either_fit, features):
    gold, data = features.corpus, features.select(range(60))
    named = dsi.name_from_gold(either_fit.reviewed({either_fit.schema.slots[0].id: "mine"}), gold)
    names = name_slots(gold, either_fit.predict())
    kept = named.slots().query("keep")
    assert dict(zip(kept.slot, kept.name, strict=True)) == {slot: name.slot for slot, name in names.items()}
    assert all(named.schema.decisions[slot].priority == name.precision for slot, name in names.items())
    right = [
        matches(value, labelled.state.get(slot, ()))
        for dialogue in named.predict(data)
        for turn, labelled in zip(dialogue.turns, dialogue.dialogue.user_turns, strict=True)
        for slot, value in turn.state.items()
    ]
    assert sum(right) > 0.6 * len(right) > 100


def test_gold_that_names_nothing_is_refused(either_fit, features):
    with pytest.raises(dsi.DSIError, match="more labelled dialogues"):
        dsi.name_from_gold(either_fit, features.corpus[:1])
    bare = dsi.Corpus(
        replace(d, turns=tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in dsi.sample(3)
    )
    with pytest.raises(dsi.DSIError, match="no gold states"):
        dsi.name_from_gold(either_fit, bare)
