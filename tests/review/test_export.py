import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest

from dsi_pyro import Decision, Dialogue, DSIError, Turn, write_states
from dsi_pyro.commands.console import print_dialogue
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.predictions import DialoguePrediction, Mention, TurnPrediction
from dsi_pyro.states.review import review

LISTED = ['<a>, "b"', "é\u2028"]
PREDICTIONS = [
    DialoguePrediction(
        "007",
        [
            TurnPrediction({}, {}),
            TurnPrediction({"to": "=1+1", "day": "-5"}, {"to": "=1+1", "day": "-5"}),
            TurnPrediction({"to": None}, {"day": "-5"}),
        ],
    ),
    DialoguePrediction("b", [TurnPrediction({"to": "é\u2028"}, {"to": "é\u2028"}, lists={"to": LISTED})]),
]
ROWS = [
    ["007", 1, "day", "-5", True],
    ["007", 1, "to", "=1+1", True],
    ["007", 2, "day", "-5", False],
    ["007", 2, "to", "", True],
    ["b", 0, "to", "é\u2028", True],
]


@pytest.mark.parametrize(("name", "opener"), [("a.jsonl", open), ("a.jsonl.gz", gzip.open)])
def test_json_lines_have_a_dialogue_each(tmp_path, name, opener):
    write_states(iter(PREDICTIONS), tmp_path / name)
    with opener(tmp_path / name, "rt") as file:
        assert list(map(json.loads, file.read().splitlines())) == [p.to_json() for p in PREDICTIONS]


def test_tables_have_a_row_for_each_turn_and_slot(tmp_path):
    write_states(iter(PREDICTIONS), tmp_path / "a.parquet")
    table = pd.read_parquet(tmp_path / "a.parquet")
    assert list(table) == ["dialogue", "turn", "slot", "value", "updated", "list"]
    *absent, listed = table.pop("list")
    assert (absent, list(listed)) == ([None] * 4, LISTED)
    assert table.value.isna().sum() == 1
    assert table.fillna({"value": ""}).to_numpy().tolist() == ROWS
    write_states(iter(PREDICTIONS), tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv", dtype={"dialogue": str}, keep_default_na=False)
    *absent, listed = table.pop("list")
    assert (absent, json.loads(listed)) == ([""] * 4, LISTED)
    assert table.to_numpy().tolist() == [
        ["'=1+1" if cell == "=1+1" else cell for cell in row] for row in ROWS
    ]


def test_a_list_is_shown_whole(capsys):
    said = [Mention("<tea>", 0, 5, "cup", 0.9, "<tea>"), Mention("latte", 7, 12, "cup", 0.9, "latte")]
    turn = TurnPrediction({"cup": "latte"}, {"cup": "latte"}, said, lists={"cup": ["<tea>", "latte"]})
    prediction = DialoguePrediction("d", [turn], Dialogue("d", (Turn("user", "<tea>, latte"),)))
    page = prediction._repr_html_()
    assert "&lt;tea&gt;, latte" in page and "<tea>" not in page and page.count("<mark") == 2
    print_dialogue(prediction)
    assert "-> cup = <tea> + latte" in capsys.readouterr().out
    assert prediction.to_json()["turns"][0]["lists"] == turn.lists


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_a_failure_half_way_leaves_the_earlier_file(tmp_path, name):
    def failing():
        yield PREDICTIONS[0]
        raise KeyboardInterrupt

    write_states([], tmp_path / name)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_states(failing(), tmp_path / name)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(DSIError, match=r"\.jsonl, \.jsonl\.gz, \.csv, \.parquet"):
        write_states(PREDICTIONS, tmp_path / "a.xlsx")


def test_a_slot_with_no_mentions_is_written_and_reviewed(schema, tmp_path):
    schema = replace(schema, slots=[replace(schema.slots[0], count=0, values={}, example="")])
    for name in "schema.json", "slots.csv":
        write_slots(schema, tmp_path / name)
    assert not json.loads((tmp_path / "schema.json").read_text())[0]["slots"][0]["is_categorical"]
    assert review(schema, tmp_path / "slots.csv") == schema


def test_a_schema_with_no_tallies_has_the_reviews_slots(schema, tmp_path):
    decisions = {"d0s1": Decision("day"), "d1s1": Decision("day"), "d1s4": Decision("parking", True, "yes")}
    write_slots(schema.reviewed(decisions), tmp_path / "schema.json")
    services = json.loads((tmp_path / "schema.json").read_text())
    assert [service["intents"][0]["required_slots"] for service in services] == [["day"], ["day"]]
    found = {
        service["service_name"]: [
            (s["name"], s["is_categorical"], s["possible_values"]) for s in service["slots"]
        ]
        for service in services
    }
    day = ("day", True, ["monday", "friday", "sunday"])
    assert found == {"ferry": [day, ("d0s2", False, [])], "vet": [day, ("parking", True, ["yes"])]}
