from collections import Counter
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


def test_prevalence_takes_a_sheet(cli, files):
    cli("ask run logs.jsonl --count 10 --out drawn.csv")
    check("drawn.csv")
    cli("prevalence run logs.jsonl --labelled drawn.csv --out shares.csv")
    named = {slot for each in dsi.read_labels("drawn.csv") for slot in each.user_turns[-1].state}
    assert named and named <= set(pd.read_csv("shares.csv").slot)


def test_fit_ask_correct_and_fit_again(cli, refusal, files):
    earlier, logs = dsi.load("run").schema, dsi.read("naming.jsonl")
    cli("ask run naming.jsonl --count 15 --out sheet.csv")
    sheet = pd.read_csv("sheet.csv", dtype=str, keep_default_na=False).assign(checked="x")
    said = Counter(pair.partition(" = ")[0] for cell in sheet.sets for pair in cell.split("; ") if pair)
    (renamed, _), (by_id, _), (suggested, _) = said.most_common(3)
    ids = {slot.suggestion: slot.id for slot in earlier.slots}
    Path("review.csv").write_text(f"slot,name\n{ids[renamed]},old\n{ids[by_id]},reviewed\n")
    cli("review run review.csv")
    sheet["sets"] = sheet.sets.str.replace(f"{renamed} =", "new =").str.replace(
        f"{by_id} =", f"{ids[by_id]} ="
    )
    again = "fit naming.jsonl --labelled sheet.csv --out run --overwrite --steps 2"

    sheet.assign(sets=sheet.sets.mask(sheet.index == 0, "oops")).to_csv("sheet.csv", index=False)
    before = Path("run/run.json").read_bytes()
    assert "sheet.csv, row 2: cannot read 'oops'" in refusal(again)
    assert Path("run/run.json").read_bytes() == before

    sheet.to_csv("sheet.csv", index=False)
    assert f"{ids[renamed]} (old) is now new" in cli(again).stderr
    later = dsi.load("run").schema
    assert [later.decisions[ids[name]].name for name in (renamed, by_id, suggested)] == [
        "new",
        "reviewed",
        suggested,
    ]
    assert "was taught 15" in refusal("prevalence run naming.jsonl --labelled sheet.csv --out shares.csv")
    cli("ask run naming.jsonl --count 40 --out next.jsonl")
    assert {each.id for each in dsi.read("next.jsonl")} == {each.id for each in logs} - set(sheet.dialogue)
