"""``pretrain``, and the commands that take its run."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("space") / "adapted"
    downstream.pretrain(dsi.sample(6), steps=1, batch=4, layers=1).save(folder)
    return folder


@pytest.mark.usefixtures("files")
def test_pretrain_takes_a_fits_states_and_its_run_replies(cli, refusal, monkeypatch):
    bare = [dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in dsi.sample(4)]
    dsi.write(bare, "bare.jsonl")
    dsi.write(dsi.sample(1, seed=7), "one.jsonl")
    said = cli("pretrain bare.jsonl --states-from run --steps 1 --layers 1 --out space").stderr
    assert re.search(r"^[1-9]\d* of \d+ user turns have a tree", said, re.MULTILINE)
    assert "ranked first among" in cli("respond one.jsonl --responses space --score --out a.jsonl").stdout
    turns = len(dsi.read("one.jsonl")[0].user_turns)
    assert [list(entry) for entry in json.loads(Path("a.jsonl").read_text())["turns"]] == [
        ["response"]
    ] * turns
    Path("canned.txt").write_text("=Which day?\n\nGoodbye.\n'=Which day?\n")
    cli("rank-replies space one.jsonl --replies canned.txt --out ranked.csv")
    assert pd.read_csv("ranked.csv").reply.value_counts().to_dict() == {
        "'=Which day?": turns,
        "Goodbye.": turns,
    }
    monkeypatch.setattr("dsi_pyro.states.sheet.SHEET_ROWS", 2 * turns)
    assert "write a .csv" in refusal("rank-replies space one.jsonl --replies canned.txt --out ranked.xlsx")
    assert "has no encoder of its own" in refusal("pretrain bare.jsonl --encoder run --out other")


@pytest.mark.usefixtures("files")
def test_a_tracker_starts_from_it_and_features_are_made_with_it(cli, refusal, adapted):
    cli(f"train-tracker new.jsonl --start-from {adapted} --steps 1 --out tracker")
    assert downstream.load_tracker("tracker").space.encoder.name == str(adapted)
    assert "leave out --encoder" in refusal(
        f"train-tracker new.jsonl --start-from {adapted} --encoder x --out t"
    )
    features = dsi.featurize(dsi.sample(20), encoder=str(adapted))
    assert (
        features.featurizer.encoder.fingerprint
        == downstream.load_tracker("tracker").space.encoder.fingerprint
    )


def test_intents_are_learned_from_a_sheet_and_predicted_for_one(cli, refusal, adapted):
    Path("examples.csv").write_text(
        "text;intent\nmoney back;refund\nrefund me;refund\nhi;greet\nhello;greet\n"
    )
    Path("texts.csv").write_text("Message\nhello, hi\nmy money back\n")
    Path("gold.csv").write_text("text,intent\nhi there you,greet\n")
    cli(f"train-intents examples.csv --start-from {adapted} --epochs 1 --reject 0 --out intents")
    cli("predict intents texts.csv --details --out out.csv")
    table = pd.read_csv("out.csv")
    assert list(table) == ["dialogue", "turn", "intent", "nearest", "similarity", "text"]
    assert table[["text", "intent"]].to_numpy().tolist() == [
        ["hello, hi", "greet"],
        ["my money back", "refund"],
    ]
    cli("predict intents gold.csv --out out.jsonl")
    assert json.loads(Path("out.jsonl").read_text())["turns"][0]["intent"] == "greet"
    assert json.loads(cli("evaluate intents --score gold.csv --json").stdout)["right"] == 100
    assert "no text has an intent" in refusal("train-intents texts.csv --out other")
    assert "needs a SPACE model" in refusal("train-intents examples.csv --start-from intents --out other")
