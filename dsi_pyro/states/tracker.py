"""Tracking a dialogue while it happens."""

from __future__ import annotations

from dataclasses import replace

from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange, Turn
from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.features.store import Features
from dsi_pyro.models import Batch, SlotModel
from dsi_pyro.states.predictions import TurnPrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.tracking import Heard, hear
from dsi_pyro.states.updates import Listener


class Tracker:
    """Takes one dialogue's turns as they come. Its states equal those of `Fit.predict`. Nothing is cached.

    Examples
    --------
    >>> tracker = fit.tracker()  # doctest: +SKIP
    >>> tracker.user("A ferry on Friday, please").state  # doctest: +SKIP
    >>> tracker.system("For how many people?")  # doctest: +SKIP
    >>> tracker.user("Three").state  # doctest: +SKIP
    """

    def __init__(self, featurizer: Featurizer, model: SlotModel, schema: Schema, readout: ReadOut) -> None:
        self._featurizer, self._model = featurizer, model
        self._listener = Listener(schema, readout, featurizer.language.knowledge)
        self._system: list[str] = []
        self._answered: Features | None = None  # the user turns whose replies are complete
        self._last: Features | None = None  # and the one after them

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
        # The empty first turn stands for the user's last one, which the system's text replies to.
        turns = (Turn("user", ""), Turn("system", exchange.system), Turn("user", text))
        reply = self._transform(turns[:2])
        if self._last is not None:
            last = replace(self._last, batch=replace(self._last.batch, reply=reply.batch.reply))
            self._answered = self._continued(replace(last, reply_candidates=reply.reply_candidates))
        self._last, self._system = self._transform(turns[1:]), []
        *earlier, latest = self._hear(self._continued(self._last))
        if earlier:
            self._listener.hear_system(exchange.system, reply.reply_candidates[0], earlier[-1].offers)
        return self._listener.hear_user(exchange, latest.domain, latest.assigned)

    def _transform(self, turns: tuple[Turn, ...]) -> Features:
        return self._featurizer.transform(Corpus([Dialogue("", turns)]), cache=False, progress=False)

    def _continued(self, turn: Features) -> Features:
        if (before := self._answered) is None:
            return turn
        joined = Batch.concatenate([before.batch, turn.batch])
        return replace(
            before,
            batch=joined.regrouped(0 * joined.turn_dialogue),
            candidates=before.candidates + turn.candidates,
            reply_candidates=before.reply_candidates + turn.reply_candidates,
        )

    def _hear(self, features: Features) -> list[Heard]:
        return list(hear(self._model, features, self._listener.schema, self._listener.readout))
