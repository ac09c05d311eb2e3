"""DSI-State with labelled dialogues, on the synthetic sample under a labeller's own conventions."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from pyro import poutine

import dsi_pyro as dsi
from dsi_pyro.core.lattice import Turns
from dsi_pyro.evaluation import matches
from dsi_pyro.models.state.labels import UNKNOWN, Labels
from dsi_pyro.models.state.updates import Event, Source
from dsi_pyro.states.alignment import align
from dsi_pyro.states.state_reader import _Turn, _Writer
from dsi_pyro.states.state_slots import induce

SECRET = "zq 4417 0093 22"


def by_convention(state):
    """Leave out the animal, add a flag that nobody spells, and never count the offer of a shop."""
    state = {name: value for name, value in state.items() if name not in ("vet-animal", "bicycle-shop")}
    if "bicycle-kind" in state:
        state["bicycle-for two"] = ("yes",) if state["bicycle-kind"] == ("tandem",) else ()
    return {name: value for name, value in state.items() if value}


def relabelled(dialogue, change):
    turns = (t if t.state is None else replace(t, state=change(t.state)) for t in dialogue.turns)
    return replace(dialogue, turns=tuple(turns))


def dialogue(*turns):
    return dsi.Dialogue("x", tuple(dsi.Turn(*turn) for turn in turns))


@pytest.fixture(scope="module")
def fit(state_fit):
    labelled = [relabelled(each, by_convention) for each in state_fit.features.corpus[:50]]
    labelled[0] = relabelled(labelled[0], lambda state: state | {"account": (SECRET,)})
    return dsi.fit(state_fit.features, labelled=dsi.Corpus(labelled), start=state_fit)


@pytest.fixture(scope="module")
def unseen(fit):
    corpus = dsi.Corpus(relabelled(each, by_convention) for each in dsi.sample(80, seed=7))
    return corpus, fit.predict(corpus)


def agreement(unseen, name):
    pairs = [
        (each.user_turns[-1].state.get(name, (None,))[0], found.turns[-1].state.get(name))
        for each, found in zip(*unseen, strict=True)
    ]
    pairs = [pair for pair in pairs if any(pair)]
    return sum(bool(gold and ours and matches(ours, gold)) for gold, ours in pairs) / len(pairs)


@pytest.mark.parametrize("name", ["ferry-from", "ferry-to", "courier-day", "vet-time", "courier-carrier"])
def test_slots_go_by_the_labels_names(unseen, name):
    assert agreement(unseen, name) > 0.85


def test_labels_teach_a_value_that_the_text_does_not_spell(fit, unseen):
    assert agreement(unseen, "bicycle-for two") > 0.7
    assert fit.slots().set_index("name").loc["bicycle-for two", "values"] == "yes"


def test_a_slot_that_the_labels_lack_is_still_induced(fit):
    animals = {d.user_turns[-1].state.get("vet-animal", ("",))[0] for d in fit.features.corpus} - {""}
    unnamed = fit.slots().query("keep and name == ''")
    assert any(len(animals & set(values.split("; "))) >= 3 for values in unnamed["values"])


def test_each_name_has_one_row(fit):
    assert sorted(filter(None, fit.slots().name)) == list(fit.model.glossary.names)


def test_a_run_predicts_the_same_and_holds_no_private_label(fit, unseen, tmp_path):
    fit.save(tmp_path / "run")
    loaded = dsi.load(tmp_path / "run")
    assert loaded.predict(unseen[0]) == unseen[1]
    assert loaded.taught == fit.taught != frozenset()
    assert not any(b"4417 0093" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    with pytest.raises(dsi.DSIError, match="pass them as labelled"):
        dsi.sensitivity(dsi.load(tmp_path / "run"), fit.features)


@pytest.mark.usefixtures("without_wording")
def test_a_run_remembers_what_its_start_was_taught(fit, tmp_path):
    dsi.fit(fit.features, start=fit, training=dsi.Training(steps=1)).save(tmp_path / "run")
    assert dsi.load(tmp_path / "run").taught == fit.taught


def test_the_tracker_agrees_with_predict(fit, unseen):
    for each, found in list(zip(*unseen, strict=True))[:6]:
        tracker = fit.tracker()
        live = [(turn.speaker, getattr(tracker, turn.speaker)(turn.text)) for turn in each.turns]
        assert [turn.state for who, turn in live if who == "user"] == [turn.state for turn in found.turns]


def test_draws_repeat_by_seed_and_vary_about_the_mode(fit, unseen):
    drawn = fit.predict(unseen[0], draw=1)
    assert drawn == fit.predict(unseen[0], draw=1)
    assert agreement((unseen[0], drawn), "ferry-to") > 0.6
    assert [d.turns[-1].state for d in drawn] != [d.turns[-1].state for d in unseen[1]]


def test_a_named_slot_keeps_its_lists(fit):
    turn = fit.tracker().user("I need a ferry from Dunhollow on Monday and Friday.")
    assert (turn.update["ferry-day"], turn.lists) == ("friday", {"ferry-day": ["monday", "friday"]})


@pytest.mark.parametrize("text", ["", "?", "hello"])
def test_a_turn_with_no_choice_sets_nothing(fit, text):
    assert fit.tracker().user(text).update == {}


def test_a_label_fixes_its_mention_in_the_guide(fit):
    text = "I need a ferry to Dunhollow."
    against_its_words = dialogue(("user", text, {"ferry-from": ("dunhollow",), "ferry-to": ()}))
    batch, glossary = align(fit.transform(dsi.Corpus([*fit.labelled, against_its_words])))
    assert glossary.names == fit.model.glossary.names
    batch = batch.select(torch.tensor([batch.dialogues - 1]))
    trace = poutine.trace(fit.model.guide).get_trace(batch)
    label, spans = trace.nodes["mentions"]["value"], Turns.of(batch).user.spans
    names = fit.model.slots.inventory.slot_name[label[label >= 0]].tolist()
    said = [text[start:end] for start, end in spans.characters[label >= 0].tolist()]
    assert [(glossary.names[n], x) for n, x in zip(names, said, strict=True) if n >= 0] == [
        ("ferry-from", "Dunhollow")
    ]


def test_a_later_state_tells_which_unlabelled_turn_set_a_value(state_fit):
    partial = dialogue(
        ("user", "A ferry, please."),
        ("user", "On Friday."),
        ("system", "The Heron sails then."),
        ("user", "Fine.", {"day": ("friday",), "meal": ("yes",), "vessel": ("heron",)}),
        ("user", "Make it Monday."),
    )
    labels = Labels.of(align(state_fit.transform(dsi.Corpus([partial])))[0])
    assert labels.sets.T.tolist() == [[False, True, False, False], [False] * 4, [False, False, True, False]]
    # What nobody spells may have been set in any of the turns, and nothing is known after the last label.
    assert (labels.after[:, 1] == UNKNOWN).all()
    assert (labels.after[:, 0] == UNKNOWN).tolist() == [False, False, False, True]


def constants(fit, *values):
    """Return those of some dialogues that say the same, and are each labelled with one of these values."""
    corpus = dsi.Corpus(
        replace(dialogue(("user", "Hello.", {"a": (value,)}), ("user", "On Friday.")), id=str(number))
        for number, value in enumerate(values)
    )
    return align(fit.transform(corpus))[1].constants[1:]


def test_a_word_that_the_logs_lack_is_a_constant_unless_it_is_private(state_fit):
    assert constants(state_fit, *["GOLD_PLAN", SECRET] * 3, *["Quillfeather"] * 2) == ("gold_plan",)


def test_a_constant_is_spelled_as_its_spans_are(state_fit):
    assert constants(state_fit, "FRIDAY") == ("friday",)


def test_a_blank_label_is_no_value(state_fit):
    blank = dialogue(
        ("user", "On Friday.", {"day": ("friday",), "to": ("",)}), ("user", "No", {"day": (" ",)})
    )
    batch, glossary = align(state_fit.transform(dsi.Corpus([blank])))
    assert (Labels.of(batch).after != 0).tolist() == [[True, False], [False, False]]
    assert glossary.constants == ("dontcare",)
    with pytest.raises(dsi.DSIError, match="no slot a value"):
        dsi.fit(state_fit.features, labelled=dsi.Corpus([dialogue(("user", "Hello", {"day": ("",)}))]))


def written(fit, *turns):
    """Return the state after some turns' events."""
    write = _Writer(fit.schema, fit.readout, fit.model)
    return [write(_Turn({}, {1: "saltby", 2: "oxcombe"}, events)) for events in turns][-1].state


def homes(fit, *names):
    return map({name: slot for slot, name in fit.model.reported_names().items()}.get, names)


def test_two_names_can_swap_their_values(fit):
    start, end = homes(fit, "ferry-from", "ferry-to")
    out = [Event(start, Source.OFFER, 1), Event(end, Source.OFFER, 2)]
    back = [Event(start, Source.SLOT, end), Event(end, Source.SLOT, start)]
    assert written(fit, out, back) == {"ferry-from": "oxcombe", "ferry-to": "saltby"}


def test_without_negation_a_name_is_never_dontcare(fit):
    events = [Event(*homes(fit, "ferry-day"), Source.CONSTANT, 0)]
    assert written(fit, events) == {"ferry-day": "dontcare"}
    assert written(fit.with_readout(negation=False), events) == {}


def test_no_slot_gets_an_id_that_is_a_labels_name(fit):
    model = deepcopy(fit.model)
    unnamed = next(slot for slot in fit.schema.slots if not fit.schema.decision(slot).name)
    topic, number = unnamed.clusters[0]
    name = f"d{topic}s{number - int((model.slots.inventory.slot_topic < topic).sum())}"
    model.glossary = model.glossary._replace(names=(name, *model.glossary.names[1:]))
    schema = induce(model, fit.features.select(range(10)), fit.readout)
    assert [schema.key(slot) for slot in schema.slots].count(name) == 1


def test_a_labels_name_wins_though_it_ends_as_a_seeds_does(fit):
    seeded = deepcopy(fit.model)
    seeded.spec = replace(seeded.spec, seeds=(dsi.priors.Seed("day", ("monday",)),))
    slot = fit.schema.kept_by_name()["ferry-day"].id
    earlier = replace(fit, model=seeded).reviewed({slot: "when"})
    later = dsi.carry_over(fit, earlier, fit.features.select(range(10)))
    assert later.schema.decisions[slot].name == "ferry-day"


def test_one_labelled_dialogue_is_enough_to_name_its_slots(fewer_spans):
    corpus = fewer_spans.corpus
    fit = dsi.fit(fewer_spans, labelled=corpus[1:2], training=dsi.Training(steps=1))
    found = fit.predict(corpus[:60])
    assert agreement((corpus[:60], found), "bicycle-town") > 0.6


def test_labels_that_can_teach_nothing_are_refused(state_fit):
    corpus = state_fit.features.corpus
    with pytest.raises(dsi.DSIError, match="DSI-HMM takes no labels"):
        dsi.fit(corpus, dsi.DSIHMM(), labelled=corpus[:3])
    with pytest.raises(dsi.DSIError, match="no slot a value"):
        dsi.fit(corpus, labelled=dsi.Corpus([dialogue(("user", "Hello", {}))]))
