"""Tracking a dialogue while it happens."""

from __future__ import annotations

from typing import Any

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.features.live import LiveFeaturizer
from dsi_pyro.models.scoring import Follower
from dsi_pyro.states.assignment import Assigner
from dsi_pyro.states.predictions import TurnPrediction
from dsi_pyro.states.updates import Listener
from dsi_pyro.text.languages.knowledge import Knowledge


class Tracker:
    """Takes one dialogue's turns as they come. Its states equal those of `Fit.predict`.

    A turn costs the same however long the dialogue is. Nothing is written to disk.

    Examples
    --------
    >>> tracker = fit.tracker()  # doctest: +SKIP
    >>> tracker.user("A ferry on Friday, please").state  # doctest: +SKIP
    >>> tracker.system("For how many people?")  # doctest: +SKIP
    >>> tracker.user("Three").state  # doctest: +SKIP
    """

    def __init__(
        self, featurize: LiveFeaturizer, follower: Follower, assigner: Assigner, knowledge: Knowledge
    ) -> None:
        self._featurize, self._follower, self._assigner = featurize, follower, assigner
        self._listener = Listener(assigner.schema, assigner.readout, knowledge)
        self._system: list[str] = []
        self._memory: Any = None
        self._begun = False

    @property
    def state(self) -> dict[str, str]:
        """The state so far."""
        return dict(self._listener.state)

    def system(self, text: str) -> dict[str, str]:
        """Take a system turn, and return the state, which only the user changes."""
        self._system.append(text)
        return self.state

    def user(self, text: str) -> TurnPrediction:
        """Take a user turn, and return its update and the state so far."""
        exchange = Exchange("\n".join(self._system), text)
        reply, turn = self._featurize(exchange)
        if self._begun:  # what the system says before the user's first turn replies to nothing
            self._memory, offered = self._follower.reply(self._memory, reply.batch)
            (offers,) = self._assigner.offers(offered, [reply.candidates])
            self._listener.hear_system(exchange.system, reply.candidates, offers)
        self._memory, scores = self._follower.user(self._memory, turn.batch)
        self._system, self._begun = [], True
        (assigned,) = self._assigner.user(scores, [turn.candidates])
        return self._listener.hear_user(exchange, int(scores.turn_domain[0]), assigned)
