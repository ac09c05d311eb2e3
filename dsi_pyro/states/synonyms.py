"""Values that are other ways to say a value, as the agent's replies give away.

A user gives a value u, and the reply names u, another value v of the slot, both or neither.

- If u is a value of its own, the reply repeats it as often as it repeats any, and names v as often as it
  does after any other.
- If u means v, the reply repeats it as often as it repeats v, but mostly as v, and hardly ever as both. After
  v, it says u now and then.

Under each hypothesis the outcomes are Dirichlet-multinomial around those rates. Slots that have both values
pool their evidence.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom, dirichlet_multinomial

from dsi_pyro.states.grammar import alike
from dsi_pyro.states.schema import Slot
from dsi_pyro.states.services import names_something
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.clauses import LOOK_BACK, sentence
from dsi_pyro.text.languages import tidy
from dsi_pyro.text.languages.knowledge import Knowledge, pattern
from dsi_pyro.text.private import MIN_DIALOGUES, is_shape

PRIOR = 0.1
"""The probability that a value is a synonym of some other."""
REWORDED, VARIED, TWICE = 0.75, 0.05, 0.02
"""Shares of the agent's repeats: those of u that say v, those of v that say u, and those that say both."""
CONCENTRATION = 20.0
"""How closely one pair's rates follow the slot's."""
LEAST_ODDS = 9.0
"""A false synonym loses a value, and a missed one only leaves two spellings."""
_ANSWERS = ("yes", "no", "dontcare")


class Synonyms(NamedTuple):
    """One slot's values, with those that they stand for, as in `Slot`. All are public."""

    sure: dict[str, str]
    possible: dict[str, str]


def infer_synonyms(
    slots: Sequence[Slot], usage: Usage, odds: Iterable[tuple[str, str, str, float]]
) -> dict[str, Synonyms]:
    """Return each slot's synonyms by its id, given the `synonym_odds`.

    A name stays as the user gave it, and so does a word's ending, so those are at most possible synonyms.
    """
    found, names = {slot.id: Synonyms({}, {}) for slot in slots}, _names(usage.mentions)
    # In lower-case logs, only a slot's question shows that it holds names.
    naming = {slot.id for slot in slots if names_something("", slot.question)}
    for slot, value, other, log_odds in odds:
        sure, possible = found[slot]
        taken = sure | possible
        if log_odds > 0 and other not in taken and value not in {*taken, *taken.values()}:
            is_name = value in names or slot in naming
            is_sure = log_odds > math.log(LEAST_ODDS) and not is_name and not alike(value, other)
            (sure if is_sure else possible)[value] = other
    return found


def _names(mentions: pd.DataFrame) -> set[str]:
    """Return the values that users mostly write with a capital."""
    said = mentions[mentions.by_user & (mentions.start > 0)]
    capital = [text[start].isupper() for text, start in zip(said.text, said.start, strict=True)]
    shares = pd.Series(capital, said.value, dtype=float).groupby(level=0).mean()
    return set(shares.index[shares > 0.5])


def synonym_odds(
    slots: Sequence[Slot], usage: Usage, knowledge: Knowledge
) -> list[tuple[str, str, str, float]]:
    """List a slot's id, two of its values and the log odds that one means the other, the best first."""
    said = usage.mentions[usage.mentions.by_user & (usage.mentions.end > 0)]
    said = said.assign(dialogue=usage.turns.dialogue[said.turn].to_numpy())
    first_said = said.groupby(["dialogue", "value"]).turn.min().to_dict()
    # "Tomorrow" is the 2nd only on one day, and no number is another.
    by_slot, echoes = dict(iter(said[said.kind == "word"].groupby("slot"))), {}
    for slot in slots:
        if slot.role == "slot" and slot.id in by_slot:
            values = [value for value in slot.values if not is_shape(value) and value not in _ANSWERS]
            if (own := by_slot[slot.id].loc[by_slot[slot.id].value.isin(values)]).value.nunique() > 1:
                echoes[slot.id] = _Echoes(_replies(own, usage.turns, first_said, knowledge))
    reworded, odds = sum((own.instead for own in echoes.values()), Counter[tuple[str, str]]()), []
    for (value, other), n in reworded.items():
        # Where one holds the other, as "north quay" does "quay", the agent may only be more exact, or less.
        if n >= MIN_DIALOGUES and not (_holds(value, other) or _holds(other, value)):
            having = {slot: own for slot, own in echoes.items() if own.said[value] and own.said[other]}
            evidence = sum(own.log_bayes_factor(value, other) for own in having.values())
            odds += [
                (slot, value, other, evidence + math.log(PRIOR / (1 - PRIOR) / (len(own.said) - 1)))
                for slot, own in having.items()
            ]
    return sorted(odds, key=lambda pair: (-pair[3], pair))


class _Echoes:
    """Counts one slot's replies. Each comes as the user's value, and the values that the reply names.

    Attributes
    ----------
    said : Counter of str
    named, instead : Counter of (str, str)
        The replies to a value that name a value, and those of them that don't name the user's.
    """

    def __init__(self, replies: Iterable[tuple[str, set[str]]]) -> None:
        self.said = Counter[str]()
        self.named, self.instead = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for value, others in replies:
            self.said[value] += 1
            self.named.update((value, other) for other in others)
            self.instead.update((value, other) for other in others if value not in others)

    def log_bayes_factor(self, u: str, v: str) -> float:
        """Return the evidence that u means v, against its being a value of its own."""
        said, named = self.said, self.named
        repeat = (sum(named[w, w] for w in said if w != u) + 1) / (said.total() - said[u] + 2)
        repeat_v = (named[v, v] + 2 * repeat) / (said[v] + 2)
        rest = [w for w in said if w not in (u, v)]
        stray_u, stray_v = (
            (sum(named[w, x] for w in rest) + 2 * repeat / len(said)) / (sum(said[w] for w in rest) + 2)
            for x in (u, v)
        )
        both = named[u, v] - (only_v := self.instead[u, v])
        only_u, neither = named[u, u] - both, said[u] - named[u, u] - only_v
        rates = repeat * (1 - stray_v), (1 - repeat) * stray_v, repeat * stray_v
        apart = _log_marginal([only_u, only_v, both, neither], *rates)
        same = _log_marginal([only_u, only_v, neither], repeat_v * (1 - REWORDED), repeat_v * REWORDED)
        same += binom.logpmf(both, said[u], TWICE * repeat_v)
        after_v = [self.instead[v, u], said[v] - self.instead[v, u]]
        varied = _log_marginal(after_v, stray_u + (1 - stray_u) * VARIED * repeat_v)
        # An agent that rewords u may never say it, so its silence after v counts for little.
        return same - apart + np.logaddexp(0, varied - _log_marginal(after_v, stray_u)) - math.log(2)


def _replies(
    mentions: pd.DataFrame, turns: pd.DataFrame, first_said: dict, knowledge: Knowledge
) -> Iterator[tuple[str, set[str]]]:
    """Yield each dialogue's first mention of a value, if it is the turn's only one, and what the reply names.

    Another value tells nothing if the user has said it too, or if the reply refuses or lists alternatives.
    """
    places = zip(mentions.text, mentions.start, mentions.end, mentions.value, strict=True)
    meanings = {_folded(text[start:end]): value for text, start, end, value in places}
    meanings |= {value: value for value in mentions.value}
    spellings = pattern(*map(re.escape, sorted(meanings, key=len, reverse=True)))
    alone = mentions[~mentions.duplicated("turn", keep=False)].drop_duplicates(["dialogue", "value"])
    for said, reply in zip(alone.itertuples(), turns.reply[alone.turn].map(tidy), strict=True):
        if not reply or _is_no_wish(said.text, said.start, knowledge):
            continue
        found = {meanings.get(_folded(spelling), said.value) for spelling in spellings.findall(reply)}
        new = {value for value in found if first_said.get((said.dialogue, value), math.inf) > said.turn}
        if said.value in found:
            yield said.value, {said.value, *new}
        elif len(new) < 2 and not _refuses(reply, knowledge):
            yield said.value, new


def _is_no_wish(text: str, start: int, knowledge: Knowledge) -> bool:
    """Tell whether a value is ruled out or asked about, so that a reply has cause to name another."""
    lead = _folded(text[max(sentence(text, start)[0], start - LOOK_BACK) : start]) + " "
    return any(cue.search(lead) for cue in (knowledge.negation, knowledge.absence, knowledge.request))


def _refuses(reply: str, knowledge: Knowledge) -> bool:
    return any(cue.search(reply) for cue in (knowledge.negator, knowledge.refusal, knowledge.alternative))


def _holds(value: str, part: str) -> bool:
    return bool(pattern(re.escape(part)).search(value))


def _log_marginal(counts: list[int], *rates: float) -> float:
    """Return the log probability of some outcomes' counts, given the mean rates of all but the last."""
    alpha = CONCENTRATION * np.array([*rates, 1 - sum(rates)])
    return float(dirichlet_multinomial.logpmf(counts, alpha, sum(counts))) if any(counts) else 0.0


def _folded(text: str) -> str:
    return " ".join(tidy(text).lower().split())
