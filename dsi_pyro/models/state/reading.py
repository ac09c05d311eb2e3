"""The guide's reading of some turns, by the labels' names: what the conventions start from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.core.lattice import Stance, Turns
from dsi_pyro.models.state.background import tally
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import Mentions
from dsi_pyro.models.state.slots import NEW_STRING
from dsi_pyro.models.state.updates import Event, Updater, event_table

LEAST_SHARE = 0.02


class Names(NamedTuple):
    """The tables of K slots, gathered under N names.

    Attributes
    ----------
    membership : Tensor, shape (K, N)
    home : Tensor, shape (N,)
        The slot that is filled most often, under which a name's values are reported.
    cues : Tensor, shape (V′, N)
        How strongly each word names each, from 0.
    topic_words : Tensor, shape (V, N)
        p(the topic of a name's home | an ordinary word).
    strings : Tensor, shape (L, N)
        The share of a recurring string's mentions that each has, in any topic, if it is over `LEAST_SHARE`.
    affinity, same_name : Tensor, shape (N, N)
        The likeness of their values, and of the words that name them.
    """

    membership: Tensor
    home: Tensor
    cues: Tensor
    topic_words: Tensor
    strings: Tensor
    affinity: Tensor
    same_name: Tensor

    @classmethod
    def of(cls, evidence: Evidence, updater: Updater) -> Names:
        """Gather them at the globals' values."""
        inventory, background = evidence.inventory, evidence.background
        membership = (
            inventory.slot_name[:, None] == torch.arange(int(inventory.slot_name.max()) + 1)
        ).float()
        fills = evidence.law.fill * background.words.sum(1)[inventory.slot_topic]
        home = (membership * (1 + fills[:, None])).argmax(0)
        cues = torch.cat([own.cues for own in evidence.topics if len(own.slots)], 1)[:, home].clamp(min=0)
        topic_words = updater.word_topics[:, inventory.slot_topic[home]] * background.is_ordinary[:, None]
        likeness = (table[home][:, home] for table in (updater.affinity, updater.same_name))
        counts = evidence.tables["slot_strings"].T * fills
        strings = counts @ membership / (counts.sum(1, keepdim=True) + 1)
        strings[NEW_STRING] = 0
        return cls(membership, home, cues, topic_words, strings * (strings > LEAST_SHARE), *likeness)


class Offers(NamedTuple):
    """The system's latest value for each of K slots, in each of some dialogues or turns. Each is (n, K).

    Attributes
    ----------
    key : Tensor
        0 if it has had none.
    age : Tensor
        The turns since it said it.
    rivals : Tensor
        Whether that message had another value for the slot too.
    """

    key: Tensor
    age: Tensor
    rivals: Tensor


class Recall(NamedTuple):
    """What the conventions carry through some dialogues. It is updated in place.

    Attributes
    ----------
    offers : Offers
    held : Tensor, shape (dialogues, N)
        The key of each name's value, or 0.
    topics : list of Tensor, shape (dialogues, D)
        The last turn's probabilities, in dialogues that are followed a turn at a time. It is empty at first.
    """

    offers: Offers
    held: Tensor
    topics: list[Tensor]

    @classmethod
    def start(cls, dialogues: int, names: Names) -> Recall:
        """Return the beginning of so many dialogues."""
        slots, count = names.membership.shape
        offers = Offers(*torch.zeros(3, dialogues, slots, dtype=torch.long))
        return cls(offers, torch.zeros(dialogues, count, dtype=torch.long), [])


@dataclass(frozen=True)
class Reading:
    """What the guide has found in T turns, with no label and no later turn.

    Attributes
    ----------
    evidence : Evidence
    names : Names
    turns : Turns
    topics : Tensor, shape (T, D)
    mentions : Mentions
    offered : (Tensor, Tensor)
        The system's spans that mention slots, and those slots.
    events : list of list of Event
    recall : Recall
    """

    evidence: Evidence
    names: Names
    turns: Turns
    topics: Tensor
    mentions: Mentions
    offered: tuple[Tensor, Tensor]
    events: list[list[Event]]
    recall: Recall

    @cached_property
    def event_table(self) -> Tensor:
        """The events' turns, slots, sources and numbers, shape (4, n)."""
        return event_table(self.events)

    @cached_property
    def by_span(self) -> Tensor:
        """The probability that a user's span mentions each name, or lastly an unnamed slot: (C, N + 1)."""
        found, names = self.mentions, len(self.names.home)
        name = self.evidence.inventory.slot_name[found.slot] % (names + 1)
        return tally(found.span, name, found.probability, (len(self.turns.user.spans), names + 1))

    @cached_property
    def earlier_topics(self) -> Tensor:
        """The topics of the turn before each, shape (T, D), or 0. Reading it moves `recall` on."""
        first, last = self.turns.batch.positions()[:, None] == 0, self.recall.topics
        earlier = last.pop() if last else self.topics.roll(1, 0).masked_fill(first, 0)
        last.append(self.topics)
        return earlier

    @cached_property
    def offers(self) -> Offers:
        """The offers that stand at each turn. Reading it moves `recall` on."""
        batch, (span, slot), latest = self.turns.batch, self.offered, self.recall.offers
        said = self.turns.system.spans.take(span)
        slots, key = latest.key.shape[1], said.key.long() * (said.stance == Stance.STATES)
        cell, none = (said.turn * slots + slot)[key > 0], torch.zeros(batch.turns * slots, dtype=torch.long)
        first, last = (
            none.scatter_reduce(0, cell, key[key > 0], end, include_self=False).view(-1, slots)
            for end in ("amin", "amax")
        )
        found = Offers(last, torch.zeros_like(last), (first != last).long())
        for turn in by_position(self.turns):
            dialogue, is_new = batch.turn_dialogue[turn], last[turn] > 0
            latest.age[dialogue] += 1
            for now, kept in zip(found, latest, strict=True):
                now[turn] = kept[dialogue] = torch.where(is_new, now[turn], kept[dialogue])
        return found


def by_position(turns: Turns) -> tuple[Tensor, ...]:
    """Return the dialogues' first turns, their second turns, and so on."""
    position = turns.batch.positions()
    return position.argsort(stable=True).split(position.bincount().tolist())
