"""The reader of models that cluster candidates: their posteriors go through this folder's rules."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from dsi_pyro.core.batch import Batch
from dsi_pyro.corpus.dialogue import Corpus, Exchange
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.live import LiveFeaturizer
from dsi_pyro.features.shards import Shard
from dsi_pyro.models.abilities import Filter, Filters
from dsi_pyro.models.candidates import CandidateModel, CandidatePosterior, SlotScores
from dsi_pyro.models.hmm.model import HMMModel
from dsi_pyro.states.assignment import Assigner
from dsi_pyro.states.induction import induce
from dsi_pyro.states.predictions import TurnPrediction
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.tracker import Tracker
from dsi_pyro.states.updates import UpdateRules


class CandidateReader(Reader):
    """Reads any `CandidateModel`."""

    model: CandidateModel
    induce = staticmethod(induce)

    def states(self, dialogues: Corpus, shard: Shard, draw: bool) -> list[list[TurnPrediction]]:
        """Assign the candidates to slots, and apply the update rules turn by turn."""
        # Under the usual threshold, unlikely slots could never be drawn.
        readout = replace(self.readout, threshold=0.0) if draw else self.readout
        said, replied = shard.user.by_turn(), shard.reply.by_turn()
        user, reply = self.model.posterior(shard.batch, draw).scores()
        assigner = Assigner(self.schema, readout)
        assigned, offers = assigner.user(user, said, draw), assigner.offers(reply, replied, draw)
        by_turn = zip(user.turn_domain.tolist(), assigned, replied, offers, strict=True)
        states = []
        for dialogue in dialogues:
            rules, turns = UpdateRules(self.schema, readout, self.featurizer.language.knowledge), []
            for exchange, text in zip(dialogue.exchanges(), dialogue.replies(), strict=True):
                domain, candidates, mentioned, offered = next(by_turn)
                turns.append(rules.user_turn(exchange, domain, candidates))
                rules.system_turn(text, mentioned, offered)
            states.append(turns)
        return states

    def trackers(self) -> Callable[[], Tracker]:
        """Share the encoder, the model's filter and the slots' tables between all trackers."""
        scorer = self.model.filter() if isinstance(self.model, Filters) else Rereading(self.model)
        shared = LiveFeaturizer(self.featurizer), scorer, Assigner(self.schema, self.readout)
        return lambda: Tracker(
            _LiveDialogue(*shared, UpdateRules(self.schema, self.readout, self.featurizer.language.knowledge))
        )

    @torch.no_grad()
    def slot_posterior(self, features: Features) -> pd.DataFrame:
        """Return a row for each of the users' candidates, and a column for each induced slot.

        An entry is p(the slot's domain) p(the slot | that domain). A domain with no slot keeps its share.
        """
        assigner, tables, values = Assigner(self.schema, self.readout), [], []
        for _, (batch, spans, _) in features.shards():
            if batch.candidates:
                posterior, own = self.model.posterior(batch), spans.value.tolist()
                domain_probs = posterior.domain_probs[batch.candidate_turn].double().numpy()
                table = np.zeros((len(own), len(self.schema.slots)))
                for domain, scores in enumerate(self._in_each_domain(posterior)):
                    table += domain_probs[:, domain, None] * assigner.posterior(scores, own)
                tables.append(table)
                values += own
        return pd.DataFrame(
            np.concatenate(tables) if tables else None, values, [s.id for s in self.schema.slots], float
        )

    def _in_each_domain(self, posterior: CandidatePosterior) -> Iterator[SlotScores]:
        """Yield the users' scores as if every turn were in domain 0, then in domain 1, and so on.

        Only DSI-HMM's depend on the domain, by the term log π[d]. DSI-GM's depend on z alone.
        """
        evidence = posterior.evidence
        for domain in range(posterior.domain_probs.shape[1]):
            if isinstance(self.model, HMMModel):
                weight = self.model.globals()["slot_weights"].value[domain].log()
                evidence = replace(evidence, terms=evidence.terms | {"weight": weight})
            logits = evidence.logits().numpy()
            yield SlotScores(
                np.full(len(posterior.turn_domain), domain), np.full(len(logits), domain), logits
            )


class _LiveDialogue:
    """One dialogue's memory. Calling it takes the next exchange."""

    def __init__(
        self, featurize: LiveFeaturizer, scorer: Filter, assigner: Assigner, rules: UpdateRules
    ) -> None:
        self._featurize, self._filter, self._assigner, self._rules = featurize, scorer, assigner, rules
        self._memory: Any = None
        self._begun = False

    def __call__(self, exchange: Exchange) -> TurnPrediction:
        reply, turn = self._featurize(exchange)
        if self._begun:  # what the system says before the user's first turn replies to nothing
            self._memory, offered = self._filter.reply(self._memory, reply.batch)
            (offers,) = self._assigner.offers(offered, [reply.candidates])
            self._rules.system_turn(exchange.system, reply.candidates, offers)
        self._memory, scores = self._filter.user(self._memory, turn.batch)
        self._begun = True
        (assigned,) = self._assigner.user(scores, [turn.candidates])
        return self._rules.user_turn(exchange, int(scores.turn_domain[0]), assigned)


class Rereading:
    """The filter for a model that has none: it keeps the turns, and reads the dialogue again each time."""

    def __init__(self, model: CandidateModel) -> None:
        self.model = model

    def user(self, memory: list[Batch] | None, turn: Batch) -> tuple[list[Batch], SlotScores]:
        """Score a user's turn, as if nothing were said in reply."""
        turns = [*(memory or ()), turn.unanswered()]
        return turns, _last_turn(self._scores(turns)[0], turn)

    def reply(self, memory: list[Batch], reply: Batch) -> tuple[list[Batch], SlotScores | None]:
        """Score the system's reply, if the model covers replies."""
        turns = [*memory[:-1], replace(memory[-1], reply=reply)]
        scores = self._scores(turns)[1]
        return turns, scores and _last_turn(scores, reply)

    @torch.no_grad()
    def _scores(self, turns: list[Batch]) -> tuple[SlotScores, SlotScores | None]:
        joined = Batch.concatenate(turns)
        return self.model.posterior(joined.regrouped(0 * joined.turn_dialogue)).scores()


def _last_turn(scores: SlotScores, message: Batch) -> SlotScores:
    first = len(scores.logits) - message.candidates
    return SlotScores(scores.turn_domain[-1:], scores.domain[first:], scores.logits[first:])
