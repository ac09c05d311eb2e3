"""The sheet's descriptions, and the slots that a review adds."""

from collections import Counter

import pandas as pd
import pytest

from dsi_pyro import Decision, DSIError
from dsi_pyro.fitting.run_format import reviews_to_json
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.review import review
from dsi_pyro.states.sgd import sgd_services
from dsi_pyro.states.succession import Overlap, Succession

SHEET = """slot,name,keep,description,values
d0s1,day,,"The day of
 the crossing",
d1s1,day,,,
,voucher,,=A code that gives a discount,
NEW D1,urgent,,Whether the visit is urgent,"yes, no"
"""


@pytest.fixture
def applied(schema, tmp_path):
    def apply(text, to=schema):
        (tmp_path / "edited.csv").write_text(text)
        return review(to, tmp_path / "edited.csv")

    return apply


def exported(schema):
    return {(s["service_name"], slot["name"]): slot for s in sgd_services(schema) for slot in s["slots"]}


def test_descriptions_and_added_slots_reach_the_exported_schema(applied):
    reviewed = applied(SHEET)
    slots = exported(reviewed)
    assert (
        slots["ferry", "day"]["description"]
        == slots["vet", "day"]["description"]
        == "The day of the crossing"
    )
    assert slots["ferry", "d0s2"]["description"].startswith("Ferry place")
    assert (
        slots["ferry", "voucher"] == slots["vet", "voucher"] and not slots["vet", "voucher"]["is_categorical"]
    )
    assert slots["vet", "urgent"]["possible_values"] == ["yes", "no"] and ("ferry", "urgent") not in slots
    assert {"voucher", "urgent"} <= sgd_services(reviewed)[1]["intents"][0]["optional_slots"].keys()
    assert "voucher" not in reviewed.kept_by_name()


def test_an_added_slot_keeps_a_topic_whose_other_slots_are_dropped(schema):
    dropped = {slot.id: False for slot in schema.slots if slot.id.startswith("d1")}
    assert ("vet", "pet") in exported(review(schema, dropped | {"new d1: pet": "Its name"}))
    assert {topic for topic, _ in exported(review(schema, dropped | {"new: pet": "Its name"}))} == {"ferry"}


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_they_survive_the_sheet_the_run_and_a_later_fit(schema, applied, tmp_path, ending):
    reviewed = review(applied(SHEET), {"new: pier": Decision(description="Where", choices=["Pier 1, north"])})
    write_slots(reviewed, sheet := tmp_path / f"slots.{ending}")
    assert review(schema, sheet).decisions == review(reviewed, sheet).decisions == reviewed.decisions
    (stored,) = reviews_to_json([reviewed.decisions])
    assert {slot: Decision(**decision) for slot, decision in stored.items()} == reviewed.decisions
    later = Succession(reviewed, schema, Overlap(Counter(), Counter(), Counter())).schema
    assert exported(later) == exported(reviewed)


def test_an_added_slot_can_be_renamed_and_removed(applied):
    first = applied(SHEET)
    assert applied(SHEET, first).decisions == first.decisions
    second = applied("slot,name,keep\nnew: voucher,coupon,\nnew d1: urgent,urgent,FALSE\n", first)
    assert exported(second).keys() == {key for key in exported(first) if key[1] in ("day", "d0s2")} | {
        ("ferry", "coupon"),
        ("vet", "coupon"),
    }
    assert exported(second)["vet", "coupon"]["description"] == "=A code that gives a discount"
    assert "new: coupon" not in review(second, {"new: coupon": False}).decisions


def test_a_table_takes_a_new_row_and_a_split_slot_takes_a_description(schema):
    split = review(schema, {("d0s1", "friday"): "return day"})
    table = split.table()
    table.loc[table.slot == "d0s1/return day", ["name", "description"]] = "back", "When to come back"
    reviewed = review(split, pd.concat([table, pd.DataFrame([{"name": "pet", "description": "Its name"}])]))
    slots = exported(reviewed)
    assert [slots["ferry", name]["description"] for name in ("back", "pet")] == [
        "When to come back",
        "Its name",
    ]
    assert review(reviewed, reviewed.table()).decisions == reviewed.decisions


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",voucher,", "row 2: a new slot needs a name and a description"),
        ("new,,A code", "row 2: a new slot needs a name"),
        ("new ferry,voucher,A code", "row 2: 'ferry' is no topic.*'d0', 'd1'"),
        ("d0s1,day,\nnew,Day,Another", "row 3: the new slot 'Day' has the name of d0s1"),
        ("new,code,One\nnew,code,Two", "row 3: .* described otherwise in .*row 2"),
        ("d0s1,day,#NAME?", "row 2: the description is the spreadsheet error"),
    ],
)
def test_a_faulty_row_is_refused(applied, rows, message):
    with pytest.raises(DSIError, match=message):
        applied(f"slot,name,description\n{rows}\n")
