"""Turning a dialogue's messages into a batch, one exchange at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.lattice import NO_WORD, Bag, Form, Lattice, Response, Spans, Turns, Words
from dsi_pyro.corpus.dialogue import Dialogue, Exchange
from dsi_pyro.features.spans.lexicon import Lexicon, form_name, public_words
from dsi_pyro.features.spans.proposals import Proposal, joined, propose, repeated, response
from dsi_pyro.features.spans.vectors import WordVectors, as_read
from dsi_pyro.features.spans.words import Word, is_mark, split_words
from dsi_pyro.features.topic_words import topic_words

QUESTION_WORDS = 20
_QUOTES = frozenset("\"'“”„«»")

Encode = Callable[[list[str]], tuple[Tensor, Tensor]]


@dataclass
class Message:
    """One speaker's part of an exchange.

    Attributes
    ----------
    words : list of Word
    spans : list of Proposal
    keys, echoed : list of int
        For each span, as in `Spans`.
    """

    words: list[Word]
    spans: list[Proposal]
    keys: list[int]
    echoed: list[int]


@dataclass
class Heard:
    """An exchange, taken apart. Its `reply` is the system's next words, if those are known yet."""

    system: Message
    user: Message
    question: list[Word]
    response: Response
    reply: list[Word]


class Follower:
    """Takes one dialogue's exchanges in order, and keeps what the later ones are compared with."""

    def __init__(self, lexicon: Lexicon, window: int) -> None:
        self._lexicon = lexicon
        self._keys: dict[str, int] = {}
        self._by_system, self._by_user = deque[str](maxlen=window), deque[str](maxlen=window)
        self._last_words: list[Word] = []

    def __call__(self, exchange: Exchange) -> Heard:
        """Take the next exchange."""
        system = self._message(exchange.system, self._by_user, self._by_system, None)
        asked = _last_question(system.words) if system.words else []
        user = self._message(exchange.user, self._by_system, self._by_user, joined(asked))
        question = asked or self._last_words
        self._last_words = user.words
        taken = response(exchange.user, self._lexicon.language.knowledge)
        return Heard(system, user, question[-QUESTION_WORDS:], taken, [])

    def _message(self, text: str, heard: deque[str], said: deque[str], asked: str | None) -> Message:
        words, keys = split_words(text, self._lexicon.spelling), self._keys
        spans = propose(text, words, "".join(heard), self._lexicon, asked)
        said.append(joined(words))
        return Message(
            words, spans, [keys.setdefault(s.string, len(keys) + 1) for s in spans], [0] * len(spans)
        )


def with_hindsight(dialogue: Dialogue, lexicon: Lexicon, window: int) -> list[Heard]:
    """Take a whole dialogue apart, with the system's reply to each turn and what that repeats."""
    heard = list(map(Follower(lexicon, window), dialogue.exchanges()))
    last = [split_words(text, lexicon.spelling) for text in dialogue.replies()[-1:]]
    replies = [turn.system.words for turn in heard[1:]] + last
    searched = list(map(joined, replies))
    for place, (turn, reply) in enumerate(zip(heard, replies, strict=True)):
        said, standard = "".join(searched[place : place + window]), [w.standard for w in turn.user.words]
        turn.reply = reply
        turn.user.echoed = [repeated(standard, span.first, span.last, said) for span in turn.user.spans]
    return heard


class Indexer:
    """Turns exchanges into tensors.

    Parameters
    ----------
    lexicon : Lexicon
    vectors : WordVectors
    encode : callable
        Gives `WordVectors`' result for a list of words.
    """

    def __init__(self, lexicon: Lexicon, vectors: WordVectors, encode: Encode) -> None:
        self._lexicon, self._encode = lexicon, encode
        self._index = {word: index + vectors.first_word for word, index in lexicon.word_index.items()}
        self._index |= {form_name(form): int(form) for form in Form}
        known = lexicon.language.knowledge
        self._skipped = known.articles | known.hedges | _QUOTES

    def __call__(self, dialogues: Sequence[Sequence[Heard]]) -> Batch:
        """Return the batch of some dialogues."""
        turns = [turn for dialogue in dialogues for turn in dialogue]
        turn_dialogue = _owners([len(dialogue) for dialogue in dialogues])
        replies = self._topic_batch(turn_dialogue, len(dialogues), [turn.reply for turn in turns])
        said = self._topic_batch(turn_dialogue, len(dialogues), [turn.user.words for turn in turns])
        questions = [
            [self._index[w] for w in dict.fromkeys(self._lexicon.in_context(turn.question)) if not is_mark(w)]
            or [NO_WORD]
            for turn in turns
        ]
        return Turns(
            replace(said, reply=replies),
            self._lattice([turn.user for turn in turns]),
            self._lattice([turn.system for turn in turns]),
            Bag(_owners(list(map(len, questions))), _column([word for own in questions for word in own])),
            _column([turn.response for turn in turns]),
        ).as_batch()

    def terms(self, words: list[Word]) -> list[int]:
        """Return the indices of the words that tell a message's topic."""
        index, language = self._lexicon.term_index, self._lexicon.language
        return [index[term] for term in topic_words(public_words(words), language) if term in index]

    def _topic_batch(self, turn_dialogue: Tensor, dialogues: int, messages: list[list[Word]]) -> Batch:
        terms = list(map(self.terms, messages))
        word, word_turn = _column([term for own in terms for term in own]), _owners(list(map(len, terms)))
        return Batch(
            dialogues, dialogues, turn_dialogue, turn_dialogue[:0], word_turn=word_turn, word=word.long()
        )

    def _lattice(self, messages: list[Message]) -> Lattice:
        strings = self._lexicon.string_index
        rows = [
            (
                *(s.first, s.last - s.first, message.words[s.first].start, message.words[s.last - 1].end),
                *(strings.get(s.string, 0), key, s.meaning, s.stance),
                *(s.capitals, s.cohesion, s.copied, echoed, s.chunk),
            )
            for message in messages
            for s, key, echoed in zip(message.spans, message.keys, message.echoed, strict=True)
        ]
        table = _column(rows).view(-1, 13)
        wide = table[:, 0], table[:, 1], table[:, 2:4], table[:, 4], table[:, 5]
        narrow = table[:, 6].char(), table[:, 7].char(), table[:, 8:12].char(), table[:, 12].bool()
        turn = _owners([len(message.spans) for message in messages])
        columns = turn, *(column.clone() for column in wide), *narrow
        spans = Spans(*columns)
        return Lattice(self._words([message.words for message in messages]), spans)

    def _words(self, messages: list[list[Word]]) -> Words:
        flat, index = [word for words in messages for word in words], self._index
        distinct: dict[str, int] = {}
        read = _column([distinct.setdefault(as_read(word), len(distinct)) for word in flat])
        vectors, rare = self._encode(list(distinct))
        known = _column([index.get(word.standard, word.form or -1) for word in flat])
        around: list[tuple[int, ...]] = []
        links: list[tuple[float, float]] = []
        for words in messages:
            context = self._lexicon.in_context(words)
            around += self._context(words, context)
            links += pairwise(self._links(context))
        table = _column(around).view(-1, 8)
        columns = (
            _owners(list(map(len, messages))),
            torch.where(known < 0, rare[read], known).int(),
            *(column.clone() for column in (table[:, 0], table[:, 1], table[:, 2:6], table[:, 6:])),
            torch.tensor(links, dtype=torch.float32).view(-1, 2),
            vectors.half()[read],
        )
        return Words(*columns)

    def _links(self, context: list[str]) -> list[float]:
        links, edge = self._lexicon.links, form_name(NO_WORD)
        return [links.get(f"{a} {b}") or links.get(a, 0.0) for a, b in pairwise([edge, *context, edge])]

    def _context(self, words: list[Word], context: list[str]) -> list[tuple[int, ...]]:
        """Return each word's left, right, before and after, as in `Words`."""
        index = [self._index[word] for word in context] + [NO_WORD] * 2
        plain = [w.content and not w.capital and i >= len(Form) for w, i in zip(words, index, strict=False)]
        following = [NO_WORD] * (len(words) + 1)
        for i in range(len(words) - 1, 0, -1):
            following[i - 1] = index[i] if plain[i] else following[i]
        rows: list[tuple[int, ...]] = []
        left = second = third = governor = earlier = NO_WORD
        for i, word in enumerate(words):
            rows.append((left, index[i + 1], second, third, governor, earlier, index[i + 2], following[i]))
            if word.standard not in self._skipped:
                left, second, third = index[i], left, second
            if plain[i]:
                governor, earlier = index[i], governor
        return rows


def _last_question(words: list[Word]) -> list[Word]:
    """Return the last sentence that ends with a question mark, or else the last sentence."""
    ends = [i + 1 for i, word in enumerate(words[:-1]) if word.standard in ".!?。！？"]
    sentences = [words[first:last] for first, last in pairwise([0, *ends, len(words)])]
    asked = [sentence for sentence in sentences if sentence[-1].standard in "?？"]
    return (asked or sentences)[-1]


def _column(numbers: Sequence[Any]) -> Tensor:
    return torch.from_numpy(np.array(numbers, dtype=np.int32))


def _owners(counts: list[int]) -> Tensor:
    return torch.repeat_interleave(torch.tensor(counts, dtype=torch.long))
