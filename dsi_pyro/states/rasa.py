"""The kept slots as a Rasa project's domain, forms and annotated examples, in Rasa's format 3.1."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import ne
from typing import Any, NamedTuple

import yaml

from dsi_pyro.states.predictions import DialoguePrediction, Mention, TurnPrediction
from dsi_pyro.states.services import Service, ServiceSlot
from dsi_pyro.states.tracked import Tracked
from dsi_pyro.states.updates import ANY, NO
from dsi_pyro.text.private import is_shape

FILES = ("domain.yml", "data/nlu.yml", "data/rules.yml")
VERSION, INFORM = "3.1", "inform"
RESERVED = ("requested_slot", "session_started_metadata", "knowledge_base_listed_objects")

PER_SLOT, MASKED_PER_SLOT, LONGEST = 100, 10, 300
"""Each intent takes messages until each slot has so many. Shapes teach little, so masked ones stop early."""
SURE_TOPIC = 0.9
"""The turn that opens a topic is the first with a content word in which the topic has this probability."""

# Rasa has no escapes. Brackets would start an annotation, braces a template or an environment variable, and
# a backslash a character's code.
_HARMLESS = str.maketrans("[]{}\\", "()()/")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]+")


class _Example(NamedTuple):
    """A masked message: its intent, the mentions that give slots their values, and the characters masked."""

    intent: str
    text: str
    mentions: tuple[Mention, ...]
    loss: int


def project_files(
    services: Sequence[Service],
    tracked: Tracked,
    masked: Callable[[DialoguePrediction], DialoguePrediction],
) -> dict[str, str]:
    """Return the text of each of `FILES`, given some dialogues and what masks one."""
    slots = {slot.key: slot for service in services for slot in service.slots}
    labels = {key: slot.label for key, slot in slots.items()}
    names = dict(zip(labels, _identifiers(list(labels.values()), "slot", RESERVED), strict=True))
    topics = _identifiers([service.name for service in services], "topic")
    intents = {service.topic: f"request_{topic}" for service, topic in zip(services, topics, strict=True)}
    examples = _annotated(_chosen(list(_examples(tracked, masked, intents, slots))), names)
    forms, rules = {}, []
    for service, topic in zip(services, topics, strict=True):
        required = [slot for slot in service.slots if slot.is_required]
        required = required or [max(service.slots, key=lambda slot: slot.mentions)]
        forms[form := f"{topic}_form"] = {"required_slots": [names[slot.key] for slot in required]}
        if (intent := intents[service.topic]) in examples:
            steps = [{"intent": intent}, {"action": form}, {"active_loop": form}]
            rules.append({"rule": f"start {form}", "steps": steps})
    asking = {key: [form for form in forms if names[key] in forms[form]["required_slots"]] for key in names}
    domain = {
        "intents": list(examples),
        "entities": list(names.values()),
        "slots": {
            names[key]: _slot(slots[key], names[key], asking[key], INFORM in examples) for key in names
        },
        "forms": forms,
        "responses": {
            f"utter_ask_{names[key]}": [{"text": _prompt(slots[key])}] for key in names if asking[key]
        },
    }
    nlu = [
        {"intent": intent, "examples": _Lines("".join(f"- {line}\n" for line in lines))}
        for intent, lines in examples.items()
    ]
    documents: dict[str, Any] = dict(zip(FILES, (domain, {"nlu": nlu}, {"rules": rules}), strict=True))
    return {file: _yaml({"version": VERSION, **document}) for file, document in documents.items()}


def _identifiers(labels: Sequence[str], kind: str, taken: Sequence[str] = ()) -> list[str]:
    """Return a distinct name for each label. Rasa wants a Latin letter in it, and no space or mark."""
    found: list[str] = []
    for label in labels:
        words = re.findall(r"[^\W_]+", label.lower())
        name = base = "_".join(words if re.match("[a-z]", "".join(words)) else [kind, *words])
        number = 1
        while name in found or name in taken:
            name = f"{base}_{(number := number + 1)}"
        found.append(name)
    return found


def _slot(slot: ServiceSlot, name: str, forms: list[str], has_answers: bool) -> dict[str, Any]:
    mappings: list[dict[str, Any]] = [{"type": "from_entity", "entity": name}]
    if forms and has_answers and not slot.categories:
        # No example can teach a rare name or a masked code, so the answer to its question is taken whole.
        conditions = [{"active_loop": form, "requested_slot": name} for form in forms]
        mappings.append({"type": "from_text", "intent": INFORM, "conditions": conditions})
    kind: dict[str, Any] = {"type": "categorical" if slot.categories else "text"}
    if slot.categories:
        kind["values"] = list(dict.fromkeys(map(_plain, slot.categories)))
    return kind | {"influence_conversation": False, "mappings": mappings}


def _prompt(slot: ServiceSlot) -> str:
    """Return what the assistant asks. A question in which something is masked would make no sense."""
    is_whole = not any(is_shape(word) for word in re.findall(r"[\w#]{2,}|#", slot.question))
    return _plain((is_whole and slot.question) or f"{slot.label}?").strip()


def _examples(
    tracked: Tracked,
    masked: Callable[[DialoguePrediction], DialoguePrediction],
    intents: dict[int, str],
    slots: dict[str, ServiceSlot],
) -> Iterator[_Example]:
    """Yield the messages that open a topic, and the others that give a value."""
    openings = _openings(tracked, set(slots))
    for position, turns in tracked.turns.groupby("dialogue"):
        true = tracked.predictions[position]
        shown = masked(true)
        assert shown.dialogue is not None
        for said, turn, hidden, message in zip(
            turns.itertuples(), true.turns, shown.turns, shown.dialogue.user_turns, strict=True
        ):
            mentions = _entities(turn, hidden, slots)
            intent = intents[openings[said.Index]] if said.Index in openings else INFORM
            if (mentions or intent != INFORM) and len(message.text) <= LONGEST:
                loss = sum(map(ne, said.user, message.text))
                yield _Example(intent, message.text, mentions, loss)


def _entities(
    turn: TurnPrediction, masked: TurnPrediction, slots: dict[str, ServiceSlot]
) -> tuple[Mention, ...]:
    """Return the masked mentions whose values are in the state, in order. One that is ruled out is none."""
    found: list[Mention] = []
    for mention, twin in zip(turn.candidates, masked.candidates, strict=True):
        key = mention.slot
        if key in slots and turn.state.get(key, ANY) != ANY and mention in turn.givers(key):
            held = " ".join(turn.lists.get(key) or [turn.state[key]])
            is_constant = slots[key].is_constant and held != NO
            is_free = all(other.end <= mention.start or mention.end <= other.start for other in found)
            if is_free and (is_constant or f" {mention.value} " in f" {held} "):
                found.append(
                    replace(twin, probability=1.0, value=masked.state[key] if is_constant else twin.value)
                )
    return tuple(sorted(found, key=lambda mention: mention.start))


def _openings(tracked: Tracked, keys: set[str]) -> dict[int, int]:
    """Return the topic of each opening turn, by its row. An answer to a slot's question opens none."""
    language, turns = tracked.language, tracked.turns
    turns = turns[turns.probability >= SURE_TOPIC]
    filled = set(zip(tracked.updates.dialogue, tracked.updates.topic, strict=True))
    answers, found = set(tracked.askings(keys).row), {}
    for pair, own in turns.groupby(["dialogue", "topic"]):
        for turn in own.itertuples() if pair in filled else ():
            if any(language.is_content(token.lower) for token in language.tokenize(turn.user)):
                if turn.turn == 0 or turn.Index not in answers:
                    found[turn.Index] = turn.topic
                break
    return found


def _chosen(examples: list[_Example]) -> list[_Example]:
    """Keep each text once, as it is most often read, and prefer the texts that masking left whole."""
    readings = defaultdict[str, Counter[_Example]](Counter)
    for example in examples:
        readings[_plain(example.text).strip().casefold()][example] += 1
    chosen, counts = [], Counter[tuple[str, str]]()
    for example in sorted((each.most_common(1)[0][0] for each in readings.values()), key=lambda e: e.loss):
        teaches = {(example.intent, slot) for slot in [m.slot for m in example.mentions] or [""]}
        if min(counts[each] for each in teaches) < (MASKED_PER_SLOT if example.loss else PER_SLOT):
            counts.update(teaches)
            chosen.append(example)
    return chosen


def _annotated(examples: list[_Example], names: dict[str, str]) -> dict[str, list[str]]:
    """Return each intent's messages in Rasa's markup."""
    # Rasa makes a synonym of each value that differs from its text, for all entities. So a text has only one.
    meanings = defaultdict[str, set[str]](set)
    for mention in (mention for example in examples for mention in example.mentions):
        meanings[_plain(mention.text).lower()].add(_plain(mention.value))
    found = defaultdict[str, list[str]](list)
    for example in sorted(examples, key=lambda example: (example.intent == INFORM, example.intent)):
        line, done = "", 0
        for mention in example.mentions:
            text, value, entity = _plain(mention.text), _plain(mention.value), names[mention.slot]
            label = f"({entity})"
            if value != text.lower() and not is_shape(value) and len(meanings[text.lower()]) == 1:
                label = json.dumps({"entity": entity, "value": value}, ensure_ascii=False)
            line += f"{_plain(example.text[done : mention.start])}[{text}]{label}"
            done = mention.end
        found[example.intent].append((line + _plain(example.text[done:])).strip())
    return found


def _plain(text: str) -> str:
    return _BREAKS.sub(" ", text.translate(_HARMLESS))


class _Lines(str):
    """Text that is written as a block."""


class _Dumper(yaml.SafeDumper):
    """Quotes all but plain words: Rasa reads YAML 1.2, in which 08 and 1e3 are numbers too."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if isinstance(text, _Lines) else None if text.isidentifier() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)


def _yaml(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=10**6)
