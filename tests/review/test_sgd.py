"""schema.json, against the Schema-Guided Dialogue dataset's specification and its own schemas."""

import json
from dataclasses import replace

import pytest

from dsi_pyro import Decision
from dsi_pyro.diagnostics.inputs import slot_name
from dsi_pyro.states.export import write_slots
from dsi_pyro.states.review import accept_suggestions
from dsi_pyro.states.schema import Schema, Slot, Tally


def slot(id_, values, filled=100, asked=0, capitalised=0.0, step=0, **fields):
    tally = Tally(300, 100, filled, asked, 0, [0] * step + [filled], capitalised)
    return replace(Slot(id_, 0, [], [], "slot", 1.0, sum(values.values()), values, "", tally=tally), **fields)


@pytest.fixture
def written(tmp_path):
    def write(schema):
        write_slots(schema, tmp_path / "schema.json")
        return json.loads((tmp_path / "schema.json").read_text())

    return write


def require_specification(services):
    assert len({service["service_name"] for service in services}) == len(services) > 0
    for service in services:
        assert set(service) == {"service_name", "description", "slots", "intents"} and service["intents"]
        names = [each["name"] for each in service["slots"]]
        assert len(set(names)) == len(names)
        for each in service["slots"]:
            assert set(each) == {"name", "description", "is_categorical", "possible_values"}
            assert each["description"] and "dontcare" not in each["possible_values"]
            assert each["is_categorical"] is False or each["possible_values"]
        for intent in service["intents"]:
            slots = ("required_slots", "optional_slots", "result_slots")
            assert set(intent) == {"name", "description", "is_transactional", *slots}
            required, optional, results = map(intent.get, slots)
            assert intent["name"].isidentifier() and isinstance(intent["is_transactional"], bool)
            assert all(isinstance(default, str) for default in optional.values())
            assert not set(required) & set(optional) and {*required, *optional} <= set(results) <= set(names)


def test_sgds_own_schemas_meet_what_is_required_here(corpora):
    for split in "train", "dev", "test":
        require_specification(json.loads((corpora / "further/schemas" / split / "schema.json").read_text()))


def test_a_fits_lists_have_every_value_that_it_predicts(either_fit, written):
    require_specification(services := written(either_fit.schema))
    lists = {
        s["name"]: s["possible_values"] for each in services for s in each["slots"] if s["is_categorical"]
    }
    updates = (pair for each in either_fit.predict() for turn in each.turns for pair in turn.update.items())
    listed = [value in (*lists[key], "dontcare", None) for key, value in updates if key in lists]
    assert len(listed) > 200 and sum(listed) > 0.99 * len(listed)
    assert all(service["intents"][0]["required_slots"] for service in services[:1])


@pytest.mark.parametrize(
    ("given", "categories"),
    [
        (slot("s", {"red": 90, "blue": 60}), ["red", "blue"]),
        (slot("s", {"2": 90, "10": 60}), ["2", "10"]),
        (slot("s", {"parking": 150}, is_flag=True), ["parking", "no"]),
        (slot("s", {"ann": 90, "bo": 60}, capitalised=0.9), []),
        (slot("s", {"ann": 90, "bo": 60}, question="your name please"), []),
        (slot("s", {"安": 90, "波": 60}, question="请问您的姓名？"), []),
        (slot("s", {"1596": 90, "0314": 60}), []),
        (slot("s", {"6 pm": 90, "10:30": 60}), []),
        (slot("s", {"red": 90, "blue": 60, "xxxxx": 4}), []),
        (slot("s", {"red": 90, "blue": 60}, count=160), []),
        (slot("s", {"red": 5, "blue": 4}), []),
        (slot("s", dict.fromkeys("abcdefghijklmnopq", 30)), []),
    ],
)
def test_only_a_closed_set_is_categorical(written, given, categories):
    (found,) = written(Schema([given], ["shop"], [{}]))[0]["slots"]
    assert (found["is_categorical"], found["possible_values"]) == (bool(categories), categories)


def test_an_intent_requires_what_is_usually_filled_or_asked_for(written):
    slots = [
        slot("a", {"1596": 40}, filled=40, asked=90, step=2, suggestion="code", question="Ann, your code?"),
        slot("b", {"red": 50, "blue": 45}, filled=95, suggestion="colour"),
        slot("c", {"ann": 20}, filled=20, step=3),
        slot("d", {"big": 45}, filled=45, step=1),
        slot("e", {"small": 45}, filled=45, step=1),
    ]
    schema = Schema(slots, ["paint shop"], [{}])
    (intent,) = written(schema)[0]["intents"]
    assert (intent["name"], intent["required_slots"]) == ("RequestPaintShop", ["b", "a"])
    assert intent["optional_slots"] == dict.fromkeys("dec", "dontcare")
    (service,) = written(schema.reviewed({"c": Decision(keep=False)} | dict.fromkeys("de", Decision("size"))))
    assert service["intents"][0]["required_slots"] == ["b", "size", "a"]
    assert [each["description"] for each in service["slots"]] == [
        "Colour, such as red or blue",
        "Size, such as big or small",
        "Code, in the form ####. The agent asks: Xxx, your code?",
    ]


def test_a_slot_with_no_question_is_not_required_for_being_asked_for(written):
    slots = [slot("a", {"red": 30}, filled=30, asked=90), slot("b", {"big": 95}, filled=95)]
    assert written(Schema(slots, ["shop"], [{}]))[0]["intents"][0]["required_slots"] == ["b"]


@pytest.mark.parametrize(("shares", "expected"), [((0.5, 0.0), True), ((0.0, 0.9), False)])
def test_an_intent_is_transactional_if_the_agent_often_acts(written, shares, expected):
    slots = [slot("a", {"red": 90}, transacted=shares[0]), slot("b", {"big": 10}, transacted=shares[1])]
    assert written(Schema(slots, ["shop"], [{}]))[0]["intents"][0]["is_transactional"] is expected


def test_a_dropped_value_leaves_the_name_that_was_suggested_after_it(written):
    slots = [slot("a", {"dr hart": 60, "dr cole": 30}, suggestion="shop hart")]
    schema = Schema(slots, ["shop", "vet"], [{}, {}])
    assert "Shop hart" in json.dumps(written(schema.reviewed({"a": Decision(dropped=["dr cole", "shop"])})))
    dropped = schema.reviewed({"a": Decision(dropped=["dr hart"])})
    assert "hart" not in json.dumps(written(dropped)) + slot_name(dropped, slots[0])
    assert accept_suggestions(dropped).key(slots[0]) == "a"
