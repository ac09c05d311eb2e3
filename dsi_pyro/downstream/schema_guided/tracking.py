"""From the heads' answers to states: first the intents, then the slots' statuses, then their values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from dsi_pyro.core.devices import gpu_failures_named
from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream.schema_guided.data import passage_for, phase_of
from dsi_pyro.downstream.schema_guided.inputs import Pair, Passage, Reader
from dsi_pyro.downstream.schema_guided.network import Phase, SchemaNetwork, Status, best_spans
from dsi_pyro.downstream.schema_guided.schema import DONTCARE, NO_INTENT, Intent, Services, Slot
from dsi_pyro.states.predictions import TurnPrediction, Update
from dsi_pyro.text.encoder import CPU_TOKENS, GPU_TOKENS

UNCHANGED_OFFSET = 1.0
"""Added to the logit of `Status.UNCHANGED`, of which training sees only about a third."""
LEAST_INTENT_LOGIT = -1.0
"""A probability of 0.27. The true intent is less sure under a description that training never had."""


class Answer(NamedTuple):
    """What the heads say of a pair: the fields of `Logits`, with `best_spans` for its last two."""

    intent: list[float]
    requested: bool
    status: list[list[list[float]]]
    value: float
    span: list[int]
    span_log_prob: float
    elsewhere: float


class Step(NamedTuple):
    """A user turn, or a piece of a long one, with its intents and the slots that it can set."""

    turn: int
    intents: dict[str, str]
    slots: list[tuple[Slot, Phase, Pair]]


class Tracking:
    """The tracking of some dialogues, which share their batches. No passage reaches past its turn.

    `plain` is as `SchemaTracker.plain_readout`.
    """

    def __init__(self, network: SchemaNetwork, reader: Reader, plain: bool) -> None:
        self.network, self.reader, self.plain = network, reader, plain
        self.answers: dict[Pair, Answer] = {}

    def run(self, dialogues: Sequence[tuple[list[Exchange], Services]]) -> list[list[TurnPrediction]]:
        """Track each dialogue's exchanges under its services."""
        texts = [(self.reader.transcript(exchanges).passages, services) for exchanges, services in dialogues]
        self._ask(
            Pair(self.reader.description(intent.description), piece)
            for passages, services in texts
            for pieces in passages
            for piece in pieces
            for service in services
            for intent in service.intents
        )
        steps = [list(self._steps(*text)) for text in texts]
        asked = [each for own in steps for step in own for each in step.slots]
        self._ask(pair for _, _, pair in asked)
        self._ask(
            further
            for slot, phase, pair in asked
            if slot.informable
            and any(self._status(pair, phase, filled) == Status.ACTIVE for filled in (0, 1))
            for further in self._value_pairs(slot, pair)
        )
        return [self._states(own) for own in steps]

    def _steps(self, passages: list[list[Passage]], services: Services) -> Iterator[Step]:
        """Follow the best intent, or none if it is unlikely. The service is that of the last one."""
        intents = [intent for service in services for intent in service.intents]
        active: Intent | None = None
        present: str | None = None
        for turn, pieces in enumerate(passages):
            for piece in pieces:
                logits = {
                    each: self.answers[Pair(self.reader.description(each.description), piece)].intent[
                        each == active
                    ]
                    for each in intents
                }
                best = max(intents, key=logits.__getitem__, default=None)
                before, was_active = present, active
                active = best if best and logits[best] > (0 if self.plain else LEAST_INTENT_LOGIT) else None
                present = best.service if best and (active or present is None) else present
                slots = [
                    (slot, phase, Pair(self.reader.description(slot.description), passage_for(piece, phase)))
                    for service in services
                    if (phase := phase_of(service.name, before, present)) is not None
                    for slot in service.slots
                ]
                named = {was_active.service: was_active.name} if was_active else {}
                named |= {present: active.name if active else NO_INTENT} if present else {}
                yield Step(turn, named, slots)

    def _value_pairs(self, slot: Slot, pair: Pair) -> list[Pair]:
        """Return the pairs that decide an active slot's value."""
        if slot.values:
            return [Pair(self.reader.description(slot.description, v), pair.passage) for v in slot.values]
        is_earlier = self.answers[pair].elsewhere > self.answers[pair].span_log_prob
        return [Pair(pair.description, pair.passage.with_history()) if is_earlier else pair]

    def _status(self, pair: Pair, phase: Phase, filled: int) -> Status:
        logits = self.answers[pair].status[phase][filled]
        offset = 0 if self.plain else UNCHANGED_OFFSET
        return max(Status, key=lambda status: logits[status] + offset * (status == Status.UNCHANGED))

    def _values(self, slots: list[tuple[Slot, Phase, Pair]], state: dict[str, str]) -> dict[str, str]:
        """Return what a step sets. Of a service's free slots that copy one text, the likeliest gets it."""
        values: dict[str, str] = {}
        claims: list[tuple[float, Phase, str, str]] = []
        for slot, phase, pair in slots:
            filled = slot.key in state
            status = self._status(pair, phase, filled) if slot.informable else Status.UNCHANGED
            if status == Status.DONTCARE:
                values[slot.key] = DONTCARE
            elif status == Status.ACTIVE and slot.values:
                logits = [self.answers[each].value for each in self._value_pairs(slot, pair)]
                values[slot.key] = slot.values[logits.index(max(logits))]
            elif status == Status.ACTIVE:
                (source,), answer = self._value_pairs(slot, pair), self.answers[pair]
                found = self.answers[source]
                log_prob = answer.status[phase][filled][status] + found.span_log_prob
                log_prob += 0 if source == pair else answer.elsewhere
                if found.span[0] >= 0:
                    claims.append((log_prob, phase, slot.key, source.passage.quote(*found.span)))
        taken: set[tuple[Phase, str]] = set()  # a step has one service in each phase
        for _, phase, key, text in sorted(claims, reverse=True):
            if self.plain or (phase, text.casefold()) not in taken:
                values[key] = text
                taken.add((phase, text.casefold()))
        return {slot.key: values[slot.key] for slot, _, _ in slots if slot.key in values}

    def _states(self, steps: list[Step]) -> list[TurnPrediction]:
        """Accumulate the updates."""
        state: dict[str, str] = {}
        turns: dict[int, TurnPrediction] = {}
        for turn, intents, slots in steps:
            state = state | self._values(slots, state)
            asked = [slot.key for slot, _, pair in slots if self.answers[pair].requested]
            requests = list(dict.fromkeys(turns[turn].requests + asked)) if turn in turns else asked
            earlier = turns[turn - 1].state if turn else {}
            update: Update = {key: value for key, value in state.items() if earlier.get(key) != value}
            turns[turn] = TurnPrediction(update, dict(state), requests=requests, intents=intents)
        return list(turns.values())

    @torch.no_grad()
    def _ask(self, pairs: Iterable[Pair]) -> None:
        """Answer the pairs that have no answer yet. Those of one passage share a batch."""
        waiting = [pair for pair in dict.fromkeys(pairs) if pair not in self.answers]
        waiting.sort(key=lambda pair: -pair.passage.length)
        device, done = self.network.device, 0
        while done < len(waiting):
            size = (CPU_TOKENS if device.type == "cpu" else GPU_TOKENS) // waiting[done].length
            chosen, done = waiting[done : done + size], done + size
            with gpu_failures_named():
                logits = self.network(batch := self.reader.batch(chosen, device))
                decided = logits.intent, logits.request > 0, logits.status.log_softmax(3), logits.value
                columns = [column.tolist() for column in (*decided, *best_spans(logits, batch))]
            self.answers.update(zip(chosen, map(Answer, *columns), strict=True))
