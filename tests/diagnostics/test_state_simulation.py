"""DSI-State's simulator follows its story, and the model finds the slots of what it simulated."""

from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro.core.lattice import NO_WORD, Form, Turns
from dsi_pyro.evaluation import score
from dsi_pyro.models import seeded
from dsi_pyro.models.state.simulation import NO_MENTION, Script
from dsi_pyro.models.state.slots import NEW_STRING


def drawn(fit, batch, **options):
    with seeded(0):
        return Script.of(fit.model.simulate(batch, **options).batch)


def test_slots_are_filled_revised_and_repeated_at_their_rates(with_rates):
    fit = with_rates(fills=0.05, revisions=0.2, repeats=0.004)
    batch, slot_topic = fit.features.batch, fit.model.slots.inventory.slot_topic
    strings = torch.zeros_like(fit.model.globals()["slot_strings"].value)
    strings[:, NEW_STRING] = 1  # so that no revision draws the value held
    with fit.model.globals_at({"slot_strings": strings}):
        script = drawn(fit, batch)
    said, turn = script.mentions, Turns.of(batch).user.words.turn
    assert slot_topic[said.slot].equal(script.topic[said.turn])

    words = torch.zeros(batch.dialogues, len(fit.schema.domains))
    words = words.index_put((batch.turn_dialogue[turn], script.topic[turn]), torch.ones(len(turn)), True)
    words = words[:, slot_topic]
    filled = 1 - 0.95**words
    while_full = float((words - filled / 0.05).sum())
    table = pd.DataFrame({"dialogue": batch.turn_dialogue[said.turn], "slot": said.slot, "key": said.key})
    held = table.groupby(["dialogue", "slot"]).key.shift()
    counts = [held.isna().sum(), (held.notna() & (held != table.key)).sum(), (held == table.key).sum()]
    for count, expected in zip(
        counts, [float(filled.sum()), 0.01 * while_full, 0.004 * while_full], strict=True
    ):
        assert abs(count - expected) < 4 * expected**0.5


def test_values_and_neighbours_are_the_slots_own(state_fit):
    model, script = state_fit.model, drawn(state_fit, state_fit.features.batch)
    said, text, tables = script.mentions, script.user, model.slots.values()
    assert model.slots.inventory.style_slot[said.style].equal(said.slot)
    slot = int(said.slot.mode().values)
    shares = (
        torch.bincount(said.string[said.slot == slot], minlength=model.sizes.values)
        / (said.slot == slot).sum()
    )
    assert (shares - tables["slot_strings"][slot]).abs().max() < 0.1

    assert text.turn.diff().min() >= 0
    assert text.mention.unique().tolist() == [NO_MENTION, *range(len(said))]
    assert (text.entry != NO_WORD).all()
    assert len(text) == pytest.approx(len(Turns.of(state_fit.features.batch).user.words), rel=0.25)
    contexts, place = tables["style_contexts"][:, 0], (text.mention != NO_MENTION).nonzero()[1:, 0]
    left, style = text.entry[place - 1], said.style[text.mention[place]]
    is_word = left < contexts.shape[1]
    own, shuffled = (contexts[rows[is_word], left[is_word]].mean() for rows in (style, style.roll(50)))
    assert own > 2 * shuffled


def test_the_text_holds_the_true_states(state_fit, spans, tmp_path):
    state_fit.save(tmp_path / "run")
    loaded, state = dsi.load(tmp_path / "run"), torch.get_rng_state()
    corpus = dsi.simulate(loaded, spans.corpus)
    assert torch.get_rng_state().equal(state)
    assert (
        list(corpus) == list(dsi.simulate(state_fit, spans)) != list(dsi.simulate(state_fit, spans, seed=1))
    )
    assert list(corpus.lengths) == list(spans.corpus.lengths)
    updates = 0
    for dialogue in corpus:
        before = {}
        for turn in dialogue.user_turns:
            for slot, (value,) in turn.state.items() - before.items():
                assert value in turn.text.lower()
                assert state_fit.schema.keeps(state_fit.schema.by_id[slot])
                updates += 1
            before = turn.state
    assert updates > 300
    assert not any("<" in turn.text for dialogue in corpus for turn in dialogue.turns)


def test_under_the_prior_every_value_is_spelled_anew(state_fit, spans):
    script = drawn(state_fit, spans.batch, from_prior=True)
    assert len(script.mentions)
    assert (script.mentions.string == NEW_STRING).all()
    assert (script.user.entry < len(state_fit.featurizer.words)).all()
    assert len(dsi.simulate(state_fit, spans, kind="prior")) == len(spans.corpus)


@pytest.mark.parametrize("form", [form for form in Form if form > Form.RARE])
def test_a_word_that_is_made_up_has_its_form(state_fit, spans, form):
    words = torch.zeros_like(state_fit.model.globals()["background_words"].value)
    words[:, form] = 1
    silent = torch.tensor([1.0, 0.0]).expand(len(state_fit.schema.slots), 2)
    with pytest.MonkeyPatch.context() as patch:
        values = {"background_words": words[None], "slot_fills": silent[None]}
        patch.setattr(state_fit.model, "sample_globals", lambda _: values)
        word = dsi.simulate(state_fit, spans, dialogues=1)[0].user_turns[0].text.split()[0]
    heard = state_fit.transform(dsi.Corpus([dsi.Dialogue("d", (dsi.Turn("user", word),))]))
    assert state_fit.model.background.word_class[Turns.of(heard.batch).user.words.word].tolist() == [form]


def test_logs_with_no_agent_are_simulated_with_none(state_fit, spans):
    alone = dsi.Corpus(replace(each, turns=tuple(each.user_turns)) for each in spans.corpus[:10])
    assert {turn.speaker for each in dsi.simulate(state_fit, alone) for turn in each.turns} == {"user"}


def test_a_model_of_candidates_has_no_text(base_fit):
    with pytest.raises(dsi.DSIError, match="DSI-base draws no words"):
        dsi.simulate(base_fit)


@pytest.mark.usefixtures("without_wording")
def test_the_model_recovers_the_slots_that_it_simulated_and_their_number(state_fit, with_rates):
    # A slot's role is no part of the story, so the truth has only the slots that clearly give values.
    truth = with_rates(state_fit.model.slots.inventory.value_log_odds < 2, fills=0.0)
    corpus = dsi.simulate(truth, dsi.sample(800), seed=0, dialogues=800)
    filled = Counter(slot for dialogue in corpus for slot in dialogue.user_turns[-1].state)
    true = {slot for slot, dialogues in filled.items() if dialogues >= 20}
    refit = dsi.fit(corpus)
    predicted = refit.predict()
    scores = score(corpus[:400], predicted[:400], (corpus[400:], predicted[400:])).one_to_one
    assert len(refit.schema.domains) == len(truth.schema.domains)
    assert true <= {name.slot for name in scores.names.values()} and len(true) >= 24
    assert sum(map(len, refit.schema.kept)) <= len(filled) + 2
    assert scores.summary()["strict"]["turn_f1"] > 82
