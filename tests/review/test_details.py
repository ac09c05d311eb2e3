"""The states table with its messages."""

import csv
import json

import pandas as pd
import pytest

import dsi_pyro as dsi
from dsi_pyro.states.predictions import DialoguePrediction, Mention, TurnPrediction

LOG = """\
chat,role,text,{time},channel,slot,=note
7,user,=HYPERLINK(1),{0},web,a,
7,agent,Where to?,{1},web,a,
7,user,"Ely, card 4111 1111 1111 1111",{2},web,a,@x
7,agent,Friday?,{3},web,a,
7,user,Yes,{4},web,a,
"""
SAID = [Mention("Ely", 0, 3, "to", 0.75, "ely"), Mention("card", 5, 9, "to", 0.9, "card")]
TURNS = [
    TurnPrediction({}, {}),
    TurnPrediction({"to": "ely"}, {"to": "ely"}, SAID),
    TurnPrediction({"day": "friday"}, {"to": "ely", "day": "friday"}),
]


def predicted(folder, time="Sent At", stamp="2024-05-01 10:0{}", **options):
    (folder / "log.csv").write_text(LOG.format(*map(stamp.format, range(5)), time=time))
    return [DialoguePrediction("7", TURNS, dsi.read(folder / "log.csv", **options)[0])]


def test_every_message_has_a_row_with_its_text_time_metadata_and_probability(tmp_path):
    dsi.write_states(iter(predicted(tmp_path)), tmp_path / "a.parquet", details=True)
    table = pd.read_parquet(tmp_path / "a.parquet")
    assert list(table)[:10] == "dialogue turn slot value updated list probability system text time".split()  # noqa: SIM905
    assert table[["turn", "slot", "probability", "system", "time"]].astype(object).fillna(
        ""
    ).values.tolist() == [
        [0, "", "", "", "2024-05-01 10:00"],
        [1, "to", 0.75, "Where to?", "2024-05-01 10:02"],
        [2, "day", "", "Friday?", "2024-05-01 10:04"],
        [2, "to", 0.75, "Friday?", "2024-05-01 10:04"],
    ]
    assert list(table.text[:2]) == ["=HYPERLINK(1)", "Ely, card 4111 1111 1111 1111"]
    assert set(table.channel) == {"web"} and set(table["metadata.slot"]) == {"a"}


def test_a_spreadsheet_runs_no_message_metadata_or_heading(tmp_path):
    dsi.write_states(predicted(tmp_path), tmp_path / "a.csv", details=True)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=HYPERLINK(1)", "'=note", "'@x"} <= cells
    assert not any(cell.startswith(("=", "@")) for cell in cells)


@pytest.mark.parametrize(
    ("time", "stamp", "named", "expected"),
    [
        ("Date,Time", "2024-05-01,10:0{}", None, "2024-05-01 10:00"),
        ("wann", "2024-05-01T10:0{}", "wann", "2024-05-01T10:00"),
        ("timestamp", "171455760{}", "none", "1714557600"),
        ("turn", "{}", None, None),
    ],
)
def test_the_time_is_found_as_the_reader_finds_it(tmp_path, time, stamp, named, expected):
    predictions = predicted(tmp_path, time, stamp, time_column=named)
    dsi.write_states(predictions, tmp_path / "a.jsonl", details=True, time_column=named)
    line = json.loads((tmp_path / "a.jsonl").read_text())
    assert (line["turns"][0]["time"], line["turns"][2]["text"]) == (expected, "Yes")
    assert line["metadata"]["channel"] == "web"


def test_metadata_that_comes_late_or_in_several_types_is_kept(tmp_path):
    found = [{"n": 1, "mixed": 1, "id": 2**62 + 1}, {"n": 2.5, "mixed": ["é\ud83d"], "id": 3, "late": True}]
    predictions = [
        DialoguePrediction("d", TURNS[:1], dsi.Dialogue("d", (dsi.Turn("user", "Hi"),), metadata))
        for metadata in found
    ]
    dsi.write_states(predictions, tmp_path / "a.parquet", details=True)
    assert pd.read_parquet(tmp_path / "a.parquet").iloc[:, 10:].to_dict("list") == {
        "n": [1.0, 2.5],
        "mixed": ["1", '["é?"]'],
        "id": [str(2**62 + 1), "3"],
        "late": [None, True],
    }


def test_details_need_the_dialogues(tmp_path):
    with pytest.raises(dsi.DSIError, match="no dialogue to take the details from"):
        dsi.write_states([DialoguePrediction("7", TURNS)], tmp_path / "a.csv", details=True)
    assert not list(tmp_path.iterdir())
