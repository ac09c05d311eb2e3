import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import dsi_pyro as dsi
from dsi_pyro.features.live import LiveFeaturizer
from dsi_pyro.states.candidate_reader import Rereading
from dsi_pyro.states.predictions import accumulate

NEW = dsi.sample(12, seed=7)


@pytest.fixture(params=["hmm_fit", "gm_fit", "base_fit"])
def fit(request):
    return request.getfixturevalue(request.param)


def outcome(turns):
    """All of a prediction but its probabilities, whose last digit rounding may move."""
    return [(t.update, t.state, t.requests, [replace(c, probability=0) for c in t.candidates]) for t in turns]


def users(*texts):
    return dsi.Corpus([dsi.Dialogue("d", tuple(dsi.Turn("user", text) for text in texts))])


@pytest.mark.parametrize("model", [dsi.DSIState(), dsi.DSIHMM()], ids=["state", "hmm"])
def test_gold_labels_change_nothing(model):
    labelled = dsi.sample(20)
    bare = dsi.Corpus(
        dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in labelled
    )
    with_gold, without = (
        dsi.fit(dsi.featurize(corpus, model, cache=False), model, training=dsi.Training(steps=4)).predict()
        for corpus in (labelled, bare)
    )
    assert with_gold == without and any(each.turns[-1].state for each in without)


def test_a_dialogue_does_not_depend_on_its_company(fit):
    together = fit.predict(NEW)
    assert fit.predict(NEW) == together
    for i in (0, 5, 11):
        assert outcome(fit.predict(NEW[i : i + 1])[0].turns) == outcome(together[i].turns)


def test_no_prediction_looks_at_a_later_turn(fit):
    cut = dsi.Corpus(replace(dialogue, turns=dialogue.turns[:7]) for dialogue in NEW)
    for short, whole in zip(fit.predict(cut), fit.predict(NEW), strict=True):
        assert outcome(short.turns) == outcome(whole.turns[: len(short.turns)])


def tracked(fit, dialogue):
    tracker, turns = fit.tracker(), []
    for turn in dialogue.turns:
        if turn.speaker == "user":
            turns.append(tracker.user(turn.text))
        else:
            tracker.system(turn.text)
    assert tracker.state == turns[-1].state
    return turns


def test_the_tracker_equals_predict(fit):
    uneven = dsi.Dialogue("uneven", (NEW[0].turns[1], NEW[0].turns[0], *NEW[1].turns[:4], *NEW[2].turns[3:]))
    corpus = dsi.Corpus([*NEW, uneven])
    for dialogue, predicted in zip(corpus, fit.predict(corpus), strict=True):
        assert outcome(tracked(fit, dialogue)) == outcome(predicted.turns)
    assert predicted.turns[-1].state


def test_the_forward_recursion_equals_reading_the_dialogue_again(hmm_fit):
    """The second is what a model with no filter of its own gets."""
    featurize, filters = (
        LiveFeaturizer(hmm_fit.featurizer),
        (hmm_fit.model.filter(), Rereading(hmm_fit.model)),
    )
    memories = [None, None]
    messages = [message.batch for exchange in NEW[0].exchanges() for message in featurize(exchange)]
    for number, message in enumerate(messages[1:]):
        steps = [getattr(filter_, ("user", "reply")[number % 2]) for filter_ in filters]
        memories, (quick, slow) = zip(
            *(step(m, message) for step, m in zip(steps, memories, strict=True)), strict=True
        )
        assert quick.turn_domain == slow.turn_domain
        np.testing.assert_allclose(*(softmax(s.logits / 3, axis=1) for s in (quick, slow)), atol=1e-4)


def test_trackers_work_in_threads_on_new_words(hmm_fit):
    def follow(number):
        towns = [f"Zem{number}bla{turn}x" for turn in range(25)]
        turns = tracked(hmm_fit, users(*(f"I need a ferry to {town} ({town[::-1]})" for town in towns))[0])
        return all(town in [c.text for c in turn.candidates] for town, turn in zip(towns, turns, strict=True))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(follow, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_a_list_of_dialogues_does_for_a_corpus(features, hmm_fit):
    assert dsi.featurize(list(features.corpus)).fingerprint == features.fingerprint
    assert hmm_fit.predict(hmm_fit.featurizer.transform(list(NEW))) == hmm_fit.predict(list(NEW))


def test_states_accumulate_and_spans_hold_their_text(fit):
    for dialogue, predicted in zip(NEW, fit.predict(NEW), strict=True):
        state = {}
        for turn, guess in zip(dialogue.user_turns, predicted.turns, strict=True):
            state = accumulate(state, guess.update)
            assert guess.state == state
            assert all(turn.text[c.start : c.end] == c.text for c in guess.candidates)


def test_single_and_empty_turns(fit):
    assert [c.text for c in fit.predict(users("🙂 Friday"))[0].turns[0].candidates] == ["Friday"]
    assert [(t.update, t.candidates) for t in fit.predict(users("", "?!", "Thanks"))[0].turns] == 3 * [
        ({}, [])
    ]
    assert fit.predict(users())[0].turns == []
    assert fit.predict(dsi.Corpus([])) == []


def test_an_unseen_value_is_assigned_by_its_embedding_and_context(hmm_fit):
    seen, unseen = (
        hmm_fit.predict(users(f"I need a ferry from {town} on Friday"))[0] for town in ("Saltby", "Zembla")
    )
    (slot,) = (slot for slot, value in seen.turns[0].state.items() if value == "saltby")
    assert unseen.turns[0].state[slot] == "zembla"


def test_the_posterior_in_the_likeliest_domain_gives_the_predictions(fit):
    posterior, batch = fit.slot_posterior(NEW), fit.transform(NEW).batch
    assert (posterior.sum(axis=1) <= 1 + 1e-4).all()
    likeliest = fit.model.domain_posterior(batch).argmax(-1)[batch.candidate_turn].numpy()
    in_it = posterior.where(likeliest[:, None] == [slot.domain for slot in fit.schema.slots], 0)
    slots = [c.slot for dialogue in fit.predict(NEW) for turn in dialogue.turns for c in turn.candidates]
    assert in_it.idxmax(axis=1).tolist() == slots


def test_draws_repeat_by_seed_and_differ_between_seeds(fit):
    assert fit.predict(NEW, draw=1) == fit.predict(NEW, draw=1) != fit.predict(NEW, draw=2)


def test_the_sample_is_induced_well(features, hmm_fit):
    result = dsi.evaluate(hmm_fit, name_on=features.corpus, score=dsi.sample(60, seed=7))
    table = result.table()
    assert len(hmm_fit.schema.domains) == 4
    assert table.junk_share["model"] < 15
    assert table.strict_turn_f1["model"] > max(65, table.strict_turn_f1["k-means"] + 10)
    assert result.model.requests().estimate["recall"] > 50
    assert hmm_fit.slots().role.map({"slot": 0, "request": 1, "junk": 2}).is_monotonic_increasing


@pytest.mark.usefixtures("without_wording")
def test_without_the_junk_filter_every_candidate_can_enter(hmm_fit):
    assert set(hmm_fit.slots().role) == {"slot", "request", "junk"}
    assert set(hmm_fit.with_readout(junk=False).slots().role) == {"slot"}


@pytest.mark.parametrize("model", [dsi.DSIHMM, dsi.DSIGM, dsi.DSIBase])
@pytest.mark.usefixtures("short_pretraining")
def test_a_seed_names_its_slot(fewer_features, model):
    spec = model(seeds=[dsi.priors.Seed("day", ["Monday", "friday"])])
    fit = dsi.fit(fewer_features, spec, training=dsi.Training(steps=5))
    state = fit.predict(users("I need a ferry on Tuesday"))[0].turns[0].state
    assert [name.rpartition("-")[2] for name, value in state.items() if value == "tuesday"] == ["day"]


def named_values(fit, name):
    """Count the updates of the slots with a seed's name, by value."""
    turns = (turn for dialogue in fit.predict() for turn in dialogue.turns)
    return Counter(value for turn in turns for key, value in turn.update.items() if key.endswith(name))


@pytest.mark.parametrize(
    ("model", "strength", "fused"),
    [
        (dsi.DSIHMM, 1e-6, False),
        (dsi.DSIHMM, 5.0, False),
        (dsi.DSIHMM, 1e4, True),
        (dsi.DSIBase, 1e-6, False),
    ],
)
@pytest.mark.usefixtures("short_pretraining", "without_wording")
def test_data_overrule_a_wrong_seed_unless_it_is_strong(fewer_features, model, strength, fused):
    spec = model(seeds=[dsi.priors.Seed("mixed", ["monday", "saltby"], strength)])
    fit = dsi.fit(fewer_features, spec, training=dsi.Training(steps=2))
    by_name = defaultdict(set)
    for slot in fit.schema.slots:
        if fit.schema.decision(slot).name:
            by_name[fit.schema.key(slot)] |= {value for value, n in slot.values.items() if n > 2}
    assert by_name
    assert any({"monday", "saltby"} <= values for values in by_name.values()) == fused


@pytest.mark.parametrize("model", [dsi.DSIHMM, dsi.DSIBase])
@pytest.mark.usefixtures("short_pretraining", "without_wording")
def test_a_seeded_word_that_passed_for_junk_reaches_the_states(features, hmm_fit, model):
    word = next(iter(max(hmm_fit.schema.slots, key=lambda slot: (slot.role == "junk", slot.count)).values))
    assert not named_values(hmm_fit, "")[word]
    spec = model(seeds=[dsi.priors.Seed("manners", [word])])
    fit = dsi.fit(features, spec, training=dsi.Training(steps=2))
    mentions = [c for d in fit.predict() for turn in d.turns for c in turn.candidates if c.value == word]
    named = [slot for slot in fit.schema.slots if fit.schema.key(slot).endswith("manners")]
    in_table = sum(slot.values.get(word, 0) for slot in named)
    assert in_table > 0.9 * len(mentions) > 30
    assert sum(mention.slot.endswith("manners") for mention in mentions) >= in_table
    assert named_values(fit, "manners")[word] > 0.7 * in_table  # said twice in a dialogue, it updates once


def test_a_corpus_with_numbers_alone_is_fitted():
    def dialogue(n):
        return dsi.Dialogue(str(n), tuple(dsi.Turn("user", str(n % 7 + t)) for t in range(4)))

    corpus, briefly = dsi.Corpus(map(dialogue, range(24))), dsi.Training(steps=2)
    fit = dsi.fit(corpus, dsi.DSIHMM(), training=briefly)
    assert list(fit.predict(users("5"))[0].turns[0].state.values()) == ["5"]


def test_the_default_model_fits_keypad_logs():
    def dialogue(n):
        texts = "How many seats?", str(2 + n % 7), "Enter your code.", str(1000 + 37 * n), "Confirm?", "1"
        return dsi.Dialogue(
            str(n), tuple(dsi.Turn(("system", "user")[i % 2], x) for i, x in enumerate(texts))
        )

    states = [each.turns[-1].state for each in dsi.fit(dsi.Corpus(map(dialogue, range(100)))).predict()]
    assert all({str(2 + n % 7), str(1000 + 37 * n)} <= set(state.values()) for n, state in enumerate(states))


def test_draws_follow_the_posterior_into_its_tails(base_fit):
    flat = base_fit.with_readout(temperature=50, negation=False)
    copies = dsi.Corpus(replace(users("Friday")[0], id=str(i)) for i in range(600))
    turns = [dialogue.turns[0] for dialogue in flat.predict(copies, draw=0)]
    expected = flat.slot_posterior(copies[:1]).iloc[0]
    shares = [sum(slot in turn.update for turn in turns) / len(turns) for slot in expected.index]
    assert expected[expected < 0.2].sum() > 0.3
    np.testing.assert_allclose(shares, expected, atol=0.06)


def test_a_threshold_that_nothing_could_pass_is_refused():
    with pytest.raises(dsi.DSIError, match=r"threshold must be under 0\.85"):
        dsi.ReadOut(threshold=0.9)


def test_an_edited_sheet_is_not_replaced_unasked(hmm_fit, tmp_path):
    sheet = tmp_path / "slots.csv"
    sheet.write_text("edits")
    with pytest.raises(dsi.DSIError, match="exists"):
        hmm_fit.write_slots(sheet)
    assert sheet.read_text() == "edits"
    hmm_fit.write_slots(sheet, overwrite=True)
    assert hmm_fit.schema.slots[0].id in sheet.read_text(encoding="utf-8")
