"""Judging and merging, on clusters whose mentions are written out."""

import random

import numpy as np
import pandas as pd
import pytest

from dsi_pyro.features.candidates import Kind
from dsi_pyro.states import clusters
from dsi_pyro.states.mentions import CONTEXT, Mentions
from dsi_pyro.states.traits import Description
from dsi_pyro.text.languages import load_language

TURNS = 4
TOWNS = ["saltby", "zembla", "orwick", "thule", "ostia", "lyonesse"]
COLUMNS = ["dialogue", "turn", "start", "end", "value", "kind", "k", *CONTEXT, "asked", "requested"]


def said(turn, k, value, kind=Kind.NAME, left="", requested=False, by="user", ending=" if you would. "):
    return by, turn, k, value, kind, left, requested, ending


def describe(say, dialogues=200):
    """Describe some dialogues, in which `say` lists the mentions in order."""
    rng, rows = random.Random(0), {"user": [], "system": []}
    texts = {by: [""] * dialogues * TURNS for by in rows}
    for dialogue in range(dialogues):
        for by, turn, k, value, kind, left, requested, ending in say(rng):
            turn += TURNS * dialogue
            start = len(texts[by][turn]) + len(left) + 1
            texts[by][turn] += f"{left} {value}{ending}"
            place = dialogue, turn, start, start + len(value)
            rows[by].append((*place, value, int(kind), k, left, "", left, left, "?" in ending, requested))
    types = dict.fromkeys(["dialogue", "turn", "start", "end", "kind", "k"], int) | {"asked": bool}
    user, reply = (pd.DataFrame(own, columns=COLUMNS).astype(types).assign(domain=0) for own in rows.values())
    user["span"], reply["span"] = user.kind, reply.kind
    dialogue = np.arange(dialogues * TURNS) // TURNS
    turns = pd.DataFrame({"dialogue": dialogue, "domain": 0, "text": texts["user"], "reply": texts["system"]})
    mentions = Mentions(turns, user, reply, np.eye(len(Kind), dtype=np.float32), 1)
    return Description(mentions, load_language("en").knowledge)


def slots(description, rows):
    rows = rows.assign(role="slot", cluster=rows.speaker + rows.k.astype(str))
    found = rows.cluster.groupby(
        clusters.merge_clusters(description, rows, clusters.CLUSTER_MERGING)
    ).unique()
    return {slot: set(members) for slot, members in found.items()}


def journey(rng):
    start, end = rng.sample(TOWNS, 2)
    return [
        said(0, int(rng.random() < 0.3), start, left="from"),
        said(0, 2 + (end == "thule"), end, left="to"),
    ]


@pytest.mark.parametrize("compared", [clusters.COMPARED_MENTIONS, 150])
def test_from_and_to_stay_apart_while_their_fragments_merge(monkeypatch, compared):
    monkeypatch.setattr(clusters, "COMPARED_MENTIONS", compared)
    description = describe(journey)
    assert slots(description, description.user) == {"s0": {"s0", "s1"}, "s2": {"s2", "s3"}}


def test_times_that_exclude_each_other_stay_apart():
    def say(rng):
        k = rng.randrange(2)
        return [said(0, k, f"{rng.randrange(24)}:00", Kind.TIME, ["after", "by"][k])]

    description = describe(say)
    assert slots(description, description.user) == {"s0": {"s0"}, "s1": {"s1"}}


def test_numbers_merge_only_where_dialogues_agree():
    def say(rng):
        people, nights = (str(rng.randrange(8)) for _ in range(2))
        # Every two of them are as alike in their contexts, so only their agreement tells.
        lefts = [rng.choice(["for", own]) for own in ("with", "party of", "staying")]
        given = [(k, value) for k, value in enumerate([people, people, nights]) if rng.random() < 0.5]
        return [said(k, k, value, Kind.NUMBER, lefts[k]) for k, value in given]

    description = describe(say)
    assert sorted(map(sorted, slots(description, description.user).values())) == [["s0", "s1"], ["s2"]]


def test_offers_join_their_slot_and_answers_are_no_offers():
    def say(rng):
        town = rng.choice(TOWNS)
        offer = [said(0, 5, town, left="to", by="system")] * (rng.random() < 0.6)
        code = said(2, 6, f"x{rng.randrange(10**6)}", left="is", by="system")
        return [*offer, said(1, 0, town, left="to"), said(1, 7, town, left="to", by="system"), code]

    description = describe(say)
    offers = clusters.offered(description, pd.Series(range(2, 200 * TURNS, TURNS)))
    assert slots(description, pd.concat([description.user, offers])) == {"s0": {"s0", "r5"}}


@pytest.mark.parametrize("system", [True, False])
def test_words_of_one_cluster_get_roles_of_their_own(system):
    def say(rng):
        deck = rng.choice(["upper", "lower", "middle"])
        return [
            said(0, 0, deck, Kind.WORD, "on"),
            *[said(0, -1, deck, Kind.WORD, "on", by="system")] * system,
            said(1, 0, "wondering", Kind.WORD, "was"),
            said(2, 0, "fare", Kind.WORD, "what", requested=True),
            said(3, 0, "thanks", Kind.WORD, "many"),
        ]

    verdicts, roles = clusters.judge_words(describe(say))
    others = {"wondering": "junk", "fare": "request", "thanks": "junk"}
    assert verdicts[0].to_dict() == dict.fromkeys(["upper", "lower", "middle"], "slot") | others
    assert roles.tolist() == 200 * ["slot", *others.values()]


def verdicts_on(say):
    return clusters.judge_words(describe(say))[0][0].to_dict()


def repeated(turn, k, *words):
    """The user says these words in a row, and the system repeats each."""
    run = [said(turn, k + place, word, Kind.WORD, ending="") for place, word in enumerate(words)]
    return run + [said(turn, -1, word, Kind.WORD, by="system") for word in words]


def test_a_repeated_word_is_a_value_unless_it_carries_others():
    def say(rng):
        wishes = [word for word in ("heating", "breakfast", "bedding") if rng.random() < 0.4]
        return [row for turn, word in enumerate(wishes) for row in repeated(turn, 0, "complimentary", word)]

    values = dict.fromkeys(["heating", "breakfast", "bedding"], "slot")
    assert verdicts_on(say) == values | {"complimentary": "junk"}


def test_a_word_that_follows_numbers_is_no_value():
    def say(rng):
        count = said(0, 5, str(rng.randrange(8)), Kind.NUMBER, ending="")
        return [count, *repeated(0, 0, "berths")] * (rng.random() < 0.6) + [said(1, 6, rng.choice(TOWNS))]

    assert verdicts_on(say) == {"berths": "junk"}


def test_a_system_in_another_language_still_shows_the_values():
    def say(rng):
        # The two words stand alike. Only the system's reply tells them apart.
        wish = [said(0, 0, "riscaldamento", Kind.WORD, "con"), said(0, -1, "heating", Kind.WORD, by="system")]
        aside = [said(1, 1, "magari", Kind.WORD, "e")]
        towns = [said(turn, 2, rng.choice(TOWNS)) for turn in (0, 1)]
        return [*wish * (rng.random() < 0.4), towns[0], *aside * (rng.random() < 0.4), towns[1]]

    assert verdicts_on(say) == {"riscaldamento": "slot", "magari": "junk"}


def test_with_no_system_a_word_that_some_users_say_is_kept():
    def say(rng):
        wish = [said(1, 1, "heating", Kind.WORD, "with")] * (rng.random() < 0.3)
        return [said(0, 0, "ferry", Kind.WORD, "a"), *wish]

    assert verdicts_on(say) == {"heating": "slot", "ferry": "junk"}


@pytest.mark.parametrize("kind", [Kind.WORD, Kind.NAME])
@pytest.mark.parametrize(("turn", "role"), [(0, "slot"), (2, "request")])
def test_a_word_in_late_questions_is_asked_for(kind, turn, role):
    def say(rng):
        question = [said(turn, 0, "terrace", kind, "a", ending="? "), said(turn, -1, "terrace", by="system")]
        return question * (rng.random() < 0.4) + [said(2, 1, rng.choice(TOWNS), left="to")]

    description = describe(say)
    assert set(clusters.judge_words(description)[1][description.user.value == "terrace"]) == {role}


@pytest.mark.parametrize("dialogues", [1000, 5000])
@pytest.mark.parametrize(("share", "role"), [(0.002, "junk"), (0.3, "slot")])
def test_what_is_said_in_passing_is_a_slot_only_if_many_say_it(dialogues, share, role):
    def say(rng):
        town, aside = rng.choice(TOWNS), said(2, 1, f"x{rng.randrange(10**6)}")
        passing = [aside, said(2, 2, "wondering", Kind.WORD), said(2, 2, "today", Kind.WORD)]
        return [said(0, 0, town), said(0, -1, town, by="system"), *passing * (rng.random() < share)]

    description = describe(say, dialogues)
    rows = description.user[description.user.k < 2].assign(role="slot", slot=description.user.k)
    assert set(zip(rows.k, clusters.judge_slots(description, rows), strict=True)) == {(0, "slot"), (1, role)}


def test_a_word_in_a_junk_slot_is_not_sent_to_a_real_one():
    words = ["upper", "wondering", "lower"]
    verdicts = pd.Series("slot", pd.MultiIndex.from_product([[0], words], names=["domain", "value"]))
    roles = ["slot", "slot", "junk", "junk"]
    rows = pd.DataFrame({"speaker": "s", "domain": 0, "value": 3 * ["upper"] + ["wondering"], "role": roles})
    assert clusters.settled(verdicts, rows).tolist() == ["slot", "junk", "slot"]


def test_a_denial_is_a_sign_but_indifference_is_not():
    leads = ["no", "with", "I do not", "not"]

    def say(rng):
        words = ["heating", "heating", "care", "heating"]
        return [said(turn, 0, words[turn], Kind.WORD, lead) for turn, lead in enumerate(leads)]

    assert describe(say, 1).user.denied.tolist() == [True, False, False, True]


def test_ways_to_say_one_thing_are_junk_if_the_system_passes_over_them():
    def say(rng):
        thing, stray = (rng.choice(["ferry", "sailing", "crossing", "boat"]) for _ in range(2))
        return [said(0, 0, thing, Kind.WORD, "need"), said(3, -1, stray, Kind.WORD, by="system")]

    assert set(verdicts_on(say).values()) == {"junk"}
