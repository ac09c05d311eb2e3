"""The default extractor: times, dates, names, repeated phrases and single content words."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.expressions import find_expressions
from dsi_pyro.features.spelling import Spelling
from dsi_pyro.text.identifiers import find_identifiers
from dsi_pyro.text.languages import REMEMBERED_WORDS, Language, Token, tidy
from dsi_pyro.text.private import Masker, widely_used

MAX_WORDS = 6
MIN_REPEATS = 3
COHESION = 0.8  # at every split of a phrase, one side predicts the whole this often
HEAD_SHARE = 0.5  # a last word that mostly follows other words describes the value, and is not part of it
TAIL_SHARE = 0.05  # a first word that nearly always stands alone is a value of its own
CAPITALISED = 0.25  # a phrase that has its capitals this often is a name in any letter case

_NUMBER = re.compile(r"\W?\d[\d.,]*")
_HOUSE_NUMBER = re.compile(r"\d{2,5}")
_CODE = re.compile(r"\d{3}|\w@\w")
_INNER_MARKS = ("'s", "'", "&", "-")

Words = tuple[str, ...]


@dataclass
class Phrasebook:
    """What a corpus shows about its words and phrases. It needs no trained pipeline.

    It learns no identifier, and no word or phrase that few dialogues use: those are read as new ones are.

    Attributes
    ----------
    spelling : Spelling
    phrases : dict of tuple of str to bool
        The standard words of each repeated phrase, and whether it is a name.
    spellings : dict of str to str
        The commonest spelling of each value, by its letters and digits alone.
    masker : Masker
        The words, and the pairs of words, that enough dialogues use.
    """

    spelling: Spelling
    phrases: dict[Words, bool]
    spellings: dict[str, str]
    masker: Masker

    @classmethod
    def learn(cls, dialogues: Sequence[Sequence[str]], language: Language) -> Phrasebook:
        """Learn from each dialogue's turns, of both speakers."""
        masker = Masker.learn(dialogues, language)
        texts = [[_blanked(text, language) for text in dialogue] for dialogue in dialogues]
        turns = [[(text, language.tokenize(text)) for text in dialogue] for dialogue in texts]
        public = ([t for t in tokens if t.lower in masker.words] for own in turns for _, tokens in own)
        book = cls(Spelling.learn(public, language), {}, {}, masker)
        by_dialogue = [
            [
                (stretch, tuple(map(book.spelling.of, stretch)))
                for text, tokens in own
                for stretch in _between(tokens, find_expressions(text, language.knowledge))
            ]
            for own in turns
        ]
        stretches = list(chain.from_iterable(by_dialogue))
        counts = _repeated([words for _, words in stretches])
        phrases = {words: book._is_name(words) for words in counts if book._coheres(words, counts)}
        capitalised = Counter(
            words[first:last] for tokens, words in stretches for first, last in book._capital_runs(tokens)
        )
        for words, n in capitalised.items():
            if len(words) > 1 and n >= max(2, CAPITALISED * counts.get(words, 0)):
                phrases[words] = True
        used = widely_used(_occurrences(phrases, [[words for _, words in own] for own in by_dialogue]))
        book.phrases = {words: is_name for words, is_name in phrases.items() if words in used}
        typed = [[pair for stretch in own for pair in book._spelled(*stretch)] for own in by_dialogue]
        usual, commonest = widely_used(typed), Counter(chain.from_iterable(typed)).most_common()
        book.spellings = dict(pair for pair, _ in reversed(commonest) if pair in usual)
        return book

    def extract(self, text: str, tokens: list[Token]) -> list[Candidate]:
        """Return a text's candidates in order. None overlap."""
        found = find_expressions(text, self.spelling.language.knowledge)
        pronouns = {
            match.end() for match in self.spelling.language.knowledge.not_a_value.finditer(tidy(text))
        }
        for stretch in _between(tokens, found.copy()):
            words = tuple(map(self.spelling.of, stretch))
            for first, last, kind in self._segments(stretch, words):
                span = stretch[first:last]
                if len(span) > 1 or span[0].end not in pronouns:
                    value = self._value(span, words[first:last])
                    found.append(Candidate(span[0].start, span[-1].end, value, kind))
        return sorted(found)

    def value(self, tokens: Sequence[Token]) -> str:
        """Return the standard spelling of a span."""
        return self._value(tokens, tuple(map(self.spelling.of, tokens)))

    def to_json(self) -> dict[str, Any]:
        """Return what `from_json` needs."""
        return {
            "standard": self.spelling.standard,
            "names": sorted(self.spelling.names),
            "common": self.spelling.common,
            "phrases": sorted(self.phrases.items()),
            "spellings": self.spellings,
            "public": self.masker.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], language: Language) -> Phrasebook:
        """Rebuild a phrasebook from `to_json`."""
        spelling = Spelling(language, stored["standard"], frozenset(stored["names"]), stored["common"])
        phrases = {tuple(words): name for words, name in stored["phrases"]}
        return cls(spelling, phrases, stored["spellings"], Masker.from_json(stored["public"], language))

    def _spelled(self, tokens: list[Token], words: Words) -> Iterator[tuple[str, str]]:
        """Yield the letters of each value in a stretch, and how it was spelled."""
        for first, last, _ in self._segments(tokens, words):
            typed = _as_typed(tokens[first:last]) if last - first > 1 else words[first]
            yield _letters(words[first:last]), typed

    def _value(self, tokens: Sequence[Token], words: Words) -> str:
        return self.spellings.get(_letters(words)) or (_as_typed(tokens) if len(words) > 1 else words[0])

    @cached_property
    def _openings(self) -> frozenset[Words]:
        return frozenset(words[:2] for words in self.phrases)

    def _segments(self, tokens: list[Token], words: Words) -> Iterator[tuple[int, int, Kind]]:
        """Take the longest name or phrase at each position, or else a content word."""
        language, openings = self.spelling.language, self._openings
        runs, first = dict(self._capital_runs(tokens)), 0
        while first < len(words):
            last = (
                self._phrase_end(tokens, words, first) if words[first : first + 2] in openings else first + 1
            )
            if runs.get(first, 0) > last:
                last, kind = runs[first], Kind.NAME
            elif last > first + 1:
                kind = Kind.NAME if self.phrases[words[first:last]] else Kind.WORD
            elif not language.is_content(words[first]):
                first = last
                continue
            elif (kind := _kind_by_form(words[first], language)) == Kind.WORD:
                unknown_name = first in runs and tokens[first].lower not in self.spelling.standard
                kind = Kind.NAME if unknown_name or words[first] in self.spelling.names else kind
            yield first, last, kind
            first = last

    def _phrase_end(self, tokens: list[Token], words: Words, first: int) -> int:
        ends = range(min(len(words), first + MAX_WORDS + 2), first + 1, -1)
        last = next((end for end in ends if words[first:end] in self.phrases), first + 1)
        typed, ending = tokens[first].lower, self.spelling.language.knowledge.adverb or " "
        adverb = typed != words[first] and typed.endswith(ending)
        return first + 1 if adverb and not self.phrases.get(words[first:last]) else last

    def _capital_runs(self, tokens: list[Token]) -> Iterator[tuple[int, int]]:
        """Find the runs of capitalised words, which may have links such as "of" inside."""
        language = self.spelling.language
        first = last = 0
        for i, token in enumerate(tokens):
            if token.lower == "'s" and first < last == i:  # part of the name, unless something is possessed
                last += i + 1 == len(tokens) or not language.is_content(tokens[i + 1].lower)
            elif token.capital and (not token.opens_sentence or self._opens_name(tokens[i : i + 2])):
                between = [link.lower for link in tokens[max(last, i - 3) : i]]
                linked = all(
                    word in _INNER_MARKS or word in language.knowledge.name_links for word in between
                )
                chatter = token.lower in language.knowledge.chatter
                abbreviation = (
                    between == [","] and len(token.lower) == 2 and token.all_capitals and not chatter
                )
                if last > first and not chatter and len(between) <= 2 and (linked or abbreviation):
                    last = i + 1
                    continue
                if last > first:
                    yield first, last
                numbered = i > last and _HOUSE_NUMBER.fullmatch(tokens[i - 1].lower)
                continues = i + 1 < len(tokens) and tokens[i + 1].capital
                first, last = (i, i) if chatter else (i - bool(numbered and continues), i + 1)
        if last > first:
            yield first, last

    def _opens_name(self, tokens: list[Token]) -> bool:
        """Tell whether a sentence's first word is a known name, or a rare word before a capital."""
        word = tokens[0].lower
        rare = word not in self.spelling.common and self.spelling.language.is_content(word)
        return word in self.spelling.names or (rare and len(tokens) > 1 and tokens[1].capital)

    def _coheres(self, words: Words, counts: dict[Words, int]) -> bool:
        """Tell whether an n-gram is a phrase: wherever it is split, one side usually implies the other."""
        is_content = self.spelling.language.is_content
        if len(words) < 2 or not (is_content(words[0]) and is_content(words[-1])):
            return False
        long_name = len(words) > 2 and self._is_name(words)
        marks = (*_INNER_MARKS, ",") if long_name and len(words) == 3 else _INNER_MARKS
        if any(_NUMBER.fullmatch(word) or not (word[-1].isalnum() or word in marks) for word in words):
            return False
        of_left = [counts[words] / counts[words[:i]] for i in range(1, len(words))]
        of_right = [counts[words] / counts[words[i:]] for i in range(1, len(words))]
        if min(map(max, of_left, of_right)) < COHESION:
            return False
        return long_name or (of_left[0] >= TAIL_SHARE and of_right[-1] >= HEAD_SHARE)

    def _is_name(self, words: Words) -> bool:
        return words[0] in self.spelling.names and words[-1] in self.spelling.names


@lru_cache(REMEMBERED_WORDS)
def _kind_by_form(word: str, language: Language) -> Kind:
    if _NUMBER.fullmatch(word) or word in language.number_words:
        return Kind.NUMBER
    if language.knowledge.date.fullmatch(word):  # once its typo is mended
        return Kind.DATE
    return Kind.NAME if _CODE.search(word) else Kind.WORD


def _between(tokens: list[Token], taken: list[Candidate]) -> Iterator[list[Token]]:
    """Yield the stretches of tokens that no span in `taken` touches."""
    first = 0
    for span in taken:
        yield tokens[first : bisect_right(tokens, span.start, key=lambda token: token.end)]
        first = bisect_left(tokens, span.end, key=lambda token: token.start)
    yield tokens[first:]


def _blanked(text: str, language: Language) -> str:
    """Put a mark, which no phrase can cross, in the place of each identifier."""
    for start, end in reversed(find_identifiers(text, language.number_words)):
        text = f"{text[:start]} * {text[end:]}"
    return text


def _occurrences(phrases: Collection[Words], dialogues: list[list[Words]]) -> Iterator[list[Words]]:
    """Yield the phrases that each dialogue's stretches have."""
    lengths: defaultdict[Words, set[int]] = defaultdict(set)
    for words in phrases:
        lengths[words[:2]].add(len(words))
    for stretches in dialogues:
        yield [
            words[i : i + n]
            for words in stretches
            for i, opening in enumerate(pairwise(words))
            for n in lengths.get(opening, ())
        ]


def _repeated(stretches: list[Words]) -> dict[Words, int]:
    """Count the repeated n-grams. Only those whose start repeats are counted, which bounds the memory."""
    counts: dict[Words, int] = {}
    distinct = Counter(stretches)
    for n in range(1, MAX_WORDS + 1):
        longer: Counter[Words] = Counter()
        for words, repeats in distinct.items():
            for i in range(len(words) - n + 1):
                if n == 1 or words[i : i + n - 1] in counts:
                    longer[words[i : i + n]] += repeats
        counts |= {gram: count for gram, count in longer.items() if count >= MIN_REPEATS}
    return counts


@lru_cache(REMEMBERED_WORDS)
def _letters(words: Words) -> str:
    """Drop the spaces and marks that spellings differ in. Next to a digit they carry meaning."""
    joined = " ".join(word for word in words if word != "'s")
    return joined if any(map(str.isdigit, joined)) else re.sub(r"[\s'’.-]", "", joined)


def _as_typed(tokens: Sequence[Token]) -> str:
    gaps = ("", *(" " * (a.end < b.start) for a, b in pairwise(tokens)))
    return "".join(gap + token.lower for gap, token in zip(gaps, tokens, strict=True))
