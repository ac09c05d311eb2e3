"""DSI-State's posterior over states, which looks at no later turn: for dialogues, or a turn at a time."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.lattice import Turns
from dsi_pyro.models.state.conventions import Conventions
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import EMPTY, Filter, Mentions
from dsi_pyro.models.state.reading import Names, Reading, Recall
from dsi_pyro.models.state.settings import StateSettings
from dsi_pyro.models.state.statistics import system_topic
from dsi_pyro.models.state.updates import Event, Memory, Updater, system_mentions


class StatePosterior(NamedTuple):
    """What is inferred of T turns.

    Attributes
    ----------
    topic : Tensor, shape (T,)
    mentions : Mentions
        The user's.
    offers : (Tensor, Tensor)
        The system's spans that mention slots, and those slots.
    events : list of list of Event
    stated : Mentions
        The chosen mentions, or for a slot that labels have named, those that its conventions take.
    """

    topic: Tensor
    mentions: Mentions
    offers: tuple[Tensor, Tensor]
    events: list[list[Event]]
    stated: Mentions


@dataclass
class Carried:
    """What N dialogues carry from one call of a `Predictor` to the next.

    Attributes
    ----------
    held : ndarray, shape (N, K)
    memories : list of Memory
    topic : Tensor, shape (N,), or None
        That of their last turns.
    labelled : Recall, optional
        What the conventions keep.
    """

    held: NDArray[np.int64]
    memories: list[Memory] = field(default_factory=list)
    topic: Tensor | None = None
    labelled: Recall | None = None


class Predictor:
    """Infers states at one value of the globals."""

    def __init__(
        self, spec: StateSettings, evidence: Evidence, conventions: Conventions | None = None
    ) -> None:
        self.evidence, self._updater, self._conventions = evidence, Updater(spec, evidence), conventions
        self._least_odds = spec.labelling.least_odds

    @cached_property
    def names(self) -> Names:
        """The tables of the labels' names, in a fit that has some."""
        return Names.of(self.evidence, self._updater)

    def start(self, dialogues: int) -> Carried:
        """Return the beginning of so many dialogues."""
        held = np.full((dialogues, len(self.evidence.inventory.slot_topic)), EMPTY)
        return Carried(held, [Memory() for _ in range(dialogues)])

    @torch.no_grad()
    def __call__(
        self, turns: Turns, topics: Tensor, carried: Carried | None = None, draw: bool = False
    ) -> StatePosterior:
        """Infer whole dialogues, or else the next turn of each of those in `carried`, which is updated.

        `topics` has each turn's probabilities, shape (T, D).
        """
        carried = carried or self.start(turns.batch.dialogues)
        found = self._infer(turns, topics, carried, draw)
        if self._conventions is None:
            return found
        events, stated = self._conventions(
            self._reading(turns, topics, found, carried), None if draw else self._least_odds
        )
        return found._replace(events=events, stated=stated)

    def reading(self, turns: Turns, topics: Tensor) -> Reading:
        """Return what the conventions see of whole dialogues."""
        carried = self.start(turns.batch.dialogues)
        return self._reading(turns, topics, self._infer(turns, topics, carried, False), carried)

    def _reading(self, turns: Turns, topics: Tensor, found: StatePosterior, carried: Carried) -> Reading:
        carried.labelled = carried.labelled or Recall.start(turns.batch.dialogues, self.names)
        parts = found.mentions, found.offers, found.events, carried.labelled
        return Reading(self.evidence, self.names, turns, topics, *parts)

    def _infer(self, turns: Turns, topics: Tensor, carried: Carried, draw: bool) -> StatePosterior:
        topic = torch.multinomial(topics, 1)[:, 0] if draw else topics.argmax(-1)
        answered = system_topic(turns, topic) if carried.topic is None else carried.topic
        carried.topic = topic
        options = self.evidence.user(turns, topic, hindsight=False)
        mentions = Filter(self.evidence.law, carried.held)(turns, options, draw)
        offers = system_mentions(self.evidence, turns, answered)
        chosen = mentions.take(mentions.chosen)
        events = self._updater(turns, topic, chosen, offers, carried.memories, draw)
        return StatePosterior(topic, mentions, offers, events, chosen)
