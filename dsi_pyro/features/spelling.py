"""One standard spelling for a word's inflections, variants and typos."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dsi_pyro.text.languages import Language, Token
from dsi_pyro.text.languages.number_words import digits

MIN_STEM = 3
MIN_TYPO_LENGTH = 6
MIN_LONG_WORD = 8  # in a shorter word, a letter more or less often makes another word
MIN_COMMON_COUNT = 10  # a word must be this common to attract typos
TYPO_RATIO = 20  # and this many times commoner than the typo


@dataclass
class Spelling:
    """Maps a word to its standard form.

    A word with a digit never changes. A name keeps its ending, and only a long one is corrected,
    where two letters are swapped or one is doubled, since any other edit may well give another name.

    Attributes
    ----------
    language : Language
    standard : dict of str to str
        The standard form of each word that the corpus had.
    names : frozenset of str
        Words that usually have a capital in mid-sentence.
    common : dict of str to int
        The counts of the words that unknown ones may be typos of.
    """

    language: Language
    standard: dict[str, str]
    names: frozenset[str]
    common: dict[str, int]
    _with_a_letter_less: dict[str, str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        by_count = sorted(self.common.keys() - self.names, key=lambda word: (self.common[word], word))
        self._with_a_letter_less = {short: word for word in by_count for short in _deletions(word)}

    @classmethod
    def learn(cls, texts: Iterable[list[Token]], language: Language) -> Spelling:
        """Learn from tokenised turns, of both speakers."""
        counts: Counter[str] = Counter()
        capitals: Counter[str] = Counter()  # capitals less lower cases, in mid-sentence
        for tokens in texts:
            for token in tokens:
                counts[token.lower] += 1
                if not token.opens_sentence:
                    capitals[token.lower] += 2 if token.capital else -1
        words = {word: n for word, n in counts.items() if word.isalpha()}
        names = frozenset(word for word in words if capitals[word] > 0 and language.is_content(word))
        common = {word: n for word, n in words.items() if n >= MIN_COMMON_COUNT}
        spelling = cls(language, {word: word for word in words}, names, common)
        families: dict[str, list[str]] = {}
        for word in sorted(words, key=lambda word: (-words[word], word)):
            families.setdefault(spelling._family(word, words[word]), []).append(word)
        for key, family in families.items():
            # The standard is a word that people use: the plain form, unless an inflected one is far commoner.
            plain = (w for w in family if spelling._respelled(w) == key and 5 * words[w] >= words[family[0]])
            spelling.standard |= dict.fromkeys(family, next(plain, family[0]))
        for key, family in families.items():
            spelling.standard.setdefault(key, spelling.standard[family[0]])
        spelling.standard |= {word: number for word in words if (number := digits(word, language.knowledge))}
        spelling.standard |= language.knowledge.numbers
        return spelling

    def of(self, token: Token) -> str:
        """Return the standard form of a word, known or not."""
        word = token.lower
        if known := self.standard.get(word):
            return known
        if number := digits(word, self.language.knowledge):
            return number
        if token.capital and not token.opens_sentence:
            return self.standard.get(self._corrected(word, 1, is_name=True), word)
        return self.standard.get(self._family(word, 1), word) if word.isalpha() else word

    def _family(self, word: str, count: int) -> str:
        """Return the key that a word shares with its typos, inflections and regional spellings."""
        return self._respelled(self._plain(self._corrected(word, count, word in self.names)))

    def _respelled(self, word: str) -> str:
        for ending, other in self.language.knowledge.variants:
            if word.endswith(ending) and len(word) >= MIN_STEM + len(ending):
                return word.removesuffix(ending) + other
        return word

    def _plain(self, word: str) -> str:
        """Strip an inflection, if what remains is a content word of the corpus."""
        if (
            word in self.names
            or word in self.language.knowledge.invariant
            or not self.language.is_content(word)
        ):
            return word
        for ending, plain_ending in self.language.knowledge.endings:
            stem = word.removesuffix(ending)
            plain = stem + plain_ending
            known = plain in self.standard and self.language.is_content(plain)
            known = known and plain not in self.language.number_words
            known = known and (plain not in self.names or ending == self.language.knowledge.plural)
            if stem != word and len(stem) >= MIN_STEM and known:
                return plain
        return word

    def _corrected(self, word: str, count: int, is_name: bool) -> str:
        """Return a much commoner word that is one edit away, or else the word itself."""
        short, odd = len(word) < MIN_TYPO_LENGTH, len(word) > 30 or not word.isalpha()
        if short or odd or word in self.common or not self.language.is_content(word):
            return word
        edits = [word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(1, len(word) - 1)]
        if len(word) >= MIN_LONG_WORD:
            edits += [word[:i] + word[i + 1 :] for i in range(1, len(word)) if word[i] == word[i - 1]]
            edits += [word[:i] + word[i - 1 :] for i in range(2, len(word))]
        near = [word]
        for other in edits:
            short_name = (is_name or other in self.names) and len(other) < MIN_LONG_WORD
            if not short_name or self.language.knowledge.date.fullmatch(other):
                near.append(other)
        if not is_name and len(word) >= MIN_LONG_WORD:
            near.append(self._with_a_letter_less.get(word, word))
            near += [
                less for less in _deletions(word) if less not in self.names and len(less) >= MIN_LONG_WORD
            ]
        best = max(near, key=lambda other: self.common.get(other, 0))
        return best if self.common.get(best, 0) >= TYPO_RATIO * count else word


def _deletions(word: str) -> Iterator[str]:
    """Drop each inner letter in turn."""
    return (word[:i] + word[i + 1 :] for i in range(1, len(word) - 1))
