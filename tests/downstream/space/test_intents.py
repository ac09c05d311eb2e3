"""Few-shot intents: reading examples, learning them, and saying that none fits."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream.intents.data import examples_in, labelled_turns
from dsi_pyro.downstream.intents.network import IntentNetwork
from dsi_pyro.downstream.intents.training import conformal_threshold

THINGS = ["ticket", "fare", "trip", "seat", "booking", "cabin"]
EXAMPLES = {
    "refund": [f"I want my money back for the {thing}" for thing in THINGS],
    "change_date": [f"Can I move my {thing} to another day?" for thing in THINGS],
}
ROWS = [("Money back, please", "refund"), ("Another day?", "change date"), ("Hello", "")]
CLEAN = 'text,intent\n"Money back, please",refund\nAnother day?,change date\nHello,\n'


@pytest.fixture(scope="module")
def classifier():
    return downstream.train_intents(EXAMPLES, layers=1, epochs=2)


def rows_of(*inputs, **options):
    return list(labelled_turns(downstream.read_intents(*inputs, **options)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("excel.csv", "\ufeffOur examples\n\nID;Label;Utterance\n1;refund;Money back, please\n;;\n"
         "2; change date ;Another day?\n3;;Hello\n"),
        ("flat.jsonl", "\n".join(json.dumps({"Text": text, "intent": x or None}) for text, x in ROWS)),
        ("log.csv", 'chat,speaker,text,Intent\n1,user,"Money back, please",refund\n1,agent,Yes,\n'
         "1,user,Another day?,change date\n2,user,Hello,\n"),
        ("bare id.csv", 'id,role,text,intent\n1,user,"Money back, please",refund\n1,agent,Yes,\n'
         "1,user,Another day?,change date\n2,user,Hello,\n"),
        ("authors.csv", "author;text;intent\nAnn;Money back, please;refund\nBo;Another day?;change date\n"
         "user;Hello;\n"),
        ("spaces.csv", CLEAN.replace(" ", "\xa0").replace("refund", "re\u200bfund")),
        ("from r.csv", CLEAN.replace("Hello,", "Hello,NA")),
        ("titled.csv", "Examples\n" + CLEAN.replace("Hello,", "Hello,-")),
    ],
)  # fmt: skip
def test_examples_are_read_as_users_save_them(tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-8")
    assert rows_of(tmp_path / name) == ROWS


def test_a_workbook_a_frame_and_named_columns_are_read(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["What they said", "Why"])
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    for given in (frame, tmp_path / "a.xlsx"):
        assert rows_of(given, text_column="what they said", intent_column="Why") == ROWS
        with pytest.raises(dsi.DSIError, match="has no 'text', only 'What they said', 'Why'"):
            rows_of(given)


def test_an_unlabelled_first_row_or_tab_costs_no_label(tmp_path):
    rows = [{"text": "Hello"}, {"text": "Pay me", "Intent": "refund"}, {"text": "Bye"}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for tab, row in enumerate(rows):
            pd.DataFrame([row]).to_excel(book, sheet_name=str(tab), index=False)
    for name in ("a.json", "a.xlsx"):
        assert rows_of(tmp_path / name) == [("Hello", ""), ("Pay me", "refund"), ("Bye", "")]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"intent": "a", "examples": ["b", "c"]}], {}, r"row 1: the text is \['b', 'c'\]"),
        ([{"intent": ["a", "b"], "text": "c"}], {}, r"row 1: the intent is \['a', 'b'\]"),
        ([{"text": "a"}, {"utterance": "b"}], {}, "row 2 must be an object with 'text'"),
        ([{"text": "a", "why": "b"}], {"intent_column": "reason"}, "has no 'reason', only 'text', 'why'"),
    ],
)
def test_a_sheet_that_would_be_misread_is_refused(tmp_path, rows, options, message):
    (tmp_path / "a.json").write_text(json.dumps(rows))
    with pytest.raises(dsi.DSIError, match=message):
        rows_of(tmp_path / "a.json", **options)


def test_spellings_of_an_intent_and_repeated_rows_are_one():
    given = {"change_date": ["a", "b"], "Change Date": ["A\u200b ", "c"], "changeDate": "d", "refund": ["e"]}
    found = examples_in(downstream.read_intents(given))
    assert found == (["change_date", "refund"], list("abcde"), [0, 0, 0, 0, 1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (dsi.sample(2), "no text has an intent"),
        (pd.DataFrame({"chat": 1, "speaker": "user", "text": ["a", "b"], "intent": "c"}), "a whole dialogue"),
        ({"refund": ["a", "b"]}, "only the intent 'refund'"),
        ({"refund": ["a"], "other": ["b"]}, "only one example"),
        ({"refund": ["#NAME?"]}, "row 1: the text is the spreadsheet error"),
    ],
)
def test_too_little_to_learn_from_is_refused(given, message):
    with pytest.raises(dsi.DSIError, match=message):
        downstream.train_intents(given)


def test_the_threshold_rejects_the_share_that_was_asked_for():
    assert conformal_threshold(torch.arange(1.0, 200), 0.05) == 10
    assert conformal_threshold(torch.arange(1.0, 6), 0.05) == 1


def test_new_texts_get_their_intent_or_none(classifier):
    new = {
        "Refund": ["I want my money back for the crossing"],
        "change_date": ["Can I move my crossing to another day?"],
        "weather": ["Is it raining in Oslo?", ""],
    }
    scores = classifier.evaluate(new)
    assert "another intent: 'weather'" in str(scores)
    assert scores.texts.intent.fillna("none").tolist() == ["refund", "change_date", "none"]
    assert scores.summary() == dict(
        known=2, others=1, nearest_right=100, right=100, rejected=0, others_rejected=100
    )
    assert classifier.held_out == (12, 12)
    assert classifier.classify([]).empty and classifier.classify("").intent.isna().all()


def test_a_column_with_gaps_is_classified_row_for_row(classifier):
    texts = pd.Series(["I want my money back \ud83d", None], index=[7, 3], dtype=object)
    found = replace(classifier, threshold=-1).classify(texts)
    assert found.intent.fillna("none").to_dict() == {7: "refund", 3: "none"}
    with pytest.raises(dsi.DSIError, match="one column"):
        classifier.classify(texts.to_frame())


def test_a_stopped_training_carries_on_and_takes_any_corpus(classifier, stop_at_third_step, tmp_path):
    rows = [(text, intent) for intent, texts in EXAMPLES.items() for text in texts]
    log = pd.DataFrame(rows, columns=["text", "Intent"]).assign(chat=range(len(rows)), speaker="user")
    options = {"layers": 1, "epochs": 2, "checkpoints": tmp_path}
    calls = stop_at_third_step(IntentNetwork, "forward")
    with pytest.raises(KeyboardInterrupt):
        downstream.train_intents(dsi.read(log), **options)
    resumed = downstream.train_intents(dsi.read(log), **options)
    assert len(calls) == 6 * 2 + 1
    assert resumed.threshold == classifier.threshold
    assert torch.equal(resumed.network.centroids, classifier.network.centroids)


def test_its_run_gives_the_same_classifier_and_has_no_example(classifier, tmp_path):
    classifier.save(tmp_path / "run")
    assert downstream.load_intent_classifier(tmp_path / "run").predict(dsi.sample(2)) == classifier.predict(
        dsi.sample(2)
    )
    assert not any(b"money back" in file.read_bytes() for file in (tmp_path / "run").iterdir())
    with pytest.raises(dsi.DSIError, match="also training"):
        classifier.evaluate(downstream.read_intents(EXAMPLES))


def test_the_fence_of_a_copied_table_is_no_example(tmp_path):
    (tmp_path / "copied.csv").write_text("```csv\ntext,intent\nI lost my card,lost\n?,help\n```\n")
    examples = downstream.read_intents(tmp_path / "copied.csv")
    assert [example.turns[0].text for example in examples] == ["I lost my card", "?"]
