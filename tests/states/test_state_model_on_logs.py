"""DSI-State on invented logs of the kind that users bring: no capitals, bare answers, and few repeats."""

import random
import re
from collections import Counter
from dataclasses import replace
from itertools import chain

import pytest

import dsi_pyro as dsi
from dsi_pyro.corpus.dialogue import Dialogue, Turn

SOUPS = ["gazpacho", "minestrone", "borscht", "chowder", "goulash"]
CREAMS = ["2%", "10%", "18%", "35%"]
TOPPINGS = ["chives", "croutons", "parsley", "paprika"]
FIRST = ["ann", "carl", "dora", "egon", "faye", "gus", "hana", "ivo", "jill", "kurt", "lena", "milo"]
STREETS = ["street", "road", "lane"]
NOISE = re.findall(
    r"\w+",
    "lid bag spoon bowl label carton napkin seal cracked leaking melted torn smoke dirty cold late rude wet "
    "missing burnt salty sour stale spilled broken sticky greasy lumpy bland frozen",
)


def word(rng):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))


def order(rng):
    """Return a dialogue's messages in turn, and the value that each user message gives."""
    soup, cream, topping = rng.choice(SOUPS), rng.choice(CREAMS), rng.choice(TOPPINGS)
    opening = rng.choice(["i would like a", "can i get a", "i want a"])
    extras = [
        rng.choice([f"{cream} cream", f"some {cream} cream"]),
        rng.choice([topping, f"a few {topping}"]),
    ]
    rng.shuffle(extras)
    text = f"{opening} {soup} with {' and '.join(extras)}{rng.choice(['', ' please', ' thanks'])}"
    said = [(text, {"soup": soup, "cream": f"{cream} cream", "topping": topping})]
    links = rng.choices(["was", "and", "with the", "but it was", "so"], k=3)
    complaint = " ".join([*chain(*zip(rng.sample(NOISE, 3), links, strict=True)), rng.choice(NOISE)])
    answers = [
        ("how many portions", "portions", str(rng.randint(1, 6))),
        ("whose name is it under", "name", f"{rng.choice(FIRST)} {word(rng)}"),
        ("where shall we deliver it", "address", f"{rng.randint(10, 99)} {word(rng)} {rng.choice(STREETS)}"),
        ("what is your voucher code", "code", f"{word(rng)[:2]}{rng.randint(1000, 9999)}"),
        ("do you need cutlery", "cutlery", rng.choice(["yes", "no"])),
        ("should the driver ring the bell", "bell", rng.choice(["yes", "no"])),
        ("what went wrong last time", "complaint", complaint),
    ]
    for question, slot, value in answers:
        said += [(question, None), (value, {slot: value})]
    if rng.random() < 0.2:
        change = f"i would like a {rng.choice(SOUPS)} with {rng.choice(CREAMS)} cream"
        said += [("is that all", None), (f"sorry {change}", {})]
    return [*said, ("it is on its way", None), ("thanks bye", {})]


def dialogue(messages, name="x"):
    return Dialogue(name, tuple(Turn(("user", "system")[i % 2], text) for i, text in enumerate(messages)))


@pytest.fixture(scope="module")
def orders():
    rng = random.Random(0)
    return [order(rng) for _ in range(300)]


@pytest.fixture(scope="module")
def features(orders):
    corpus = dsi.Corpus(dialogue([text for text, _ in said], str(n)) for n, said in enumerate(orders))
    return dsi.featurize(corpus, model=dsi.DSIState(), language="en")


def found(fit, orders):
    """Return the slot that most often has each true slot's value, and how often it does."""
    hits = {}
    for said, prediction in zip(orders, fit.predict(), strict=True):
        for (_, true), turn in zip(said[::2], prediction.turns, strict=True):
            for slot, value in true.items():
                same = [key for key, guess in turn.update.items() if guess == value]
                hits.setdefault(slot, Counter()).update(same or [None])
    return {slot: (key, n / len(orders)) for slot, counts in hits.items() for key, n in counts.most_common(1)}


@pytest.fixture(scope="module")
def fit(features, orders):
    fit = dsi.fit(features)
    return fit.reviewed({key: slot for slot, (key, _) in found(fit, orders).items() if key})


def last_turn(fit, *messages):
    return fit.predict(dsi.Corpus([dialogue(messages)]))[0].turns[-1]


@pytest.mark.parametrize(
    "slot",
    ["soup", "cream", "topping", "portions", "name", "address", "code", "cutlery", "bell", "complaint"],
)
def test_each_slot_is_found_whole_and_apart(fit, orders, slot):
    key, share = found(fit, orders)[slot]
    assert key == slot and share > 0.85


def test_few_other_slots_are_kept(fit):
    assert len(fit.schema.kept[0]) <= 14 and len(fit.schema.domains) == 1


def test_a_turn_may_give_a_slot_several_values(fit):
    turn = last_turn(fit, "i would like a borscht with 2% cream and a chowder with 35% cream")
    assert (turn.update["soup"], turn.update["cream"]) == ("chowder", "35% cream")
    assert (turn.lists["soup"], turn.lists["cream"]) == (["borscht", "chowder"], ["2% cream", "35% cream"])


def test_a_value_that_is_removed_clears_its_slot(fit):
    opening = "i would like a borscht with 2% cream and chives"
    turn = last_turn(fit, opening, "is that all", "remove the chives")
    assert (
        turn.update == {"topping": None} and "topping" not in turn.state and turn.state["soup"] == "borscht"
    )


def test_logs_with_no_agent_give_slots(orders):
    said = [[Turn("user", text) for text, _ in each[::2]] for each in orders]
    fit = dsi.fit(dsi.Corpus(Dialogue(str(n), tuple(turns)) for n, turns in enumerate(said)))
    shares = found(fit, orders)
    assert all(shares[slot][0] and shares[slot][1] > 0.8 for slot in ("soup", "cream", "portions", "code"))


def test_a_seed_names_its_slot(features):
    spec = dsi.DSIState(seeds=(dsi.priors.Seed("garnish", ("chives", "parsley")),))
    fit = dsi.fit(features, spec)
    turn = last_turn(fit, "can i get a goulash with 10% cream and paprika")
    assert turn.state["garnish"] == "paprika"


def test_no_prediction_looks_ahead_and_the_tracker_agrees(state_fit):
    for whole in dsi.sample(12, seed=3):
        (expected,) = state_fit.predict(dsi.Corpus([whole]))
        tracker, users = state_fit.tracker(), 0
        for place, turn in enumerate(whole.turns):
            if turn.speaker == "system":
                tracker.system(turn.text)
                continue
            (cut,) = state_fit.predict(
                dsi.Corpus([replace(whole, turns=whole.turns[: place + 1])]), cache=False
            )
            for other in tracker.user(turn.text), cut.turns[-1]:
                assert (other.update, other.state) == (
                    expected.turns[users].update,
                    expected.turns[users].state,
                )
            users += 1


def test_draws_differ_from_each_other_and_repeat_by_seed(state_fit):
    first, again, other = ([p.to_json() for p in state_fit.predict(draw=seed)] for seed in (1, 1, 2))
    assert first == again != other


def test_capitals_and_punctuation_matter_little(state_fit):
    def spoken(whole):
        turns = (
            replace(t, text=re.sub(r"[.,!?](?!\d)", "", t.text.lower()), spans=None) for t in whole.turns
        )
        return replace(whole, turns=tuple(turns))

    def f1(fit, corpus):
        scores = dsi.evaluate(fit, score=corpus[200:], name_on=corpus[:200], baselines=False)
        return scores.one_to_one.summary()["strict"]["turn_f1"]

    typed = dsi.sample()
    plain = dsi.Corpus(map(spoken, typed))
    assert f1(dsi.fit(plain), plain) > f1(state_fit, typed) - 8


OFFER = "Please find me a delivery from Saltby to Ashmere", "I can do that with Red Kite. Shall I book it?"


@pytest.mark.parametrize(
    ("answer", "carriers"),
    [("Yes, please.", ["red kite"]), ("No, thanks.", []), ("Could it be with Parcelo instead?", ["parcelo"])],
)
def test_an_offer_enters_the_state_only_if_it_is_taken(state_fit, answer, carriers):
    state = last_turn(state_fit, *OFFER, answer).state
    assert [value for value in state.values() if value in ("red kite", "parcelo")] == carriers


def test_the_same_day_is_carried_over_from_another_topic(state_fit):
    first, second = (
        "I need a ferry to Saltby on Friday",
        "I also need a bike to hire in Ashmere on the same day",
    )
    turn = last_turn(state_fit, first, "Done. Anything else?", second)
    assert list(turn.state.values()).count("friday") == 2


def test_any_will_do_fills_the_slot_that_was_asked_for(fit):
    turn = last_turn(fit, "i want a goulash with chives and 2% cream", "how many portions", "i don't mind")
    assert turn.update == {"portions": "dontcare"}


def test_a_town_is_no_reference_to_another_topics_date(state_fit):
    said = "I need a ferry to Dunhollow this Sunday", "Done.", "I need a bike to hire in Saltby", "Which day?"
    assert list(last_turn(state_fit, *said, "can we do it near Dunhollow instead?").update.values()) == [
        "dunhollow"
    ]


def test_a_change_of_mind_may_be_worded_as_a_first_request(state_fit):
    turn = last_turn(state_fit, "I need a ferry on Friday", "Where to?", "I need a ferry on Saturday")
    assert list(turn.update.values()) == ["saturday"] and "friday" not in turn.state.values()


def test_two_values_around_a_conjunction_are_a_list(state_fit):
    turn = last_turn(state_fit, "I need a ferry on Friday or Saturday")
    assert list(turn.lists.values()) == [["friday", "saturday"]]


def test_from_and_to_are_told_apart_in_bare_answers_too(state_fit):
    corpus, keys = dsi.sample(), {}
    for whole, prediction in zip(corpus, state_fit.predict(), strict=True):
        for slot, (value, *_) in whole.user_turns[-1].state.items():
            if slot.endswith(("-from", "-to")):
                own = [key for key, guess in prediction.turns[-1].state.items() if guess == value.lower()]
                keys.setdefault(slot, []).append(own)
    best = {slot: Counter(chain(*own)).most_common(1)[0] for slot, own in keys.items()}
    assert len({key for key, _ in best.values()}) == len(best) == 4
    assert all(count > 0.85 * len(keys[slot]) for slot, (_, count) in best.items())


OFFERING = ["our cook today is", "i can give it to"]


def with_a_cook(rng, said):
    """End an order with the offer of a cook, whom no user names, and with a price that is never repeated."""
    cook, taken = f"{rng.choice(FIRST).title()} {word(rng).title()}", rng.random() < 0.7
    offer = f"{rng.choice(OFFERING)} {cook} at ${rng.randint(11, 99)} is that fine"
    ending = (
        ["yes that is fine", f"it will be made by {cook}"] if taken else ["no thanks", "then i cancel it"]
    )
    return [*(text for text, _ in said[:7]), offer, *ending, "bye"]


def test_a_slot_that_only_the_system_fills_is_found(orders):
    rng = random.Random(1)
    fit = dsi.fit(dsi.Corpus(dialogue(with_a_cook(rng, said), str(n)) for n, said in enumerate(orders)))
    start = "i want a goulash with chives and 2% cream", "our cook today is Gus Varomi at $45 is that fine"
    taken, refused = (last_turn(fit, *start, answer).state for answer in ("yes that is fine", "no thanks"))
    assert "gus varomi" in taken.values() and "$45" not in taken.values()
    assert "gus varomi" not in refused.values()
    (slot,) = (fit.schema.by_id[key] for key, value in taken.items() if value == "gus varomi")
    assert 150 < slot.count < 260 and "Varomi" not in slot.example


@pytest.mark.parametrize(("strength", "slots"), [(1e-6, 2), (1e6, 1)])
def test_data_overrule_a_wrong_seed_unless_it_is_strong(features, strength, slots):
    fit = dsi.fit(features, dsi.DSIState(seeds=(dsi.priors.Seed("odd", ("chives", "borscht"), strength),)))
    said = "can i get a borscht with 10% cream and chives"
    mentions = last_turn(fit, said).candidates
    assert len({mention.slot for mention in mentions if mention.value in ("chives", "borscht")}) == slots
