"""What the network learns from: each turn's context, extended state, look-ups and reply."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Exchange
from dsi_pyro.downstream.common.copying import END, PAD, Vocabulary
from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.entities import Entity
from dsi_pyro.downstream.knowledge.knowledge_base import BUCKETS, KnowledgeBase, is_placeholder
from dsi_pyro.downstream.knowledge.network import Batch, Settings
from dsi_pyro.downstream.knowledge.state import Context, marker, state_words, unmarked
from dsi_pyro.downstream.knowledge.words import has_digit
from dsi_pyro.states.predictions import Update
from dsi_pyro.text.private import widely_used

MAX_WORDS = 2_500
STATE_WORDS, REPLY_WORDS = 48, 64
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
                if context.state.get(slot) not in map(str.lower, said):
                    update[slot] = said[0].lower()
        turns.append(LoggedTurn(context, update, document, reply))
        context = context.updated(dict(sorted(update.items())))
    return turns


def rehearsed_turns(turns: Iterable[LoggedTurn], base: KnowledgeBase, seed: int) -> list[LoggedTurn]:
    """Ask each of the FAQ's own questions once, so that a document is learned though no log has it.

    It is asked at a logged turn that is about its entity or its domain, or else after the entity's bare name.
    """
    places: defaultdict[Entity | str, list[Context]] = defaultdict(list)
    for turn in turns:
        context = turn.context
        if context.mentions and (latest := list(context.mentions)[-1]) and context.mentions[latest] != "user":
            places[latest].append(context)
        places[list(context.state or [""])[-1].partition("-")[0].lower()].append(context)
    rng, rehearsed = random.Random(seed), []
    for document in base.index.documents:
        entity = base.index.entity_of(document)
        bare = Context(exchange=Exchange(entity.name if entity else "", ""))
        place = rng.choice(places[entity or document.domain] or [bare])
        mentions = {other: speaker for other, speaker in place.mentions.items() if speaker != "user"}
        asked = place.exchange._replace(user=document.question)
        context = replace(place, mentions=mentions).hearing(asked, base.entities)
        rehearsed.append(LoggedTurn(context, {}, document, document.answer))
    return rehearsed


def example_of(turn: LoggedTurn, base: KnowledgeBase, settings: Settings) -> Example:
    """Put a turn into words. The look-ups are those of its true state."""
    query = base.index.query_for(turn.document) if turn.document else None
    after = turn.context.updated(dict(sorted(turn.update.items())))
    return Example(
        turn.context.words(),
        state_words(turn.context, turn.update, query, with_topic=settings.decoders == 1)[:STATE_WORDS],
        list(query.topic) if query and settings.decoders == 2 else None,
        base.results(after, turn.document if settings.read_document else None),
        base.delexicalized(turn.reply, after, query is not None)[:REPLY_WORDS] if turn.reply else None,
    )


def vocabulary_of(dialogues: Sequence[Sequence[Example]], documents: Sequence[Example]) -> Vocabulary:
    """List the markers and placeholders, the topics' words, and the commonest words that aren't private."""
    said = [[word for example in own for part in example for word in part or ()] for own in dialogues]
    counts = Counter(chain.from_iterable(said))
    public = Counter(word for example in documents for word in chain(example.state, example.topic or ()))
    allowed = widely_used(said) | public.keys()
    counts.update({word: 3 * count for word, count in public.items()})
    special = [word for word in counts if len(word) > 1 and word[0] in "<["]
    common = [
        word
        for word, _ in counts.most_common()
        if word in allowed and (len(word) == 1 or word[0] not in "<[") and not identifier_spans(word)
    ]
    special = [word for word in special if unmarked(word)[0] != "entity"]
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
    yield vocabulary.encode(example.context, extension)
    yield [*vocabulary.encode(example.state, extension), END]
    yield [] if example.topic is None else [*vocabulary.encode(example.topic, extension), END]
    yield vocabulary.encode(example.results, extension)
    yield [] if reply is None else [*vocabulary.encode(reply, extension), END]
