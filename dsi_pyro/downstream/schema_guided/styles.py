"""The same schema, described in other ways."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any
from zlib import crc32

from dsi_pyro.core.errors import DSIError
from dsi_pyro.downstream.intents.data import words_of
from dsi_pyro.downstream.schema_guided.schema import Intent, SchemaLike, Service, Services, Slot, read_schema

STYLES = ("identifier", "name", "name question", "original", "question")


def restyled(schema: SchemaLike, style: str) -> Services:
    """Return a schema with every slot and intent described in one style. Their keys stay as they are.

    Parameters
    ----------
    schema : path-like or sequence
        As for `read_schema`.
    style : {"identifier", "name", "name question", "original", "question"}
        A number that means nothing, the name's words, an English question about those, the description, or
        a question about that.
    """
    if style not in STYLES:
        raise DSIError(f"unknown style {style!r}: choose one of {', '.join(STYLES)}")

    def describe(service: Service, part: Slot | Intent) -> str:
        is_slot = isinstance(part, Slot)
        if style == "identifier":  # from the key, so that a slot has one number in every schema
            number = crc32(ascii([service.name, part.name]).encode()) % 10**6
            return f"{'slot' if is_slot else 'intent'} {number}"
        text = words_of(part.name) if style.startswith("name") else part.description
        if not style.endswith("question"):
            return text
        return f"{'What is the value of' if is_slot else 'Does the user want to'} {text.rstrip('.?')}?"

    return _described(read_schema(schema), describe)


def paraphrased(schema: SchemaLike, paraphrases: Iterable[Mapping[str, Any]]) -> Services:
    """Return a schema with the descriptions of one variant of SGD-X.

    Parameters
    ----------
    schema : path-like or sequence
    paraphrases : iterable of mapping
        For each ``service``, its ``slots`` and ``intents``, which map a name to ``{"description": ...}``.
    """
    by_service = {record["service"]: record for record in paraphrases}

    def describe(service: Service, part: Slot | Intent) -> str:
        try:
            kind = "slots" if isinstance(part, Slot) else "intents"
            return by_service[service.name][kind][part.name]["description"]
        except KeyError:
            raise DSIError(f"there is no paraphrase of {part.name!r} in {service.name!r}") from None

    return _described(read_schema(schema), describe)


def _described(schema: Services, describe: Callable[[Service, Slot | Intent], str]) -> Services:
    return tuple(
        replace(
            service,
            slots=tuple(slot._replace(description=describe(service, slot)) for slot in service.slots),
            intents=tuple(each._replace(description=describe(service, each)) for each in service.intents),
        )
        for service in schema
    )
