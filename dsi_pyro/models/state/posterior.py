"""DSI-State's posterior over states, which looks at no later turn: for dialogues, or a turn at a time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.lattice import Turns
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import EMPTY, Filter, Mentions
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
    """

    topic: Tensor
    mentions: Mentions
    offers: tuple[Tensor, Tensor]
    events: list[list[Event]]


@dataclass
class Carried:
    """What N dialogues carry from one call of a `Predictor` to the next.

    Attributes
    ----------
    held : ndarray, shape (N, K)
    memories : list of Memory
    topic : Tensor, shape (N,), or None
        That of their last turns.
    """

    held: NDArray[np.int64]
    memories: list[Memory] = field(default_factory=list)
    topic: Tensor | None = None


class Predictor:
    """Infers states at one value of the globals."""

    def __init__(self, spec: StateSettings, evidence: Evidence) -> None:
        self.evidence, self._updater = evidence, Updater(spec, evidence)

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
        topic = torch.multinomial(topics, 1)[:, 0] if draw else topics.argmax(-1)
        answered = system_topic(turns, topic) if carried.topic is None else carried.topic
        carried.topic = topic
        options = self.evidence.user(turns, topic, hindsight=False)
        mentions = Filter(self.evidence.law, carried.held)(turns, options, draw)
        offers = system_mentions(self.evidence, turns, answered)
        events = self._updater(turns, topic, mentions.take(mentions.chosen), offers, carried.memories, draw)
        return StatePosterior(topic, mentions, offers, events)
