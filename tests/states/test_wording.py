"""Names, questions and synonyms, from small logs in which each value is marked as [slot:kind:text]."""

import re
from collections import Counter
from itertools import cycle, islice

import pandas as pd
import pytest

from dsi_pyro import ReadOut
from dsi_pyro.states.asked import asking_messages
from dsi_pyro.states.schema import Slot
from dsi_pyro.states.usage import Usage
from dsi_pyro.states.wording import with_wording
from dsi_pyro.text.languages import load_language
from dsi_pyro.text.private import Masker

MARKED = re.compile(r"\[(\w+):(\w+):(.*?)\]")
PORTS, DECKS = ["Saltby", "Ashmere", "Marlwick", "Dunhollow", "Tarn"], ["upper", "lower", "middle"]


def described(dialogues, language="en", readout=None):
    """Take dialogues of (system, user, reply), all of the topic "ferry", and return their slots by id."""
    turns, mentions = [], []
    for number, dialogue in enumerate(dialogues):
        for system, marked, reply in dialogue:
            user = MARKED.sub(r"\3", marked)
            for found in MARKED.finditer(marked):
                (slot, kind, typed), start = found.groups(), len(MARKED.sub(r"\3", marked[: found.start()]))
                mentions.append(
                    (slot, len(turns), typed.lower(), True, start, start + len(typed), user, kind)
                )
            turns.append((number, 0, system, user, reply))
    usage = Usage(
        pd.DataFrame(turns, columns=["dialogue", "domain", "system", "user", "reply"]),
        pd.DataFrame(mentions, columns=["slot", "turn", "value", "by_user", "start", "end", "text", "kind"]),
    )
    texts = ([MARKED.sub(r"\3", text) for turn in dialogue for text in turn] for dialogue in dialogues)
    masker, slots = Masker.learn(texts, load_language(language, True)), []
    for slot, own in usage.mentions.groupby("slot", sort=False):
        values = Counter(map(masker.value, own.value))
        slots.append(
            Slot(
                slot,
                0,
                [],
                [],
                "slot",
                1.0,
                len(own),
                dict(values.most_common()),
                "",
                is_flag=len(values) == 1,
            )
        )
    return {
        slot.id: slot for slot in with_wording(slots, ["ferry", "vet"], usage, masker, readout or ReadOut())
    }


def test_names_and_questions_come_from_what_people_call_a_slot():
    surnames = [
        first + last
        for first in ("Abr", "Ell", "Okt", "Ush", "Ind")
        for last in ["ane", "ovo", "ima", "ett", "uk", "yr"]
    ]
    slots = described(
        [
            [
                (
                    "Hello, how can I help?",
                    f"A ferry from [a:word:{PORTS[i % 5]}] to [b:word:{PORTS[i % 4 - 3]}]",
                    "",
                ),
                ("Glad to help. Which deck would you like?", f"[c:word:{DECKS[i % 3]}]", ""),
                ("Fine. Shall I go on?", f"Yes, for [d:number:{2 + i % 4}] passengers", ""),
                ("What is your departure time?", f"[e:time:{6 + i % 4}:15]", ""),
                ("And what is the arrival time?", f"[f:time:{12 + i % 4}:45]", ""),
                ("Please tell me your last name.", f"[g:word:{name}]", ""),
                (f"Thanks, {name}. Is {name} your card number holder?", "[h:number:4111111111111111]", ""),
                ("Anything else?", "No, thanks", ""),
            ]
            for i, name in enumerate(surnames)
        ]
    )
    assert [slots[slot].suggestion for slot in "abcdefg"] == [
        f"ferry {name}"
        for name in (
            "origin",
            "destination",
            "deck",
            "number of passengers",
            "departure time",
            "arrival time",
            "last name",
        )
    ]
    assert [slots[slot].question for slot in "cg"] == [
        "Which deck would you like?",
        "Please tell me your last name.",
    ]
    assert re.fullmatch("Is Xx+ your card number holder[?]", slots["h"].question)
    shown = " ".join(slot.suggestion + slot.question for slot in slots.values()).lower()
    assert not [private for private in (*surnames, "4111", "####") if private.lower() in shown]


@pytest.mark.parametrize(
    ("language", "question", "message", "label"),
    [
        ("zh", "", "我想找价格是{}的房间", "价格"),
        ("it", "Qual è il prezzo?", "{}", "prezzo"),
        ("fr", "Quel est le prix ?", "{}", "prix"),
    ],
)
def test_a_name_is_in_the_language_of_the_logs(language, question, message, label):
    asked = [(question, message.format(f"[a:amount:{100 + i % 3}]"), "") for i in range(12)]
    dialogues = [[("Ok?", "Ok", ""), turn, ("Ok?", "Ok", "")] for turn in asked]
    assert described(dialogues, language)["a"].suggestion.endswith(label)


def answering(question, message, kind="word", values=DECKS, reply=""):
    asked = [(question, message.format(f"[a:{kind}:{values[i % len(values)]}]"), reply) for i in range(30)]
    return [[("Hello.", "Hello", ""), turn, ("Goodbye.", "Bye", "")] for turn in asked]


@pytest.mark.parametrize(
    ("question", "is_its_own"),
    [
        ("Where would you like to sleep?", True),
        ("Do you have a deck in mind?", True),
        ("Is upper all right?", True),
        ("Would you like to book it?", False),
        ("Is there anything else I can do?", False),
        ("Have you sailed with us before?", False),
    ],
)
def test_a_closed_question_about_something_else_is_not_a_slots_question(question, is_its_own):
    logs = answering(question, "My deck is {}")
    logs += [[("Hello.", f"My deck is [a:word:{deck}]", "")] for deck in DECKS * 5]
    slot = described(logs)["a"]
    assert (slot.suggestion, slot.question) == ("ferry deck", question * is_its_own)


def test_proposing_or_reporting_a_step_asks_for_no_slot():
    said = ["Which deck?", "Fine. Shall I book it?", "It is booked.", "Shall I go on? Which deck?", "Fine."]
    answered = [place for place in range(50) if place % 5 < 4]
    found = asking_messages(said * 10, {"deck": answered}, load_language("en", True))
    assert found == {"deck": [place for place in range(50) if place % 5 in (0, 3)]}


@pytest.mark.parametrize(
    ("message", "kind", "values", "name"),
    [
        ("I have a {} berth", "number", ["2", "4"], "ferry number of berth"),
        ("I have a {} pass", "number", ["1596", "7402"], "ferry pass"),
        ("I sail to {}", "word", ["tarn", "saltby"], "ferry destination"),
        ("I would like to {}", "word", ["sail"] * 2 + ["row"], "ferry sail"),
    ],
)
def test_a_code_counts_nothing_and_a_verb_is_no_destination(message, kind, values, name):
    assert described(answering("Hello.", message, kind, values))["a"].suggestion == name


def test_a_slot_with_no_other_name_takes_the_noun_that_its_question_is_about():
    logs = answering("Which captain would you like?", "{}", values=["Ames", "Brill", "Cole"])
    logs += 10 * answering("Hello.", "Our captain said no. Get {}", values=["Ames", "Brill"])
    assert described(logs)["a"].suggestion == "ferry captain"


@pytest.mark.parametrize(
    ("reply", "share"),
    [
        ("Your berth has been booked.", 1),
        ("I\u2019ve now cancelled it.", 1),
        ("It is not booked.", 0),
        ("Have you booked, or is it all paid? It was paid?", 0),
        ("It leaves at noon.", 0),
    ],
)
def test_a_slot_is_transacted_where_the_agent_reports_an_action(reply, share):
    assert described(answering("Which deck?", "{}", reply=reply))["a"].transacted == share


def replying(word, message, *replies):
    usual = [
        [("", f"A [a:word:{deck}] berth", reply)]
        for deck in DECKS
        for reply in islice(cycle([f"The {deck} deck is free.", "On which day?"]), 30)
    ]
    return usual + [[("", message.format(f"[a:word:{word}]"), reply)] for reply in islice(cycle(replies), 20)]


def test_a_word_that_the_agent_rewords_is_a_synonym():
    logs = replying("top", "A {} berth", "The upper deck is free.", "On which day?")
    assert described(logs)["a"].synonyms == {"top": "upper"}
    assert described(logs, readout=ReadOut(synonyms=False))["a"].synonyms == {}
    name = described(replying("Top", "A {} berth", "The upper deck is free.", "On which day?"))["a"]
    assert (name.synonyms, name.possible_synonyms) == ({}, {"top": "upper"})
    asked = [[("Hello.", "Hello", ""), ("what name is it under?", *turn[1:])] for (turn,) in logs]
    assert (described(asked)["a"].synonyms, described(asked)["a"].possible_synonyms) == ({}, {"top": "upper"})


@pytest.mark.parametrize(
    ("message", "replies"),
    [
        ("A {} berth", ["Sorry, none is left. The upper deck is free.", "On which day?"]),
        ("A {} berth", ["The sun deck is full. The upper deck is free.", "The upper deck is free."]),
        ("A {} berth", ["There is the upper deck or the lower deck.", "On which day?"]),
        ("A {} berth", [*["The sun deck is free.", "On which day?"] * 3, "The upper deck is free."]),
        ("What is the {} deck?", ["A part of the upper deck.", "It is open."]),
        ("Anything but the {} deck", ["The upper deck is free.", "On which day?"]),
    ],
    ids=["refused", "named too", "a choice", "now and then", "explained", "ruled out"],
)
def test_an_alternative_or_an_explanation_is_no_synonym(message, replies):
    assert described(replying("sun", message, *replies))["a"].synonyms == {}
