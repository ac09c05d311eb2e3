"""`dsi.fit` with no model, on the inputs that released programs give it and on odd logs."""

import pytest

import dsi_pyro as dsi
from dsi_pyro.features.featurizer import Featurizer

BRIEFLY = dsi.Training(steps=2)
LONG = ("I need a ferry to Saltby on Friday and " * 600)[:20_000]
CHATTER = dsi.Turn("user", "Thanks, lovely sunny weather, goodbye"), dsi.Turn("system", "Bye")
ODD = [
    dsi.Dialogue("unanswered", (dsi.Turn("system", "Hello?"),)),
    dsi.Dialogue("empty", (dsi.Turn("user", ""), dsi.Turn("system", ""), dsi.Turn("user", " "))),
    dsi.Dialogue("marks", (dsi.Turn("user", "?!"), dsi.Turn("user", "\N{THUMBS UP SIGN}"))),
    dsi.Dialogue("long", (dsi.Turn("user", LONG), dsi.Turn("system", LONG), dsi.Turn("user", "x" * 20_000))),
]


def states(predictions):
    return [[turn.state for turn in dialogue.turns] for dialogue in predictions]


def tracked(fit, dialogue):
    tracker = fit.tracker()
    return [(tracker.system(system), tracker.user(user).state)[1] for system, user in dialogue.exchanges()]


def fitted_on_copies(*turns):
    return dsi.fit(dsi.Corpus(dsi.Dialogue(str(n), turns) for n in range(40)), training=BRIEFLY)


def test_the_fewest_dialogues_are_featurised_once_and_give_slots(monkeypatch):
    monkeypatch.setattr(Featurizer, "learn", lambda *_: pytest.fail("candidates were made too"))
    features = dsi.featurize(dsi.sample(20), dsi.DSIState())
    fit = dsi.fit(features, training=BRIEFLY)
    assert fit.features is features and "candidates" not in repr(features)
    assert dsi.fit(features.corpus, training=BRIEFLY).schema == fit.schema
    assert sum(bool(own[-1]) for own in states(fit.predict())) >= 15


def test_candidates_that_were_kept_off_the_disk_stay_off_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DSI_PYRO_CACHE", str(tmp_path))
    features = dsi.featurize(dsi.sample(20), cache=False, dimensions=64)
    fit = dsi.fit(features, training=BRIEFLY)
    assert (fit.model.spec, fit.featurizer.settings) == (dsi.DSIState(), features.featurizer.settings)
    assert fit.transform(features) is fit.features
    some = features.select([3])
    assert states(fit.predict(some)) == states(fit.predict(fit.transform(some))) == states(fit.predict())[3:4]
    assert not list(tmp_path.iterdir())


def test_a_start_brings_its_model(base_fit, features):
    assert dsi.fit(features, start=base_fit, training=dsi.Training(steps=1)).model.spec == base_fit.model.spec


def test_a_fit_is_made_only_of_its_models_own_features(state_fit, features):
    with pytest.raises(dsi.DSIError, match="not the features of DSI-State"):
        dsi.Fit.from_model(state_fit.model, features)


def test_a_model_is_an_object():
    for use in dsi.featurize, dsi.fit:
        with pytest.raises(dsi.DSIError, match="must be an object"):
            use(dsi.sample(20), dsi.DSIState)


def test_odd_dialogues_are_fitted_predicted_and_tracked():
    fit = dsi.fit(dsi.Corpus([*ODD, *dsi.sample(30), *ODD[:2]]), training=BRIEFLY)
    found = states(fit.predict(dsi.Corpus(ODD)))
    assert found[:3] == [[], [{}, {}], [{}, {}]] and "saltby" in found[3][0].values()
    assert found[:3] == [states(fit.predict(dsi.Corpus([alone])))[0] for alone in ODD[:3]]
    assert found == [tracked(fit, dialogue) for dialogue in ODD]
    assert states(fit.predict(dsi.Corpus(ODD), draw=0))[:2] == found[:2]


def test_held_out_dialogues_may_have_no_user_turn():
    logs = list(dsi.sample(24))
    for place in dsi.featurize(dsi.Corpus(logs), dsi.DSIState()).split.stopping:
        logs[place] = ODD[0]
    fit = dsi.fit(dsi.Corpus(logs), training=BRIEFLY)
    assert not fit.history.held_out and any(map(any, states(fit.predict())))


@pytest.mark.parametrize("cause", ["prior", "chatter"])
def test_a_fit_that_finds_no_slot_still_serves(tmp_path, cause):
    if cause == "prior":
        fit = dsi.fit(dsi.sample(20), dsi.DSIState(slot_log_odds=-1000), training=BRIEFLY)
    else:
        fit = fitted_on_copies(dsi.Turn("user", "Hello"), dsi.Turn("system", "Hello"), *CHATTER)
    fit.save(tmp_path / "run")
    fit, new = dsi.load(tmp_path / "run"), dsi.sample(12, seed=1)
    assert not any(fit.slots().keep)
    assert not any(map(any, [*states(fit.predict(new)), tracked(fit, new[0])]))
    fit.write_slots(tmp_path / "slots.csv")
    assert (tmp_path / "slots.csv").read_text("utf-8-sig").startswith("rank,slot,name,")
    assert dsi.evaluate(fit, name_on=new[:6], score=new[6:]).summary()["strict"]["turn_f1"] == 0


def test_what_opens_every_dialogue_alike_is_no_slot():
    assert not any(fitted_on_copies(*CHATTER).slots().keep)


def test_the_baselines_find_candidates_of_their_own(state_fit, caplog):
    table = dsi.evaluate(state_fit, name_on=dsi.sample(40, seed=1), score=dsi.sample(15, seed=5)).table()
    f1 = table.strict_turn_f1
    assert f1["model"] > f1["k-means"] > f1["random slots"] >= f1["nothing"] == 0
    few = dsi.evaluate(state_fit, name_on=dsi.sample(1, seed=1), score=dsi.sample(1, seed=5))
    assert not few.baselines and "baselines are left out" in caplog.text


def test_features_are_evaluated_as_their_corpus_is(state_fit):
    naming, scored = dsi.sample(20, seed=1), dsi.sample(10, seed=5)
    plain, featurised = (
        dsi.evaluate(state_fit, name_on=given(naming), score=given(scored), baselines=False).summary()
        for given in (lambda corpus: corpus, state_fit.transform)
    )
    assert plain == featurised and plain["strict"]["turn_f1"] > 0
