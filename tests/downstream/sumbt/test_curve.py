import math
from dataclasses import replace

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro import DSIError, downstream
from dsi_pyro.downstream.sumbt import curve
from dsi_pyro.downstream.sumbt.curve import ALONE, BOTH, LINES, NAMED, TAGGER, TAUGHT


def marked(dialogue):
    """Give the dialogue a gold value that no other has."""
    turns = (
        replace(turn, state=turn.state | {"mark": (dialogue.id,)}) if turn.speaker == "user" else turn
        for turn in dialogue.turns
    )
    return replace(dialogue, turns=tuple(turns))


def test_a_point_sees_only_its_own_labels_and_is_not_redone(state_fit, unseen, tmp_path, monkeypatch):
    space = downstream.train_tracker(unseen, steps=1, layers=1).space
    train, scored, seen = dsi.Corpus(map(marked, dsi.sample(20))), unseen[:3], []
    learn, name_slots, score, train_tagger = curve.learn, curve.name_slots, curve.score, curve.train_tagger

    def spy_learn(*arguments):
        learned = learn(*arguments)
        seen.append(("trained", set(learned.ontology.get("mark", ()))))
        return learned

    def spy_naming(gold, predicted):
        seen.append(("named", {dialogue.id for dialogue in gold}))
        return name_slots(gold, predicted)

    def spy_score(gold, predicted, name_on=None):
        if name_on:
            spy_naming(*name_on)
        return score(gold, predicted, name_on)

    def spy_tagger(gold, *arguments, **options):
        seen.append(("tagged", {dialogue.id for dialogue in gold}))
        return train_tagger(gold, *arguments, **options)

    def spy_fit(features, spec, labelled, **options):
        seen.append(("taught", {dialogue.id for dialogue in labelled}))
        return state_fit

    monkeypatch.setattr(curve.procedure, "fit", spy_fit)
    monkeypatch.setattr(curve, "featurize", lambda *_, **__: None)
    spies = {"learn": spy_learn, "name_slots": spy_naming, "score": spy_score, "train_tagger": spy_tagger}
    for name, spy in spies.items():
        monkeypatch.setattr(curve, name, spy)
    monkeypatch.setattr(curve.TokenSpace, "learn", lambda *_: space)
    options = {"sizes": [15, 500], "steps": 1, "checkpoint": tmp_path / "points"}
    table = downstream.label_curve(state_fit, train, scored, **options)

    assert list(zip(table.labelled, table.line, strict=True)) == [
        (n, x) for n in (0, 15, 20) for x in LINES.values()
    ]
    few, every = seen[0][1], {dialogue.id for dialogue in train}
    assert len(few) == 15
    assert seen == [
        step
        for ids in (few, every)
        for step in [
            ("trained", ids),
            ("tagged", ids),
            ("named", ids),
            ("named", ids),
            ("trained", set()),
            ("trained", ids),
            ("taught", ids),
        ]
    ]
    empty = [not turn.state for dialogue in scored for turn in dialogue.user_turns]
    assert table.joint_accuracy[:5].tolist() == pytest.approx([100 * sum(empty) / len(empty)] * 5)

    space.clear_cache()
    seen.clear()
    assert downstream.label_curve(state_fit, train, scored, **options).equals(table) and not seen
    with pytest.raises(DSIError, match="not this experiment's checkpoint"):
        downstream.label_curve(state_fit, train, unseen[:2], **options)


def test_induced_states_come_from_the_unreviewed_fit_and_not_from_gold(state_fit):
    train = dsi.sample(20)
    dropped = state_fit.reviewed(dict.fromkeys(state_fit.schema.by_id, False))
    blanked = (replace(d, turns=tuple(replace(t, state=None) for t in d.turns)) for d in train[15:])
    states = [
        curve._Experiment(fit, corpus, train[:0], 1, None, False)._named_states(train[:15])
        for fit, corpus in [(state_fit, train), (dropped, dsi.Corpus([*train[:15], *blanked]))]
    ]
    assert states[0] == states[1] and any(dialogue.states[-1] for dialogue in states[1][15:])


def test_training_dialogues_are_not_scored(state_fit):
    with pytest.raises(DSIError, match="are also training dialogues"):
        downstream.label_curve(state_fit, dsi.sample(5), dsi.sample(2))


def test_a_fit_that_has_seen_labels_is_refused(state_fit, unseen):
    with pytest.raises(DSIError, match="was given labels"):
        downstream.label_curve(replace(state_fit, taught=frozenset("x")), dsi.sample(5), unseen)


def test_worth_is_against_whichever_line_of_labels_alone_needs_fewer():
    lines = {ALONE: [1, 5, 30, 50], TAGGER: [1, 15, 25, 30], TAUGHT: [1, 20, 40, 10]}
    rows = [
        (line, *point) for line, own in lines.items() for point in zip((0, 10, 1000, 4000), own, strict=True)
    ]
    points = pd.DataFrame(rows, columns=["line", "labelled", "joint_accuracy"])
    assert downstream.induction_worth(points)[TAUGHT].tolist() == pytest.approx(
        [100, 2000, math.nan], nan_ok=True
    )
    with pytest.raises(DSIError, match="has neither"):
        downstream.induction_worth(points[points.line == TAUGHT])


def test_worth_is_interpolated_on_a_log_scale():
    lines = {ALONE: [1, 10, 30, 40], NAMED: [1, 20, 5, 10], BOTH: [1, 35, 40, 41]}
    rows = [
        (line, count, accuracy + error)
        for line, accuracies in lines.items()
        for count, accuracy in zip((0, 10, 1000, 4000), accuracies, strict=True)
        for error in (-1, 1)
    ]
    worth = downstream.induction_worth(pd.DataFrame(rows, columns=["line", "labelled", "joint_accuracy"]))
    assert worth[NAMED].tolist() == pytest.approx([100, math.nan, 10], nan_ok=True)
    assert worth[BOTH].tolist() == pytest.approx([2000, 4000, math.inf])
