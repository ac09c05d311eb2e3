"""Gold or induced states, put in the terms of a schema."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange, GoldState, Turn
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.report import listing
from dsi_pyro.downstream.schema_guided.schema import (
    DONTCARE,
    NO_INTENT,
    Service,
    Services,
    Slot,
    listed_services,
    services_of,
)
from dsi_pyro.states.equality import matches

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

Owners = Mapping[str, Mapping[str, Slot]]
"""For a label's key, the slot that it means in each service that has one."""

_ADVICE = (
    "Give their schema with --schema, or score induced slots with --name-on. SGD needs convert-sgd first"
)

_log = logging.getLogger("dsi_pyro")


class TurnLabels(NamedTuple):
    """What is known of a user turn. Slots go by their keys in the schema.

    Attributes
    ----------
    state : mapping of str to tuple of str
        Each slot's spellings.
    updated : tuple of str
        The slots whose values are new.
    service : str or None
        The service that the user is now talking about. None until there is one.
    concerned : tuple of str
        The services that the turn is scored on: those of its ``intents``, or else `service` and any other
        whose slots it sets.
    intents : mapping of str to str, or None
    requests : tuple of str, or None
    confirmed : tuple of str
        The slots whose values the system has just asked the user to confirm, by its ``acts``.
    """

    state: GoldState
    updated: tuple[str, ...]
    service: str | None
    concerned: tuple[str, ...]
    intents: Mapping[str, str] | None
    requests: tuple[str, ...] | None
    confirmed: tuple[str, ...]


class Labelled(NamedTuple):
    """A dialogue's services and exchanges, and each user turn's labels if it has a state."""

    services: Services
    exchanges: list[Exchange]
    turns: list[TurnLabels | None]


def labelled(dialogue: Dialogue, schema: Services) -> Labelled:
    """Read a dialogue's labels. A state's key is ``Service-slot``, or a slot's name alone.

    Raises
    ------
    DSIError
        If the schema lacks one of the dialogue's services, intents or slots.
    """
    services = services_of(dialogue, schema)
    known = {fold(service.name) for service in services}
    if unknown := [name for name in listed_services(dialogue) if fold(name) not in known]:
        raise DSIError(f"dialogue {dialogue.id!r:.80} lists services not in the schema: {listing(unknown)}")
    return Labelled(services, dialogue.exchanges(), list(_turn_labels(dialogue, services)))


def choice_of(slot: Slot, spellings: tuple[str, ...]) -> str | None:
    """Return the value of a categorical slot that these spellings mean, if it has one."""
    exact = (value for value in slot.values if value in spellings)
    return next(chain(exact, (value for value in slot.values if matches(value, spellings))), None)


def require_learnable(dialogue: Dialogue, labels: Labelled) -> None:
    """Refuse labels that the schema rules out."""
    slots = {slot.key: slot for service in labels.services for slot in service.slots}
    for number, turn in enumerate(labels.turns):
        for key in turn.updated if turn else ():
            if turn and (fault := _fault(slots[key], turn.state[key])):
                raise DSIError(f"{_place(dialogue, number)} sets {key!r:.80}, but {fault}")


def with_induced_states(fit: Fit, dialogues: Corpus, schema: Services) -> Corpus:
    """Return the dialogues with no label but a fit's states, less any value that the schema rules out."""
    owners, found = _owners(schema), set[str]()

    def allowed(key: str, value: str) -> bool:
        return key in owners and not any(_fault(slot, (value,)) for slot in owners[key].values())

    def induced() -> Iterator[Dialogue]:
        for dialogue, prediction in zip(dialogues, fit.stream(dialogues), strict=True):
            turns, typed = [], dict[str, tuple[str, ...]]()
            for exchange, guess in zip(dialogue.exchanges(), prediction.turns, strict=True):
                # A state has standard spellings, and a span must be found as it was typed.
                for key in guess.update.keys() & guess.state.keys():
                    typed[key] = tuple(m.text for m in guess.givers(key) if m.value == guess.state[key])
                found.update(guess.state)
                state = {k: (v, *typed.get(k, ())) for k, v in guess.state.items() if allowed(k, v)}
                turns += [Turn("system", exchange.system), Turn("user", exchange.user, state)]
            yield replace(dialogue, turns=tuple(turns), metadata={})

    corpus = Corpus(induced())
    if lacking := sorted(found - owners.keys()):
        _log.warning(
            "The schema lacks these slots of the fit, so they are not learned: %s. "
            "If a review has renamed them, write the schema again.",
            listing(lacking),
        )
    return corpus


def _fault(slot: Slot, spellings: tuple[str, ...]) -> str | None:
    if not slot.informable:
        return "the schema lists that slot only among an intent's result_slots"
    if slot.values and DONTCARE not in spellings and choice_of(slot, spellings) is None:
        return f"{spellings[0]!r:.60} is not among its possible_values: {listing(slot.values)}"
    return None


def _owners(services: Services) -> Owners:
    owners = defaultdict[str, dict[str, Slot]](dict)
    for service in services:
        for slot in service.slots:
            owners[slot.name][service.name] = slot
    return owners | {slot.key: {service.name: slot} for service in services for slot in service.slots}


def _turn_labels(dialogue: Dialogue, services: Services) -> Iterator[TurnLabels | None]:
    owners = _owners(services)
    keys = {key for turn in dialogue.user_turns for key in turn.state or ()}
    overall = Counter(service for key in keys for service in owners.get(key, ()))
    given: GoldState = {}  # the last state, under the labels' own keys
    state: dict[str, tuple[str, ...]] = {}
    service: str | None = None
    for number, (turn, acts) in enumerate(_with_acts_before(dialogue)):
        if turn.state is None:
            yield None
            continue
        if unknown := [key for key in turn.state if key not in owners]:
            raise DSIError(
                f"{_place(dialogue, number)} has slots not in the schema: {listing(unknown)}. {_ADVICE}"
            )
        intents = _intents(turn, services, _place(dialogue, number))
        new = [key for key, said in turn.state.items() if set(said).isdisjoint(given.get(key, ()))]
        if intents:
            service = next((name for name in list(intents)[::-1] if name != service), service)
        elif votes := Counter(name for key in new for name in owners[key]):
            service = max((n, name == service, overall[name], name) for name, n in votes.items())[-1]
        # A name that several services share means the slot of the present one, if that has it.
        homes = {key: service if service in owners[key] else next(iter(owners[key])) for key in turn.state}
        updated = {owners[key][str(homes[key])].key: turn.state[key] for key in new}
        kept = {
            slot.key: said if not set(said).isdisjoint(state[slot.key]) else state[slot.key]
            for key, said in turn.state.items()
            for slot in owners[key].values()
            if slot.key in state
        }
        given, state = turn.state, kept | updated
        concerned = intents or dict.fromkeys(filter(None, [service, *(homes[key] for key in new)]))
        requests = turn.requests and tuple(
            slot.key for key in turn.requests for slot in owners.get(key, {}).values()
        )
        confirmed = tuple(act.replace("-confirm-", "-", 1) for act in acts if "-confirm-" in act)
        yield TurnLabels(state, tuple(updated), service, tuple(concerned), intents, requests, confirmed)


def _with_acts_before(dialogue: Dialogue) -> Iterator[tuple[Turn, list[str]]]:
    """Yield each user turn, with the system's acts since the last one."""
    for turn, replies in zip(dialogue.user_turns, [[], *dialogue.reply_turns()], strict=False):
        yield turn, [act for reply in replies for act in reply.acts or ()]


def _intents(turn: Turn, services: Services, place: str) -> Mapping[str, str] | None:
    if (intents := turn.metadata.get("intents")) is None:
        return None
    if not isinstance(intents, Mapping):
        raise DSIError(f'{place}: "intents" must map each service to its intent, not {intents!r:.60}')
    by_name: dict[str, Service] = {service.name: service for service in services}
    for name, intent in intents.items():
        if name not in by_name or intent not in (NO_INTENT, *(each.name for each in by_name[name].intents)):
            raise DSIError(f"{place} has the intent {intent!r:.60} of {name!r:.60}, which the schema lacks")
    return intents or None


def _place(dialogue: Dialogue, number: int) -> str:
    return f"dialogue {dialogue.id!r:.80}, user turn {number + 1},"
