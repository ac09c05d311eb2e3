from pathlib import Path

import pandas as pd

import dsi_pyro as dsi


def check(path):
    pd.read_csv(path, dtype=str).assign(checked="x").to_csv(path, index=False)
    return dsi.read_labels(path)


def test_ask_skips_what_is_labelled_and_replaces_no_sheet(cli, refusal, files):
    assert "not masked" in cli("ask run logs.jsonl --count 20 --out first.csv").stderr
    first = check("first.csv")
    before = Path("first.csv").read_bytes()
    assert "exists" in refusal("ask run logs.jsonl --count 5 --out first.csv")
    assert "is the input" in refusal(
        "ask run logs.jsonl --count 5 --labelled first.csv --out first.csv --overwrite"
    )
    assert Path("first.csv").read_bytes() == before
    assert (
        "Only 10 dialogues"
        in cli("ask run logs.jsonl --count 20 --labelled first.csv --out second.csv").stderr
    )
    ids = [each.id for each in (*first, *check("second.csv"))]
    assert sorted(ids) == sorted(each.id for each in dsi.read("logs.jsonl"))
    done = "--labelled first.csv --labelled second.csv"
    assert "labelled already" in refusal(f"ask run logs.jsonl --count 1 {done} --out third.csv")


def test_prevalence_takes_only_a_random_sheet(cli, refusal, files):
    for name, option in (("chosen", ""), ("drawn", "--random")):
        cli(f"ask run logs.jsonl --count 10 --out {name}.csv {option}")
        check(f"{name}.csv")
    assert "ask chose these" in refusal("prevalence run logs.jsonl --labelled chosen.csv --out shares.csv")
    cli("prevalence run logs.jsonl --labelled drawn.csv --out shares.csv")
    named = {slot for each in dsi.read_labels("drawn.csv") for slot in each.user_turns[-1].state}
    assert named and named <= set(pd.read_csv("shares.csv").slot)
