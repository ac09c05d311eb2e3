import csv
import json
import shutil
from pathlib import Path

import dsi_pyro as dsi
from dsi_pyro import downstream


def write_sheet(name, chats, wish="A ferry to Leeds"):
    with open(name, "w", newline="") as file:
        rows = csv.writer(file, delimiter=";")
        rows.writerow(["Chat ID", "Sender", "Message", "Rewrite", "Mood"])
        for i in range(chats):
            rows.writerow([f"{name}{i}", "user", f"{wish} for {10**i:,}", "", ""])
            rows.writerow([f"{name}{i}", "agent", "Booked.", "", ("Warm", "curt")[i % 2]])
            rows.writerow([f"{name}{i}", "user", "Is it far?", "Is Leeds far?", ""])


def test_a_saved_rewriter_holds_its_fit_and_keeps_the_dialogues(cli, refusal, files):
    write_sheet("labelled.csv", 8)
    write_sheet("held.csv", 2, "I need the boat to Leeds")
    cli("train-rewriter labelled.csv --states run --out rewriter --epochs 1")
    shutil.rmtree("run")
    assert "exact match" in cli("rewrite rewriter held.csv --out rewritten.jsonl --score").stdout
    held, written = dsi.read("held.csv"), dsi.read("rewritten.jsonl")
    expected = downstream.load_rewriter("rewriter").rewrite(held)
    assert written == held
    assert [t.metadata for t in written[0].turns] == [t.metadata for t in expected[0].turns]
    assert [key for key in written[0].turns[2].metadata if key.lower() == "rewrite"] == ["rewrite"]
    assert "also training dialogues" in refusal("rewrite rewriter labelled.csv --score")
    assert "no rewrites" in refusal("rewrite rewriter new.jsonl --score")
    assert "nothing to do" in refusal("rewrite rewriter new.jsonl")
    assert "exists" in refusal("rewrite rewriter new.jsonl --out rewritten.jsonl")
    assert "nothing to learn from" in refusal("train-rewriter logs.jsonl --states none --out other")
    assert not Path("other").exists()


def test_a_tone_run_replies_in_the_tone_that_is_asked_for(cli, refusal):
    write_sheet("labelled.csv", 6)
    write_sheet("held.csv", 1, "I need the boat to Leeds")
    assert "curt, warm" in cli("train-tone labelled.csv --label mood --out tone --epochs 1").output
    shown = cli("respond held.csv --responses tone --tone Warm --seed 3 --out replies.jsonl --score").stdout
    (replies,) = downstream.load_tone_control("tone").respond(dsi.read("held.csv"), "warm", seed=3)
    assert json.loads(Path("replies.jsonl").read_text())["turns"] == [{"response": r.text} for r in replies]
    assert "Perplexity" in shown
    assert "needs --tone" in refusal("respond held.csv --responses tone --out other.jsonl")
    assert "unknown tone" in refusal("respond held.csv --responses tone --tone cold --out other.jsonl")
    assert "have 'Mood'" in refusal("train-tone labelled.csv --label team --out other")
