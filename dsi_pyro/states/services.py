"""Each topic as a task with required and optional slots, for the formats that describe a dialogue system."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

from dsi_pyro.states.schema import Decision, Part, Schema, Slot, Tally
from dsi_pyro.text.identifiers import UNSPACED
from dsi_pyro.text.private import is_shape, shape

Tallies = Mapping[tuple[int, str], Tally]
"""By topic and key in predictions: a review may give slots of several topics one name."""

REQUIRED_SHARE = 0.7
"""A slot is required if this share of its topic's dialogues fill it, or ask for it."""
MOST_CATEGORIES, UNLISTED_SHARE = 12, 0.015
"""A categorical slot has at most so many values, and at most this chance that a mention is none of them."""
NAMES_SHARE, FIGURES_SHARE = 0.7, 0.2
"""A slot is open, however few values the logs have, if so many are capitalised, or so many are figures."""
TRANSACTED_SHARE = 0.2
"""A topic is transactional if the agent books, buys or changes something in this share of its dialogues."""

# Codes, amounts, times and dates. A small count is none of them.
_FIGURE = re.compile(r"\d{3}|\d[:./-]\d|\d ?(?:[ap]m|st|nd|rd|th|h|uhr)\b|[$€£¥]|\d ?[点时月日号元]")
_NAME = re.compile(
    r"(?<![^\W_])(?:(?:sur|vor|nach)?namen?|(?:cog)?nome?|nombre|naam)(?![^\W_])|名字|姓名", re.I
)


class ServiceSlot(NamedTuple):
    """A slot of the states, within one topic. Its text is masked.

    Attributes
    ----------
    key : str
        Its key in predictions.
    label : str
        Its name, or else its suggestion.
    question : str
    values : dict of str to int
        The mentions of its commonest values and shapes.
    mentions : int
    tally : Tally or None
    categories : list of str
        All its values, if they are a closed set.
    is_required, is_constant : bool
    description : str
        The review's, if it has one.
    """

    key: str
    label: str
    question: str
    values: dict[str, int]
    mentions: int
    tally: Tally | None
    categories: list[str]
    is_required: bool
    is_constant: bool
    description: str = ""

    @property
    def names_something(self) -> bool:
        """Whether it is called a name, or asked for as one."""
        return names_something(self.label, self.question)


class Service(NamedTuple):
    """A topic, with its kept slots in the order in which they are usually filled."""

    topic: int
    name: str
    slots: list[ServiceSlot]
    is_transactional: bool

    @property
    def tally(self) -> Tally | None:
        """A slot's tally, for what it says of the topic."""
        return next((slot.tally for slot in self.slots if slot.tally), None)


def services(schema: Schema, tallies: Tallies | None = None) -> list[Service]:
    """Return the topics that have kept slots. By default, `stored_tallies` say how the slots are used."""
    tallies = stored_tallies(schema) if tallies is None else tallies
    merged, dropped, found = schema.kept_by_name(), _dropped_values(schema), []
    descriptions = {  # the first row's wins, and one topic's serves the slots of that name in the others
        (topic, schema.key(row)): text
        for row in reversed(schema.rows)
        if schema.keeps(row) and (text := schema.decisions.get(row.id, Decision()).description)
        for topic in (row.domain, None)
    }
    for topic, rows in enumerate(schema.kept):
        mentions = defaultdict[str, int](int)
        for row in rows:
            mentions[schema.key(row)] += row.count
        slots, is_counted = [], any((topic, key) in tallies for key in mentions)
        for key, count in mentions.items():
            own = sorted((r for r in rows if schema.key(r) == key), key=lambda r: isinstance(r, Part))
            label = schema.decision(own[0]).name or own[0].suggestion or key
            question = next((row.question for row in own if row.question), "")
            tally = tallies.get((topic, key))
            if tally:
                share = max(tally.filled, (tally.asked or 0) if question else 0) / tally.in_topic
            else:  # nearly every dialogue mentions a topic's commonest slot
                share = 0 if is_counted else count / max(1, *mentions.values())
            is_open = names_something(label, question) or any(
                each.capitalised >= NAMES_SHARE for (_, other), each in tallies.items() if other == key
            )
            constant = all(schema.decision(row).constant for row in own)
            categories = _categories(merged[key], constant) if constant or not is_open else []
            question = dropped.sub(lambda value: shape(value[0]), question)
            described = key, label, question, merged[key].values, merged[key].count, tally, categories
            meaning = descriptions.get((topic, key)) or descriptions.get((None, key), "")
            slots.append(ServiceSlot(*described, share >= REQUIRED_SHARE, constant, meaning))
        if slots:
            slots.sort(key=lambda slot: mean_turn(slot.tally))
            found.append(Service(topic, topic_names(schema)[topic], slots, _is_transactional(rows)))
    return found


def topic_names(schema: Schema) -> list[str]:
    """Return the topics' names. One that several have is followed by the topic's number."""
    names = schema.domains
    return [name if names.count(name) == 1 else f"{name} {number}" for number, name in enumerate(names)]


def stored_tallies(schema: Schema) -> dict[tuple[int, str], Tally]:
    """Return how the fitted dialogues use the slots, as nearly as their tallies tell it under the review.

    Merged slots are taken to share no dialogue, and a moved value takes its share of the mentions along.
    """
    parts = defaultdict[tuple[int, str], list[tuple[Tally, float, bool]]](list)
    for row in filter(schema.keeps, schema.rows):
        source = schema.by_id[row.source if isinstance(row, Part) else row.id]
        if source.tally and row.count:
            parts[row.domain, schema.key(row)].append(
                (source.tally, row.count / source.count, isinstance(row, Part))
            )
    in_topic = {slot.domain: slot.tally.in_topic for slot in schema.slots if slot.tally}
    found = {}
    for (topic, key), own in parts.items():
        among = in_topic.get(topic, own[0][0].in_topic)
        filled = sum(tally.filled * share for tally, share, _ in own)
        asked = [tally.asked for tally, _, moved in own if tally.asked is not None and not moved]
        steps = zip_longest(*([n * share for n in tally.steps] for tally, share, _ in own), fillvalue=0)
        found[topic, key] = Tally(
            dialogues=own[0][0].dialogues,
            in_topic=among,
            filled=min(among, round(filled)),
            asked=min(among, sum(asked)) if asked else None,
            corrected=min(among, round(sum(tally.corrected * share for tally, share, _ in own))),
            steps=[round(sum(counts)) for counts in steps],
            capitalised=sum(tally.capitalised * tally.filled * share for tally, share, _ in own) / filled,
        )
    return found


def mean_turn(tally: Tally | None) -> float:
    """Return the mean turn of its topic in which a slot is filled, from 1. If it never is, infinity."""
    if tally is None or not (total := sum(tally.steps)):
        return math.inf
    return sum(turn * n for turn, n in enumerate(tally.steps, 1)) / total


def _is_transactional(rows: list[Slot]) -> bool:
    fitted = [row for row in rows if not isinstance(row, Part)]
    return sum((row.transacted - TRANSACTED_SHARE) * row.count for row in fitted) > 0


def names_something(label: str, question: str) -> bool:
    """Tell whether a slot with this label and question is called a name, or asked for as one."""
    return bool(_NAME.search(f"{label} {question}"))


def _categories(slot: Slot, is_constant: bool) -> list[str]:
    """Return a slot's values if they are a closed set. A shape stands for values that can't be listed."""
    listed = {value: n for value, n in slot.values.items() if not is_shape(value)}
    unlisted = (slot.count - sum(listed.values()) + 1) / (slot.count + 1)  # Good and Turing's, kept above 0
    figures = sum(n for value, n in listed.items() if _FIGURE.search(value))
    closed = unlisted <= UNLISTED_SHARE and figures <= FIGURES_SHARE * slot.count
    categories = list(dict.fromkeys([*listed, *["no"] * slot.is_flag]))  # "without" sets a flag to no
    return categories if is_constant or (closed and 1 < len(categories) <= MOST_CATEGORIES) else []


def _dropped_values(schema: Schema) -> re.Pattern[str]:
    """Match the values that the review dropped, unless a kept slot has them too."""
    kept = {value for rows in schema.kept for row in rows for value in row.values}
    values = sorted({value for row in schema.dropped for value in row.values} - kept, key=len, reverse=True)
    letter = rf"[^\W{UNSPACED}]"
    return re.compile(rf"(?<!{letter})(?:{'|'.join(map(re.escape, values)) or '(?!)'})(?!{letter})", re.I)
