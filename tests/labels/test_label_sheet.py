import json
import shutil
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dsi_pyro as dsi
from dsi_pyro import Dialogue, DSIError, Turn
from dsi_pyro.states.label_cells import guarded, parse_sets, sets_text, unguarded
from dsi_pyro.states.label_sheet import LabelSheet
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, accumulate
from dsi_pyro.states.schema import Decision, Schema, Slot

AWKWARD = [
    "007",
    "7:30",
    "=1+1",
    "'007",
    "1e5",
    "May 3",
    "TRUE",
    " a",
    'a; b = "c"',
    "-5",
    "<r>x</r>",
    "(cleared)",
]


def sheet_of(dialogues):
    """Make a sheet from each dialogue's id and its user turns' text and update."""
    slots = [
        Slot(f"s{n}", 0, [(0, n)], [], "slot", 1.0, 9, {}, "", suggestion)
        for n, suggestion in enumerate(["ferry day", "ferry time", "To"])
    ]
    predictions = []
    for id_, said in dialogues.items():
        turns, predicted = [], []
        for text, update in said:
            turns += [Turn("user", text), Turn("system", "And?")]
            predicted.append(
                TurnPrediction(update, accumulate(predicted[-1].state if predicted else {}, update))
            )
        predictions.append(DialoguePrediction(id_, predicted, Dialogue(id_, tuple(turns))))
    return LabelSheet(predictions, Schema(slots, ["ferry"], [{}], decisions={"s1": Decision("to")}))


@pytest.fixture
def sheet():
    first = [("On Monday", {"s0": "monday"}), ("To Oslo", {"to": "oslo"}), ("Not Monday", {"s0": None})]
    return sheet_of({"a": first, "b": [("At 7", {"s2": "7"})]})


def states(corpus):
    return {each.id: [turn.state for turn in each.user_turns] for each in corpus}


def edited(sheet, **columns):
    table = sheet.table()
    for column, cells in columns.items():
        for row, cell in cells.items():
            table.loc[row, column] = cell
    return table


def test_a_slot_goes_by_its_name_or_else_by_a_suggestion_that_is_free(sheet):
    assert list(filter(None, sheet.table().sets)) == [
        "ferry day = monday",
        "to = oslo",
        "ferry day = (cleared)",
        "s2 = 7",
    ]


def test_only_checked_rows_are_labels(sheet, caplog):
    labels = dsi.read_labels(
        edited(sheet, checked={0: "x", 2: True}, sets={2: "To = Oslo\nfrom=Kiel; to=osl"})
    )
    day = {"ferry day": ("monday",)}
    assert states(labels) == {"a": [day, day | {"To": ("Oslo", "osl"), "from": ("Kiel",)}, None]}
    assert "labels in 1 of its 2 dialogues, on 2 of their 3 user turns" in caplog.text
    assert [turn.text for turn in labels[0].turns] == [turn.text for turn in sheet.dialogues[0].turns]


def test_one_mark_checks_a_dialogue_in_any_order_of_rows(sheet):
    table = edited(sheet, checked={5: "ALL"})
    assert states(dsi.read_labels(table.sort_values("text")))["a"][-1] == {"to": ("oslo",)}


def test_a_turn_in_the_middle_can_stay_unlabelled(sheet):
    labels = dsi.read_labels(edited(sheet, checked={0: "x", 4: "x"}, sets={2: ""}))
    assert states(labels) == {"a": [{"ferry day": ("monday",)}, None, {}]}


def test_a_likely_typo_is_pointed_out(sheet, caplog):
    dsi.read_labels(edited(sheet, checked={0: "all"}, sets={2: "ferry dya = friday"}))
    assert "row 3: 'ferry dya' is a slot of its own" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sets": {2: "to: oslo"}}, "row 3: cannot read 'to: oslo'"),
        ({"sets": {2: "to = oslo, day = friday"}}, "row 3: cannot read"),
        ({"sets": {2: "to ="}}, "row 3: 'to =' lacks a slot or a value"),
        ({"sets": {2: "to = oslo; to = (cleared)"}}, "row 3: 'to' is both set and cleared"),
        ({"sets": {1: "to = oslo"}}, "row 2 is the agent's"),
        ({"checked": {0: "", 2: "x"}}, "row 1 is not checked, but a later row"),
        ({"checked": {2: "maybe"}}, "row 3: checked must be"),
        ({"speaker": {2: "oslo"}}, "row 3: speaker must be"),
        ({"message": {2: "2 of 6"}}, "row 3: dialogue 'a' has message 2 twice"),
        ({"dialogue": {2: "c"}}, "row 4: dialogue 'a' lacks message 3"),
        ({"dialogue": {5: "c"}}, "row 5: dialogue 'a' lacks message 6"),
        ({"checked": {0: ""}}, "has no labels"),
    ],
)
def test_a_faulty_sheet_is_refused_with_its_row(sheet, change, message):
    with pytest.raises(DSIError, match=message):
        dsi.read_labels(edited(sheet, **change | {"checked": {0: "all"} | change.get("checked", {})}))


def test_a_sheet_without_its_marks_is_not_taken_for_labels(sheet):
    with pytest.raises(DSIError, match="lacks the column 'checked'"):
        dsi.read_labels(sheet.table().drop(columns="checked"))


@pytest.mark.parametrize("deleted", ["speaker", "text", "sets", "checked"])
def test_a_row_whose_cells_have_moved_is_refused(sheet, deleted):
    table = sheet.table()
    table.loc[0, "checked"] = "all"
    table.loc[2] = [*table.loc[2].drop(deleted), ""]
    with pytest.raises(DSIError, match="row 3"):
        dsi.read_labels(table)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "jsonl"])
def test_text_survives_a_file_and_nothing_counts_until_it_is_checked(tmp_path, ending):
    sheet = sheet_of({text.strip(): [(text, {"s0": text.strip()})] for text in AWKWARD})
    sheet.write(path := tmp_path / f"sheet.{ending}")
    with pytest.raises(DSIError, match="exists"):
        sheet.write(path)
    with pytest.raises(DSIError, match="has no labels"):
        dsi.read_labels(path)
    if ending == "xlsx":
        book = openpyxl.load_workbook(path)
        assert "Not masked" in book["labels"]["G2"].value
        assert {cell.data_type for row in book["labels"] for cell in row if cell.value} == {"s"}
        for cell in book["labels"]["E"][1:]:
            cell.value = "x"
        book.save(path)
    else:
        text = path.read_text("utf-8")
        assert "Not masked" in text
        if ending == "csv":
            table = pd.read_csv(path, dtype=str, keep_default_na=False).assign(checked="x")
            table.to_csv(path, index=False, encoding="utf-8-sig")
        else:
            path.write_text(text.replace('"predicted"', '"state"'), "utf-8")
    # The options are those of the logs.
    labels = dsi.read_labels(path, encoding="cp1252", text_column="body", prefix_ids=True)
    assert [(each.id, each.turns[0].text, each.turns[0].state) for each in labels] == [
        (text.strip(), text, {"ferry day": (text.strip(),)}) for text in AWKWARD
    ]


def test_a_spreadsheet_finds_nothing_to_convert_in_a_csv_file(tmp_path):
    sheet_of({text: [(text, {})] for text in AWKWARD[:7]}).write(tmp_path / "sheet.csv")
    table = pd.read_csv(tmp_path / "sheet.csv", dtype=str)[::2]
    assert table.text.str.startswith("'").all() and table.dialogue.str.startswith("'").all()
    labels = dsi.read_labels(pd.read_csv(tmp_path / "sheet.csv").assign(checked="x"))
    assert [each.id for each in labels] == AWKWARD[:7]


@settings(max_examples=200, deadline=None)
@given(st.text("a1 ;='\"”\n(", min_size=1).filter(str.strip))
def test_any_value_reads_back(text):
    sets = {"a=b": (text.strip(), "other"), "gone": ()}
    assert parse_sets(sets_text(sets), "here") == sets
    assert unguarded(guarded(text)) == text


def test_sheets_and_labelled_logs_are_read_together(sheet, tmp_path):
    (folder := tmp_path / "sheets").mkdir()
    edited(sheet, checked={0: "all"}).to_csv(folder / "1.csv", index=False)
    edited(sheet, checked={6: "x"}).to_csv(folder / "2.csv", sep=";")
    dsi.write(gold := dsi.sample(2), tmp_path / "gold.jsonl")
    labels = dsi.read_labels(folder, tmp_path / "gold.jsonl", folder / "1.csv")
    assert states(labels).keys() == {"a", "b", *states(gold)} and dsi.read_labels(gold) == gold
    with pytest.raises(DSIError, match="differ on dialogue 'a'"):
        dsi.read_labels(folder, edited(sheet, checked={0: "x"}))
    shutil.copy(tmp_path / "gold.jsonl", folder)
    with pytest.raises(DSIError, match="one by one"):
        dsi.read_labels(folder)


def test_json_lines_keep_metadata_and_hide_the_inputs_own_states(sheet, tmp_path):
    dialogue = Dialogue("b", (Turn("user", "At 7", {"gold": ("7",)}),), {"shop": "north"})
    replace(sheet, predictions=[replace(sheet.predictions[1], dialogue=dialogue)]).write(tmp_path / "s.jsonl")
    record = json.loads((tmp_path / "s.jsonl").read_text())
    assert record["shop"] == "north"
    assert record["turns"] == [{"speaker": "user", "text": "At 7", "predicted": {"s2": "7"}}]
