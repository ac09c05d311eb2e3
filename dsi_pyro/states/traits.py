"""Describing candidates as DSI-State describes its mentions: as traits to merge, and signs to judge."""

from __future__ import annotations

from sys import intern

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.passages import NO_WORD
from dsi_pyro.models.state.merging import Bag, Traits
from dsi_pyro.models.state.roles import Signs
from dsi_pyro.states.mentions import Mentions
from dsi_pyro.states.updates import OFFERED
from dsi_pyro.text.clauses import before
from dsi_pyro.text.languages import tidy
from dsi_pyro.text.languages.knowledge import Knowledge
from dsi_pyro.text.private import MIN_DIALOGUES

ECHO = ["echo_left", "echo_right", "echo_governor"]
"""The words around a value where the system says it. They are missing where it doesn't."""
SIGNS = ("forward", "share", "topical", "echoed", "chance", "denied", "requested", "closing")
"""The signs that are columns of the same name."""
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

    Parameters
    ----------
    mentions : Mentions
    knowledge : Knowledge
        Of their language.

    Attributes
    ----------
    user : DataFrame
        `Mentions.user`, with `ECHO`, `SIGNS`, ``common``, ``gap``, ``speaker`` and ``message``.
    closing_share : float
        The share of turns that are the last of their dialogue, and not the first.
    """

    def __init__(self, mentions: Mentions, knowledge: Knowledge) -> None:
        dialogue, reply, self._knowledge = mentions.turns.dialogue, mentions.reply, knowledge
        self._mentions, self._replies = mentions, _with_neighbours(reply, mentions.turns.reply.tolist())
        self._closing = (dialogue.duplicated() & ~dialogue.duplicated(keep="last")).to_numpy()
        self._opening = (mentions.turns.groupby(["dialogue", "domain"]).cumcount() < 2).to_numpy()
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
        requested = _requested(user, ~self._opening[user.turn])
        # "Station" looks like a name, since it is a part of many, but it is nearly always asked for.
        asked_for = (requested > ASKED_FOR) & (user.groupby(key).turn.transform("size") >= COMMON_WORD)
        is_word = (user.kind == Kind.WORD) | ((user.kind == Kind.NAME) & asked_for)
        texts = turns.text.tolist()
        return self._placed(user).assign(
            speaker="s",
            kind=user.kind.mask(is_word, int(Kind.WORD)),
            message=2 * user.turn,
            gap=_gaps(user, texts),
            denied=_denied(user, texts, self._knowledge),
            requested=requested.where(is_word, 0),
            echoed=user.echo_left.notna(),
            chance=1 - (1 - in_a_reply) ** 2,
        )

    def _placed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the signs that are read alike for both speakers."""
        share = 1 / rows.groupby("turn").turn.transform("size")
        in_domain, in_all = (rows.groupby(by).turn.transform("size") for by in (["domain", "value"], "value"))
        # A word is in its domain by chance too, and always if there is one domain.
        by_chance = rows.domain.map(rows.domain.value_counts(normalize=True))
        return rows.assign(
            common=rows.groupby("value").dialogue.transform("nunique") >= MIN_DIALOGUES,
            share=share,
            forward=self._opening[rows.turn] | ((share == 1) & (rows.kind != Kind.WORD)),
            topical=(in_domain / in_all - by_chance / 2).clip(lower=0),
            closing=self._closing[rows.turn],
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
        return (
            self._placed(reply)
            .assign(
                gap=np.inf,
                denied=False,
                requested=reply.turn.isin(requests).astype(float),
                echoed=reply.latest > reply.message,
                chance=0.0,
            )
            .drop(columns=["earliest", "latest"])
        )

    def signs(self, rows: pd.DataFrame) -> Signs:
        """Return what `judge_groups` needs of some mentions, which are in order."""
        # A gap is to the next mention of all, which need not be among these.
        gap = rows.gap.where(np.roll(rows.index, -1) == rows.index + 1, np.inf)
        # Words that the system passes over, such as the ways to name a domain, are no rivals of each other.
        heard = (rows.echoed - rows.chance).groupby([rows.domain, rows.value]).transform("mean")
        value = rows.value.mask((rows.kind == Kind.WORD) & (heard < 0), "")
        return Signs(
            dialogue=codes(rows.dialogue),
            topic=codes(rows.domain),
            key=codes(rows.value),
            value=codes(value.where(rows.common)),
            frame=codes(rows.left + " " + rows.right),
            vector=self._vectors(rows),
            entity=_floats(rows.kind != Kind.WORD),
            gap=_floats(gap),
            # Function words have no vectors here. Verbs are the candidates that are most like them.
            functional=_floats((rows.kind == Kind.WORD) & rows.left.isin(self._knowledge.before_verbs)),
            **{sign: _floats(rows[sign]) for sign in SIGNS},
        )

    def traits(self, rows: pd.DataFrame) -> Traits:
        """Return what `merge_groups` compares of some mentions in one domain."""
        rows = rows.reset_index(drop=True)
        kind, timed = rows.kind.astype(str), rows.kind == Kind.TIME
        # A name has one word or several. A number's length tells a count from an amount or a code.
        several = rows.value.str.contains(" ") & (rows.kind <= Kind.NAME)
        digits = np.log2(rows.value.str.len().clip(lower=2) - 1).astype(int) * (rows.kind == Kind.NUMBER)
        length = "length " + (several + digits).astype(str)
        # Arriving and leaving share their questions and what follows them. Only the words before them differ.
        asked = rows.loc[~timed, ["dialogue", "message"]].reset_index().merge(self._questions, how="left")
        question, earlier = asked.set_index("index").value, pd.concat([rows.governor, rows.verb])
        near = pd.concat([rows.right, earlier, question.dropna(), rows.echo_governor[~timed].dropna()])
        contexts = (
            rows.left,
            rows.right.mask(timed | (rows.right == NO_WORD), rows.left),  # two blanks are no likeness
            earlier,
            pd.concat([question.fillna(NO_WORD), rows.verb[timed]]),
        )
        # Where the system repeats no time, the users' own words must tell the roles of times apart.
        echoes = (
            rows[ECHO] if rows.echo_left[timed].notna().any() else rows[ECHO].mask(timed, rows.left, axis=0)
        )
        return Traits(
            dialogue=codes(rows.dialogue),
            turn=codes(rows.message),
            key=codes(rows.value),
            value=codes(rows.value.where(rows.common & (rows.kind < Kind.TIME), kind + length)),
            vector=self._vectors(rows),
            form=_bag(pd.concat([kind, kind, length])),
            contexts=[_bag(words) for words in contexts],
            cues=_bag(near[near.str.isalpha()]),
            echoes=[_bag(echoes[part].dropna()) for part in ECHO],
            numeric=_floats(rows.kind >= Kind.NUMBER),
            listed=torch.tensor(rows.left.isin(self._knowledge.conjunctions).to_numpy()),
        )

    def _vectors(self, rows: pd.DataFrame) -> Tensor:
        return normalize(torch.from_numpy(self._mentions.spans[rows.span]).float())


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


def _requested(user: pd.DataFrame, late: NDArray[np.bool_]) -> pd.Series:
    """Return how far each mention's value is asked for, by a phrase of asking or in a late question."""
    value = [user.domain, user.value]
    # Values follow requests too, as in "the address of the Grey Heron". Names show how often.
    usual = user.domain.map(user[user.kind != Kind.WORD].groupby("domain").requested.mean()).fillna(0)
    phrased = (user.requested.groupby(value).transform("mean") - usual) / (1.01 - usual)
    # Users open a domain with their wishes, also as questions, and later ask about what they are offered.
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


def _gaps(user: pd.DataFrame, texts: list[str]) -> pd.Series:
    """Count the words from each mention to the next. It is infinite if its message has no later one."""
    then = user.start.shift(-1, fill_value=0)
    between = zip(user.turn.tolist(), user.end.tolist(), then.tolist(), strict=True)
    words = pd.Series(
        [len(texts[turn][start:end].split()) for turn, start, end in between], user.index, float
    )
    return words.where((user.turn == user.turn.shift(-1)) & (then >= user.end), np.inf)


def _denied(user: pd.DataFrame, texts: list[str], known: Knowledge) -> list[bool]:
    """Tell whether each mention is ruled out or done without."""

    def denied(text: str, start: int) -> bool:
        lead = before(text, start)
        refuses = known.negation.search(lead) or known.absence.search(lead)
        return bool(refuses and not known.indifference.search(tidy(text)))  # as in "I don't care"

    return [denied(texts[turn], start) for turn, start in zip(user.turn, user.start, strict=True)]


def _floats(column: pd.Series) -> Tensor:
    return torch.from_numpy(np.array(column, dtype=np.float32))


def _bag(words: pd.Series) -> Bag:
    """Turn words, indexed by their mentions, into a bag in which each mention's weights add up to 1."""
    mention = torch.from_numpy(np.array(words.index, dtype=np.int64))
    return mention, codes(words), 1 / torch.bincount(mention)[mention]
