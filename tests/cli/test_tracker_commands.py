import json
from pathlib import Path

import pandas as pd

import dsi_pyro as dsi
from dsi_pyro import downstream


def test_a_tracker_is_trained_applied_and_refused_where_a_fit_is_needed(cli, refusal, files):
    dsi.write(dsi.sample(2), "few.jsonl")
    dsi.write(dsi.sample(3, seed=1), "new.jsonl")
    cli("review run --suggested")
    cli("train-tracker few.jsonl --out induced --states-from run --steps 1 --layers 1")
    assert (
        "Saved tracker" in cli("train-tracker few.jsonl --out tracker --start-from induced --steps 1").stderr
    )
    tracker, new = downstream.load_tracker("tracker"), dsi.read("new.jsonl")

    cli("predict tracker new.jsonl --out states.jsonl")
    written = [json.loads(line) for line in Path("states.jsonl").read_text().splitlines()]
    assert written == [predicted.to_json() for predicted in tracker.predict(new)]
    assert (
        json.loads(cli("evaluate tracker --score new.jsonl --json").stdout) == tracker.evaluate(new).summary()
    )
    cli("attention tracker new.jsonl --out attention.svg")
    assert "<svg" in Path("attention.svg").read_text()

    for line in (
        "slots tracker",
        "review tracker --undo",
        "report tracker --out report.html",
        "fit few.jsonl --out other --start-from tracker",
        "train-tracker few.jsonl --out other --states-from tracker",
    ):
        assert "tracker holds a tracker, and this needs a fit" in refusal(line)
    assert "holds a fit" in refusal("train-tracker few.jsonl --out other --start-from run")
    assert "is the input" in refusal("train-tracker few.jsonl --out ./run --states-from run --overwrite")
    assert "already holds a run" in refusal("train-tracker few.jsonl --out tracker")
    assert "--draw" in refusal("predict tracker new.jsonl --out drawn.jsonl --draw 0")
    assert "no dialogue 'x'" in refusal("attention tracker new.jsonl --out x.png --dialogue x")
    assert "--name-on" in cli("evaluate run --score new.jsonl", status=2).stderr


def test_label_curve(cli, refusal, files):
    dsi.write(dsi.sample(3), "few.jsonl")
    dsi.write(dsi.sample(2, seed=1), "scored.jsonl")
    line = "label-curve run few.jsonl --score scored.jsonl --out curve --size 2 --steps 1"
    assert "with labels alone" in cli(line).stdout
    assert sorted(file.name for file in Path("curve").iterdir()) == ["label-curve.csv", "label-curve.png"]
    assert pd.read_csv("curve/label-curve.csv").labelled.tolist() == [0] * 4 + [2] * 4 + [3] * 4
    assert "exists" in refusal(line)
