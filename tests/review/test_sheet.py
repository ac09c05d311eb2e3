import csv
import io

import openpyxl
import pytest

from dsi_pyro import Decision, DSIError
from dsi_pyro.states.cells import is_count
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.review import accept_suggestions, review
from dsi_pyro.states.sheet import write_xlsx

EDITS = {
    "d0s1": {"name": "day"},
    "d0s2": {"keep": "FALSE"},
    "d1s1": {"name": "day"},
    "d1s4": {"name": "café parking", "constant": "yes"},
}
DECIDED = {
    "d0s1": Decision("day"),
    "d0s2": Decision(keep=False),
    "d1s1": Decision("day"),
    "d1s4": Decision("café parking", True, "yes"),
}


@pytest.fixture
def edited(schema, tmp_path):
    """Return the written sheet's rows, with some cells changed."""

    def edit(edits, of=schema):
        write_slots(of, tmp_path / "written.csv")
        with (tmp_path / "written.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row | edits.get(row["slot"], {}) for row in csv.DictReader(file)]
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    return edit


@pytest.fixture
def saved(tmp_path):
    def save(rows, encoding="utf-8", **dialect):
        csv.writer(text := io.StringIO(), **dialect).writerows(rows)
        (tmp_path / "edited.csv").write_bytes(text.getvalue().encode(encoding))
        return tmp_path / "edited.csv"

    return save


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_an_unedited_sheet_changes_nothing(schema, tmp_path, ending):
    awkward = {
        "d0s1": Decision("=day"),
        "d0s2": Decision("'+a;-b", None, "007"),
        "d1s3": Decision("NA", False),
    }
    for decisions in ({}, DECIDED, awkward):
        write_slots(schema.reviewed(decisions), tmp_path / f"slots.{ending}")
        assert review(schema, tmp_path / f"slots.{ending}").decisions == decisions


RESAVED = {
    "clean": lambda rows: rows,
    "title": lambda rows: [['Slots for "ferry'], [], *rows],
    "sorted": lambda rows: [rows[0], *reversed(rows[1:])],
    "deleted row": lambda rows: [row for row in rows if row[1] != "d1s3"],
    "empty rows": lambda rows: [rows[0], [], [""] * 11, *rows[1:], []],
    "columns moved": lambda rows: [[*reversed(row[1:]), "note"] for row in rows],
    "capitals": lambda rows: [[f" {name.upper()} " for name in rows[0]], *rows[1:]],
    "lower booleans": lambda rows: [[c.lower() if c in ("TRUE", "FALSE") else c for c in r] for r in rows],
    "German": lambda rows: [
        [{"TRUE": "WAHR", "FALSE": "FALSCH", "1200": "1.200"}.get(c, c) for c in r] for r in rows
    ],
}


@pytest.mark.parametrize("change", RESAVED.values(), ids=RESAVED)
def test_a_sheet_survives_a_spreadsheet(schema, edited, saved, tmp_path, change):
    rows = change(edited(EDITS))
    for delimiter, encoding in [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-8")]:
        assert review(schema, saved(rows, encoding, delimiter=delimiter)).decisions == DECIDED
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append([{"TRUE": True, "FALSE": False, "": None, "90": 90.0}.get(cell, cell) for cell in row])
    book.save(tmp_path / "edited.xlsx")
    assert review(schema, tmp_path / "edited.xlsx").decisions == DECIDED


def test_another_encoding_is_asked_for(schema, edited, saved):
    path = saved(edited(EDITS), "cp1252")
    with pytest.raises(DSIError, match="--encoding"):
        review(schema, path)
    assert review(schema, path, "cp1252").decisions == DECIDED


def test_users_text_is_no_formula(schema, tmp_path):
    write_slots(schema, tmp_path / "slots.csv")
    text = (tmp_path / "slots.csv").read_text(encoding="utf-8-sig")
    assert "'=1+1; café" in text
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    write_slots(schema, tmp_path / "slots.xlsx")
    cells = {
        cell.value: cell.data_type
        for row in openpyxl.load_workbook(tmp_path / "slots.xlsx").active
        for cell in row
    }
    assert (cells["=1+1; café"], cells["#N/A"], cells["007"]) == ("s", "s", "s")


@pytest.mark.parametrize("text", ["<r><t>a & b</t></r>", "<r>", "{=SUM(A1)}", "https://example.org"])
def test_text_that_looks_like_markup_stays_text(tmp_path, text):
    write_xlsx([["example"], [text]], tmp_path / "slots.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "slots.xlsx").active["A2"]
    assert (cell.value, cell.data_type, cell.hyperlink) == (text, "s", None)


def test_naming_junk_keeps_it_unless_the_person_says_otherwise(schema, edited, saved):
    named = review(
        schema, saved(edited({"d1s4": {"name": "parking"}, "d1s3": {"name": "price", "keep": "no"}}))
    )
    assert [slot.id for slot in named.kept[1]] == ["d1s1", "d1s4"]
    dropped = review(named, saved(edited({"d1s4": {"keep": "false"}}, of=named)))
    assert [slot.id for slot in dropped.kept[1]] == ["d1s1"]


def test_a_review_can_be_redone_and_leaves_alone_what_it_omits(schema, edited, saved):
    first = review(schema, saved(edited(EDITS)))
    assert review(first, saved(edited(EDITS))).decisions == DECIDED
    assert review(first, saved(edited({}))).decisions == {}
    renamed = review(first, saved([["slot", "name"], ["D1S4", "parking"]]))
    assert renamed.decisions == DECIDED | {"d1s4": Decision("parking", True, "yes")}


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"d0s2": {"slot": "d9s9"}}, "row 3: this run has no slot with the id 'd9s9'"),
        ({"d0s2": {"slot": ""}}, "row 3 has no slot id"),
        ({"d1s1": {"keep": "maybe"}}, "row 4: keep must be TRUE, FALSE or empty, not 'maybe'"),
        ({"d1s1": {"count": "41"}}, "row 4: d1s1 has a count of 40 .* another run's"),
        ({"d1s1": {"name": "\x1b[32mday"}}, "row 4: .* d1s1 holds a control character"),
        ({"d1s1": {"name": "#NAME?"}}, "row 4: the name is the spreadsheet error"),
        ({"d1s1": {"slot": "d0s1", "count": "", "name": "x"}}, "row 4: d0s1 is decided otherwise in .*row 2"),
        (
            {"d0s1": {"name": "day"}, "d1s1": {"name": "Day"}},
            "row 4: 'Day' differs only in letter case.*d0s1",
        ),
    ],
)
def test_a_faulty_sheet_is_answered_with_its_row(schema, edited, saved, edits, message):
    with pytest.raises(DSIError, match=message):
        review(schema, saved(edited(edits)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "id,label\nd0s1,day\n", "no header with the column 'slot'"),
        ("a.csv", "slot,name\n", "no rows"),
        ("a.csv", "slot,name,Name\nd0s1,a,b\n", "two columns called 'name'"),
        ("a.csv", "slot,name\nd0s1,day, or date\n", "row 2 has more cells than the header"),
        ("a.csv", 'slot,name\nd0s1,"day\nd0s2,place\n', "row 2: its quotes"),
        ("a.xlsx", "slot,name\n", "not an Excel workbook"),
        ("a.ods", "", "save it as .csv or .xlsx"),
    ],
)
def test_a_file_that_is_no_sheet_is_refused(schema, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DSIError, match=message):
        review(schema, tmp_path / name)


def test_a_table_or_a_mapping_does_what_a_sheet_does(schema):
    table = schema.table().set_index("slot")
    table.loc[["d0s1", "d1s1"], "name"] = "day"
    table.loc["d0s2", "keep"] = False
    table.loc["d1s4", ["name", "constant"]] = "café parking", "yes"
    assert review(schema, table).decisions == DECIDED
    wishes = {"d0s1": "day", "d1s1": " day", "d0s2": False, "d1s4": Decision("café parking", constant="yes")}
    assert review(schema, wishes).decisions == DECIDED
    with pytest.raises(DSIError, match="d0s1 needs a name"):
        review(schema, {"d0s1": 3})


def test_suggestions_name_only_the_kept_and_unnamed(schema):
    named = accept_suggestions(review(schema, {"d0s1": "day", "d0s2": False}))
    assert [named.key(slot) for slot in named.slots] == ["day", "d0s2", "vet day", "d1s3", "d1s4"]


def test_accepting_suggestions_merges_no_slots(schema):
    named = review(schema, {"d0s2": "Ferry day", "d1s4": "vet day"})
    assert list(accept_suggestions(named).kept_by_name()) == [
        "ferry day 2",
        "Ferry day",
        "vet day 2",
        "vet day",
    ]


@pytest.mark.parametrize("cell", ["1200", "1,200", "1 200,00", "1.2E+03", "1,20E+03", "１２００"])
def test_a_count_may_have_any_format(cell):
    assert is_count(cell, 1200) and not is_count(cell, 1203)


def test_a_suggestion_gives_way_to_an_added_slot(schema):
    added = review(schema, {"new: vet day": "The day of the visit"})
    assert accept_suggestions(added).decisions["d1s1"].name == "vet day 2"
