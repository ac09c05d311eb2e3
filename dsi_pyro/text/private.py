"""Masking what may identify a person: identifiers, and whatever few dialogues use."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from dsi_pyro.text.identifiers import UNSPACED, Span, find_identifiers, overlaps_any

if TYPE_CHECKING:  # spaCy imports torch, which the commands on slots do without
    from dsi_pyro.text.languages import Language, Token

MIN_DIALOGUES = 3
"""A word or value that fewer dialogues use may identify a person, and is neither stored nor shown."""

T = TypeVar("T", bound=Hashable)

_UNSPACED = re.compile(f"[{UNSPACED}]")


def shape(text: str) -> str:
    """Write ``#`` for each digit and ``x`` or ``X`` for each letter. Marks and offsets stay."""
    return "".join(map(_shape_of_character, text))


def is_shape(value: str) -> bool:
    """Tell whether a value has been masked."""
    return shape(value) == value and not set(value).isdisjoint("#xX")


def with_shapes(text: str, spans: Iterable[Span]) -> str:
    """Return a text with shapes between these offsets."""
    for start, end in spans:
        text = text[:start] + shape(text[start:end]) + text[end:]
    return text


def without_identifiers(text: str, language: Language | None = None) -> str:
    """Return a text with each identifier's shape in its place. A language adds numbers that are read out."""
    return with_shapes(text, find_identifiers(text, language.number_words if language else ()))


def widely_used(dialogues: Iterable[Iterable[T]]) -> frozenset[T]:
    """Return what at least `MIN_DIALOGUES` of these dialogues have."""
    counts = Counter(item for items in dialogues for item in set(items))
    return frozenset(item for item, count in counts.items() if count >= MIN_DIALOGUES)


class Masker:
    """Puts shapes in the place of identifiers, and of the words and values that few dialogues use.

    Every character keeps its offset.

    Parameters
    ----------
    words : collection of str
        The lower-case words that may be shown, as the language's tokenizer cuts them.
    language : Language
    pairs : collection of str, optional
        The neighbouring content words that may be shown together, joined by a space. The second word of any
        other pair is masked, which hides a rare name that is made of common words or of common ideographs.
        By default, any two words may stand together.
    """

    def __init__(
        self, words: Collection[str], language: Language, pairs: Collection[str] | None = None
    ) -> None:
        self.words, self.language = frozenset(words), language
        self.pairs = None if pairs is None else frozenset(pairs)

    @classmethod
    def learn(cls, dialogues: Iterable[Iterable[str]], language: Language) -> Masker:
        """Count the words and pairs in each dialogue's messages. An identifier's parts don't count."""

        @cache
        def strings(message: str) -> list[str]:
            tokens = _public_tokens(message, language)
            return [token.lower for token in tokens] + [
                _pair(*both) for both in _neighbours(tokens, language)
            ]

        used = widely_used((s for message in messages for s in strings(message)) for messages in dialogues)
        pairs = {string for string in used if " " in string}
        return cls(used - pairs, language, pairs)

    def message(self, text: str) -> str:
        """Mask a message, or any other text."""
        tokens, masked = _public_tokens(text, self.language), list(shape(text))
        if self.pairs is not None:
            unusual = {
                second
                for first, second in _neighbours(tokens, self.language)
                if first.lower in self.words and _pair(first, second) not in self.pairs
            }
            tokens = [token for token in tokens if token not in unusual]
        for token in tokens:
            if token.lower in self.words:
                masked[token.start : token.end] = text[token.start : token.end]
        return "".join(masked)

    def value(self, text: str, dialogues: int | None = None) -> str:
        """Mask a slot's value: it is shown whole, or else only its shape is.

        Parameters
        ----------
        text : str
        dialogues : int, optional
            How many dialogues use it. Without that, it is shown if it is listed or if all its words are.
        """
        if dialogues is None:
            common = text.lower() in self.words or self.message(text) == text
        else:
            common = dialogues >= MIN_DIALOGUES
        return text if common and not find_identifiers(text, self.language.number_words) else shape(text)

    def allowing(self, values: Iterable[str]) -> Masker:
        """Return a masker that also shows these words and values."""
        return Masker(self.words.union(values), self.language, self.pairs)

    def hiding(self, values: Collection[str], but: Collection[str] = ()) -> Masker:
        """Return a masker that also hides these values, by the content words that those of `but` lack."""
        if not values:
            return self

        def words(texts: Collection[str]) -> set[str]:
            tokens = (token.lower for text in texts for token in self.language.tokenize(text))
            return {*texts, *filter(self.language.is_content, tokens)}

        return Masker(self.words - (words(values) - words(but)), self.language, self.pairs)

    def to_json(self) -> dict[str, Any]:
        """Return what `from_json` needs."""
        return {"words": sorted(self.words), "pairs": None if self.pairs is None else sorted(self.pairs)}

    @classmethod
    def from_json(cls, stored: dict[str, Any], language: Language) -> Masker:
        """Rebuild a masker from `to_json`."""
        return cls(stored["words"], language, stored["pairs"])


def _shape_of_character(character: str) -> str:
    group = unicodedata.category(character)[0]
    if group == "N":
        return "#"
    return ("X" if character.isupper() else "x") if group in "LM" else character


def _public_tokens(text: str, language: Language) -> list[Token]:
    """Return the tokens that are no part of an identifier."""
    tokens, spans = language.tokenize(text), find_identifiers(text, language.number_words)
    return [token for token in tokens if not overlaps_any(token.start, token.end, spans)] if spans else tokens


def _neighbours(tokens: Sequence[Token], language: Language) -> Iterator[tuple[Token, Token]]:
    """Yield each two words that could be parts of one name: side by side, or linked as in "Duke of York"."""
    first, linked = None, False
    for token in tokens:
        capital = token.capital and not token.opens_sentence
        if capital or language.is_content(token.lower) or _UNSPACED.match(token.lower):
            if first and (capital or not linked):
                yield first, token
            first, linked = token, False
        elif token.lower in language.knowledge.name_links and first and first.capital:
            linked = True
        elif token.lower != "-":
            first = None


def _pair(first: Token, second: Token) -> str:
    return f"{first.lower} {second.lower}"
