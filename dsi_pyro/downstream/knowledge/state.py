"""The extended state, and the sequences of words in which the network reads and writes it.

The state decoder writes what a turn changes. A turn that needs a document begins with its query::

    <document hotel> <entity Acorn Guest House> <topic> pets allowed <slot hotel-stars> 4

No text can spell a marker, since "<" is a word of its own. A mentioned entity is one word, outside the
vocabulary, so it can only be copied, and a name that training never had is as easy as any.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.downstream.knowledge.entities import Entities, Entity
from dsi_pyro.downstream.knowledge.words import Words, joined, with_identifiers_as_typed, words_of
from dsi_pyro.states.equality import matches
from dsi_pyro.states.predictions import Update

PENDING, AGENT, USER, TOPIC, CLEARED = "<pending>", "<agent>", "<user>", "<topic>", "<cleared>"
MESSAGE_WORDS = 60
"""Of a longer message, the network reads the end."""
VALUE_WORDS = 12
RECENT_ENTITIES = 3
"""The network is shown this many of the latest entities, and the latest of each domain."""


class Query(NamedTuple):
    """What a turn that needs a document adds to the state."""

    domain: str
    entity: str
    topic: tuple[str, ...]


@dataclass(frozen=True)
class Context:
    """All that is known of a dialogue at one user turn.

    Attributes
    ----------
    state : mapping of str to str
        In the order in which the slots were last set.
    mentions : mapping of Entity to str
        In the order of their last mentions: ``user`` or ``agent`` if in this exchange, or else ``earlier``.
    exchange : Exchange
    pending : str
        The user's last message, if it set no slot. "I need a taxi" leaves no other trace of its domain.
    """

    state: Mapping[str, str] = field(default_factory=dict)
    mentions: Mapping[Entity, str] = field(default_factory=dict)
    exchange: Exchange = Exchange("", "")  # noqa: RUF009
    pending: str = ""

    def hearing(self, exchange: Exchange, entities: Entities) -> Context:
        """Return the context of the next user turn, whose state is still to be updated."""
        mentions = dict.fromkeys(self.mentions, "earlier")
        for speaker, text in zip(("agent", "user"), exchange, strict=True):
            for _, _, entity in entities.find(words_of(text)):
                mentions.pop(entity, None)
                mentions[entity] = speaker
        return Context(self.state, mentions, exchange, self.pending)

    def updated(self, update: Update) -> Context:
        """Return the context with an update applied to its state."""
        kept = {slot: value for slot, value in self.state.items() if slot not in update}
        state = kept | {slot: value for slot, value in update.items() if value}
        return replace(self, state=state, pending="" if update else self.exchange.user)

    @property
    def recent(self) -> list[Entity]:
        """The entities that the turn may be about, the latest at the end."""
        every = list(self.mentions)
        shown = {*{entity.domain: entity for entity in every}.values(), *every[-RECENT_ENTITIES:]}
        return [entity for entity in every if entity in shown]

    @property
    def texts(self) -> list[str]:
        """What the decoders may copy from, as it was typed."""
        return [*self.state.values(), self.pending, *self.exchange]

    def words(self) -> list[str]:
        """Return what the encoder reads: the state, the recent entities and the exchange."""
        words = [word for slot, value in self.state.items() for word in _setting(slot, words_of(value))]
        for entity in self.recent:
            words += [marker(self.mentions[entity], entity.domain), marker("entity", entity.name)]
        pending, agent, user = (words_of(text)[-MESSAGE_WORDS:] for text in (self.pending, *self.exchange))
        return [*words, PENDING, *pending, AGENT, *agent, USER, *user]


def marker(kind: str, name: str) -> str:
    """Return the word for a slot, an entity or the like."""
    return f"<{kind} {name}>"


def unmarked(word: str) -> tuple[str, str]:
    """Return a marker's kind and name. An ordinary word has no kind."""
    kind, space, name = word[1:-1].partition(" ")
    return (kind, name) if space and word.startswith("<") else ("", word)


def state_words(context: Context, update: Update, query: Query | None, with_topic: bool) -> list[str]:
    """Return what the state decoder is to write in a context."""
    words: list[str] = []
    if query:
        words += [marker("document", query.domain), *_value_words(query.entity, context.recent)]
        words += [TOPIC, *query.topic] if with_topic else []
    for slot, value in sorted(update.items()):
        words += _setting(slot, [CLEARED] if value is None else _value_words(value, context.recent))
    return words


def parse_state(
    words: Words, forms: Mapping[str, str], sources: Sequence[str] = ()
) -> tuple[Update, Query | None]:
    """Read what the state decoder wrote. `forms`, and the `sources` that it copied from, space a value."""
    parts: dict[tuple[str, str], list[str]] = {}
    part: list[str] = []
    for word in words:
        kind, name = ("topic", "") if word == TOPIC else unmarked(word)
        if kind in ("slot", "document", "topic"):
            part = parts[kind, name] = []
        elif kind in ("", "entity") and word not in (PENDING, AGENT, USER):
            part.append(name)
    update: Update = {}
    query = None
    for (kind, name), part in parts.items():
        if kind == "slot" and part:
            value = with_identifiers_as_typed(joined(part, forms), sources)
            update[name] = None if CLEARED in part else value.lower()
        elif kind == "document":
            query = Query(name, joined(part, forms), tuple(parts.get(("topic", ""), ())))
    return update, query


def _setting(slot: str, value: Words) -> list[str]:
    return [marker("slot", slot), *value[:VALUE_WORDS]]


def _value_words(value: str, recent: Iterable[Entity]) -> list[str]:
    named = [entity for entity in recent if value and matches(value, entity.name)]
    return [marker("entity", named[-1].name)] if named else words_of(value)
