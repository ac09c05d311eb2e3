"""Schemas, labels and the examples that are made of them."""

import json
import random
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise

import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.corpus.dialogue import Dialogue, Exchange, Turn
from dsi_pyro.downstream.schema_guided.data import UNKNOWN, Sampler
from dsi_pyro.downstream.schema_guided.labels import labelled
from dsi_pyro.downstream.schema_guided.network import Status
from dsi_pyro.downstream.schema_guided.schema import services_of
from dsi_pyro.downstream.schema_guided.scores import score_frames
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction

SCHEMA = [
    {
        "service_name": "Inn",
        "slots": [
            {"name": "inn_name", "description": "Name of the inn", "is_categorical": False},
            {"name": "day", "description": "First night", "is_categorical": False, "possible_values": ["x"]},
            {
                "name": "beds",
                "description": "Number of beds",
                "is_categorical": True,
                "possible_values": [1, 2],
            },
            {"name": "price", "description": "Price of a night"},
            {"name": "voucher", "description": "A code"},
        ],
        "intents": [
            {"name": "FindInn", "description": "Look for an inn", "optional_slots": {"day": "dontcare"}},
            {"name": "BookInn", "description": "Book a room", "result_slots": ["day", "price"]},
        ],
    },
    {"service_name": "Cab", "description": "Order a cab", "slots": [{"name": "day", "description": "Day"}]},
]


def user(text, state, intents=None, requests=()):
    state = {slot: (value,) for slot, value in state.items()}
    return Turn("user", text, state, requests, metadata={"intents": intents} if intents else {})


CHOSEN = {"Inn-day": "Friday", "Inn-beds": "2", "Inn-inn_name": "The Lamb"}
STAY = Dialogue(
    "stay",
    (
        user("An inn on friday, two beds", {"Inn-day": "Friday", "Inn-beds": "2"}, {"Inn": "FindInn"}),
        Turn("system", "There is The Lamb."),
        user("How much?", {"Inn-day": "Friday", "Inn-beds": "2"}, {"Inn": "FindInn"}, ("Inn-price",)),
        Turn("system", "It is $40."),
        user("Book it", CHOSEN, {"Inn": "BookInn"}),
        Turn("system", "Done."),
        user("And a cab that day", CHOSEN | {"Cab-day": "Friday"}, {"Cab": "NONE"}),
    ),
)


@pytest.fixture
def schema():
    return downstream.read_schema(SCHEMA)


def test_a_schema_is_read_however_it_was_saved(schema, tmp_path):
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        (tmp_path / "schema.json").write_text(json.dumps(SCHEMA, indent=1), encoding, newline="\r\n")
        assert downstream.read_schema(tmp_path / "schema.json") == schema
    assert downstream.read_schema([service.to_json() for service in schema]) == schema
    slots = schema[0].slots
    assert [slot.values for slot in slots] == [(), (), ("1", "2"), (), ()]
    assert [slot.key for slot in slots if not slot.informable] == ["Inn-price"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s[0]["slots"][1].pop("description"), "service 'Inn', slot 'day' needs a \"description\""),
        (lambda s: s[0]["slots"][2].update(possible_values=[]), "slot 'beds' is categorical"),
        (lambda s: s[0]["slots"][2].update(possible_values="1, 2"), "must be a list"),
        (lambda s: s[0]["intents"][1].pop("name"), "service 'Inn', intent 2 needs a \"name\""),
        (lambda s: s[0]["slots"].append(s[0]["slots"][0]), "two slots called 'Inn-inn_name'"),
        (lambda s: s[1].pop("slots"), "service 'Cab' has no \"slots\""),
        (lambda s: s[0]["intents"][0].update(required_slots=["dya"]), "lists 'dya', but no such slot"),
        (lambda s: s.clear(), "at least one"),
    ],
)
def test_a_faulty_schema_is_refused_with_its_place(change, message):
    change(records := deepcopy(SCHEMA))
    with pytest.raises(dsi.DSIError, match=message):
        downstream.read_schema(records)


@pytest.mark.parametrize(
    ("turn", "metadata", "message"),
    [
        (user("Hi", {"Inn-floor": "3"}), {}, "'d', user turn 1, has slots not in the schema: 'Inn-floor'"),
        (user("Hi", {"Inn-beds": "5"}), {}, "user turn 1, sets 'Inn-beds', but '5' is not among"),
        (user("Hi", {"Inn-price": "5"}), {}, "only among an intent's result_slots"),
        (user("Hi", {}, {"Inn": "Leave"}), {}, "the intent 'Leave' of 'Inn'"),
        (user("Hi", {}), {"services": ["Spa"]}, "lists services not in the schema: 'Spa'"),
        (Turn("user", "Hi"), {}, "no user turn sets a slot"),
    ],
)
def test_labels_that_the_schema_lacks_are_refused_before_training(turn, metadata, message):
    with pytest.raises(dsi.DSIError, match=message):
        downstream.train_schema(dsi.Corpus([Dialogue("d", (turn,), metadata)]), SCHEMA, encoder="none at all")


@pytest.mark.parametrize(
    "metadata", [{"services": ["Cab"]}, {"Services": " cab, Spa"}, {"services": "['Cab']"}]
)
def test_a_dialogues_services_limit_the_schema(schema, metadata):
    assert services_of(replace(STAY, metadata=metadata), schema) == schema[1:]


def test_a_bare_name_means_the_slot_of_the_present_service(schema):
    turns = user("", {"day": "Friday"}), user("", {"day": "Friday", "beds": "2"})
    assert labelled(Dialogue("d", turns), schema).turns[-1].state == {
        "Inn-day": ("Friday",),
        "Inn-beds": ("2",),
    }


def test_styles_change_only_the_descriptions(schema):
    expected = {
        "name": ("inn name", "find inn"),
        "name question": ("What is the value of inn name?", "Does the user want to find inn?"),
        "question": ("What is the value of Name of the inn?", "Does the user want to Look for an inn?"),
    }
    for style, descriptions in expected.items():
        inn = downstream.restyled(schema, style)[0]
        assert (inn.slots[0].description, inn.intents[0].description) == descriptions
        assert [slot.key for slot in inn.slots] == [slot.key for slot in schema[0].slots]
    whole, part = (downstream.restyled(each, "identifier") for each in (schema, schema[1:]))
    numbers = {slot.description.removeprefix("slot ") for service in whole for slot in service.slots}
    assert whole[1:] == part and len(numbers) == 6 and all(map(str.isdigit, numbers))
    other = {
        "service": "Cab",
        "slots": {"day": {"description": "When"}},
        "intents": {"NONE": {"description": "Go"}},
    }
    assert downstream.paraphrased(schema[1:], [other])[0].slots[0].description == "When"
    with pytest.raises(dsi.DSIError, match="no paraphrase of 'inn_name'"):
        downstream.paraphrased(schema, [other])


def test_examples_reach_earlier_offers_and_spare_unlabelled_slots(barely_trained, schema):
    reader, labels = barely_trained.reader, labelled(STAY, schema)
    sampler = Sampler(reader, [labels])
    examples = [each for seed in range(20) for each in sampler.examples(labels, random.Random(seed))]

    def of(*description):
        return [
            (pair.passage, y) for pair, y in examples if pair.description == reader.description(*description)
        ]

    (near, pointer), (far, span) = [each for each in of("Name of the inn") if each[1].start != UNKNOWN][:2]
    assert pointer.status == Status.ACTIVE and pointer.start == near.length - 1
    assert far.quote(span.start, span.end) == "The Lamb"
    assert {passage.quote(y.start, y.end) for passage, y in of("Day")} == {"friday"}
    assert [{y.value for _, y in of("Number of beds", value)} for value in "12"] == [{0}, {1}]
    assert {y.request for _, y in of("Price of a night")} == {0, 1}
    assert {y.status for _, y in of("A code")} == {UNKNOWN}
    assert {(y.was_active, y.intent) for _, y in of("Book a room")} == {(0, 0), (0, 1), (1, 0)}


def test_a_long_message_is_read_whole(barely_trained):
    text = "The Lamb, please. " + "It rained all day. " * 120 + "On Friday \ud83d"
    (pieces,) = barely_trained.reader.transcript([Exchange("Hello. " * 300, text)]).passages
    assert pieces[0].find(["the lamb"]) and pieces[-1].find(["Friday"]) and not pieces[-1].find(["Frid"])
    assert all(after.start < before.end for before, after in pairwise(pieces))
    assert max(piece.length for piece in pieces) < 200


def test_each_service_of_a_turn_is_scored_alone(schema):
    wrong = {"Inn-day": "friday", "Inn-beds": "1"}
    guesses = [
        TurnPrediction({}, {"Inn-day": "friday", "Inn-beds": "2"}, intents={"Inn": "FindInn"}),
        TurnPrediction({}, wrong, requests=["Inn-price", "Inn-day"], intents={"Inn": "FindInn"}),
        TurnPrediction({}, CHOSEN | {"Inn-voucher": "x"}),
        TurnPrediction({}, wrong | {"Cab-day": "Friday"}),
    ]
    scores = score_frames([labelled(STAY, schema)], [DialoguePrediction("stay", guesses)], {"Inn"}).summary()
    assert list(scores["seen"].values()) == [3, 33.3, 33.3, 33.3, 0, 66.7, 100, 66.7, 66.7]
    assert list(scores["unseen"].values()) == [1, 100, 100, 100, 0, None, 100, 100, None]
    assert scores["all"]["joint_accuracy"] == 50
