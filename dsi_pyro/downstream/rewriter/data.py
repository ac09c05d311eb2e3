"""A user turn in its context, the pairs to learn from, and their tensors."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn
from dsi_pyro.corpus.options import fold
from dsi_pyro.downstream.acts.data import StateSource, with_states
from dsi_pyro.downstream.common.copying import END, START, Vocabulary
from dsi_pyro.downstream.common.metadata import text_under
from dsi_pyro.downstream.common.pieces import masked
from dsi_pyro.downstream.common.sequences import padded
from dsi_pyro.downstream.rewriter.placeholders import (
    Value,
    Word,
    identifiers_in,
    is_mark,
    is_placeholder,
    labelled_values,
    mentions,
    number_values,
    text_of,
    with_identifiers,
    with_placeholders,
    words_of,
)
from dsi_pyro.text.private import widely_used

REWRITE = "rewrite"
VARIANTS = ("ellipsis", "coreference")
"""The keys of further incomplete versions of a turn, which have the same rewrite."""
PREFIXES = ("domain", "intent")
MAX_WORDS = 60
"""A longer turn is left as it is, and a longer message of the history is cut."""
MAX_VOCABULARY = 5_000
PRONOUNS = ("it", "that", "there", "them")
ARTICLES, PREPOSITIONS = ("a", "an", "the"), ("about", "at", "by", "for", "from", "in", "of", "on", "to")
WORD, CAPITALISED, NUMBER, PLACEHOLDER = FORMS = range(4)


@dataclass(frozen=True)
class Query:
    """A user turn, with all that was known when it was typed.

    Attributes
    ----------
    history : sequence of Turn
        The messages just before it.
    turn : Turn
    values : mapping of tuple of str to str
        The slot of each value that the states and the agent's spans have had so far.
    """

    history: Sequence[Turn]
    turn: Turn
    values: Mapping[Value, str]

    def saying(self, text: str) -> Query:
        """Return the query with other words in its turn."""
        return replace(self, turn=replace(self.turn, text=text))


class Source:
    """A query as the network reads it: each message's prefix and words, with placeholders for the values.

    An identifier is always a placeholder, so it is copied whole or not at all. `labels` are the keys that
    join a prefix.
    """

    def __init__(self, query: Query, labels: Sequence[str] = PREFIXES) -> None:
        texts = [turn.text for turn in (*query.history, query.turn)]
        self.placeholders = number_values(list(map(words_of, texts)), with_identifiers(query.values, texts))
        self.earlier = [[*_prefix(turn, labels), *self.read(turn.text)[:MAX_WORDS]] for turn in query.history]
        self.prefix, self.turn = _prefix(query.turn, labels), self.read(query.turn.text)
        self.history = [word for message in self.earlier for word in message]
        self.keys = [word.key for word in (*self.history, *self.prefix, *self.turn)]

    def numbers(self, vocabulary: Vocabulary) -> list[int]:
        """Return the words in the extended vocabulary. `START` and `END` enclose the turn, as a rewrite."""
        numbers = vocabulary.encode(self.keys, vocabulary.extension(self.keys))
        before = len(self.keys) - len(self.turn)
        return [*numbers[:before], START, *numbers[before:], END]

    def read(self, text: str) -> list[Word]:
        """Return a text's words, with this query's placeholders."""
        return with_placeholders(words_of(text), self.placeholders)

    def removed_in(self, rewrite: Iterable[str]) -> set[str]:
        """Return the turn's words and placeholders that a rewrite has fewer of. Marks don't count."""
        lost = Counter(word.key for word in self.turn) - Counter(rewrite)
        return {key for key in lost if not is_mark(key)}

    def features(self) -> list[tuple[int, int, int]]:
        """Describe each of `numbers`: how many messages ago it was, its form, and whether it recurs.

        A word of the history recurs if the turn has it, and a word of the turn if the history has it.
        """
        in_turn, in_history = {word.key for word in self.turn}, {word.key for word in self.history}
        edge = Word("<edge>", "")
        messages = [*self.earlier, [*self.prefix, edge, *self.turn, edge]]
        return [
            (len(messages) - i, _form(word), word.key in (in_turn if i < len(messages) else in_history))
            for i, message in enumerate(messages, 1)
            for word in message
        ]


class RewritePair(NamedTuple):
    """A query and its rewrite."""

    query: Query
    rewrite: str


def with_values(corpus: Corpus, states: StateSource, cache: bool = True) -> Corpus:
    """Return the corpus with only the states and spans that placeholders are to come from."""
    if states is None:
        return Corpus(
            replace(d, turns=tuple(replace(turn, state=None, spans=None) for turn in d.turns)) for d in corpus
        )
    return corpus if states == "gold" or not corpus else with_states(corpus, states, cache)


def queries(dialogue: Dialogue, history: int) -> Iterator[Query]:
    """Yield a query for each user turn. None holds anything of a later turn."""
    values: dict[Value, str] = {}
    turns = _labelled_turns(dialogue)
    for i, turn in enumerate(turns):
        values = values | labelled_values(turn)
        if turn.speaker == "user":
            yield Query(turns[max(0, i - history) : i], turn, values)


def has_rewrites(dialogue: Dialogue) -> bool:
    """Tell whether any user turn has a rewrite."""
    return any(text_under(REWRITE, turn, dialogue) for turn in dialogue.user_turns)


def labelled_pairs(dialogue: Dialogue, history: int) -> Iterator[RewritePair]:
    """Pair each rewrite with its turn, with that turn's variants, and with itself."""
    for query in queries(dialogue, history):
        if rewrite := text_under(REWRITE, query.turn, dialogue):
            variants = (text_under(key, query.turn, dialogue) for key in VARIANTS)
            for text in dict.fromkeys(filter(None, [query.turn.text, *variants, rewrite])):
                yield RewritePair(query.saying(text), rewrite)


def made_pairs(dialogue: Dialogue, history: int, generator: random.Random) -> Iterator[RewritePair]:
    """Make pairs with no labels: where a turn repeats a value, drop that value or put a pronoun for it.

    Each turn is also paired with itself.
    """
    for query in queries(dialogue, history):
        words, text = words_of(query.turn.text), query.turn.text
        yield RewritePair(query, text)
        earlier = {
            value for turn in query.history for _, value in mentions(words_of(turn.text), query.values)
        }
        for start, value in mentions(words, with_identifiers(query.values, [text])):
            before, after = list(words[:start]), words[start + len(value) :]
            if value not in earlier:
                continue
            if before and before[-1].key in ARTICLES:
                before.pop()
            yield RewritePair(
                query.saying(text_of([*before, *words_of(f" {generator.choice(PRONOUNS)}"), *after])), text
            )
            if before and before[-1].key in PREPOSITIONS:
                before.pop()
            if not all(is_mark(word.key) for word in (*before, *after)):
                yield RewritePair(query.saying(text_of([*before, *after])), text)


def vocabulary_of(dialogues: Iterable[Iterable[tuple[Source, str]]]) -> Vocabulary:
    """Return the commonest words and placeholders that enough dialogues use, outside identifiers."""
    used = [
        {key for source, rewrite in own for key in (*source.keys, *_public_keys(source, rewrite))}
        for own in dialogues
    ]
    counts = Counter(key for keys in used for key in keys)
    return Vocabulary(sorted(widely_used(used), key=lambda key: (-counts[key], key))[:MAX_VOCABULARY])


def learned_labels(vocabulary: Vocabulary) -> list[str]:
    """Return those of `PREFIXES` that training had. Any other would be a word that the network never met."""
    return [key for key in PREFIXES if any(word.startswith(f"<{key} ") for word in vocabulary.words)]


def replaceable_words(dialogues: Iterable[Iterable[tuple[Source, str]]]) -> frozenset[str]:
    """Return the words that the rewrites of enough dialogues remove from their turns, such as pronouns."""
    removed = (
        (key for source, text in own for key in source.removed_in(word.key for word in source.read(text)))
        for own in dialogues
    )
    return frozenset(key for key in widely_used(removed) if not is_placeholder(key))


class Batch(NamedTuple):
    """B sources of S words.

    Attributes
    ----------
    tokens : Tensor, shape (B, S)
        In the extended vocabulary.
    features : Tensor, shape (B, S, 3)
        From `Source.features`.
    """

    tokens: Tensor
    features: Tensor

    @classmethod
    def of(cls, sources: Sequence[Source], vocabulary: Vocabulary) -> Batch:
        """Return these sources as numbers."""
        features = [torch.tensor(source.features(), dtype=torch.int16) for source in sources]
        return cls(padded(source.numbers(vocabulary) for source in sources)[0], pad_sequence(features, True))


def numbered_rewrites(examples: Iterable[tuple[Source, str]], vocabulary: Vocabulary) -> Tensor:
    """Return B rewrites as the decoder's targets, shape (B, T)."""
    return padded(
        [
            *vocabulary.encode(
                (word.key for word in source.read(rewrite)), vocabulary.extension(source.keys)
            ),
            END,
        ]
        for source, rewrite in examples
    )[0]


def _labelled_turns(dialogue: Dialogue) -> Sequence[Turn]:
    """Give every turn the labels that only the dialogue has, as a table's constant columns are read."""
    missing = set(PREFIXES) - {fold(key) for turn in dialogue.turns for key in turn.metadata}
    shared = {key: label for key, label in dialogue.metadata.items() if fold(key) in missing}
    return (
        [replace(t, metadata={**shared, **t.metadata}) for t in dialogue.turns] if shared else dialogue.turns
    )


def _public_keys(source: Source, rewrite: str) -> set[str]:
    """Leave out an identifier that only the rewrite has, since no placeholder stands for it."""
    private = {key for value in identifiers_in(rewrite) for key in value}
    return {word.key for word in source.read(rewrite)} - private


def _prefix(turn: Turn, keys: Sequence[str]) -> list[Word]:
    given = {fold(key): label for key, label in turn.metadata.items() if isinstance(label, str)}
    labels = [f"<{key} {masked(fold(given[key]))}>" for key in keys if key in given]
    return [Word(key, "") for key in (f"<{turn.speaker}>", *labels)]


def _form(word: Word) -> int:
    if is_placeholder(word.key):
        return PLACEHOLDER
    return NUMBER if word.key[0].isdigit() else CAPITALISED if word.typed[:1].isupper() else WORD
