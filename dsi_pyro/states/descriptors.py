"""The phrases with which people describe a slot's values: in questions, in confirmations and beside them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import rjieba

from dsi_pyro.states.grammar import Grammar
from dsi_pyro.states.sentences import asking_spans
from dsi_pyro.states.usage import Usage
from dsi_pyro.text.identifiers import overlaps_any
from dsi_pyro.text.languages import Language, Token
from dsi_pyro.text.private import MIN_DIALOGUES

READ_TURNS = 2500
"""Of each domain."""
LONGEST_PHRASE, LONGEST_GAP, REACH = 3, 3, 5
LEAST_DETERMINED = 0.2
"""A phrase is a noun phrase if this share of its uses follow a determiner or a value."""
MOST_VERBAL = 0.15

Phrase = tuple[str, ...]


class _Value(NamedTuple):
    """A slot's value, at the words ``first:last`` of a message."""

    first: int
    last: int
    slot: str


class _Message(NamedTuple):
    """One message. `answers` has the slots given next, and `asking` its questions' words."""

    dialogue: int
    domain: int
    tokens: list[Token]
    values: list[_Value]
    answers: frozenset[str] = frozenset()
    asking: frozenset[int] = frozenset()


@dataclass
class Descriptors:
    """What the text says of one slot.

    Attributes
    ----------
    phrases, words : dict
        The noun phrases that describe its values, and the words of any kind that lead to them. A score is the
        descriptor's uses for this slot beyond chance, for each value, times their share of all its uses.
    units : Counter of phrase
        How often each phrase follows a value.
    leads : Counter of str
        The words before its values, past articles.
    values, capitalised : int
        How many of its values were read, in both speakers' messages, and how many of those look like names.
    """

    phrases: dict[Phrase, float] = field(default_factory=dict)
    words: dict[str, float] = field(default_factory=dict)
    units: Counter[Phrase] = field(default_factory=Counter)
    leads: Counter[str] = field(default_factory=Counter)
    values: int = 0
    capitalised: int = 0


class DescriptorIndex:
    """Reads the dialogues for descriptors. With no tagger, a word's class comes from the words before it.

    Attributes
    ----------
    by_slot : dict of str to Descriptors
        By slot id. Each phrase and word in them is used by enough dialogues to be public.
    uses : Counter of str
        Of every word.
    verbs : set of str
    noun_phrases : set of phrase
    """

    def __init__(self, usage: Usage, language: Language, grammar: Grammar) -> None:
        self._language, self._grammar = language, grammar
        messages = list(_messages(usage, language))
        self.uses = Counter(token.lower for message in messages for token in message.tokens)
        self._plain, self.verbs = self._word_classes(messages)
        self.by_slot: dict[str, Descriptors] = defaultdict(Descriptors)
        uses, determined = Counter[tuple[int, Phrase | str]](), Counter[Phrase]()
        hits: dict[tuple[str, int, Phrase | str], list[int]] = defaultdict(list)
        asked = Counter[tuple[int, Phrase | str]]()
        for message in messages:
            self._count_values(message)
            for descriptor, slots, is_asked in self._descriptors(message, determined):
                uses[message.domain, descriptor] += 1
                asked[message.domain, descriptor] += is_asked
                for slot in slots:
                    hits[slot, message.domain, descriptor].append(message.dialogue)
        everywhere = Counter[Phrase | str]()
        for (_, descriptor), n in uses.items():
            everywhere[descriptor] += n
        self.noun_phrases = {
            phrase
            for phrase, n in determined.items()
            if n >= LEAST_DETERMINED * everywhere[phrase] or not grammar.determiners
        }
        home = dict(zip(usage.mentions.slot, usage.turns.domain[usage.mentions.turn], strict=True))
        questions = Counter(message.domain for message in messages if message.asking)
        answers = Counter(slot for message in messages if message.asking for slot in message.answers)
        for (slot, domain, descriptor), dialogues in hits.items():
            if domain == home[slot] and len(set(dialogues)) >= MIN_DIALOGUES:
                own = self.by_slot[slot]
                by_chance = asked[domain, descriptor] * answers[slot] / max(questions[domain], 1)
                score = (
                    max(len(dialogues) - by_chance, 0) ** 2
                    / (uses[domain, descriptor] + 2)
                    / max(own.values, 1)
                )
                if isinstance(descriptor, str):
                    own.words[descriptor] = score
                elif descriptor in self.noun_phrases:
                    own.phrases[descriptor] = score

    def _word_classes(self, messages: list[_Message]) -> tuple[set[str], set[str]]:
        """Return the content words that aren't mostly values, and those of them that are mostly no nouns."""
        inside, verbal, determined = Counter[str](), Counter[str](), Counter[str]()
        for _, _, tokens, values, *_ in messages:
            inside.update(token.lower for first, last, _ in values for token in tokens[first:last])
            for left, token in pairwise(tokens):
                if left.lower in self._grammar.before_verbs:
                    verbal[token.lower] += 1
                elif left.lower in self._grammar.determiners:
                    determined[token.lower] += 1
        words = (word for word in self.uses if word.replace("-", "").isalpha())
        plain = {w for w in words if self._language.is_content(w) and 2 * inside[w] < self.uses[w]}
        plain -= self._language.number_words | self._grammar.before_values | self._grammar.vague
        if self._language.code == "zh":
            return plain, {word for word in plain if not rjieba.tag(word)[-1][1].startswith(("n", "vn"))}
        verbs = {w for w in plain if verbal[w] > max(determined[w], MOST_VERBAL * self.uses[w])}
        participles = (word for word in plain if word.endswith(self._grammar.participles))
        return plain, verbs | {w for w in participles if determined[w] < LEAST_DETERMINED / 4 * self.uses[w]}

    def _count_values(self, message: _Message) -> None:
        skipped, words = {*self._language.knowledge.articles, "'", '"'}, [t.lower for t in message.tokens]
        for first, last, slot in message.values:
            own = self.by_slot[slot]
            own.values += 1
            own.capitalised += any(t.capital and not t.opens_sentence for t in message.tokens[first:last])
            leads = (word for word in reversed(words[max(0, first - 2) : first]) if word not in skipped)
            is_verb = first > 1 and words[first - 2] in self._grammar.before_infinitives
            own.leads[
                "" if is_verb and words[first - 1] in self._grammar.before_verbs else next(leads, "")
            ] += 1

    def _descriptors(
        self, message: _Message, determined: Counter[Phrase]
    ) -> Iterator[tuple[Phrase | str, set[str], bool]]:
        """Yield each word and phrase with the slots that it describes here, and whether it is in a question.

        `determined` counts the phrases that stand where a noun does.
        """
        grammar, words = self._grammar, [token.lower for token in message.tokens] + [""]
        starts, ends = {v.first: v.slot for v in message.values}, {v.last: v.slot for v in message.values}
        taken = {i for first, last, _ in message.values for i in range(first, last)}
        plain = [word in self._plain and i not in taken for i, word in enumerate(words)]
        for i in (i for i, is_plain in enumerate(plain) if is_plain):
            led = next((starts[j] for j in range(i + 1, i + REACH) if j in starts), None)
            yield (
                words[i],
                {*filter(None, [led]), *(message.answers if i in message.asking else ())},
                i in message.asking,
            )
        noun = [is_plain and word not in self.verbs for is_plain, word in zip(plain, words, strict=True)]
        # "A 3 berth cabin" has its unit inside a longer phrase.
        units = [(i, i + 1) for i in ends if noun[i] and noun[i + 1] and not words[i - 1].isalpha()]
        for first, last in (*self._phrases(words, noun), *units):
            phrase, after, before = tuple(words[first:last]), last, first
            determined[phrase] += (
                words[first - 1] in grammar.determiners or first in ends or words[first - 1].isdigit()
            )
            while (
                after not in starts and after < last + LONGEST_GAP and words[after] in grammar.before_values
            ):
                after += 1
            while (
                before not in ends
                and before > first - LONGEST_GAP
                and words[before - 1] in grammar.after_values
            ):
                before -= 1
            if first in ends:
                self.by_slot[ends[first]].units[phrase] += 1
            beside = filter(None, [ends.get(first) or starts.get(after), ends.get(before)])
            yield (
                phrase,
                {*beside, *(message.answers if first in message.asking else ())},
                first in message.asking,
            )

    def _phrases(self, words: list[str], noun: list[bool]) -> Iterator[tuple[int, int]]:
        """Yield the ends of runs of nouns, and pairs such as "date of birth". The last word is no noun."""
        for last in range(1, len(words)):
            if noun[last - 1] and not noun[last]:
                first = last - 1
                while first >= max(0, last - LONGEST_PHRASE) and noun[first]:
                    yield first, last
                    first -= 1
                if last > 2 and words[last - 2] == self._grammar.of and noun[last - 3]:
                    yield last - 3, last


def _messages(usage: Usage, language: Language) -> Iterator[_Message]:
    """Yield both speakers' messages. The system's values are those that one slot has in that dialogue."""
    turns = usage.turns.groupby("domain").head(READ_TURNS)
    tokenize, given = cache(language.tokenize), defaultdict(list)
    holders: dict[int, dict[Phrase, set[str]]] = defaultdict(lambda: defaultdict(set))
    mentions = usage.mentions[usage.mentions.turn.isin(turns.index)]
    dialogues = turns.dialogue[mentions.turn]
    for dialogue, said in zip(dialogues, mentions.itertuples(), strict=True):
        for spelling in (said.value, said.text[said.start : said.end]) if said.end else ():
            holders[dialogue][tuple(token.lower for token in tokenize(spelling))].add(said.slot)
        if said.by_user:
            given[said.turn].append((said.start, said.end, said.slot))
    for turn in turns.itertuples():
        tokens = tokenize(turn.user)
        starts = [token.start for token in tokens]
        values = [
            _Value(max(bisect_right(starts, start) - 1, 0), bisect_left(starts, end), slot)
            for start, end, slot in given[turn.Index]
            if end
        ]
        yield _Message(turn.dialogue, turn.domain, tokens, values)
        tokens, spans = tokenize(turn.system), asking_spans(turn.system)
        asking = frozenset(i for i, token in enumerate(tokens) if overlaps_any(token.start, token.end, spans))
        repeated = list(_repeated([token.lower for token in tokens], holders[turn.dialogue]))
        yield _Message(
            turn.dialogue,
            turn.domain,
            tokens,
            repeated,
            frozenset(slot for *_, slot in given[turn.Index]),
            asking,
        )


def _repeated(words: list[str], holders: dict[Phrase, set[str]]) -> Iterator[_Value]:
    openers, done = {value[0] for value in holders if value}, 0
    for first, word in enumerate(words):
        if word in openers and first >= done:
            found = [
                value for value in holders if value and tuple(words[first : first + len(value)]) == value
            ]
            if found and len(slots := holders[longest := max(found, key=len)]) == 1:
                yield _Value(first, done := first + len(longest), *slots)
