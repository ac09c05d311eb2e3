"""Running a model, its schema and the read-out over whole dialogues."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
import torch

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.cluster import Scheduler, spread
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.shards import Shard
from dsi_pyro.models import SlotModel, seeded
from dsi_pyro.states.assignment import Assigner
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.updates import Listener
from dsi_pyro.text.languages.knowledge import Knowledge


@dataclass(frozen=True)
class Predictor:
    """All that turns features into states.

    Attributes
    ----------
    model : SlotModel
    schema : Schema
    readout : ReadOut
    knowledge : Knowledge
    draw : int, optional
        A seed. With it, the globals are drawn once from their posterior, and each slot given them.
    """

    model: SlotModel
    schema: Schema
    readout: ReadOut
    knowledge: Knowledge
    draw: int | None = None

    def track(
        self, shards: Iterable[tuple[Corpus, Shard]], scheduler: Scheduler
    ) -> Iterator[DialoguePrediction]:
        """Yield each dialogue's states."""
        waiting: deque[Corpus] = deque()

        def sent() -> Iterator[tuple[int, Corpus, Shard]]:
            for number, (dialogues, shard) in enumerate(shards):
                waiting.append(dialogues)
                yield number, dialogues, shard

        for predicted in spread(Predictor._states, self, sent(), scheduler):
            for dialogue, turns in zip(waiting.popleft(), predicted, strict=True):
                yield DialoguePrediction(dialogue.id, turns, dialogue)

    @without_collection()
    def _states(self, work: tuple[int, Corpus, Shard]) -> list[list[TurnPrediction]]:
        number, dialogues, shard = work
        if not shard.batch.turns:
            return [[] for _ in dialogues]
        drawing, readout = self.draw is not None, self.readout
        said, replied = shard.user.by_turn(), shard.reply.by_turn()
        with ExitStack() as stack:
            if self.draw is not None:
                readout = replace(readout, threshold=0.0)  # or unlikely slots could never be drawn
                stack.enter_context(seeded(self.draw))
                stack.enter_context(self.model.drawn_globals())
                stack.enter_context(seeded(int(np.random.default_rng([self.draw, number]).integers(2**63))))
            with torch.no_grad():
                user, reply = self.model.scores(shard.batch, drawing)
            assigner = Assigner(self.schema, readout)
            assigned, offers = assigner.user(user, said, drawing), assigner.offers(reply, replied, drawing)
        heard = zip(user.turn_domain.tolist(), assigned, replied, offers, strict=True)
        states = []
        for dialogue in dialogues:
            listener, turns = Listener(self.schema, readout, self.knowledge), []
            for exchange, text in zip(dialogue.exchanges(), dialogue.replies(), strict=True):
                domain, candidates, mentioned, offered = next(heard)
                turns.append(listener.hear_user(exchange, domain, candidates))
                listener.hear_system(text, mentioned, offered)
            states.append(turns)
        return states
