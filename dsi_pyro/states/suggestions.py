"""The words by which people refer to the slots and domains of a model that clusters candidates."""

from __future__ import annotations

import numpy as np
import pandas as pd

from dsi_pyro.features.candidates import Kind
from dsi_pyro.states.mentions import Mentions
from dsi_pyro.text.clauses import before
from dsi_pyro.text.languages import Language

MIN_TOPIC_COUNT = 10
MIN_CUE_COUNT = 3
MIN_GAIN = 0.12
"""A cue, a word by which people refer to a slot, makes that slot this much likelier."""
MAX_CUES = 6
WEAKEST_CUE = 0.15
"""A cue is kept if it has this share of the score of its slot's best."""


def opening_words(mentions: Mentions) -> list[str]:
    """Return the word that best marks each domain's opening turns, for both speakers."""
    return _mark_openings(
        mentions, mentions.user, mentions.reply, [f"domain {d}" for d in range(mentions.domains)]
    )


def name_domains(
    mentions: Mentions, said: pd.DataFrame, language: Language, fallback: list[str]
) -> list[str]:
    """Name each domain by the thing that users open it with, as in "I need a ferry".

    Parameters
    ----------
    mentions : Mentions
    said : DataFrame
        The users' mentions that are neither requests nor values of several domains.
    language : Language
    fallback : list of str
        The names for domains that no such word marks.
    """
    texts, articles = mentions.turns.text.tolist(), language.knowledge.articles
    leads = (
        before(texts[turn], start).lower().split()[-1:]
        for turn, start in zip(said.turn, said.start, strict=True)
    )
    things = said[np.array([not articles.isdisjoint(lead) for lead in leads], dtype=bool)]
    user, reply = (x.assign(value=[value.split()[0] for value in x.value]) for x in (things, mentions.reply))
    return _mark_openings(mentions, user, reply, fallback)


def _mark_openings(
    mentions: Mentions, user: pd.DataFrame, reply: pd.DataFrame, fallback: list[str]
) -> list[str]:
    opening = mentions.turns.groupby(["dialogue", "domain"]).head(1).index
    asked, answered = (
        said[said.turn.isin(opening) & (said.kind == Kind.WORD)].groupby(["domain", "value"]).turn.nunique()
        for said in (user, reply)
    )
    words = np.sqrt(asked * (answered.reindex(asked.index, fill_value=0) + 0.1 * asked))
    score = words**3 / words.groupby("value").transform("sum")
    taken: dict[int, str] = {}
    for domain, word in score.sort_values(ascending=False, kind="stable").index:
        if domain not in taken and word not in taken.values():
            taken[domain] = word
    return [taken.get(domain, name) for domain, name in enumerate(fallback)]


def find_topics(mentions: Mentions) -> dict[str, int]:
    """Return the users' common words that mostly belong to one domain, with that domain."""
    counts = mentions.user[mentions.user.kind == Kind.WORD].groupby(["value", "domain"]).size()
    own = counts[(counts >= MIN_TOPIC_COUNT) & (counts > counts.groupby("value").transform("sum") / 2)]
    return {word: int(domain) for word, domain in own.index}


def find_cues(mentions: Mentions, values: pd.DataFrame, domains: list[str]) -> dict[str, list[str]]:
    """Find each slot's cues, the best first.

    A cue is a word of the system's questions that the slot answers, or a word that often stands beside one
    of the slot's values.

    Parameters
    ----------
    mentions : Mentions
    values : DataFrame
        The users' mentions of real slots, with the column ``slot``.
    domains : list of str
        Their names, which are no cues.
    """
    asked = mentions.reply[mentions.reply.asked & (mentions.reply.kind == Kind.WORD)]
    asked = asked[["dialogue", "turn", "value"]].assign(turn=asked.turn + 1).drop_duplicates()
    asked = asked.merge(mentions.turns[["dialogue", "domain"]].reset_index(names="turn"))
    answers = asked.merge(values[["turn", "slot"]].drop_duplicates())

    said = pd.concat(
        [mentions.user.assign(slot=values.slot), _with_slots(mentions.reply, values)], ignore_index=True
    )
    earlier, after = said.shift(1), said.shift(-1)
    followed = earlier.slot.where((earlier.turn == said.turn) & (said.start - earlier.end <= 4))
    led = after.slot.where((after.turn == said.turn) & (after.start - said.end == 1))
    words = said[said.slot.isna() & (said.kind == Kind.WORD) & ~said.asked]
    carried = words.assign(slot=followed.fillna(led))

    questions = values.groupby("slot").domain.first().map(asked.groupby("domain").turn.nunique())
    usual = answers.groupby("slot").turn.nunique() / questions
    scores = [_best_slots(answers, asked, usual), _best_slots(carried, words, 0 * usual)]
    common = values.groupby(["domain", "value"]).size() >= MIN_CUE_COUNT
    excluded = [*common.index[common], *enumerate(domains)]
    scores = [score[~score.index.droplevel("slot").isin(excluded)] for score in scores]
    strong = [score[score >= WEAKEST_CUE * score.groupby("slot").transform("max")] for score in scores]
    best = (
        pd.concat(strong)
        .groupby(["domain", "value", "slot"])
        .sum()
        .sort_values(ascending=False, kind="stable")
    )
    cues = best.reset_index().drop_duplicates(["domain", "value"])
    return {str(slot): rows.value.tolist()[:MAX_CUES] for slot, rows in cues.groupby("slot")}


def _with_slots(reply: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Give the system's mentions of a value the slot that this user gave it, or else the usual one."""
    here = (
        values.drop_duplicates(["dialogue", "domain", "value"], keep="last")
        .set_index(["dialogue", "domain", "value"])
        .slot
    )
    counts = (
        values[values.kind <= Kind.NAME]
        .groupby(["domain", "value", "slot"])
        .size()
        .sort_values(kind="stable")
    )
    usual = counts[counts >= MIN_CUE_COUNT].reset_index("slot").slot.groupby(["domain", "value"]).last()
    slot = reply.join(here, on=["dialogue", "domain", "value"]).slot
    return reply.assign(slot=slot.fillna(reply.join(usual, on=["domain", "value"]).slot))


def _best_slots(filled: pd.DataFrame, occasions: pd.DataFrame, usual: pd.Series) -> pd.Series:
    """Score each word for the slot whose share it raises most above the usual one."""
    counts = filled.groupby(["domain", "value", "slot"]).size()
    total = occasions.groupby(["domain", "value"]).size().reindex(counts.index.droplevel("slot")).to_numpy()
    gain = counts / (total + 2) - usual.reindex(counts.index.get_level_values("slot")).fillna(0).to_numpy()
    best = gain == gain.groupby(["domain", "value"]).transform("max")
    return (gain * np.sqrt(counts))[best & (gain >= MIN_GAIN) & (counts >= MIN_CUE_COUNT)]
