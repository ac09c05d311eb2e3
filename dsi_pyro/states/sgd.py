"""The kept slots as a schema of the Schema-Guided Dialogue dataset."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.states.added import added_slots
from dsi_pyro.states.schema import Decision, Schema
from dsi_pyro.states.services import Service, ServiceSlot, services, topic_names
from dsi_pyro.text.private import is_shape, shape

DESCRIBED_VALUES, DESCRIBED_SLOTS = 3, 6


def sgd_services(schema: Schema) -> list[dict[str, Any]]:
    """Return a service with one intent for each topic. Its slots have the keys that predictions use."""
    found = services(schema)
    held = {slot for service in found for slot in added_slots(schema, service.topic)}
    found += [  # a topic whose fitted slots are all dropped is still needed for its added ones
        Service(topic, name, [], False)
        for topic, name in enumerate(topic_names(schema))
        if added_slots(schema, topic).keys() - held
    ]
    return [_service(service, added_slots(schema, service.topic).values()) for service in found]


def write_sgd(schema: Schema, path: PathLike) -> None:
    """Write `sgd_services` as JSON."""
    described = sgd_services(schema)
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(described, indent=2) + "\n", encoding="utf-8")


def slot_description(label: str, values: list[str], question: str) -> str:
    """Describe a slot by its label, its commonest values and the agent's question, which may be empty."""
    label = re.sub(r"[-_]+", " ", label)
    asked = f". The agent asks: {question}" if question else ""
    return f"{label[:1].upper()}{label[1:]}{_examples(values)}{asked}"


def intent_description(topic: str, required: list[str]) -> str:
    """Describe a topic's one intent, given the labels of the slots that it needs."""
    return f"Handle a request about {topic}" + (f", given {_listing(required, 'and')}" if required else "")


def _service(service: Service, added: Iterable[Decision]) -> dict[str, Any]:
    slots = {slot.key: _slot(slot.key, _description(slot), slot.categories) for slot in service.slots}
    for each in added:
        slots.setdefault(str(each.name), _slot(str(each.name), str(each.description), list(each.choices)))
    required = [slot for slot in service.slots if slot.is_required]
    commonest = sorted(service.slots, key=lambda slot: -slot.mentions)[:DESCRIBED_SLOTS]
    intent = {
        "name": "Request" + "".join(word.capitalize() for word in re.findall(r"[^\W_]+", service.name)),
        "description": intent_description(service.name, [slot.label for slot in required]),
        "is_transactional": service.is_transactional,
        "required_slots": [slot.key for slot in required],
        "optional_slots": {key: "dontcare" for key in slots if all(slot.key != key for slot in required)},
        "result_slots": list(slots),
    }
    details = _listing([slot.label for slot in commonest] or list(slots), "and")
    return {
        "service_name": service.name,
        "description": f"Requests about {service.name}, with details such as {details}",
        "slots": list(slots.values()),
        "intents": [intent],
    }


def _slot(name: str, description: str, values: list[str]) -> dict[str, Any]:
    return {
        "name": name,
        "description": description,
        "is_categorical": bool(values),
        "possible_values": values,
    }


def _description(slot: ServiceSlot) -> str:
    """Quote no names. They are never needed to explain a slot, however common they are."""
    values = [] if slot.names_something and not slot.categories else list(slot.values)
    return slot.description or slot_description(slot.label, values, slot.question)


def _examples(values: list[str]) -> str:
    """Quote a few values, or the shape of a code."""
    values = [shape(value) if re.search(r"\d{4}", value) else value for value in values]
    if values and is_shape(values[0]) and "#" in values[0]:
        return f", in the form {values[0]}"
    shown = [value for value in values if not is_shape(value)][:DESCRIBED_VALUES]
    return f", such as {_listing(shown, 'or')}" if shown else ""


def _listing(items: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
