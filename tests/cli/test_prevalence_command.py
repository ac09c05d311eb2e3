from pathlib import Path

import pandas as pd
import pytest

import dsi_pyro as dsi


def test_the_command_writes_the_librarys_table(cli, files, state_fit):
    said = cli("prevalence run logs.jsonl --out shares.csv").stdout
    table, expected = pd.read_csv("shares.csv"), dsi.prevalence(state_fit, dsi.read("logs.jsonl")).table
    columns = ["slot", "share", "low", "high"]
    pd.testing.assert_frame_equal(table[columns], expected[columns], atol=1e-6, check_dtype=False)
    assert set(table.estimates) == {"what the model finds"} and "what the model finds" in said


def test_a_csv_is_grouped_by_its_column_and_corrected_by_some_of_its_own_dialogues(cli, files):
    rows = [
        (d.id, turn.speaker, turn.text, ["web", "phone"][number % 2])
        for number, d in enumerate(dsi.sample(30))
        for turn in d.turns
    ]
    pd.DataFrame(rows, columns=["chat", "role", "text", "channel"]).to_csv("logs.csv", index=False)
    cli("prevalence run logs.csv --out s.csv --by channel --labelled logs.jsonl --plot s.png --netcdf s.nc")
    day = pd.read_csv("s.csv").query("slot == 'ferry-day'")
    assert day[["group", "dialogues"]].to_numpy().tolist() == [["phone", 15], ["web", 15]]
    assert set(day.estimates) == {"what the labels say"}
    assert Path("s.png").read_bytes().startswith(b"\x89PNG") and Path("s.nc").stat().st_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out s.txt", "must end in .csv"),
        ("--out s.csv --plot s.gif", "--plot s.gif must end in"),
        ("--out s.csv --by channel", "no dialogue has a 'channel'"),
        ("--out s.csv --also absent", "absent"),
    ],
)
def test_a_bad_option_writes_nothing(refusal, files, options, message):
    assert message in refusal(f"prevalence run logs.jsonl {options}")
    assert not list(Path().glob("s.*"))
