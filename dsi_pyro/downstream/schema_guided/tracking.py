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


class Answer(NamedTuple):
    """The heads' decisions on a pair. The fields follow those of `Logits`."""

    intent: list[float]
    requested: bool
    status: list[list[int]]
    value: float
    span: list[int]
    elsewhere: bool


class Step(NamedTuple):
    """A user turn, or a piece of a long one, with its intents and the slots that it can set."""

    turn: int
    intents: dict[str, str]
    slots: list[tuple[Slot, Phase, Pair]]


class Tracking:
    """The tracking of some dialogues, which share their batches. No passage reaches past its turn."""

    def __init__(self, network: SchemaNetwork, reader: Reader) -> None:
        self.network, self.reader = network, reader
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
            if slot.informable and Status.ACTIVE in self.answers[pair].status[phase]
            for further in self._value_pairs(slot, pair)
        )
        return [self._states(own) for own in steps]

    def _steps(self, passages: list[list[Passage]], services: Services) -> Iterator[Step]:
        """Follow the best intent, or none if it is below one half. The service is that of the last one."""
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
                active = best if best and logits[best] > 0 else None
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
        return [Pair(pair.description, pair.passage.with_history()) if self.answers[pair].elsewhere else pair]

    def _value(self, slot: Slot, pair: Pair) -> str | None:
        pairs = self._value_pairs(slot, pair)
        if slot.values:
            return max(zip(slot.values, pairs, strict=True), key=lambda each: self.answers[each[1]].value)[0]
        first, last = self.answers[pairs[0]].span
        return pairs[0].passage.quote(first, last) if first >= 0 else None

    def _states(self, steps: list[Step]) -> list[TurnPrediction]:
        """Accumulate the updates."""
        state: dict[str, str] = {}
        turns: dict[int, TurnPrediction] = {}
        for turn, intents, slots in steps:
            requests = list(turns[turn].requests) if turn in turns else []
            for slot, phase, pair in slots:
                answer = self.answers[pair]
                status = answer.status[phase][slot.key in state] if slot.informable else Status.UNCHANGED
                if status and (value := self._value(slot, pair) if status == Status.ACTIVE else DONTCARE):
                    state = state | {slot.key: value}
                if answer.requested and slot.key not in requests:
                    requests.append(slot.key)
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
                decided = logits.intent, logits.request > 0, logits.status.argmax(3), logits.value
                columns = [column.tolist() for column in (*decided, *best_spans(logits, batch))]
            self.answers.update(zip(chosen, map(Answer, *columns), strict=True))
