"""Tokenizers, stop words and general knowledge, by language."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

import rjieba
import spacy
from spacy.tokenizer import Tokenizer

from dsi_pyro.core.errors import DSIError
from dsi_pyro.text.languages.chinese import CHINESE
from dsi_pyro.text.languages.english import ENGLISH
from dsi_pyro.text.languages.german import GERMAN
from dsi_pyro.text.languages.italian import ITALIAN
from dsi_pyro.text.languages.knowledge import Knowledge, word_set

_KNOWLEDGE = {"en": ENGLISH, "it": ITALIAN}
_KNOWLEDGE_FOR_SPANS = _KNOWLEDGE | {
    "de": GERMAN,
    "en": replace(
        ENGLISH,
        chatter=ENGLISH.chatter | word_set("remove nevermind"),
        content=ENGLISH.content | word_set("whole empty third now asap"),
    ),
    "zh": CHINESE,
}
_KNOWLEDGE |= {code: Knowledge(text2num_code=code) for code in ("da", "de", "es", "fr", "nl", "pt")}

REMEMBERED_WORDS = 30_000
_MEMORY_ZONE_LOCK = threading.Lock()
_CAPITALISE_NOUNS = ("de", "lb")
_ONE_OR_AN_ARTICLE = word_set("ein eine eins un une uno una um uma een en ett")
_LOOKALIKES = {0x2019: "'", **dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000, 0x200B, 0xFEFF, 0x09), " ")}
_LOOKALIKES |= dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
_BLOB_LENGTH = 200  # a longer word is no value, and the tokenizer takes quadratic time over it
_BLOB = re.compile(f"[!-~]{{{_BLOB_LENGTH},}}")
# spaCy's rules take quadratic time over text with no spaces, and its Japanese tokenizer refuses long text.
# So it gets 500 characters at most: the rest, or up to a sentence's end, or else up to a mark.
_STRETCH = re.compile(r".{1,500}\Z|.{0,499}[。！？\n]|.{0,499}\W|.{500}", re.DOTALL)
_SERBIAN_LETTERS = "a b v g d đ e ž z i j k l lj m n nj o p r s t ć u f h c č dž š"
_SERBIAN_TO_LATIN = dict(
    zip(map(ord, "абвгдђежзијклљмнњопрстћуфхцчџш"), _SERBIAN_LETTERS.split(), strict=True)
)


class Token(NamedTuple):
    """A word or mark: its offsets, its lower-case form, and what its capitals say."""

    start: int
    end: int
    lower: str
    capital: bool
    all_capitals: bool
    opens_sentence: bool


class _Piece(NamedTuple):
    """What is known of a token from the text between two spaces. White space has no `lower`."""

    start: int
    end: int
    lower: str
    capital: bool
    all_capitals: bool
    is_word: bool
    ends_sentence: bool


def tidy(text: str) -> str:
    """Straighten apostrophes and odd spaces, and blank out blobs. Every character keeps its offset."""
    text = text if text.isascii() else text.translate(_LOOKALIKES)
    return text if len(text) < _BLOB_LENGTH else _BLOB.sub(lambda blob: " " * len(blob[0]), text)


@contextmanager
def memory_zone(pipeline: spacy.Language) -> Iterator[None]:
    """Free the words that spaCy meets in a block when it ends. Only one thread may be in a zone at a time."""
    with _MEMORY_ZONE_LOCK, pipeline.memory_zone():
        yield


class Language:
    """A blank spaCy tokenizer, with the language's stop words and general knowledge.

    Parameters
    ----------
    code : str
        One of spaCy's language codes.
    for_spans : bool
        Read as DSI-State does, which cuts Chinese into words, knows it and German, and has other English stop
        words. The vocabularies of the other models' stored runs rest on their reading without these.
    """

    def __init__(self, code: str, for_spans: bool = False) -> None:
        try:
            pipeline = spacy.blank(code)
        except ImportError as error:
            cause = str(error).partition("\n")[0]
            raise DSIError(f"spaCy has no tokenizer for --language {code}: {cause}") from error
        self.code, self.for_spans = code, for_spans
        self.knowledge = known = (_KNOWLEDGE_FOR_SPANS if for_spans else _KNOWLEDGE).get(code, Knowledge())
        self._pipeline = pipeline
        # Rules look across a space only in these abbreviations, so other text is cut a word at a time.
        by_rules = isinstance(pipeline.tokenizer, Tokenizer)
        rules = getattr(pipeline.tokenizer, "rules", None) or ()
        self._spaced_abbreviations = [rule for rule in rules if " " in rule.strip()] if by_rules else None
        self._pieces = lru_cache(REMEMBERED_WORDS)(self._cut)
        function_words = set(pipeline.Defaults.stop_words)
        numeric = {word for word in function_words if pipeline.vocab[word].like_num}
        if code == "sr":  # Serbian has two scripts, and spaCy lists its words only in Cyrillic
            function_words |= {word.translate(_SERBIAN_TO_LATIN) for word in function_words}
            numeric |= {word.translate(_SERBIAN_TO_LATIN) for word in numeric}
        self.number_words = set(known.numbers) or numeric - _ONE_OR_AN_ARTICLE
        self._stop_words = (function_words | known.chatter | known.articles) - known.content
        self._stop_words -= self.number_words

    def __reduce__(self) -> tuple[Any, ...]:
        return load_language, (self.code, True) if self.for_spans else (self.code,)

    def tokenize(self, text: str) -> list[Token]:
        """Split a text into tokens, leaving out white space."""
        tokens: list[Token] = []
        title = text.istitle() and text.count(" ") >= 5
        opens, capitals_matter = True, not (text.isupper() or title or self.code in _CAPITALISE_NOUNS)
        spaced, place = self._spaced_abbreviations, 0
        by_word = spaced is not None and not any(abbreviation in text for abbreviation in spaced)
        for chunk in tidy(text).split(" ") if by_word else [tidy(text)]:
            pieces = self._pieces(chunk) if by_word else self._cut(chunk)
            for start, end, lower, capital, all_capitals, is_word, ends_sentence in pieces:
                if lower:
                    case = capitals_matter and capital, capitals_matter and all_capitals
                    tokens.append(Token(place + start, place + end, lower, *case, opens))
                opens = not is_word and (opens or ends_sentence)
            place += len(chunk) + 1
        return tokens

    def _cut(self, text: str) -> list[_Piece]:
        if self.code == "zh" and self.for_spans:
            return [_piece(start, word) for word, start, _ in rjieba.tokenize(text)]
        if self.code == "zh":  # spaCy's default would split Latin words and numbers into characters too
            return [
                _piece(match.start(), match[0]) for match in re.finditer(r"[A-Za-z\d]+(?:\.\d+)?|\S", text)
            ]
        with memory_zone(self._pipeline):
            return [
                _piece(stretch.start() + token.idx, token.text)
                for stretch in _STRETCH.finditer(text)
                for token in self._pipeline.tokenizer(stretch[0])
            ]

    def is_content(self, word: str) -> bool:
        """Tell whether a lower-case word is neither a stop word nor a mark."""
        return word not in self._stop_words and (word.isalnum() or any(map(str.isalnum, word)))


@cache
def load_language(code: str, for_spans: bool = False) -> Language:
    """Return the language with this code."""
    return Language(code, for_spans)


def _piece(start: int, typed: str) -> _Piece:
    word = typed if typed.isascii() else unicodedata.normalize("NFKC", typed).strip() or " "
    lower, capital = "" if word.isspace() else word.lower(), word[0].isupper() and word != "I"
    marks = word[0].isalnum(), word[-1] in ".!?:\n"
    return _Piece(start, start + len(typed), lower, capital, capital and word.isupper(), *marks)
