import json
import shutil
from dataclasses import replace
from pathlib import Path

import dsi_pyro as dsi
from dsi_pyro import downstream


def write_without(name, *labels):
    blank = dict.fromkeys(labels)
    dsi.write((replace(d, turns=[replace(t, **blank) for t in d.turns]) for d in dsi.read("new.jsonl")), name)


def test_a_saved_system_replies_to_unlabelled_dialogues(cli, refusal, files):
    cli("train-acts logs.jsonl --states run --out acts --epochs 1")
    cli("train-responses logs.jsonl --out words --epochs 1")
    shutil.rmtree("run")
    write_without("today.jsonl", "state", "acts", "spans")
    cli("respond today.jsonl --acts acts --responses words --out replies.jsonl")
    corpus = dsi.read("new.jsonl")
    acts = downstream.load_act_predictor("acts").predict(corpus)
    replies = downstream.load_response_generator("words").respond(corpus, acts)
    written = [json.loads(line)["turns"] for line in Path("replies.jsonl").read_text().splitlines()]
    assert [[(tuple(t["slots"]), t["response"]) for t in turns] for turns in written] == [
        [(reply.acts.slots, reply.text) for reply in own] for own in replies
    ]
    f1 = downstream.score_replies(corpus, acts).estimate["act F1"]
    assert f"{f1:.1f} (" in cli("respond new.jsonl --acts acts --score").stdout
    shown = cli("respond new.jsonl --responses words --score").stdout
    assert "tok:13a" in shown and "act F1" not in shown
    for model in ("--acts acts", "--responses words"):
        assert "also training dialogues" in refusal(f"respond logs.jsonl {model} --score --prefix-ids")
    assert "is not at" in refusal(f"respond today.jsonl --acts acts --encoder {files}/gone --out x.jsonl")
    assert "acts is empty" in refusal("respond new.jsonl --acts '' --responses words --score")
    assert "exists" in refusal("respond today.jsonl --acts acts --out replies.jsonl")
    assert "no acts" in refusal("respond today.jsonl --acts acts --score")
    assert "holds a response generator" in refusal("respond today.jsonl --acts words --out other.jsonl")
    assert "holds an act predictor" in refusal("respond today.jsonl --responses acts --out other.jsonl")
    assert "--tone does not apply" in refusal("respond new.jsonl --responses words --tone brief --score")
    assert "give --responses" in refusal("respond new.jsonl --acts acts --seed 1 --score")


def test_states_are_compared_without_a_generator(cli, files):
    dsi.write(dsi.sample(4), "few.jsonl")
    shown = cli("compare-states few.jsonl --score new.jsonl --states run --seeds 2 --epochs 1").stdout
    assert "\nrun " in shown and "share of the gap" in shown and "BLEU" not in shown


def test_what_is_missing_is_named_and_nothing_is_written(refusal, files):
    for label in ("acts", "spans", "state"):
        write_without(f"no-{label}.jsonl", label)
    assert "no acts" in refusal("train-acts no-acts.jsonl --states none --out model")
    assert "gold states" in refusal("train-acts no-state.jsonl --states gold --out model")
    assert "no spans" in refusal("train-responses no-spans.jsonl --out model")
    assert "is the input run" in refusal("train-acts new.jsonl --states run --out run --overwrite")
    assert "--acts" in refusal("respond new.jsonl --out replies.jsonl")
    assert not Path("model").exists()
