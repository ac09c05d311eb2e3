"""Judging and merging, on clusters whose mentions are written out."""

import random

import numpy as np
import pandas as pd
import pytest

from dsi_pyro.features.candidates import Kind
from dsi_pyro.states import clusters
from dsi_pyro.states.mentions import CONTEXT, Mentions
from dsi_pyro.states.traits import Description

TURNS = 4
TOWNS = ["saltby", "zembla", "orwick", "thule", "ostia", "lyonesse"]
COLUMNS = ["dialogue", "turn", "start", "end", "value", "kind", "k", *CONTEXT, "asked", "requested"]


def said(turn, k, value, kind=Kind.NAME, left="", requested=False, by="user"):
    return by, turn, k, value, kind, left, requested


def describe(say):
    """Describe 200 dialogues, in which `say` lists the mentions in order. Each is a sentence by itself."""
    rng, rows = random.Random(0), {"user": [], "system": []}
    texts = {by: [""] * 200 * TURNS for by in rows}
    for dialogue in range(200):
        for by, turn, k, value, kind, left, requested in say(rng):
            turn += TURNS * dialogue
            start = len(texts[by][turn]) + len(left) + 1
            texts[by][turn] += f"{left} {value} if you would. "
            place = dialogue, turn, start, start + len(value)
            rows[by].append((*place, value, int(kind), k, left, "", left, left, False, requested))
    types = dict.fromkeys(["dialogue", "turn", "start", "end", "kind", "k"], int) | {"asked": bool}
    user, reply = (pd.DataFrame(own, columns=COLUMNS).astype(types).assign(domain=0) for own in rows.values())
    user["span"], reply["span"] = user.kind, reply.kind
    dialogue = np.arange(200 * TURNS) // TURNS
    turns = pd.DataFrame({"dialogue": dialogue, "domain": 0, "text": texts["user"], "reply": texts["system"]})
    return Description(Mentions(turns, user, reply, np.eye(len(Kind), dtype=np.float32), 1))


def slots(description, rows):
    rows = rows.assign(role="slot", cluster=rows.speaker + rows.k.astype(str))
    found = rows.cluster.groupby(clusters.merge_clusters(description, rows)).unique()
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
        return [said(k, k, value, Kind.NUMBER, "for") for k, value in enumerate([people, people, nights])]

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


def test_a_slot_that_few_dialogues_fill_is_junk():
    def say(rng):
        return [said(0, 0, rng.choice(TOWNS))] + [said(1, 1, rng.choice(TOWNS))] * (rng.random() < 0.02)

    description = describe(say)
    rows = description.user.assign(role="slot", slot=description.user.k)
    assert set(zip(rows.k, clusters.judge_slots(description, rows), strict=True)) == {
        (0, "slot"),
        (1, "junk"),
    }
