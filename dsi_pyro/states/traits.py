"""Describing candidates as DSI-State describes its mentions: as traits to merge, and signs to judge."""

from __future__ import annotations

from sys import intern

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.passages import NO_WORD
from dsi_pyro.models.state.merging import Bag, Traits
from dsi_pyro.models.state.roles import Signs
from dsi_pyro.states.mentions import Mentions
from dsi_pyro.states.updates import OFFERED
from dsi_pyro.text.private import MIN_DIALOGUES

ECHO = ["echo_left", "echo_right", "echo_governor"]
"""The words around a value where the system says it. They are missing where it doesn't."""
PREPOSITION = 7
"""The characters that may lie between a mention and one that follows it, as in "leave after 5"."""
LONGEST_WORD = 20
"""The characters that are searched on either side of an echo for the word beside it."""
COMMON_WORD = 8
"""A word with this many mentions in a domain is judged apart from its clusters."""
ASKED_FOR = 0.8
"""A name that is requested in more than this share of its mentions is judged as a plain word."""
SILENT = 0.1
"""A system that repeats a smaller share of the mentions is absent, or has words of its own."""
MIN_MEETINGS, MIN_ASSOCIATION = 3, 0.15
"""A word of the system's own stands for a value if they meet this often, and correlate this well."""


class Description:
    """The users' mentions and the system's offers, in rows that `signs` and `traits` can read.

    Attributes
    ----------
    user : DataFrame
        `Mentions.user`, with `ECHO`, the columns that `Signs` names, ``speaker`` and ``message``.
    closing_share : float
        The share of turns that are the last of their dialogue, and not the first.
    """

    def __init__(self, mentions: Mentions) -> None:
        dialogue, reply = mentions.turns.dialogue, mentions.reply
        self._mentions, self._replies = mentions, _with_neighbours(reply, mentions.turns.reply.tolist())
        self._closing = (dialogue.duplicated() & ~dialogue.duplicated(keep="last")).to_numpy()
        asked = reply[reply.asked & (reply.kind == Kind.WORD)]
        self._questions = asked[["dialogue", "value"]].assign(message=2 * asked.turn + 2)
        self.user, self.closing_share = self._user_rows(), float(self._closing.mean())

    def _user_rows(self) -> pd.DataFrame:
        user, turns = self._mentions.user, self._mentions.turns
        place, key = ["dialogue", "turn", "value"], ["domain", "value"]
        # An echo may be in either of the next two replies.
        replies = self._replies.drop_duplicates(place)
        echoes = pd.concat([replies, replies.assign(turn=replies.turn - 1)]).drop_duplicates(place)
        theirs = user.assign(value=_in_the_systems_words(user, echoes, len(turns)))
        user = user.join(theirs.join(echoes.set_index(place)[ECHO], on=place)[ECHO])
        rates = replies.groupby(key).size() / turns.groupby("domain").size()
        in_a_reply = theirs.join(rates.rename("rate"), on=key).rate.fillna(0).clip(upper=1)
        requested = _requested(user, turns)
        # "Station" looks like a name, since it is a part of many, but it is nearly always asked for.
        asked_for = (requested > ASKED_FOR) & (user.groupby(key).turn.transform("size") >= COMMON_WORD)
        is_word = (user.kind == Kind.WORD) | ((user.kind == Kind.NAME) & asked_for)
        gap = (user.start - user.end.shift()).where(user.turn == user.turn.shift())
        return user.assign(
            speaker="s",
            kind=user.kind.mask(is_word, int(Kind.WORD)),
            message=2 * user.turn,
            common=_is_common(user),
            follows=gap <= PREPOSITION,
            requested=requested.where(is_word, 0),
            echoed=user.echo_left.notna(),
            chance=1 - (1 - in_a_reply) ** 2,
            closing=self._closing[user.turn],
        )

    def offers(self, requests: pd.Series) -> pd.DataFrame:
        """Return the names and times that the system brings up, numbered on from the users' mentions.

        One is ``echoed`` if the dialogue goes on to use it, and ``requested`` if it is in the reply to one of
        the turns in `requests`.
        """
        reply = self._replies.assign(speaker="r", message=2 * self._replies.turn + 1)
        reply, key = reply.set_axis(reply.index + len(self.user)), ["dialogue", "value"]
        said = pd.concat(rows[[*key, "message"]] for rows in (self.user, reply))
        said = said.groupby(key).message.agg(earliest="min", latest="max")
        reply = reply[(reply.k >= 0) & reply.kind.isin(OFFERED)].join(said, on=key)
        reply = reply[reply.earliest == reply.message]
        return reply.assign(
            common=_is_common(reply),
            follows=False,
            requested=reply.turn.isin(requests).astype(float),
            echoed=reply.latest > reply.message,
            chance=0.0,
            closing=self._closing[reply.turn],
        ).drop(columns=["earliest", "latest"])

    @staticmethod
    def signs(rows: pd.DataFrame) -> Signs:
        """Return what `judge_groups` needs of some mentions."""
        return Signs(
            dialogue=codes(rows.dialogue),
            topic=codes(rows.domain),
            value=codes(rows.value.where(rows.common)),
            entity=_floats(rows.kind != Kind.WORD),
            follows=_floats(rows.follows),
            requested=_floats(rows.requested),
            echoed=_floats(rows.echoed),
            chance=_floats(rows.chance),
            closing=_floats(rows.closing),
        )

    def traits(self, rows: pd.DataFrame) -> Traits:
        """Return what `merge_groups` compares of some mentions in one domain."""
        rows = rows.reset_index(drop=True)
        kind, timed = rows.kind.astype(str), rows.kind == Kind.TIME
        length = "long " + (rows.value.str.contains(" ") & (rows.kind <= Kind.NAME)).astype(str)
        # Arriving and leaving share their questions and what follows them. Only the words before them differ.
        asked = rows.loc[~timed, ["dialogue", "message"]].reset_index().merge(self._questions, how="left")
        question, before = asked.set_index("index").value, pd.concat([rows.governor, rows.verb])
        near = pd.concat([rows.right, before, question.dropna(), rows.echo_governor[~timed].dropna()])
        contexts = (
            rows.left,
            rows.right.mask(timed, rows.left),
            before,
            pd.concat([question.fillna(NO_WORD), rows.verb[timed]]),
        )
        return Traits(
            dialogue=codes(rows.dialogue),
            turn=codes(rows.message),
            key=codes(rows.value),
            value=codes(rows.value.where(rows.common & (rows.kind < Kind.TIME), kind + length)),
            vector=normalize(torch.from_numpy(self._mentions.spans[rows.span]).float()),
            form=_bag(pd.concat([kind, kind, length])),
            contexts=[_bag(words) for words in contexts],
            cues=_bag(near[near.str.isalpha()]),
            echoes=[_bag(rows[part].dropna()) for part in ECHO],
            numeric=_floats(rows.kind >= Kind.NUMBER),
        )


def codes(labels: pd.Series) -> Tensor:
    """Give each distinct label a number from 0, and missing ones -1. Returns shape (n,)."""
    return torch.from_numpy(pd.factorize(labels)[0])


def _with_neighbours(reply: pd.DataFrame, texts: list[str]) -> pd.DataFrame:
    """Add `ECHO`. It is read from the text, since the features have contexts for a reply's entities only."""
    around, governor, last_turn = [], NO_WORD, -1
    columns = (reply[name].tolist() for name in ("turn", "start", "end", "value", "kind"))
    for turn, start, end, value, kind in zip(*columns, strict=True):
        governor, last_turn = governor if turn == last_turn else NO_WORD, turn
        left = "".join(texts[turn][max(0, start - LONGEST_WORD) : start].split()[-1:])
        right = "".join(texts[turn][end : end + LONGEST_WORD].split()[:1])
        around.append((intern(left.lower()), intern(right.lower().rstrip(".,?!")), governor))
        governor = value if kind == Kind.WORD else governor
    return reply.join(pd.DataFrame(around, reply.index, ECHO, dtype=object))


def _requested(user: pd.DataFrame, turns: pd.DataFrame) -> pd.Series:
    """Return how far each mention's value is asked for, by a phrase of asking or in a late question."""
    value = [user.domain, user.value]
    # Values follow requests too, as in "the address of the Grey Heron". Names show how often.
    usual = user.domain.map(user[user.kind != Kind.WORD].groupby("domain").requested.mean()).fillna(0)
    phrased = (user.requested.groupby(value).transform("mean") - usual) / (1.01 - usual)
    # Users open a domain with their wishes, also as questions, and later ask about what they are offered.
    late = turns.groupby(["dialogue", "domain"]).cumcount().to_numpy()[user.turn] >= 2
    questioned = 2 * (user.asked & late).groupby(value).transform("mean") - 1
    return phrased.clip(lower=questioned.clip(lower=0))


def _in_the_systems_words(user: pd.DataFrame, echoes: pd.DataFrame, turns: int) -> pd.Series:
    """Return the users' values or, if the system has words of its own, the word that goes with each most."""
    said, soon = user[["turn", "value"]].drop_duplicates(), echoes[["turn", "value"]]
    if len(said.merge(soon)) >= SILENT * len(said):
        return user.value
    pairs = said.merge(soon.rename(columns={"value": "word"})).groupby(["value", "word"]).size()
    pairs = pairs[pairs >= MIN_MEETINGS].reset_index(name="met")
    if pairs.empty:
        return user.value
    product = pairs.value.map(said.value.value_counts()) * pairs.word.map(soon.value.value_counts())
    pairs["association"] = (pairs.met - product / turns) / product**0.5
    best = pairs[pairs.association >= MIN_ASSOCIATION].sort_values("association", kind="stable")
    words = dict(zip(best.value, best.word, strict=True))
    return user.value.map(lambda value: words.get(value, value)).astype(object)


def _is_common(rows: pd.DataFrame) -> pd.Series:
    return rows.groupby("value").dialogue.transform("nunique") >= MIN_DIALOGUES


def _floats(column: pd.Series) -> Tensor:
    return torch.from_numpy(np.array(column, dtype=np.float32))


def _bag(words: pd.Series) -> Bag:
    """Turn words, indexed by their mentions, into a bag in which each mention's weights add up to 1."""
    mention = torch.from_numpy(np.array(words.index, dtype=np.int64))
    return mention, codes(words), 1 / torch.bincount(mention)[mention]
