"""From a turn's mentions to what it does to the state: values said, offers taken, and values carried over."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.lattice import Lattice, Meaning, Response, Stance, Turns
from dsi_pyro.models.state.background import shares
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import BACKGROUND, Choice, Mentions
from dsi_pyro.models.state.settings import StateSettings
from dsi_pyro.models.state.slots import NEW_STRING, Role
from dsi_pyro.models.state.statistics import find_rows, messages_with, system_topic

ANY_KEY = -1


class Source(IntEnum):
    """Where a slot's new value comes from. Only labels teach the last two, of which the second clears it."""

    USER = 0
    OFFER = 1
    ANY = 2
    SLOT = 3
    CONSTANT = 4
    NOTHING = 5


class Event(NamedTuple):
    """Something that a turn does to a slot.

    Attributes
    ----------
    slot : int
    source : Source
    which : int
        The user's span, the key of the system's span, the slot that the value is carried from, or the
        constant's number.
    """

    slot: int
    source: Source
    which: int


def event_table(events: list[list[Event]]) -> Tensor:
    """Return the turns, slots, sources and numbers of some turns' n events, shape (4, n)."""
    rows = [(turn, *event) for turn, own in enumerate(events) for event in own]
    return torch.tensor(rows, dtype=torch.long).view(-1, 4).T


@dataclass
class Memory:
    """What a dialogue has come to.

    Attributes
    ----------
    held : dict of int to int
        The key of each full slot's value, in the order of their last changes.
    offers : dict of int to int
        The key of each slot's offer that still waits for an answer.
    offered : set of int
        The slots whose values were offers.
    said : set of int
        The keys of all the values mentioned so far.
    """

    held: dict[int, int] = field(default_factory=dict)
    offers: dict[int, int] = field(default_factory=dict)
    offered: set[int] = field(default_factory=set)
    said: set[int] = field(default_factory=set)


class _Said(NamedTuple):
    """A mention. `word` is its word if it has just one, or else -1, and `first` its place in the message."""

    span: int
    slot: int
    key: int
    stance: int
    string: int
    word: int
    first: int


def system_mentions(evidence: Evidence, turns: Turns, topic: Tensor) -> tuple[Tensor, Tensor]:
    """Return the system's likely mentions and their slots, given its messages' topics, shape (T,)."""
    options = evidence.system(turns, topic)
    if not len(options):
        return options.span, options.slot
    score = evidence.tables["system_mentions"][options.slot, 1].log() + options.value + options.rest
    choice = Choice(turns.system.spans.take(options.span), options.span, score.double().numpy())
    likely = torch.from_numpy(choice.probability > 0.5)
    return options.span[likely], options.slot[likely]


def system_labels(evidence: Evidence, turns: Turns, topic: Tensor) -> Tensor:
    """Return the likely slot of each of the system's spans, or `BACKGROUND`, shape (C,)."""
    span, slot = system_mentions(evidence, turns, system_topic(turns, topic))
    return torch.full_like(turns.system.spans.turn, BACKGROUND).index_put((span,), slot)


def uptake_counts(turns: Turns, chosen: Mentions, span: Tensor, slot: Tensor, slots: int) -> Tensor:
    """Count the values that the system brings up for empty slots, by whether they come up again: (K, 2)."""
    dialogue, offer = turns.batch.turn_dialogue, turns.system.spans.take(span)
    first, last = (message[span] for message in messages_with(turns))
    filling = find_rows((dialogue[chosen.turn], chosen.slot), (dialogue[offer.turn], slot))
    full = (filling >= 0) & (torch.cat([chosen.turn, torch.zeros(1, dtype=torch.long)])[filling] < offer.turn)
    new = (first == 2 * offer.turn) & ~full & (offer.stance == Stance.STATES)
    # A slot that users fill only in answer to offers is up for agreement, though nobody repeats its values.
    answers = find_rows((offer.turn[new], slot[new]), (chosen.turn, chosen.slot)) >= 0
    fills, answering = (
        torch.bincount(chosen.slot[x], minlength=slots) for x in (chosen.fills, chosen.fills & answers)
    )
    again = torch.where(last > 2 * offer.turn, 1, (answering / (fills + 1))[slot])[new]
    return torch.zeros(slots, 2).index_add(0, slot[new], torch.stack([1 - again, again], 1))


def taken_share(again: Tensor, said_again: tuple[float, float]) -> Tensor:
    """Solve p(said again) = untaken + uptake × (taken - untaken) for the slots' uptake, shape (K,)."""
    untaken, taken = said_again
    return ((again - untaken) / (taken - untaken)).clamp(0, 1)


class Updater:
    """Decides each turn's events, by their posterior odds or by a draw from those."""

    def __init__(self, spec: StateSettings, evidence: Evidence) -> None:
        self._spec, self._evidence = spec, evidence
        inventory = evidence.inventory
        self._topic: list[int] = inventory.slot_topic.tolist()
        self._gives_values: list[bool] = (inventory.slot_role == Role.VALUE).tolist()
        uptake = taken_share(evidence.tables["offer_uptake"][:, 1], spec.said_again)
        self._offer_log_odds: list[float] = uptake.log().tolist()
        self._references: dict[tuple[int, int, int], NDArray[np.float32]] = {}

    def __call__(
        self,
        turns: Turns,
        topic: Tensor,
        chosen: Mentions,
        offers: tuple[Tensor, Tensor],
        memories: list[Memory],
        draw: bool = False,
    ) -> list[list[Event]]:
        """Return each turn's events in order, and bring each dialogue's memory up to date.

        Parameters
        ----------
        turns : Turns
        topic : Tensor, shape (T,)
        chosen : Mentions
            The user's.
        offers : (Tensor, Tensor)
            From `system_mentions`.
        memories : list of Memory
        draw : bool
        """
        by_user, by_system = _by_turn(turns.user, chosen.span, chosen.slot), _by_turn(turns.system, *offers)
        replies, stand_ins = turns.system.spans, self._stand_ins(turns, topic)
        apologies = set(replies.turn[replies.stance == Stance.RULES_OUT].tolist())
        same = turns.user.spans.take(turns.user.spans.meaning == Meaning.SAME)
        after_same = set(zip(same.turn.tolist(), (same.first + 1).tolist(), strict=True))
        events = []
        columns = turns.batch.turn_dialogue.tolist(), turns.response.tolist()
        for turn, (dialogue, response) in enumerate(zip(*columns, strict=True)):
            memory, said = memories[dialogue], by_user[turn]
            self._note_offers(memory, by_system[turn], turn in apologies)
            # In "the same day", "day" names a slot and is no value.
            naming = {m.span for m in said if (turn, m.first) in after_same and self._is_ordinary(m)}
            stated = [self._stated(memory, mention, draw) for mention in said]
            stated = [event for event in stated if event.source != Source.USER or event.which not in naming]
            implied = [
                event
                for meaning, named, asked in stand_ins[turn]
                for event in self._implied(memory, meaning, named, asked, draw)
            ]
            keys = {mention.span: mention.key for mention in said if mention.stance in _AFFIRMING}
            touched = {event.slot for event in stated}
            own = [event for event in implied if event.slot not in touched] + stated
            own = self._taken(memory, response, own, keys, draw) + own
            _remember(memory, own, keys)
            memory.said.update(mention.key for mention in said)
            events.append(own)
        return events

    def _note_offers(self, memory: Memory, said: list[_Said], apologises: bool) -> None:
        """Note the one new value that a message has for a slot. From several, the user must pick by name.

        A value for a slot that the user has filled is only another way of saying theirs, unless the system
        says that something can't be done.
        """
        by_slot = defaultdict(set)
        for mention in said:
            if mention.stance == Stance.STATES and self._gives_values[mention.slot]:
                by_slot[mention.slot].add(mention.key)
        for slot, keys in by_slot.items():
            is_open = slot not in memory.held or slot in memory.offered or apologises
            if len(keys) > 1:
                memory.offers.pop(slot, None)
            elif is_open and not keys <= memory.said:
                memory.offers[slot] = keys.pop()
        memory.said.update(mention.key for mention in said)

    def _taken(
        self, memory: Memory, response: int, own: list[Event], keys: dict[int, int], draw: bool
    ) -> list[Event]:
        """Return the offers that a turn takes. Dissent, or a change of mind in their topic, ends them."""
        revised = {
            self._topic[slot]
            for slot, source, index in own
            if source == Source.USER
            and self._gives_values[slot]
            and memory.held.get(slot, keys.get(index)) != keys.get(index)
        }
        answered = {event.slot for event in own}
        taken = []
        for slot, key in list(memory.offers.items()):
            over = slot in answered or self._topic[slot] in revised
            log_odds = self._offer_log_odds[slot] + self._spec.response_log_odds[response]
            if is_taken := not over and _decide(log_odds, draw):
                taken.append(Event(slot, Source.OFFER, key))
            if over or is_taken or response == Response.DISSENT:
                del memory.offers[slot]
        return taken

    def _stated(self, memory: Memory, mention: _Said, draw: bool) -> Event:
        """Take a mention as said, unless it names another topic, and stands for what was chosen there."""
        sources = [slot for slot in memory.held if self._topic[slot] != self._topic[mention.slot]]
        if sources and mention.string != NEW_STRING and self._is_ordinary(mention):
            log_odds = self._reference_log_odds(mention)[sources]
            if _decide(self._spec.carry_log_odds + log_odds.max(), draw):
                return Event(mention.slot, Source.SLOT, sources[log_odds.argmax()])
        return Event(mention.slot, Source.USER, mention.span)

    def _reference_log_odds(self, mention: _Said) -> NDArray[np.float32]:
        """Return the log odds that a word stands for the value of each other slot, shape (K,)."""
        if (key := (mention.slot, mention.string, mention.word)) not in self._references:
            strings = self._evidence.tables["slot_strings"][:, mention.string]
            literal = strings / strings[mention.slot] + self._spec.powers.floor
            topical = self.word_topics[mention.word, self._evidence.inventory.slot_topic]
            odds = self.affinity[mention.slot] ** 2 * topical / literal
            self._references[key] = odds.log().detach().numpy()
        return self._references[key]

    def _is_ordinary(self, mention: _Said) -> bool:
        return mention.word >= 0 and self._ordinary[mention.word]

    def _implied(
        self, memory: Memory, meaning: int, named: dict[int, float], asked: dict[int, float], draw: bool
    ) -> list[Event]:
        """Resolve "any will do" and "the same": for the slots that the user names, or was asked about."""
        slots = [slot for slot, log_odds in named.items() if _decide(log_odds, draw)]
        slots = slots or [
            k for k, log_odds in asked.items() if k not in memory.held and _decide(log_odds, draw)
        ]
        if meaning == Meaning.ANY:
            return [Event(slot, Source.ANY, 0) for slot in slots]
        events = []
        for slot in slots[:1]:
            sources = [
                other for other, key in reversed(memory.held.items()) if other != slot and key != ANY_KEY
            ]
            if sources:
                odds, best = (self.affinity[slot, sources] * self.same_name[slot, sources]).max(0)
                if _decide(self._spec.carry_log_odds + float((odds / self._spec.powers.floor).log()), draw):
                    events.append(Event(slot, Source.SLOT, sources[int(best)]))
        return events

    def _stand_ins(
        self, turns: Turns, topic: Tensor
    ) -> dict[int, list[tuple[int, dict[int, float], dict[int, float]]]]:
        """List each turn's "any" and "same", with the log odds of the slots that it and the question name."""
        found, question = defaultdict(list), turns.question
        part = turns.user.take(turns.user.spans.meaning >= Meaning.ANY)
        first, last = part.edges()
        asked = (torch.searchsorted(question.turn, part.spans.turn, right=side) for side in (False, True))
        columns = part.spans.turn, topic[part.spans.turn], part.spans.meaning, first, last, *asked
        for turn, own, meaning, start, end, since, until in zip(*(x.tolist() for x in columns), strict=True):
            words = part.words.word[start : end + 1], question.word[since:until]
            found[turn].append((meaning, self._named(own, words[0]), self._named(own, words[1])))
        return found

    def _named(self, topic: int, words: Tensor) -> dict[int, float]:
        """Return the log odds of each slot that one of these words names better than any other slot."""
        own, named = self._evidence.topics[topic], dict[int, float]()
        giving = self._evidence.inventory.slot_role[own.slots] == Role.VALUE
        if giving.any():
            strength, best = own.cues[words[words < len(own.cues)]][:, giving].max(1)
            for slot, cue in zip(own.slots[giving][best].tolist(), strength.tolist(), strict=True):
                named[slot] = max(named.get(slot, -math.inf), cue + self._spec.cue_log_odds)
        return dict(sorted(named.items(), key=lambda item: -item[1]))

    @cached_property
    def _ordinary(self) -> list[bool]:
        return self._evidence.background.is_ordinary.tolist()

    @cached_property
    def word_topics(self) -> Tensor:
        """p(topic | word), shape (V, D)."""
        return shares(self._evidence.background.words.T)

    @cached_property
    def affinity(self) -> Tensor:
        """The Bhattacharyya coefficients of the slots' recurring strings, shape (K, K)."""
        roots = self._evidence.tables["slot_strings"][:, NEW_STRING + 1 :].sqrt()
        return roots @ roots.T

    @cached_property
    def same_name(self) -> Tensor:
        """The cosines of the words that name the slots, shape (K, K)."""
        cues = torch.cat([own.cues for own in self._evidence.topics if len(own.slots)], 1).T
        names = torch.nn.functional.normalize((cues + self._spec.cue_log_odds).clamp(min=0))
        return names @ names.T


_AFFIRMING = (Stance.STATES, Stance.REQUESTS)


def _decide(log_odds: float, draw: bool) -> bool:
    return log_odds > (float(torch.rand(()).logit()) if draw else 0)


def _remember(memory: Memory, events: list[Event], keys: dict[int, int]) -> None:
    for slot, source, index in events:
        by_source = {Source.USER: keys.get(index), Source.OFFER: index, Source.ANY: ANY_KEY}
        key = by_source[source] if source in by_source else memory.held.get(index)
        if key is not None:
            memory.held.pop(slot, None)
            memory.held[slot] = key
            (memory.offered.add if source == Source.OFFER else memory.offered.discard)(slot)


def _by_turn(side: Lattice, span: Tensor, slot: Tensor) -> dict[int, list[_Said]]:
    part, found = side.take(span), defaultdict(list)
    spans = part.spans
    word = part.words.word[part.edges()[0]].masked_fill(spans.length > 1, -1)
    columns = span, slot, spans.key, spans.stance, spans.string, word, spans.first
    for turn, *row in zip(spans.turn.tolist(), *(column.tolist() for column in columns), strict=True):
        found[turn].append(_Said(*row))
    return found
