"""The kept slots as a schema of the Schema-Guided Dialogue dataset."""

from __future__ import annotations

import json
import re
from typing import Any

from dsi_pyro.core.files import PathLike, atomic_file
from dsi_pyro.states.schema import Schema
from dsi_pyro.states.services import Service, ServiceSlot, services
from dsi_pyro.text.private import is_shape, shape

DESCRIBED_VALUES, DESCRIBED_SLOTS = 3, 6


def sgd_services(schema: Schema) -> list[dict[str, Any]]:
    """Return a service with one intent for each topic. Its slots have the keys that predictions use."""
    return list(map(_service, services(schema)))


def write_sgd(schema: Schema, path: PathLike) -> None:
    """Write `sgd_services` as JSON."""
    described = sgd_services(schema)
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(described, indent=2) + "\n", encoding="utf-8")


def _service(service: Service) -> dict[str, Any]:
    required = [slot for slot in service.slots if slot.is_required]
    commonest = sorted(service.slots, key=lambda slot: -slot.mentions)[:DESCRIBED_SLOTS]
    needs = f", given {_listing([slot.label for slot in required], 'and')}" if required else ""
    intent = {
        "name": "Request" + "".join(word.capitalize() for word in re.findall(r"[^\W_]+", service.name)),
        "description": f"Handle a request about {service.name}{needs}",
        "is_transactional": False,  # a log doesn't show what the agent's call does
        "required_slots": [slot.key for slot in required],
        "optional_slots": {slot.key: "dontcare" for slot in service.slots if not slot.is_required},
        "result_slots": [slot.key for slot in service.slots],
    }
    details = _listing([slot.label for slot in commonest], "and")
    return {
        "service_name": service.name,
        "description": f"Requests about {service.name}, with details such as {details}",
        "slots": list(map(_slot, service.slots)),
        "intents": [intent],
    }


def _slot(slot: ServiceSlot) -> dict[str, Any]:
    label = re.sub(r"[-_]+", " ", slot.label)
    asked = f". The agent asks: {slot.question}" if slot.question else ""
    return {
        "name": slot.key,
        "description": f"{label[:1].upper()}{label[1:]}{_examples(slot)}{asked}",
        "is_categorical": bool(slot.categories),
        "possible_values": slot.categories,
    }


def _examples(slot: ServiceSlot) -> str:
    """Quote a few values. Names and codes are never needed to explain a slot, however common they are."""
    values = [shape(value) if re.search(r"\d{4}", value) else value for value in slot.values]
    if not values or (slot.names_something and not slot.categories):
        return ""
    if is_shape(values[0]) and "#" in values[0]:
        return f", in the form {values[0]}"
    shown = [value for value in values if not is_shape(value)][:DESCRIBED_VALUES]
    return f", such as {_listing(shown, 'or')}" if shown else ""


def _listing(items: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
