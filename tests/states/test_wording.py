"""Names, questions and synonyms, from small logs in which each value is marked as [slot:kind:text]."""

import re
from collections import Counter
from itertools import cycle, islice

import pandas as pd
import pytest

from dsi_pyro import ReadOut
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
