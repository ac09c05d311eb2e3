"""Training examples: every pair whose answer is yes, and a sample of the others."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsi_pyro.downstream.schema_guided.inputs import Pair, Passage, Reader
from dsi_pyro.downstream.schema_guided.labels import Labelled, TurnLabels, choice_of
from dsi_pyro.downstream.schema_guided.network import Phase, Status
from dsi_pyro.downstream.schema_guided.schema import DONTCARE, NO_INTENT, Intent, Service, Slot

UNKNOWN = -100
"""The target of a head that an example doesn't train."""
RIVAL_SLOTS, QUIET_SLOTS, UNREQUESTED = 0.5, 0.2, 0.1
"""The shares kept of unchanged slots where another is set, of those where none is, and of other slots."""
STEADY_INTENTS = 0.25
"""The share kept of the turns in which the intent stays as it was."""
WRONG_INTENTS, WRONG_VALUES = 4, 2


class Targets(NamedTuple):
    """The right answers for a pair, and the conditions that select among the heads' outputs."""

    intent: int = UNKNOWN
    was_active: int = 0
    request: int = UNKNOWN
    status: int = UNKNOWN
    phase: int = 0
    was_filled: int = 0
    value: int = UNKNOWN
    start: int = UNKNOWN
    end: int = UNKNOWN


class Example(NamedTuple):
    """A pair and its targets."""

    pair: Pair
    targets: Targets


NO_LABELS = TurnLabels({}, (), None, (), None, None, ())
"""What holds before a dialogue's first turn."""


def learnable_turns(dialogue: Labelled) -> Iterator[tuple[int, TurnLabels, TurnLabels]]:
    """Yield each turn's number, the labels before it and its own, where both are known."""
    for number, (before, turn) in enumerate(zip([NO_LABELS, *dialogue.turns], dialogue.turns, strict=False)):
        if before is not None and turn is not None:
            yield number, before, turn


class Sampler:
    """Draws the examples of dialogues.

    Parameters
    ----------
    reader : Reader
    dialogues : sequence of Labelled
        All the labelled ones. A slot that none of them sets has no labels, as when a user has added it to an
        induced schema, so it is not taught to stay empty. The same holds for a service.
    """

    def __init__(self, reader: Reader, dialogues: Sequence[Labelled]) -> None:
        self.reader = reader
        turns = [turn for dialogue in dialogues for turn in dialogue.turns if turn]
        self.slots = {key for turn in turns for key in turn.updated}
        self.services = {turn.service for turn in turns if turn.service}

    def examples(self, dialogue: Labelled, rng: random.Random) -> Iterator[Example]:
        """Yield one dialogue's examples."""
        passages = self.reader.transcript(dialogue.exchanges).passages
        intents = [
            i for service in dialogue.services if service.name in self.services for i in service.intents
        ]
        for number, before, turn in learnable_turns(dialogue):
            yield from self._intents(intents, passages[number][-1], before, turn, rng)
            for service in dialogue.services:
                if (phase := phase_of(service.name, before.service, turn.service)) is not None:
                    yield from self._slots(service, phase, passages[number], before, turn, rng)

    def _intents(
        self,
        intents: list[Intent],
        passage: Passage,
        before: TurnLabels,
        turn: TurnLabels,
        rng: random.Random,
    ) -> Iterator[Example]:
        was, now = ([intent for intent in intents if _is_active(intent, each)] for each in (before, turn))
        if was == now and rng.random() > STEADY_INTENTS:
            return
        others = [intent for intent in intents if intent not in was + now]
        for intent in dict.fromkeys(now + was + rng.sample(others, min(len(others), WRONG_INTENTS))):
            pair = Pair(self.reader.description(intent.description), passage)
            yield Example(pair, Targets(intent=intent in now, was_active=intent in was))

    def _slots(
        self,
        service: Service,
        phase: Phase,
        pieces: list[Passage],
        before: TurnLabels,
        turn: TurnLabels,
        rng: random.Random,
    ) -> Iterator[Example]:
        # Of a long message's pieces, a slot learns from the last that has its value.
        mentions = {
            slot.key: piece
            for slot in service.slots
            for piece in pieces
            if piece.find(turn.state.get(slot.key, ()))
        }
        statuses = [_status(slot, phase, turn, slot.key in mentions) for slot in service.slots]
        negatives = RIVAL_SLOTS if any(statuses) else QUIET_SLOTS
        for slot, status in zip(service.slots, statuses, strict=True):
            has_status = slot.key in self.slots
            request = UNKNOWN if turn.requests is None else slot.key in turn.requests
            share = 1 if status or request == 1 else negatives if has_status else UNREQUESTED * (request == 0)
            if rng.random() >= share:
                continue
            passage = passage_for(mentions.get(slot.key, pieces[-1]), phase)
            pair = Pair(self.reader.description(slot.description), passage)
            targets = Targets(request=request, phase=phase, was_filled=slot.key in before.state)
            targets = targets._replace(status=status) if has_status else targets
            if status != Status.ACTIVE:
                yield Example(pair, targets)
            elif slot.values:
                yield Example(pair, targets)
                yield from self._values(slot, passage, turn.state[slot.key], rng)
            else:
                yield from _spans(pair, targets, turn.state[slot.key])

    def _values(
        self, slot: Slot, passage: Passage, spellings: tuple[str, ...], rng: random.Random
    ) -> Iterator[Example]:
        right = str(choice_of(slot, spellings))
        wrong = [value for value in slot.values if value != right]
        for value in [right, *rng.sample(wrong, min(len(wrong), WRONG_VALUES))]:
            pair = Pair(self.reader.description(slot.description, value), passage)
            yield Example(pair, Targets(value=value == right))


def phase_of(service: str, before: str | None, now: str | None) -> Phase | None:
    """Return a service's phase as the talk goes from one service to another, or None if it is neither."""
    if service == now:
        return Phase.CONTINUING if service == before else Phase.ENTERING
    return Phase.LEAVING if service == before else None


def passage_for(exchange: Passage, phase: Phase) -> Passage:
    """Return what a slot's status is read from."""
    return exchange.with_history() if phase == Phase.ENTERING else exchange


def _is_active(intent: Intent, turn: TurnLabels) -> bool:
    """Without labels of intents, all of the present service's count as active."""
    if intent.service != turn.service:
        return False
    return not turn.intents or intent.name in (NO_INTENT, turn.intents.get(intent.service))


def _status(slot: Slot, phase: Phase, turn: TurnLabels, mentioned: bool) -> Status:
    """Count a value that is said again as active too, so that a confirmation can mend a mistake."""
    if slot.key not in turn.state:
        return Status.UNCHANGED
    if DONTCARE in turn.state[slot.key]:
        return Status.DONTCARE if slot.key in turn.updated else Status.UNCHANGED
    # A categorical value such as "2" or "no" is often said of something else.
    repeated = slot.key in turn.confirmed or (mentioned and not slot.values)
    return (
        Status.ACTIVE
        if slot.key in turn.updated or (repeated and phase != Phase.LEAVING)
        else Status.UNCHANGED
    )


def _spans(pair: Pair, targets: Targets, spellings: tuple[str, ...]) -> Iterator[Example]:
    """Yield a free slot's example, and a second if its value is only in the messages before the passage."""
    longer = pair.passage.with_history()
    if span := pair.passage.find(spellings):
        yield Example(pair, targets._replace(start=span[0], end=span[1]))
    elif span := longer.find(spellings):
        yield Example(pair, targets._replace(start=pair.passage.length - 1, end=pair.passage.length - 1))
        yield Example(Pair(pair.description, longer), Targets(start=span[0], end=span[1]))
    else:
        yield Example(pair, targets)
