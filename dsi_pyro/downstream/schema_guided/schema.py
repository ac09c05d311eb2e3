"""Services with described slots and intents, read from the format of the Schema-Guided Dialogue dataset."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, real_path
from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing

DONTCARE, NO_INTENT = "dontcare", "NONE"


class Slot(NamedTuple):
    """A slot of a service.

    Attributes
    ----------
    key : str
        ``Service-name``, its key in states.
    name, description : str
    values : tuple of str
        The choices of a categorical slot. A free slot has none, and takes its value from the dialogue.
    informable : bool
        False for a slot that intents only return, such as a price. It can be requested, but not set.
    """

    key: str
    name: str
    description: str
    values: tuple[str, ...]
    informable: bool


class Intent(NamedTuple):
    """Something that a user can want of a service."""

    service: str
    name: str
    description: str


@dataclass(frozen=True)
class Service:
    """A service of a schema.

    Attributes
    ----------
    name, description : str
    slots : tuple of Slot
    intents : tuple of Intent
        A service that lists none has one named ``NONE``, with the service's own description.
    """

    name: str
    description: str
    slots: tuple[Slot, ...]
    intents: tuple[Intent, ...]

    def to_json(self) -> dict[str, Any]:
        """Return what `read_schema` needs to make this service again."""
        results = [slot.name for slot in self.slots if not slot.informable]
        return {
            "service_name": self.name,
            "description": self.description,
            "slots": [
                {"name": slot.name, "description": slot.description, "possible_values": list(slot.values)}
                for slot in self.slots
            ],
            "intents": [
                {"name": intent.name, "description": intent.description, "result_slots": results}
                for intent in self.intents
            ],
        }


Services = tuple[Service, ...]
SchemaLike = PathLike | Sequence[Service | Mapping[str, Any]]


def read_schema(source: SchemaLike) -> Services:
    """Read and check a schema in SGD's format, such as ``dsi-pyro slots --out schema.json`` writes.

    Parameters
    ----------
    source : path-like, or sequence of mapping or Service
        A JSON file, or its list of services.

    Raises
    ------
    DSIError
        With the service and the slot or intent, if a name or description is missing, a name is repeated, or
        a categorical slot has no values.
    """
    place, records = (str(source), _load(source)) if isinstance(source, str | os.PathLike) else ("", source)
    place = place or "the schema"
    records = records.get("services", [records]) if isinstance(records, Mapping) else records
    if not isinstance(records, list | tuple) or not records:
        raise DSIError(f"{place} must hold a list of services, and at least one")
    services = tuple(
        record if isinstance(record, Service) else _service(record, f"{place}, service", number)
        for number, record in enumerate(records, 1)
    )
    _require_distinct((service.name for service in services), f"{place} has two services")
    _require_distinct((slot.key for service in services for slot in service.slots), f"{place} has two slots")
    return services


def listed_services(dialogue: Dialogue) -> list[str]:
    """Return the names in a dialogue's ``services``: a list or, from a table, text with commas."""
    listed = next((value for key, value in dialogue.metadata.items() if fold(key) == "services"), None) or []
    names = listed if isinstance(listed, list | tuple) else re.split("[,;|]", str(listed))
    return list(filter(None, (str(name).strip(" \t[]'\"") for name in names)))


def services_of(dialogue: Dialogue, schema: Services) -> Services:
    """Return the services that a dialogue lists, or all if it lists none."""
    listed = set(map(fold, listed_services(dialogue)))
    return tuple(service for service in schema if not listed or fold(service.name) in listed)


def _load(path: PathLike) -> Any:
    try:
        return json.loads(real_path(path).read_bytes())  # from bytes, it takes UTF-16 and a byte order mark
    except OSError as error:
        raise DSIError(f"cannot read the schema {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DSIError(f"the schema {path} is not JSON in UTF-8: {error}") from error
    except json.JSONDecodeError as error:
        raise DSIError(
            f"the schema {path} is not JSON ({error}). A reviewed fit's is written by: "
            "dsi-pyro slots RUN --out schema.json"
        ) from error


def _service(record: Any, kind: str, number: int) -> Service:
    name, place = _named(record, "service_name", kind, number)
    intents, taken, returned = [], set[str](), set[str]()
    for at, each in enumerate(_list(record, "intents", place), 1):
        intent, where = _named(each, "name", f"{place}, intent", at)
        intents.append(Intent(name, intent, _text(each, "description", where)))
        taken.update(map(str, _list(each, "required_slots", where) + _list(each, "optional_slots", where)))
        returned.update(map(str, _list(each, "result_slots", where)))
    slots = []
    for at, each in enumerate(_list(record, "slots", place), 1):
        slot, where = _named(each, "name", f"{place}, slot", at)
        described = slot, _text(each, "description", where), _choices(each, where)
        slots.append(Slot(f"{name}-{slot}", *described, slot in taken or slot not in returned))
    if not slots:
        raise DSIError(f'{place} has no "slots"')
    if unknown := sorted((taken | returned) - {slot.name for slot in slots}):
        raise DSIError(f"{place} has an intent that lists {listing(unknown)}, but no such slot")
    _require_distinct((intent.name for intent in intents), f"{place} has two intents")
    if intents:
        return Service(name, str(record.get("description") or ""), tuple(slots), tuple(intents))
    description = _text(record, "description", place)
    return Service(name, description, tuple(slots), (Intent(name, NO_INTENT, description),))


def _choices(record: Mapping[str, Any], place: str) -> tuple[str, ...]:
    """Return a categorical slot's values. SGD also lists examples for some free slots."""
    values = _list(record, "possible_values", place)
    categorical = record.get("is_categorical", bool(values))
    if not isinstance(categorical, bool):
        raise DSIError(f'{place}: "is_categorical" must be true or false, not {categorical!r:.60}')
    if not categorical:
        return ()
    if not values or not all(isinstance(value, str | int | float) and str(value).strip() for value in values):
        raise DSIError(f'{place} is categorical, and needs "possible_values" that are text or numbers')
    return tuple(dict.fromkeys(str(value).strip() for value in values))


def _named(record: Any, key: str, kind: str, number: int) -> tuple[str, str]:
    """Return a record's name, and its place for errors."""
    if not isinstance(record, Mapping):
        raise DSIError(f"{kind} {number} must be an object, not {record!r:.60}")
    name = _text(record, key, f"{kind} {number}")
    return name, f"{kind} {name!r:.60}"


def _text(record: Mapping[str, Any], key: str, place: str) -> str:
    if not isinstance(text := record.get(key), str) or not text.strip():
        raise DSIError(f'{place} needs a "{key}" that is text')
    return text.strip()


def _list(record: Mapping[str, Any], key: str, place: str) -> list[Any]:
    items = record.get(key) or []
    if not isinstance(items, list | tuple) and not (key == "optional_slots" and isinstance(items, Mapping)):
        raise DSIError(f'{place}: "{key}" must be a list, not {items!r:.60}')
    return list(items)


def _require_distinct(names: Iterable[str], complaint: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DSIError(f"{complaint} called {name!r:.80}")
