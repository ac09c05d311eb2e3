import csv
import json
from dataclasses import replace

import openpyxl
import pytest

import dsi_pyro as dsi
from dsi_pyro import Alias, Decision, DSIError
from dsi_pyro.diagnostics import value_intervals
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.review import review
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.value_review import value_table

EDITS = {
    "fri": {"same_as": "Friday"},
    "noon": {"move_to": "time"},
    "9:00": {"move_to": "time"},
    "midday": {"same_as": "noon"},
    "sunday": {"move_to": "vet day"},
    "soon": {"drop": "x"},
    "mon": {"same_as": ""},
}
DECIDED = {
    "d0s1": Decision(
        aliases={"fri": "friday", "midday": "noon", "mon": "mon"},
        moved={"noon": "time", "9:00": "time", "sunday": "d1s1"},
        dropped=["soon"],
    )
}


@pytest.fixture
def schema(schema):
    values = {"monday": 600, "friday": 400, "noon": 80, "fri": 40, "soon": 30, "9:00": 20}
    values |= {"xxxx": 10, "midday": 8, "mon": 7, "sunday": 3}
    first = replace(schema.slots[0], values=values, synonyms={"mon": "monday"})
    return replace(schema, slots=[first, *schema.slots[1:]])


@pytest.fixture
def sheet(schema, tmp_path):
    """Write the sheet of values or of slots, and edit the rows of these values of d0s1, or of these ids."""

    def edit(edits, of=schema, values=True):
        write_slots(of, path := tmp_path / "sheet.csv", values)
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            row |= edits.get(row["value"] if values and row["slot"] == "d0s1" else row["slot"], {})
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
        return path

    return edit


def test_every_form_of_review_decides_alike(schema, sheet, tmp_path):
    assert review(schema, sheet(EDITS)).decisions == DECIDED
    assert review(schema, DECIDED).decisions == DECIDED
    wishes = {"fri": Alias("ｆｒｉｄａｙ"), "midday": Alias("noon"), "mon": True, "soon": False}
    wishes |= {"Noon": "time", "9:00": "time", "sunday": "D1S1"}
    assert review(schema, {("d0s1", value): wish for value, wish in wishes.items()}).decisions == DECIDED

    write_slots(schema, tmp_path / "both.xlsx")
    book, table = openpyxl.load_workbook(tmp_path / "both.xlsx"), value_table(schema)
    for value, cells in EDITS.items():
        (row,) = table.index[(table.slot == "d0s1") & (table.value == value)]
        for column, cell in cells.items():
            book["values"].cell(row + 2, table.columns.get_loc(column) + 1).value = cell
            table.loc[row, column] = True if column == "drop" else cell
    assert review(schema, table).decisions == DECIDED
    book["slots"]["C4"] = "day"
    book.save(tmp_path / "both.xlsx")
    once = review(schema, tmp_path / "both.xlsx")
    assert once.decisions == DECIDED | {"d1s1": Decision("day")}
    assert review(once, tmp_path / "both.xlsx") == once


def test_a_review_of_values_reaches_the_table_and_the_schema(schema, tmp_path):
    assert schema.kept_by_name()["d0s1"].values["monday"] == 607
    reviewed = review(schema, DECIDED | {"d1s1": "day"})
    found = {name: (slot.count, slot.values) for name, slot in reviewed.kept_by_name().items()}
    assert found["d0s1"] == (1059, {"monday": 600, "friday": 440, "xxxx": 10, "mon": 7})
    assert found["time"] == (108, {"noon": 88, "9:00": 20})
    assert found["day"] == (43, {"sunday": 43})
    assert reviewed.table()[["slot", "name", "keep", "count", "values"]][1:4].to_numpy().tolist() == [
        ["d0s1/(dropped)", "", False, 30, "soon"],
        ["d0s1/d1s1", "d1s1", True, 3, "sunday"],
        ["d0s1/time", "time", True, 108, "noon; 9:00"],
    ]
    write_slots(reviewed, tmp_path / "schema.json")
    exported = (tmp_path / "schema.json").read_text()
    assert '"time"' in exported and "soon" not in exported and "midday" not in exported
    assert Schema.from_json(json.loads(json.dumps(reviewed.to_json()))) == reviewed


def test_unedited_sheets_change_nothing(schema, sheet, tmp_path):
    turned = review(
        schema, {("d0s1", "monday"): Alias("mon"), ("d0s2", "=1+1"): "=sum", ("d0s2", "new"): False}
    )
    assert turned.place(schema.slots[0], "monday")[1] == turned.place(schema.slots[0], "mon")[1] == "mon"
    for reviewed in schema, turned, review(schema, DECIDED), review(review(schema, DECIDED), {"d1s1": False}):
        write_slots(reviewed, tmp_path / "both.xlsx")
        assert review(reviewed, tmp_path / "both.xlsx") == reviewed
        assert review(reviewed, reviewed.table()) == review(reviewed, value_table(reviewed)) == reviewed
        for values in True, False:
            assert review(reviewed, sheet({}, reviewed, values)) == reviewed


def test_a_sheet_of_slots_from_before_leaves_the_values_alone(schema, sheet):
    renamed = review(review(schema, DECIDED), sheet({"d0s1": {"name": "day"}}, values=False))
    assert renamed.decisions == {"d0s1": replace(DECIDED["d0s1"], name="day")}


def test_a_part_is_renamed_dropped_and_restored_in_its_own_row(schema, sheet):
    split = review(schema, DECIDED)
    edits = {"d0s1/time": {"name": "hour"}, "d0s1/(dropped)": {"keep": "TRUE"}, "d0s1/d1s1": {"keep": "no"}}
    after = review(split, path := sheet(edits, split, values=False))
    placed = [after.place(schema.slots[0], value) for value in ("midday", "soon", "sunday")]
    assert [(after.keeps(row) and after.key(row), value) for row, value in placed] == [
        ("hour", "noon"),
        ("d0s1", "soon"),
        (False, "sunday"),
    ]
    assert review(after, path) == after
    with pytest.raises(DSIError, match="row 5: d0s1 no longer has the part"):
        review(after, sheet({"d0s1/time": {"name": "clock"}}, split, values=False))


def test_a_value_is_rescued_from_junk_and_takes_its_new_slots_constant(schema):
    reviewed = review(schema, {"d0s2": Decision("extra", constant="yes"), ("d1s4", "parking"): "extra"})
    assert reviewed.kept_by_name()["extra"].values == {"yes": 110}
    assert not reviewed.keeps(schema.by_id["d1s4"])


def test_a_time_that_a_spreadsheet_respelled_is_still_that_value(schema, sheet):
    edits = {"9:00": {"value": "09:00:00", "drop": "WAHR"}, "noon": {"same_as": "09:00:00"}}
    assert review(schema, sheet(edits)).decisions == {
        "d0s1": Decision(aliases={"noon": "9:00"}, dropped=["9:00"])
    }


def test_a_value_that_is_not_listed_is_taken_with_a_warning(schema, caplog):
    assert review(schema, {("d0s1", "Fryday"): False}).decisions == {"d0s1": Decision(dropped=["fryday"])}
    assert "'fryday'" in caplog.text


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"noon": {"value": "xxxx", "count": ""}}, "row 4: 'xxxx' is the shape of private values of d0s1"),
        ({"noon": {"same_as": "##:##"}}, "row 4: '##:##' is the shape of private values"),
        ({"noon": {"value": "non"}}, "row 4: d0s1 has no value 'non' .* type same_as"),
        ({"noon": {"value": ""}}, "row 4 has no value"),
        ({"noon": {"count": "81"}}, "row 4: 'noon' has a count of 80 .* another run's"),
        ({"noon": {"drop": "maybe"}}, "row 4: drop must be TRUE, FALSE or empty"),
        ({"noon": {"move_to": "d9s9"}}, "row 4: this run has no slot with the id 'd9s9'"),
        ({"noon": {"move_to": "d1s4"}}, "row 4: d1s4 stays out of the states"),
        ({"noon": {"move_to": "#REF!"}}, "row 4: the move_to is the spreadsheet error"),
        ({"noon": {"same_as": "a\x1b[0m"}}, "row 4: .* holds a control character"),
        (
            {"noon": {"move_to": "time"}, "9:00": {"move_to": "Time"}},
            "row 7: 'Time' differs only in letter case",
        ),
        (
            {"friday": {"same_as": "fri"}, "fri": {"same_as": "friday"}},
            "row 5: 'fri', 'friday' stand for each other",
        ),
        (
            {"fri": {"value": "noon", "count": "", "drop": "1"}},
            "row 5: .*'noon' of d0s1 is decided otherwise",
        ),
    ],
)
def test_a_faulty_sheet_of_values_is_answered_with_its_row(schema, sheet, edits, message):
    with pytest.raises(DSIError, match=message):
        review(schema, sheet(edits))


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({("d0s1", "xxxx"): False}, "is the shape of private values"),
        ({"d0s1": Decision(moved={"xxxx": "name"})}, "is the shape of private values"),
        ({"d0s1": Decision(dropped=[2])}, "must be text"),
        ({("d0s1", 2): False}, "both as text"),
        ({("d0s1", "noon"): 3}, "needs a slot to move to"),
    ],
)
def test_a_faulty_mapping_is_refused(schema, wishes, message):
    with pytest.raises(DSIError, match=message):
        review(schema, wishes)


def test_a_table_of_values_is_not_taken_for_one_of_slots(schema):
    with pytest.raises(DSIError, match="one of 'same_as', 'move_to', 'drop'"):
        review(schema, value_table(schema)[["slot", "value"]].assign(keep=False))


def test_decisions_on_values_reach_every_state_and_can_be_undone(either_fit, tmp_path):
    data, slot = either_fit.features.select(range(150)), either_fit.schema.slots[0]
    usual, alias, moved, dropped = list(slot.values)[:4]
    wishes = {alias: Alias(usual), moved: "split", dropped: False}
    either_fit.reviewed({(slot.id, value): wish for value, wish in wishes.items()}).save(tmp_path)
    fit = dsi.load(tmp_path)
    before, after = either_fit.predict(data), fit.predict(data)

    def setting(predictions, key, *values):
        return {d.id for d in predictions for turn in d.turns if turn.update.get(key) in values}

    assert all(setting(before, slot.id, value) for value in wishes)
    assert not setting(after, slot.id, *wishes)
    assert setting(after, slot.id, usual) == setting(before, slot.id, usual, alias)
    assert setting(after, "split", moved) >= setting(before, slot.id, moved)
    assert fit.before_review().predict(data) == before

    for value in wishes:
        dialogue = next(d for d in after if d.id in setting(before, slot.id, value))
        tracker, states = fit.tracker(), []
        for said in dialogue.dialogue.exchanges():
            tracker.system(said.system)
            states.append(tracker.user(said.user).state)
        assert states == [turn.state for turn in dialogue.turns]

    intervals = value_intervals(fit, slots=[slot.id, "split"], top=50)
    assert not set(wishes) & set(intervals.value[intervals.slot == slot.id])
    assert intervals.query("name == 'split'").value.tolist() == [moved]
    shares = dsi.prevalence(fit, data, draws=50, state_draws=1).table.set_index("slot").share
    assert shares["split"] == pytest.approx(len(setting(after, "split", moved)) / len(after), abs=0.02)
