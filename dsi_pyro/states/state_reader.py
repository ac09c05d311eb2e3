"""The reader of DSI-State. The model has inferred what each turn does, and this puts that into words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from dsi_pyro.core.lattice import Meaning, Spans, Stance, Turns
from dsi_pyro.corpus.dialogue import Corpus, Exchange
from dsi_pyro.features.dataset import Features
from dsi_pyro.features.shards import Shard
from dsi_pyro.features.spans.featurizer import SpanFeaturizer
from dsi_pyro.features.spans.lexicon import NO
from dsi_pyro.features.spans.messages import Follower, Indexer
from dsi_pyro.features.spans.proposals import ANY
from dsi_pyro.features.spans.values import span_values
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import Filter, Mentions
from dsi_pyro.models.state.labels import NO_NAME
from dsi_pyro.models.state.likelihood import held_before
from dsi_pyro.models.state.model import StateModel
from dsi_pyro.models.state.posterior import Predictor, StatePosterior
from dsi_pyro.models.state.updates import Event, Source
from dsi_pyro.states.predictions import Mention, TurnPrediction, Update, accumulate
from dsi_pyro.states.reader import Reader
from dsi_pyro.states.schema import Schema, Slot
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.states.state_slots import induce
from dsi_pyro.states.tracker import Tracker

LEAST_TOPIC = 1e-4
"""`slot_posterior` scores a turn in the topics that are likelier than this."""


class _Said(NamedTuple):
    """A user's mention, with its span's key and stance."""

    mention: Mention
    slot: int
    key: int
    stance: int


class _Turn(NamedTuple):
    """A turn's mentions by span, the values of the system's mentions by key, and its events."""

    said: dict[int, _Said]
    offered: dict[int, str]
    events: list[Event]


class StateReader(Reader):
    """Reads a `StateModel`."""

    model: StateModel
    featurizer: SpanFeaturizer
    induce = staticmethod(induce)

    def states(self, dialogues: Corpus, shard: Shard, draw: bool) -> list[list[TurnPrediction]]:
        """Infer the dialogues' events, and write them out turn by turn."""
        exchanges = [dialogue.exchanges() for dialogue in dialogues]
        lattices, flat = Turns.of(shard.batch), [exchange for own in exchanges for exchange in own]
        # A draw has globals of its own.
        posterior = self.model.posterior(shard.batch, draw, None if draw else self._predictor)
        turns, readout = iter(self.in_words(lattices, posterior, flat)), self.readout
        if draw:  # under the usual threshold, unlikely mentions could never be drawn
            readout = replace(readout, threshold=0.0)
        writers = (_Writer(self.schema, readout, self.model) for _ in exchanges)
        return [[write(next(turns)) for _ in own] for write, own in zip(writers, exchanges, strict=True)]

    @cached_property
    def _predictor(self) -> Predictor:
        """Shards and trackers share it: its tables take as long to make as a thousand turns do to infer."""
        return self.model.predictor()

    def trackers(self) -> Callable[[], Tracker]:
        """Share the word vectors and the model's tables between all trackers."""
        shared = self.featurizer.live_indexer(), self._predictor
        return lambda: Tracker(_LiveDialogue(self, *shared))

    @torch.no_grad()
    def slot_posterior(self, features: Features) -> pd.DataFrame:
        """Return a row for each mention in the mode, and a column for each slot. The rest is background.

        An entry is p(the slot's topic) p(the span mentions the slot | that topic, the mode's state so far).
        """
        evidence, tables, values = self.model.evidence(), [], []
        for dialogues, shard in features.shards():
            if shard.batch.turns:
                turns, mentions = Turns.of(shard.batch), self.model.posterior(shard.batch).mentions
                tables.append(
                    _over_topics(evidence, turns, self.model.domain_posterior(shard.batch), mentions)
                )
                texts = [exchange.user for dialogue in dialogues for exchange in dialogue.exchanges()]
                spans = turns.user.spans.take(mentions.span[mentions.chosen])
                values += span_values(spans, texts, self.featurizer)
        columns = [slot.clusters[0][1] for slot in self.schema.slots]
        table = torch.cat(tables)[:, columns].numpy() if tables else None
        return pd.DataFrame(table, values, [slot.id for slot in self.schema.slots], float)

    def in_words(self, turns: Turns, posterior: StatePosterior, exchanges: Sequence[Exchange]) -> list[_Turn]:
        """Give each turn's mentions and offers their text."""
        found = [_Turn({}, {}, events) for events in posterior.events]
        chosen, slots = posterior.stated, _by_number(self.schema)
        spans, offers = turns.user.spans.take(chosen.span), turns.system.spans.take(posterior.offers[0])
        values = span_values(spans, [exchange.user for exchange in exchanges], self.featurizer)
        # The labels' conventions have weighed a denial already, and their probabilities need no tempering.
        named = self.model.slots.inventory.slot_name[chosen.slot] != NO_NAME
        spans = replace(spans, stance=spans.stance.masked_fill(named, Stance.STATES))
        probability = torch.where(named, chosen.probability, self._stated(chosen.probability))
        columns = chosen.span, chosen.slot, probability, spans.characters, *_keyed(spans)
        for value, span, slot, p, (start, end), turn, key, stance in _rows(values, columns):
            text, name = exchanges[turn].user[start:end], self.schema.key(slots[slot])
            found[turn].said[span] = _Said(Mention(text, start, end, name, p, value), slot, key, stance)
        offered = span_values(offers, [exchange.system for exchange in exchanges], self.featurizer)
        for value, turn, key, _ in _rows(offered, _keyed(offers)):
            found[turn].offered[key] = value
        return found

    def _stated(self, probability: Tensor) -> Tensor:
        """Temper the log odds of the mentions, whose evidence overlaps, and apply the ceiling."""
        return self.readout.ceiling * (probability.double().logit(1e-5) / self.readout.temperature).sigmoid()


def _over_topics(evidence: Evidence, turns: Turns, topics: Tensor, mode: Mentions) -> Tensor:
    """Return each slot's probability for the M spans that `mode` has chosen, shape (M, K).

    `topics` has each turn's probabilities, shape (T, D).
    """
    span, slots = mode.span[mode.chosen], len(evidence.law.fill)
    held, table = held_before(turns, mode, slots), torch.zeros(len(span), slots)
    # Each turn is filtered as a dialogue of its own, so that it starts from the mode's state in every topic.
    alone = Turns.of(turns.batch.regrouped(torch.arange(turns.batch.turns)))
    for topic, probability in enumerate(topics.T):
        # The topic -1 has no slots.
        options = evidence.user(turns, torch.where(probability > LEAST_TOPIC, topic, -1), hindsight=False)
        found = Filter(evidence.law, held.numpy().copy())(alone, options)
        found = found.take(torch.isin(found.span, span))
        table[torch.searchsorted(span, found.span), found.slot] = probability[found.turn] * found.probability
    return table


def _keyed(spans: Spans) -> tuple[Tensor, Tensor, Tensor]:
    return spans.turn, spans.key, spans.stance.masked_fill(spans.meaning != Meaning.ITSELF, Stance.STATES)


def _rows(values: list[str], columns: Sequence[Tensor]) -> Iterator[tuple[Any, ...]]:
    return zip(values, *(column.tolist() for column in columns), strict=True)


def _by_number(schema: Schema) -> dict[int, Slot]:
    return {number: slot for slot in schema.slots for _, number in slot.clusters}


class _Writer:
    """Keeps one dialogue's state in words, under the names and decisions of the review."""

    def __init__(self, schema: Schema, readout: ReadOut, model: StateModel) -> None:
        self._constants = model.glossary.constants if model.glossary else ()
        self._slot_name = model.slots.inventory.slot_name
        self._schema, self._readout, self._slots = schema, readout, _by_number(schema)
        self._spellings: dict[int, str] = {}  # a value keeps the spelling of its first mention
        self._held: dict[str, list[str]] = {}  # by the id of a slot, or of a part of one
        self._state: dict[str, str] = {}

    def __call__(self, turn: _Turn) -> TurnPrediction:
        schema = self._schema
        self._spellings = (
            turn.offered | {s.key: s.mention.value for s in turn.said.values()} | self._spellings
        )
        given: dict[str, list[str]] = defaultdict(list)
        for event in turn.events:
            self._apply(event, turn, given)
        self._held |= given
        update: Update = {}
        lists = {}
        for slot in sorted(map(schema.by_id.__getitem__, given), key=lambda s: schema.decision(s).priority):
            values = given[slot.id]
            if schema.keeps(slot):
                name, constant = schema.key(slot), schema.decision(slot).constant
                values = [constant if constant and value not in (ANY, NO) else value for value in values]
                update[name], lists[name] = values[-1] if values else None, values
        update = {name: value for name, value in update.items() if self._state.get(name) != value}
        self._state = accumulate(self._state, update)
        placed = [
            (s.mention, *schema.place(self._slots[s.slot], s.mention.value)) for s in turn.said.values()
        ]
        asked = (value for _, slot, value in placed if slot.role == "request")
        return TurnPrediction(
            update,
            dict(self._state),
            [replace(mention, slot=schema.key(slot), value=value) for mention, slot, value in placed],
            list(dict.fromkeys(asked)),
            {name: values for name, values in lists.items() if len(set(values)) > 1},
        )

    def _apply(self, event: Event, turn: _Turn, given: dict[str, list[str]]) -> None:
        """Add an event's value to those that the turn gives its slot. An empty list clears the slot."""
        slot, source, index = event
        readout, value = self._readout, None
        if source == Source.USER and turn.said[index].mention.probability > readout.threshold:
            self._state_or_deny(turn.said[index], given)
        elif source == Source.OFFER and readout.offers:
            value = self._spellings[index]
        elif source == Source.ANY and readout.negation:
            value = ANY
        elif source == Source.CONSTANT and (index or readout.negation):
            value = self._constants[index]
        elif source == Source.NOTHING:
            given[self._slots[slot].id] = []
        elif source == Source.SLOT and readout.references:
            held = self._held.get(other := self._slots[index].id)
            # Labels carry from the state before the turn, so "and back again" can swap two values.
            if self._slot_name[slot] == NO_NAME:
                held = given.get(other, held)
            value = held[-1] if held else None
        if value is not None:
            row, value = self._schema.place(self._slots[slot], value)
            given[row.id].append(value)

    def _state_or_deny(self, said: _Said, given: dict[str, list[str]]) -> None:
        row, value = self._schema.place(self._slots[said.slot], self._spellings[said.key])
        slot = row.id
        if said.stance not in (Stance.DOES_WITHOUT, Stance.RULES_OUT) or not self._readout.negation:
            given[slot].append(value)
        elif said.stance == Stance.DOES_WITHOUT and row.is_flag:
            given[slot].append(NO)
        else:
            # "Remove the vanilla" takes back "vanilla syrup" too.
            held = given.get(slot) or self._held.get(slot, [])
            if (rest := [other for other in held if f" {value} " not in f" {other} "]) != held:
                given[slot] = rest


class _LiveDialogue:
    """One dialogue's memory. Calling it takes the next exchange."""

    def __init__(self, reader: StateReader, indexer: Indexer, predictor: Predictor) -> None:
        self._reader, self._indexer, self._predictor = reader, indexer, predictor
        self._follower = Follower(reader.featurizer.lexicon, reader.featurizer.settings.window)
        self._carried = predictor.start(1)
        self._write = _Writer(reader.schema, reader.readout, reader.model)
        self._topics: Tensor | None = None

    def __call__(self, exchange: Exchange) -> TurnPrediction:
        heard = self._follower(exchange)
        turns, terms = Turns.of(self._indexer([[heard]])), self._indexer.terms
        self._topics = self._reader.model.topics.step(
            self._topics, terms(heard.system.words), terms(heard.user.words)
        )
        posterior = self._predictor(turns, self._topics[None], self._carried)
        return self._write(self._reader.in_words(turns, posterior, [exchange])[0])
