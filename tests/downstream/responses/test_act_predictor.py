from dataclasses import replace

import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream.responses import state_comparison

QUICK = {"epochs": 1, "width": 32}


def unlabelled(corpus, turns=None):
    return dsi.Corpus(
        dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns[:turns])) for d in corpus
    )


def test_the_predictor_learns(predictor, training, scored):
    def f1(model):
        return downstream.score_replies(scored, model.predict(scored)).estimate["act F1"]

    untrained = downstream.train_acts(training[:5], learning_rate=1e-9, **QUICK)
    assert f1(untrained) < 45 < 70 < f1(predictor)


def test_predictions_use_no_label_and_no_later_turn(predictor, scored):
    whole = predictor.predict(scored[:8])
    for users in range(1, 6):
        assert predictor.predict(unlabelled(scored[:8], 2 * users - 1)) == [
            replies[:users] for replies in whole
        ]


def test_a_saved_predictor_holds_its_fit(predictor, scored, tmp_path):
    predictor.save(tmp_path / "acts")
    before = torch.get_rng_state()
    loaded = downstream.load_act_predictor(tmp_path / "acts")
    assert torch.equal(before, torch.get_rng_state())
    assert loaded.states.schema == predictor.states.schema
    assert loaded.predict(scored) == predictor.predict(scored) != replace(loaded, states=None).predict(scored)
    with pytest.raises(dsi.DSIError, match="holds an act predictor, and this needs a response generator"):
        downstream.load_response_generator(tmp_path / "acts")


def test_one_seed_gives_one_predictor(training):
    first, again, other = (downstream.train_acts(training[:5], "gold", seed=s, **QUICK) for s in (0, 0, 1))
    assert torch.equal(first.network.state, again.network.state)
    assert not torch.equal(first.network.state, other.network.state)


def test_dialogues_with_no_user_turn_get_no_reply(training, generator):
    silent = dsi.Corpus([dsi.Dialogue("silent", (dsi.Turn("system", "Hello?"),))])
    assert downstream.train_acts(training[:1], **QUICK).predict(silent) == [[]]
    assert generator.respond(silent, [[]]) == [[]]


def test_states_under_other_names_are_not_read_as_empty(training):
    renamed = dsi.Corpus([dsi.Dialogue("new", (dsi.Turn("user", "Monday", {"when": ("monday",)}),))])
    with pytest.raises(dsi.DSIError, match="knows none of these states' slots, such as 'when'"):
        downstream.train_acts(training[:1], "gold", **QUICK).predict(renamed)


def test_a_dialogue_with_no_gold_state_is_left_out_and_not_read_as_empty(training, scored, caplog):
    stateless = replace(scored[0], turns=tuple(replace(turn, state=None) for turn in scored[0].turns))
    mixed = dsi.Corpus([stateless, *training[:2]])
    clean, trained = (downstream.train_acts(corpus, "gold", **QUICK) for corpus in (training[:2], mixed))
    assert torch.equal(clean.network.state, trained.network.state) and "1 of 3" in caplog.text
    nothing = [downstream.Reply()] * len(stateless.user_turns)
    assert trained.predict(mixed) == [nothing, *trained.predict(training[:2])]
    tables = [
        downstream.compare_states(scored[1:3], corpus, {}, seeds=1, **QUICK).table
        for corpus in (training[:2], mixed)
    ]
    assert tables[0].equals(tables[1])
    alone, beside = (
        downstream.score_replies(corpus, trained.predict(corpus)) for corpus in (training[:2], mixed)
    )
    assert beside.equals(alone)


def test_training_needs_acts_and_sound_settings(training):
    with pytest.raises(dsi.DSIError, match="training dialogues have no acts"):
        downstream.train_acts(unlabelled(training))
    with pytest.raises(dsi.DSIError, match="width must be"):
        downstream.train_acts(training, width=50)


def test_states_pay_off_on_the_synthetic_sample(training, scored, state_fit, generator):
    # A review that drops every slot would leave no gain, if the comparison heeded it.
    dropped = state_fit.reviewed(dict.fromkeys(state_fit.schema.by_id, False))
    result = downstream.compare_states(
        training, scored, {"induced": dropped}, generator=generator, seeds=1, epochs=4, width=64
    )
    estimates = result.table.estimate.unstack()
    none, induced, gold = estimates["act F1"][["none", "induced", "gold"]]
    assert estimates[state_comparison.GAIN]["induced"] == pytest.approx(induced - none) and induced > none
    assert estimates[state_comparison.SHARE]["induced"] == pytest.approx(
        100 * (induced - none) / (gold - none)
    )
    assert result.seeds["induced"][0] == pytest.approx(induced)
    assert estimates["entity F1"]["gold acts"] > estimates["entity F1"]["none"]
    assert f"{induced:.1f} (" in str(result) and "tok:13a" in str(result)


def test_a_comparison_refuses_what_would_mislead(training, scored, state_fit, generator):
    with pytest.raises(dsi.DSIError, match="also training dialogues"):
        downstream.compare_states(scored, training[:2], {}, generator=generator)
    with pytest.raises(dsi.DSIError, match="also training dialogues"):
        downstream.compare_states(training, training[-1:], {})
    with pytest.raises(dsi.DSIError, match="name of another row"):
        downstream.compare_states(training, scored, {"gold": state_fit})
