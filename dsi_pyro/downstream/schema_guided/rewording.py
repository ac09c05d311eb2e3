"""Other wordings of a training schema, so that a tracker doesn't learn only one style of description.

They are made from the names and the labelled dialogues, in the forms that a fit's exported schema has.
"""

from __future__ import annotations

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from dsi_pyro.downstream.intents.data import words_of
from dsi_pyro.downstream.schema_guided.labels import Labelled
from dsi_pyro.downstream.schema_guided.schema import DONTCARE, NO_INTENT, Intent, Service, Services, Slot
from dsi_pyro.states.sgd import intent_description, slot_description

AS_GIVEN, REWORDED = 4, 8
"""A service has so many wordings of each kind. They are few, since two of the encoders cache descriptions."""
LONGEST_QUESTION = 80
"""In characters."""


def reworded(dialogues: Sequence[Labelled], schema: Services, rng: random.Random) -> list[Labelled]:
    """Give each dialogue a random wording of each of its services. Keys and possible values stay the same."""
    writer = _Writer(dialogues, rng)
    wordings = {s.name: [s] * AS_GIVEN + [writer.service(s) for _ in range(REWORDED)] for s in schema}
    return [
        dialogue._replace(services=tuple(rng.choice(wordings[service.name]) for service in dialogue.services))
        for dialogue in dialogues
    ]


class _Writer:
    """Describes slots by the values that they have in some dialogues, and by the questions they answer."""

    def __init__(self, dialogues: Sequence[Labelled], rng: random.Random) -> None:
        self.rng = rng
        self.values, self.questions = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for dialogue in dialogues:
            for (asked, _), turn in zip(dialogue.exchanges, dialogue.turns, strict=True):
                if turn is None:
                    continue
                for key in turn.updated:
                    self.values[key] += [said for said in turn.state[key][:1] if said != DONTCARE]
                if len(turn.updated) == 1 and asked.endswith(("?", "？")) and len(asked) <= LONGEST_QUESTION:
                    self.questions[turn.updated[0]].append(asked)

    def service(self, service: Service) -> Service:
        topic = words_of(re.sub(r"_\d+$", "", service.name))
        slots = tuple(slot._replace(description=self._slot(slot, topic)) for slot in service.slots)
        if self.rng.random() < 0.5:
            intents = tuple(
                each if each.name == NO_INTENT else each._replace(description=self._label(each, ""))
                for each in service.intents
            )
        else:  # one intent for the whole service
            asked = [words_of(slot.name) for slot in service.slots if self.questions[slot.key]]
            required = self.rng.sample(asked, min(len(asked), self.rng.randrange(4)))
            intents = (Intent(service.name, NO_INTENT, intent_description(topic, required)),)
        return replace(service, slots=slots, intents=intents)

    def _slot(self, slot: Slot, topic: str) -> str:
        rng, values, questions = self.rng, self.values[slot.key], self.questions[slot.key]
        examples = list(dict.fromkeys(rng.choices(values, k=9))) if values and rng.random() < 0.6 else []
        question = rng.choice(questions) if questions and rng.random() < 0.5 else ""
        return slot_description(self._label(slot, topic).rstrip("."), examples, question)

    def _label(self, part: Slot | Intent, topic: str) -> str:
        name = words_of(part.name)
        return self.rng.choice([part.description, name, f"{topic} {name}".strip()])
