import json
from pathlib import Path

import pandas as pd

import dsi_pyro as dsi

PAIRS = "premise,hypothesis,label\nIt is hot.,It is warm.,entailment\nIt is hot.,It is cold.,contradiction\n"


def test_a_persona_run_replies_and_checks_the_logs(cli, refusal):
    dsi.write(dsi.sample(6), "logs.jsonl")
    Path("pairs.csv").write_text(PAIRS)
    Path("facts.txt").write_text("The café is closed on Sundays.\n", "cp1252")
    Path("new.csv").write_text(
        "chat,speaker,text\n1,user,Open on Sunday?\n1,agent,=Yes we are.\n1,user,Oh.\n"
    )
    training = "train-persona logs.jsonl --nli pairs.csv --steps 1 --out bob"
    assert "there are no facts" in refusal(training)
    assert "cannot read" in refusal(f"{training} --facts absent.txt")
    cli(f"{training} --states gold")

    assert "no state has a value" in refusal("respond new.csv --responses bob --out replies.jsonl")
    cli("respond new.csv --responses bob --facts facts.txt --encoding cp1252 --out replies.jsonl")
    assert [list(turn) for turn in json.loads(Path("replies.jsonl").read_text())["turns"]] == [
        ["response"]
    ] * 2

    checking = "check-replies bob new.csv --facts facts.txt --encoding cp1252"
    assert "is the input" in refusal(f"{checking} --out new.csv --overwrite")
    assert "too low to tell" in refusal(f"{checking} --out flags.csv")
    assert "would be at chance" in refusal(f"{checking} --false-alarms 0.5 --out flags.csv")
    cli(f"{checking} --no-flags --out flags.csv")
    cli(f"{checking} --no-flags --out flags.xlsx")
    text, book = pd.read_csv("flags.csv"), pd.read_excel("flags.xlsx")
    assert (text.reply[0], book.reply[0]) == ("'=Yes we are.", "=Yes we are.")
    assert list(text.conflict) == list(book.conflict) and "flagged" not in text

    dsi.write(dsi.sample(1, seed=1), "today.jsonl")
    assert (
        "replies are flagged" in cli("check-replies bob today.jsonl --false-alarms 0.5 --out own.csv").stderr
    )
    assert pd.read_csv("own.csv").eval("flagged == (p_value <= 0.5)").all()
