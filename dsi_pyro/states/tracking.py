"""Running a model, its schema and the read-out over whole dialogues."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dsi_pyro.features.store import Features
from dsi_pyro.models import SlotModel
from dsi_pyro.states.assignment import Assigned, assign, offer_posterior, slot_posterior
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.updates import Listener

CHUNK_DIALOGUES = 128


class Heard(NamedTuple):
    """What the model makes of one user turn, and of the system's reply to it."""

    domain: int
    assigned: list[Assigned]
    offers: list[Assigned]


def hear(
    model: SlotModel, features: Features, schema: Schema, readout: ReadOut, draw: bool = False
) -> Iterator[Heard]:
    """Assign the candidates of every turn."""
    batch, candidates = features.batch, features.candidates
    if not batch.turns:
        return iter(())
    evidence = model.sample_evidence(batch) if draw else model.slot_evidence(batch)
    posterior = slot_posterior(
        evidence, [c for found in candidates for c in found], schema, readout.temperature
    )
    offers: Iterator[list[Assigned]] = ([] for _ in candidates)
    if readout.offers and (replies := model.reply_evidence(batch)):
        entities = [[c for c in found if c.is_entity] for found in features.reply_candidates]
        offers = assign(offer_posterior(replies, schema), entities, schema, draw)
    domains = model.domain_posterior(batch).argmax(-1)
    if evidence.domain is not None:  # which, in a draw, need not be the mode
        domains[batch.candidate_turn] = evidence.domain
    return map(Heard, domains.tolist(), assign(readout.ceiling * posterior, candidates, schema, draw), offers)


def track(
    model: SlotModel, features: Features, schema: Schema, readout: ReadOut, draw: bool = False
) -> Iterator[DialoguePrediction]:
    """Yield each dialogue's states. With `draw`, slots are drawn from the posterior."""
    readout = replace(readout, threshold=0.0) if draw else readout  # or unlikely slots could never be drawn
    knowledge, corpus = features.featurizer.language.knowledge, features.corpus
    for start in range(0, len(corpus), CHUNK_DIALOGUES):
        part = features.select(range(start, min(start + CHUNK_DIALOGUES, len(corpus))))
        heard = hear(model, part, schema, readout, draw)
        replied = iter(part.reply_candidates)
        for dialogue in part.corpus:
            listener, turns = Listener(schema, readout, knowledge), []
            for exchange, reply in zip(dialogue.exchanges(), dialogue.replies(), strict=True):
                domain, assigned, offers = next(heard)
                turns.append(listener.hear_user(exchange, domain, assigned))
                listener.hear_system(reply, next(replied), offers)
            yield DialoguePrediction(dialogue.id, turns, dialogue)
