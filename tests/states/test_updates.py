"""The read-out's rules, on a schema written by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.features.phrases import Phrasebook
from dsi_pyro.states.assignment import Assigned
from dsi_pyro.states.predictions import accumulate
from dsi_pyro.states.schema import Decision, Schema, Slot
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.updates import UpdateRules
from dsi_pyro.text.languages import load_language

ENGLISH = load_language("en")
BOOK = Phrasebook.learn([], ENGLISH)
DAYS = dict.fromkeys(("monday", "friday"), 1)


def slot(id, domain, values, role="slot", offered=False, **more):
    return Slot(id, domain, [], [(domain, 0)] if offered else [], role, 1.0, 1, values, "", **more)


SCHEMA = Schema(
    [
        slot("day", 0, DAYS, cues=["day"]),
        slot("deck", 0, {"upper": 1, "lower": 1}, cues=["deck"]),
        slot("heating", 0, {"heating": 1}, is_flag=True),
        slot("lodge", 0, {"grey heron": 1, "blue puffin": 1}, offered=True),
        slot("asked", 0, {"telephone": 1, "number": 1}, role="request"),
        slot("pickup day", 1, DAYS, cues=["day"], sources=["day"]),
        slot("origin", 1, {}, left_words={"from": 1.0}, sources=["lodge"]),
        slot("junk", 0, {}, role="junk"),
    ],
    ["lodge", "van"],
    [{}, {}],
    {"lodge": 0},
)


def assigned(text, domain):
    found = BOOK.extract(text, ENGLISH.tokenize(text))
    own = [slot for slot in SCHEMA.slots if slot.domain == domain]
    return [Assigned(c, next((s for s in own if c.value in s.values), SCHEMA.slots[-1]), 0.8) for c in found]


def run(*texts, schema=SCHEMA, **readout):
    """Alternate user and system turns. A turn that mentions a van is in the second domain."""
    rules, system, turns = UpdateRules(schema, ReadOut(**readout), ENGLISH.knowledge), "", []
    for i, text in enumerate(texts):
        domain = int("van" in text)
        found = assigned(text, domain)
        if i % 2:
            system = text
            rules.system_turn(text, [a.candidate for a in found], [a for a in found if a.slot.reply_clusters])
        else:
            turns.append(rules.user_turn(Exchange(system, text), domain, found))
    return turns


OFFER = ("Friday", "How about the Grey Heron?")


@pytest.mark.parametrize(
    ("texts", "update"),
    [
        (("Friday, on the upper deck",), {"day": "friday", "deck": "upper"}),
        (("Friday", "", "Monday instead"), {"day": "monday"}),
        (("Friday", "", "Yes, Friday"), {}),
        (("Not Friday",), {}),
        (("The current Friday is important to me",), {"day": "friday"}),
        (("Friday", "", "Sorry, not on Friday"), {"day": None}),
        (("Friday", "", "Forget about Friday"), {"day": None}),
        (("Friday", "", "Monday, not Friday"), {"day": "monday"}),
        (("I can't do Friday",), {}),
        (("Neither Monday nor Friday",), {}),
        (("Not\u00a0 Monday or Friday",), {}),
        (("No Friday please",), {}),
        (("No, Friday please",), {"day": "friday"}),
        (("Why not Friday?",), {"day": "friday"}),
        (("I don't care about the deck but the day matters",), {"deck": "dontcare"}),
        (("Is there a deck for any of us?",), {}),
        ((*OFFER, "I don't think that works"), {}),
        ((*OFFER, "That sounds terrible"), {}),
        ((*OFFER, "Is it good?"), {}),
        ((*OFFER, "No", "I see.", "Ok, bye"), {}),
        ((*OFFER, "No problem, go ahead"), {"lodge": "grey heron"}),
        (("Friday", "Sorry, the Grey Heron is full.", "Ok"), {}),
        (("With heating",), {"heating": "heating"}),
        (("I don’t need heating",), {"heating": "no"}),
        (("No heating",), {"heating": "no"}),
        (("Any deck is fine",), {"deck": "dontcare"}),
        (("Friday", "Which deck?", "It doesn't matter"), {"deck": "dontcare"}),
        (("Friday", "Do you prefer a deck?", "No"), {"deck": "dontcare"}),
        ((*OFFER, "Sounds good"), {"lodge": "grey heron"}),
        ((*OFFER, "No, that's not good"), {}),
        ((*OFFER, "That doesn't work"), {}),
        ((*OFFER, "Okay, is there another?"), {}),
        ((*OFFER, "Fine, but make it Monday"), {"day": "monday"}),
        ((*OFFER, "Where is it?"), {}),
        ((*OFFER, "Where is it?", "By the sea.", "Perfect"), {"lodge": "grey heron"}),
        (("Friday", "The Grey Heron or the Blue Puffin?", "Yes"), {}),
        (("Friday", "", "A van for the same day"), {"pickup day": "friday"}),
        ((*OFFER, "Yes", "", "A van from the lodge"), {"origin": "grey heron"}),
    ],
)
def test_the_last_update(texts, update):
    assert run(*texts)[-1].update == update


def test_each_rule_can_be_switched_off():
    assert run("Not Friday", negation=False)[-1].update == {"day": "friday"}
    assert run("Friday", "", "A van for the same day", references=False)[-1].update == {}
    assert run("Friday", threshold=0.82)[-1].update == {}


def test_requests_are_listed_and_stay_out_of_the_state():
    (turn,) = run("What is the telephone number, and which deck is it?")
    assert (turn.requests, turn.state) == (["telephone number", "deck"], {})


def test_junk_is_listed_and_can_be_restored():
    (turn,) = run("A hammock")
    assert ([(c.text, c.slot) for c in turn.candidates], turn.state) == ([("hammock", "junk")], {})
    restored = SCHEMA.reviewed({"junk": Decision("extra", keep=True)})
    assert run("A hammock", schema=restored)[0].state == {"extra": "hammock"}


def test_the_newest_value_wins_across_slots_with_one_name():
    merged = SCHEMA.reviewed({"day": Decision("x"), "deck": Decision("x")})
    turns = run("Friday", "", "Upper", "", "Friday", schema=merged)
    assert [turn.state["x"] for turn in turns] == ["friday", "upper", "friday"]


@settings(derandomize=True)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x", "y", "", None]))))
def test_a_state_holds_each_slots_last_update(updates):
    state = {}
    for update in updates:
        state = accumulate(state, update)
    last = {slot: value for update in updates for slot, value in update.items()}
    assert state == {slot: value for slot, value in last.items() if value is not None}
