"""What the network learns from: each turn's context, extended state, look-ups and reply."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.downstream.common.copying import END, PAD, Vocabulary
from dsi_pyro.downstream.common.pieces import masked
from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.entities import Entity
from dsi_pyro.downstream.knowledge.knowledge_base import BUCKETS, KnowledgeBase, is_placeholder
from dsi_pyro.downstream.knowledge.network import Batch, KnowledgeSettings
from dsi_pyro.downstream.knowledge.state import Context, marker, state_words, unmarked
from dsi_pyro.downstream.knowledge.words import has_digit, words_of
from dsi_pyro.states.predictions import Update
from dsi_pyro.text.private import MIN_DIALOGUES, widely_used

MAX_WORDS = 2_500
STATE_WORDS, REPLY_WORDS = 48, 64
REHEARSED_SHARE, OPENING_SHARE = 0.05, 0.25
"""A short FAQ is rehearsed up to the first share of the logs' turns. The second share opens a dialogue."""
VALUE = "[value]"
"""Stands for a number or a rare word that neither the dialogue nor a look-up gave, such as a reference."""


class LoggedTurn(NamedTuple):
    """A user turn, with what the logs say followed it."""

    context: Context
    update: Update
    document: Document | None
    reply: str


class Example(NamedTuple):
    """The words of one row of a `Batch`."""

    context: list[str]
    state: list[str]
    topic: list[str] | None
    results: list[str]
    reply: list[str] | None


def slot_values(corpus: Corpus) -> dict[str, Counter[str]]:
    """Count the dialogues in which each slot takes each value."""
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for dialogue in corpus:
        states = (turn.state or {} for turn in dialogue.user_turns)
        for slot, value in sorted({(slot, said[0]) for state in states for slot, said in state.items()}):
            values[slot][value.lower()] += 1
    return dict(sorted(values.items()))


def logged_turns(
    dialogue: Dialogue, labels: Sequence[Document | None], base: KnowledgeBase
) -> list[LoggedTurn]:
    """Follow a dialogue by its own states. A turn with none keeps the last."""
    turns, context = [], Context()
    for turn, exchange, reply, document in zip(
        dialogue.user_turns, dialogue.exchanges(), dialogue.replies(), labels, strict=True
    ):
        context, update = context.hearing(exchange, base.entities), Update()
        if turn.state is not None:
            update = {slot: None for slot in context.state if slot not in turn.state}
            for slot, said in turn.state.items():
                if context.state.get(slot) not in [spelling.lower() for spelling in said]:
                    update[slot] = said[0].lower()
        turns.append(LoggedTurn(context, update, document, reply))
        context = context.updated(dict(sorted(update.items())))
    return turns


def rehearsed_turns(turns: Sequence[LoggedTurn], base: KnowledgeBase, seed: int) -> list[LoggedTurn]:
    """Ask the FAQ's own questions, so that a document is learned though no log has it.

    Each is asked at a logged turn that is about its entity or its domain, or else as a dialogue's opening.
    """
    places: defaultdict[Entity | str, list[Context]] = defaultdict(list)
    for context in (turn.context for turn in turns):
        if context.mentions and "user" not in context.mentions.values():
            places[list(context.mentions)[-1]].append(context)
        places[list(context.state or [""])[-1].partition("-")[0].lower()].append(context)
    documents, rng, rehearsed = base.index.documents, random.Random(seed), []
    for document in [*documents] * max(1, round(REHEARSED_SHARE * len(turns) / len(documents))):
        entity, question = base.index.entity_of(document), document.question
        own = places[entity or document.domain]
        place = rng.choice(own) if own and rng.random() > OPENING_SHARE else Context()
        if not place.mentions and entity and not any(base.entities.find(words_of(question))):
            question = rng.choice([f"{entity.name}: {question}", f"{question.rstrip('?')} {entity.name}?"])
        mentions = {other: speaker for other, speaker in place.mentions.items() if speaker != "user"}
        asked = place.exchange._replace(user=question)
        context = replace(place, mentions=mentions).hearing(asked, base.entities)
        rehearsed.append(LoggedTurn(context, {}, document, document.answer))
    return rehearsed


def example_of(turn: LoggedTurn, base: KnowledgeBase, settings: KnowledgeSettings) -> Example:
    """Put a turn into words. The look-ups are those of its true state."""
    query = base.index.query_for(turn.document) if turn.document else None
    after = turn.context.updated(dict(sorted(turn.update.items())))
    reply = base.delexicalized(turn.reply, after, query is not None)[:REPLY_WORDS]
    results = base.results(after, turn.document if settings.read_document else None)
    context = turn.context.words()
    if (shown := masked(turn.reply)) != turn.reply:  # an identifier may be copied, but is never learned
        private = set(words_of(turn.reply)).difference(words_of(shown), context, results)
        reply = [VALUE if word in private else word for word in reply]
    return Example(
        context,
        state_words(turn.context, turn.update, query, with_topic=settings.decoders == 1)[:STATE_WORDS],
        list(query.topic) if query and settings.decoders == 2 else None,
        results,
        reply or None,
    )


def public_words(corpus: Corpus) -> frozenset[str]:
    """Return the words that enough dialogues have outside identifiers, in their messages or their states."""

    def public(dialogue: Dialogue) -> set[str]:
        messages = [turn.text for turn in dialogue.turns]
        values = {said[0] for turn in dialogue.user_turns for said in (turn.state or {}).values()}
        shown, held = (set(words_of(" ".join(map(masked, texts)))) for texts in (messages, values))
        # A value may be a part of an identifier, such as a card's last digits, which only its message shows.
        return shown | held.difference(words_of(" ".join(messages)))

    return widely_used(map(public, corpus))


def vocabulary_of(examples: Iterable[Example], public: Collection[str], base: KnowledgeBase) -> Vocabulary:
    """List the markers and placeholders, and the commonest of the public words and the topics' words."""
    counts = Counter(word for example in examples for part in example for word in part or ())
    topics = Counter(chain.from_iterable(base.index.topics.values()))
    counts.update({word: MIN_DIALOGUES * count for word, count in topics.items()})
    special = [w for w in counts if len(w) > 1 and w[0] in "<[" and unmarked(w)[0] != "entity"]
    common = [word for word, _ in counts.most_common() if word in public or word in topics]
    return Vocabulary([VALUE, *(marker("rows", bucket) for bucket in BUCKETS), *special, *common[:MAX_WORDS]])


class Rows:
    """Examples as numbers, from which batches are cut."""

    def __init__(self, examples: Iterable[Example], vocabulary: Vocabulary) -> None:
        listed = set(vocabulary.words)
        parts = list(zip(*(_numbered(example, vocabulary, listed) for example in examples), strict=True))
        self.lengths = [torch.tensor(list(map(len, part))) for part in parts]
        self.starts = [lengths.cumsum(0) - lengths for lengths in self.lengths]
        self.words = [torch.tensor([*chain.from_iterable(part), PAD], dtype=torch.int32) for part in parts]

    def __len__(self) -> int:
        return len(self.lengths[0])

    def batch(self, rows: Tensor) -> Batch:
        """Return the examples with these indices."""
        parts = []
        for words, starts, lengths in zip(self.words, self.starts, self.lengths, strict=True):
            steps = torch.arange(max(1, int(lengths[rows].max())))
            parts.append(
                words[torch.where(steps < lengths[rows, None], starts[rows, None] + steps, -1)].long()
            )
        return Batch(*parts)


def _numbered(example: Example, vocabulary: Vocabulary, listed: set[str]) -> Iterator[list[int]]:
    extension = vocabulary.extension([*example.context, *example.results])
    given = {*example.context, *example.state, *example.results}
    reply = example.reply and [
        word if word in given or is_placeholder(word) or (word in listed and not has_digit(word)) else VALUE
        for word in example.reply
    ]
    if reply:  # a number may be written in several parts
        reply = [
            word for word, before in zip(reply, ["", *reply], strict=False) if not word == before == VALUE
        ]
    copyable = vocabulary.extension(example.context)  # the state is written before the look-ups
    yield vocabulary.encode(example.context, copyable)
    yield [*vocabulary.encode(example.state, copyable), END]
    yield [] if example.topic is None else [*vocabulary.encode(example.topic, copyable), END]
    yield vocabulary.encode(example.results, extension)
    yield [] if reply is None else [*vocabulary.encode(reply, extension), END]
