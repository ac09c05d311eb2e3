"""Masking what may identify a person: identifiers, and whatever few dialogues use."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from dsi_pyro.text.identifiers import UNSPACED, find_identifiers
from dsi_pyro.text.languages import Language, Token

MIN_DIALOGUES = 3
"""A word or value that fewer dialogues use may identify a person, and is neither stored nor shown."""

_UNSPACED = re.compile(f"[{UNSPACED}]")


def shape(text: str) -> str:
    """Write ``#`` for each digit and ``x`` or ``X`` for each letter. Marks and offsets stay."""
    return "".join(map(_shape_of_character, text))


def without_identifiers(text: str, language: Language | None = None) -> str:
    """Return a text with each identifier's shape in its place. A language adds numbers that are read out."""
    for start, end in find_identifiers(text, language.number_words if language else ()):
        text = text[:start] + shape(text[start:end]) + text[end:]
    return text


def widely_used(dialogues: Iterable[Iterable[str]]) -> frozenset[str]:
    """Return the strings that at least `MIN_DIALOGUES` of these dialogues have."""
    counts = Counter(string for strings in dialogues for string in set(strings))
    return frozenset(string for string, count in counts.items() if count >= MIN_DIALOGUES)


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

        def strings(message: str) -> list[str]:
            tokens = _public_tokens(message, language)
            return [token.lower for token in tokens] + [pair for pair, _ in _pairs(tokens, language)]

        used = widely_used((s for message in messages for s in strings(message)) for messages in dialogues)
        pairs = {string for string in used if " " in string}
        return cls(used - pairs, language, pairs)

    def message(self, text: str) -> str:
        """Mask a message, or any other text."""
        tokens = [token for token in _public_tokens(text, self.language) if token.lower in self.words]
        if self.pairs is not None:
            unusual = {second for pair, second in _pairs(tokens, self.language) if pair not in self.pairs}
            tokens = [token for token in tokens if token not in unusual]
        masked = list(shape(text))
        for token in tokens:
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
    hidden = {i for start, end in find_identifiers(text, language.number_words) for i in range(start, end)}
    return [token for token in language.tokenize(text) if hidden.isdisjoint(range(token.start, token.end))]


def _pairs(tokens: Sequence[Token], language: Language) -> Iterator[tuple[str, Token]]:
    """Yield each two neighbours that could be parts of one name, and the second of them."""

    def could_name(token: Token) -> bool:
        capital = token.capital and not token.opens_sentence
        return capital or language.is_content(token.lower) or _UNSPACED.match(token.lower) is not None

    for first, second in pairwise(token for token in tokens if token.lower != "-"):
        if second.start - first.end <= 1 and could_name(first) and could_name(second):
            yield f"{first.lower} {second.lower}", second
