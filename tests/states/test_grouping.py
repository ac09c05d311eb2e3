import random

import numpy as np
import pandas as pd

from dsi_pyro.features.candidates import Kind
from dsi_pyro.states.grouping import group_clusters


def groups(say):
    """Group the clusters of 200 dialogues, whose mentions are (turn, cluster, value, kind, left word)."""
    rng = random.Random(0)
    rows = [
        (dialogue, 10 * dialogue + turn, cluster, value, kind, left, "", "", "", "s", None, None)
        for dialogue in range(200)
        for turn, cluster, value, kind, left in say(rng)
    ]
    names = "dialogue message cluster value kind left right governor verb speaker echo_left echo_right"
    mentions = pd.DataFrame(rows, columns=names.split())
    found = group_clusters(mentions, np.ones((len(rows), 2), dtype=np.float32))
    return {frozenset(members.index) for _, members in found.groupby(found)}


def test_from_and_to_stay_apart_while_their_fragments_merge():
    def say(rng):
        start, end = rng.sample("abcdef", 2)
        left = rng.choice(["from", "leaving"])
        return [
            (0, left, start, Kind.NAME, left),
            (0, "to early" if end < "d" else "to late", end, Kind.NAME, "to"),
        ]

    assert groups(say) == {frozenset({"from", "leaving"}), frozenset({"to early", "to late"})}


def test_times_that_exclude_each_other_stay_apart():
    def say(rng):
        left = rng.choice(["after", "by"])
        return [(0, left, f"{rng.randrange(24)}:00", Kind.TIME, left)]

    assert groups(say) == {frozenset({"after"}), frozenset({"by"})}


def test_numbers_merge_only_where_dialogues_agree():
    def say(rng):
        people, nights = (str(rng.randrange(8)) for _ in range(2))
        said = [("for", people), ("party of", people), ("staying", nights)]
        return [(turn, left, value, Kind.NUMBER, left) for turn, (left, value) in enumerate(said)]

    assert groups(say) == {frozenset({"for", "party of"}), frozenset({"staying"})}
