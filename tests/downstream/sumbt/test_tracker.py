from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import Corpus, Dialogue, DSIError, Turn, downstream
from dsi_pyro.core.randomness import seeded
from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream.common.storage import stored_data
from dsi_pyro.downstream.sumbt import training
from dsi_pyro.downstream.sumbt.run_format import TRACKER
from dsi_pyro.features.settings import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from dsi_pyro.runs.store import read_run, write_run
from dsi_pyro.states.predictions import accumulate


def weights(tracker):
    parts = filter(None, [tracker.network, tracker.tuned])
    return torch.cat([x.flatten() for part in parts for x in part.state_dict().values()])


def relabelled(dialogue, change):
    turns = (replace(t, state=change(t.state)) if t.speaker == "user" else t for t in dialogue.turns)
    return replace(dialogue, turns=tuple(turns))


def outputs(tracker, *dialogues):
    names = tracker.name_vectors.expand(len(dialogues), -1, -1)
    with torch.no_grad():
        return tracker.network(tracker.space.batch(dialogues), names)


def test_it_learns_the_synthetic_sample(tracker, unseen):
    blank = training.untrained(tracker.space, 0).with_values(tracker.ontology)
    before, after = (each.evaluate(unseen).summary()["strict"] for each in (blank, tracker))
    assert before["joint_f1"] < 20
    assert after["joint_f1"] > 75 and after["joint_accuracy"] > 35


def test_updates_add_up_to_the_states(tracker, unseen):
    for predicted, dialogue in zip(tracker.predict(unseen), unseen, strict=True):
        assert len(predicted.turns) == len(dialogue.user_turns)
        state = {}
        for turn in predicted.turns:
            assert (state := accumulate(state, turn.update)) == turn.state


def test_a_turn_depends_on_neither_later_turns_nor_other_dialogues(tracker, unseen):
    long, short = (unseen[number].exchanges() for number in (0, 1))
    alone = outputs(tracker, long[:2])[0]
    assert torch.allclose(outputs(tracker, short[:1], long, short)[1, :, :2], alone, atol=0.01)
    assert not torch.allclose(outputs(tracker, [short[0], long[1]])[0, :, 1], alone[:, 1], atol=0.01)


def test_a_new_value_needs_no_training(tracker):
    said = [Dialogue("d", (Turn("user", "I need a ferry on Monday at 14:15"),))]
    assert "14:15" not in tracker.ontology["ferry-time"]
    wider = tracker.with_values({"ferry-time": ["17:45", "14:15"], "ferry-deck": "upper"})
    assert wider.predict(said)[0].turns[0].state["ferry-time"] == "14:15"
    assert wider.network is tracker.network and wider.ontology["ferry-deck"] == ("upper",)
    with pytest.raises(DSIError, match="at least one value"):
        tracker.with_values({"ferry-deck": []})


def test_odd_dialogues_are_predicted(tracker):
    rambling = Turn("user", "well " * 600 + "a ferry on Monday")
    odd = [
        Dialogue("silent", (Turn("system", "Hello?"),)),
        Dialogue("empty", (Turn("user", ""), Turn("user", "\x00 🙂"))),
        Dialogue("long", (rambling,)),
    ]
    assert [len(predicted.turns) for predicted in tracker.predict(odd)] == [0, 2, 1]
    attention = tracker.attention(Exchange("Yes?", rambling.text))
    assert [token for token in attention["user"].columns] == rambling.text.split()
    assert attention.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)


def test_an_unlabelled_turn_is_not_read_as_empty(tracker, unseen):
    dialogue = unseen[0]
    last = dialogue.user_turns[-1]

    def trained(*turns):
        corpus = Corpus([replace(dialogue, turns=(*dialogue.turns[:-2], *turns))])
        return training.gold_labels(corpus)

    def loss(labelled):
        with seeded(0):
            targets = training.targets_of(labelled, known.ontology)
            return training.batch_loss(known, [labelled[0].exchanges], targets).item()

    known = tracker.with_values(training.values_in(trained(last)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "DROPOUT", 0.0)
        without, unlabelled, empty = map(
            loss, (trained(), trained(replace(last, state=None)), trained(replace(last, state={})))
        )
    assert unlabelled == pytest.approx(without, rel=0.01) and empty > 1.2 * without


def test_sampled_slots_give_an_unbiased_loss():
    used = torch.arange(20) < torch.tensor([[0], [2], [6]])
    with seeded(0):
        slots, weights = training.sample_slots(used.repeat(3000, 1))
    assert slots.shape[1] == 6 + training.UNUSED_SLOTS
    expected = torch.zeros(9000, 20).scatter(1, slots, weights).view(3000, 3, 20).mean(0)
    assert torch.allclose(expected, torch.ones(3, 20), atol=0.15) and (expected[used] == 1).all()


def test_training_repeats_and_changes_nothing_else(tracker, unseen):
    before, state = weights(tracker), torch.get_rng_state()
    first, again, other = (
        downstream.train_tracker(unseen[:3], start=tracker, steps=2, seed=seed) for seed in (0, 0, 1)
    )
    assert torch.equal(weights(first), weights(again)) and not torch.equal(weights(first), weights(other))
    assert torch.equal(weights(tracker), before) and torch.equal(torch.get_rng_state(), state)
    assert all(set(values) <= set(first.ontology[slot]) for slot, values in tracker.ontology.items())


def test_induced_states_stand_in_for_gold(tracker, state_fit, unseen, tmp_path):
    blank = training.untrained(tracker.space, 0)
    with pytest.raises(DSIError, match="review it first"):
        downstream.train_tracker(unseen, states_from=state_fit, start=blank)
    slot = max(filter(state_fit.schema.keeps, state_fit.schema.slots), key=lambda slot: slot.count)
    fit = state_fit.reviewed({slot.id: "chosen"})
    induced = downstream.train_tracker(unseen, states_from=fit, start=blank, steps=1)
    found = {turn.state.get("chosen") for each in fit.predict(unseen) for turn in each.turns} - {None}
    assert list(induced.ontology) == ["chosen"] and set(induced.ontology["chosen"]) == found
    induced.save(tmp_path)
    induced, new = downstream.load_tracker(tmp_path), dsi.sample(20, seed=2)
    with pytest.raises(DSIError, match="20 of the scored dialogues"):
        induced.evaluate(unseen, name_on=new)
    with pytest.raises(DSIError, match="lack 1 of the tracker's slots"):
        induced.evaluate(new)
    with pytest.raises(DSIError, match="lack 2 of the tracker's slots"):
        induced.with_values({"ferry-time": "14:15", "other": "x"}).evaluate(new)


def test_a_gold_name_takes_over_the_slot_that_reads_like_it(tracker):
    suggested = training.untrained(tracker.space, 0).with_values(
        {"Ferry time": "9:00", "ferry day": "monday"}
    )
    assert suggested.with_values({"ferry-time": "14:15"}).ontology == {
        "ferry-time": ("9:00", "14:15"),
        "ferry day": ("monday",),
    }
    with pytest.raises(DSIError, match="read alike"):
        suggested.with_values({"ferry-time": "14:15", "ferry_time": "9:00"})


def test_it_is_never_scored_on_what_it_learned(tracker_run, unseen):
    tracker, renumbered = (
        downstream.load_tracker(tracker_run),
        [replace(d, id=f"x{d.id}") for d in dsi.sample(3)],
    )
    for scored in renumbered, [*dsi.sample(3), *unseen]:
        with pytest.raises(DSIError, match=r"3 of the scored dialogues.*also training"):
            tracker.evaluate(Corpus(scored))
    assert tracker.evaluate(Corpus([renumbered[0], *unseen[:3]])).summary()["strict"]["joint_f1"] > 0


@pytest.mark.parametrize(
    ("state", "options", "cause"),
    [
        (None, {}, 'no user turn has a gold "state"'),
        ({}, {}, 'no user turn has a gold "state"'),
        ({"a": ("b",)}, {"steps": 0}, "steps must be a whole number"),
        ({"a": ("b",)}, {"layers": 99}, "has 6 layers, not 99"),
        ({"a": ("b",)}, {"device": "abacus"}, "unknown device"),
    ],
)
def test_bad_input_is_refused(unseen, state, options, cause):
    with pytest.raises(DSIError, match=cause):
        downstream.train_tracker(Corpus([relabelled(unseen[0], lambda _: state)]), **options)


@pytest.mark.parametrize(
    ("text", "options", "encoder"),
    [
        ("Vorrei prenotare un traghetto per domani mattina, per favore", {}, MULTILINGUAL_ENCODER),
        ("Vorrei prenotare un traghetto per domani mattina", {"language": "en"}, ENGLISH_ENCODER),
        ("I would like to book a ferry for tomorrow morning, please", {}, ENGLISH_ENCODER),
    ],
)
def test_the_default_encoder_suits_the_users_language(tracker, monkeypatch, text, options, encoder):
    loaded = []
    monkeypatch.setattr(
        training, "load_encoder", lambda name, *_: loaded.append(name) or tracker.space.encoder
    )
    dialogue = Dialogue("a", (Turn("user", text, state={"vehicle": ("ferry",)}),))
    downstream.train_tracker(Corpus([dialogue]), steps=1, **options)
    assert loaded == [encoder]


def test_a_tuned_encoder_is_trained_and_saved(tracker, unseen, tmp_path):
    tuned = downstream.train_tracker(unseen[:1], start=tracker, steps=2, tune_encoder=True)
    exchanges = unseen[0].exchanges()
    frozen, trained = (tuned.space.batch([exchanges], layers).vectors for layers in (None, tuned.tuned))
    assert not torch.allclose(frozen, trained, atol=0.01) and tracker.tuned is None
    tuned.save(tmp_path / "run")
    loaded = downstream.load_tracker(tmp_path / "run")
    assert torch.equal(weights(loaded), weights(tuned)) and loaded.ontology == tuned.ontology
    assert loaded.predict(unseen[:3]) == tuned.predict(unseen[:3])
    with pytest.raises(DSIError, match="already holds a run"):
        tuned.save(tmp_path / "run")


def test_a_run_that_does_not_fit_is_refused(tracker_run, tmp_path):
    run = read_run(tracker_run, TRACKER)

    def with_encoder(**changes):
        data = stored_data(run)
        return run.with_documents(model={"data": data | {"encoder": data["encoder"] | changes}})

    weights = dict(run.tensors["model"])
    del weights["output_norm.bias"]
    for changed, cause in [
        (with_encoder(fingerprint="0"), "has other weights"),
        (with_encoder(name=str(tmp_path / "gone")), "with --encoder"),
        (run.with_tensors(model=weights), "don't fit the tracker"),
        (
            run.with_tensors(model=weights | {"output_norm.bias": weights["speaker"][:1]}),
            "don't fit the tracker",
        ),
    ]:
        write_run(changed, tmp_path / "run", overwrite=True)
        with pytest.raises(DSIError, match=cause):
            downstream.load_tracker(tmp_path / "run")


def test_the_attention_plot_shows_the_weights_and_keeps_text_literal(tracker):
    from matplotlib.figure import Figure

    dialogue = Dialogue("$x^$", (Turn("system", "Which day?"), Turn("user", "Monday, for $5")))
    slot = next(iter(tracker.ontology))
    ax = downstream.plot_attention(tracker, dialogue, slots=slot, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    assert (
        " ".join(label.get_text() for label in ax.get_xticklabels())
        == "[mark] Which day ? Monday , for $ 5 [mark]"
    )
    assert (ax.images[0].get_array() == tracker.attention(dialogue.exchanges()[0]).loc[slot].to_numpy()).all()
    for options, cause in [({"turn": 1}, "no turn 1"), ({"slots": ["other"]}, "no slot 'other'")]:
        with pytest.raises(DSIError, match=cause):
            downstream.plot_attention(tracker, dialogue, **options)
