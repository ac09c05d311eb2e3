"""The words by which people refer to slots and domains, and names made from them."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pandas as pd

from dsi_pyro.features.candidates import Kind
from dsi_pyro.features.languages import Language
from dsi_pyro.states.mentions import Mentions

MIN_CUE_COUNT = 3
MIN_GAIN = 0.12
"""A cue makes its slot this much likelier."""
MAX_CUES = 6


def name_domains(mentions: Mentions, user: pd.DataFrame) -> list[str]:
    """Name each domain by the word that best marks its opening turns, and is no value."""
    said = pd.concat([user[user.role == "junk"], mentions.reply])
    opening = mentions.turns.groupby(["dialogue", "domain"]).head(1).index
    words = said[said.turn.isin(opening) & (said.kind == Kind.WORD)].groupby(["domain", "value"]).size()
    words = words[
        words.index.isin(pd.MultiIndex.from_frame(said.loc[said.role == "junk", ["domain", "value"]]))
    ]
    score = words**2 / words.groupby("value").transform("sum")
    names = [f"domain {domain}" for domain in range(mentions.domains)]
    taken: dict[int, str] = {}
    for domain, word in score.sort_values(ascending=False, kind="stable").index:
        if domain not in taken and word not in taken.values():
            names[domain] = taken[domain] = word
    return names


def find_cues(mentions: Mentions, values: pd.DataFrame) -> dict[str, list[str]]:
    """Find each slot's cues, the best first.

    A cue is a word of the system's questions that the slot answers, or a user's word that mostly follows one
    of the slot's values.

    Parameters
    ----------
    mentions : Mentions
    values : DataFrame
        The users' mentions of real slots, with the column ``slot``.
    """
    asked = mentions.reply[mentions.reply.asked & (mentions.reply.kind == Kind.WORD)]
    asked = asked[["dialogue", "turn", "value"]].assign(turn=asked.turn + 1).drop_duplicates()
    asked = asked.merge(mentions.turns[["dialogue", "domain"]].reset_index(names="turn"))
    answers = asked.merge(values[["turn", "slot"]].drop_duplicates())

    user = mentions.user.assign(slot=values.slot.reindex(mentions.user.index))
    before = user.shift(1)
    words = user[user.slot.isna() & (user.kind == Kind.WORD)]
    carried = words.assign(
        slot=before.slot.where((before.turn == user.turn) & (user.start - before.end <= 4))
    )

    questions = values.groupby("slot").domain.first().map(asked.groupby("domain").turn.nunique())
    usual = answers.groupby("slot").turn.nunique() / questions
    scores = [_best_slots(answers, asked, usual), _best_slots(carried, words, 0 * usual)]
    best = (
        pd.concat(scores)
        .groupby(["domain", "value", "slot"])
        .sum()
        .sort_values(ascending=False, kind="stable")
    )
    own_values = set(zip(values.domain, values.value, strict=True))
    cues = best.reset_index().drop_duplicates(["domain", "value"])
    common = values.groupby(["domain", "value"]).size()
    cues = cues[
        [
            pair not in own_values or common[pair] < MIN_CUE_COUNT
            for pair in zip(cues.domain, cues.value, strict=True)
        ]
    ]
    return {str(slot): rows.value.tolist()[:MAX_CUES] for slot, rows in cues.groupby("slot")}


def suggest_name(rows: pd.DataFrame, cues: list[str], domain: str, language: Language) -> list[str]:
    """Return ever longer names for a slot with these mentions, so that two slots can be told apart."""
    kind = Kind(int(rows.kind.mode()[0]))
    word, share = _commonest(rows.value)
    cues = [cue for cue in cues if cue != domain]
    if kind == Kind.WORD and share >= 0.7:
        head = word
    elif kind >= Kind.TIME or not cues:
        head = "value" if kind == Kind.WORD else kind.name.lower()
    else:
        head = cues[0]
    names = [head]
    for column in ("governor", "left"):
        word, share = _commonest(rows[column])
        if (
            share >= 0.25
            and word.isalpha()
            and word not in (domain, head)
            and word not in language.knowledge.articles
        ):
            names.append(f"{names[-1]} {word}")
    return [name if name == domain else f"{domain} {name}" for name in names]


def distinct_names(options: list[list[str]]) -> list[str]:
    """Give each slot its shortest name that no other slot could have, or else number the namesakes."""
    claims = Counter(name for names in options for name in names)
    used: Counter[str] = Counter()
    chosen = []
    for names in options:
        name = next((name for name in names if claims[name] == 1), names[-1])
        used[name] += 1
        chosen.append(name if used[name] == 1 else f"{name} {used[name]}")
    return chosen


def _best_slots(filled: pd.DataFrame, occasions: pd.DataFrame, usual: pd.Series) -> pd.Series:
    """Score each word for the slot whose share it raises most above the usual one."""
    counts = filled.groupby(["domain", "value", "slot"]).size()
    total = occasions.groupby(["domain", "value"]).size().reindex(counts.index.droplevel("slot")).to_numpy()
    gain = counts / (total + 2) - usual.reindex(counts.index.get_level_values("slot")).fillna(0).to_numpy()
    best = gain == gain.groupby(["domain", "value"]).transform("max")
    return (gain * np.sqrt(counts))[best & (gain >= MIN_GAIN) & (counts >= MIN_CUE_COUNT)]


def _commonest(column: pd.Series) -> tuple[str, float]:
    shares = column.value_counts(normalize=True)
    return str(shares.index[0]), float(shares.iloc[0])
