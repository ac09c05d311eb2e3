"""Tokenizers, stop words and general knowledge, by language."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import spacy
from spacy.tokenizer import Tokenizer

from dsi_pyro.core.errors import DSIError
from dsi_pyro.text.languages.english import ENGLISH
from dsi_pyro.text.languages.italian import ITALIAN
from dsi_pyro.text.languages.knowledge import Knowledge, word_set

_KNOWLEDGE = {"en": ENGLISH, "it": ITALIAN}
_OFTEN_MET = ("en", "it", "es", "fr", "de", "pt", "nl", "pl", "sv", "tr", "id")

REMEMBERED_WORDS = 30_000
_ONE_ZONE = threading.Lock()
_CAPITALISE_NOUNS = ("de", "lb")
_ONE_OR_AN_ARTICLE = word_set("ein eine eins un une uno una um uma een en ett")
_LOOKALIKES = {0x2019: "'", **dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000, 0x200B, 0xFEFF, 0x09), " ")}
_LOOKALIKES |= dict.fromkeys(range(0xD800, 0xE000), "\ufffd")
_BLOB_LENGTH = 200  # a longer word is no value, and the tokenizer takes quadratic time over it
_BLOB = re.compile(f"[!-~]{{{_BLOB_LENGTH},}}")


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
def forgetting(pipeline: spacy.Language) -> Iterator[None]:
    """Keep spaCy from storing the block's new words for good. Threads take turns, as its zones demand."""
    with _ONE_ZONE, pipeline.memory_zone():
        yield


class Language:
    """A blank spaCy tokenizer, with the language's stop words and general knowledge.

    Parameters
    ----------
    code : str
        One of spaCy's language codes.
    """

    def __init__(self, code: str) -> None:
        try:
            pipeline = spacy.blank(code)
        except ImportError as error:
            cause = str(error).partition("\n")[0]
            raise DSIError(f"spaCy has no tokenizer for --language {code}: {cause}") from error
        self.code = code
        self.knowledge = known = _KNOWLEDGE.get(code, Knowledge())
        self._pipeline = pipeline
        # Rules look across a space only in these abbreviations, so other text is cut a word at a time.
        by_rules = isinstance(pipeline.tokenizer, Tokenizer)
        rules = getattr(pipeline.tokenizer, "rules", None) or ()
        self._spaced = [rule for rule in rules if " " in rule.strip()] if by_rules else None
        self._pieces = lru_cache(REMEMBERED_WORDS)(self._cut)
        self._function_words = frozenset(pipeline.Defaults.stop_words)
        numeric = {word for word in self._function_words if pipeline.vocab[word].like_num}
        self.number_words = set(known.numbers) or numeric - _ONE_OR_AN_ARTICLE
        self._stop_words = (self._function_words | known.chatter | known.articles) - known.content
        self._stop_words -= self.number_words

    def __reduce__(self) -> tuple[Any, ...]:
        return load_language, (self.code,)

    def tokenize(self, text: str) -> list[Token]:
        """Split a text into tokens, leaving out white space."""
        tokens: list[Token] = []
        title = text.istitle() and text.count(" ") >= 5
        opens, telling = True, not (text.isupper() or title or self.code in _CAPITALISE_NOUNS)
        by_word, place = self._spaced is not None and not any(map(text.__contains__, self._spaced)), 0
        for chunk in tidy(text).split(" ") if by_word else [tidy(text)]:
            pieces = self._pieces(chunk) if by_word else self._cut(chunk)
            for start, end, lower, capital, all_capitals, is_word, ends_sentence in pieces:
                if lower:
                    case = telling and capital, telling and all_capitals
                    tokens.append(Token(place + start, place + end, lower, *case, opens))
                opens = not is_word and (opens or ends_sentence)
            place += len(chunk) + 1
        return tokens

    def _cut(self, text: str) -> list[_Piece]:
        if self.code == "zh":  # spaCy's default would split Latin words and numbers into characters too
            return [
                _piece(match.start(), match[0]) for match in re.finditer(r"[A-Za-z\d]+(?:\.\d+)?|\S", text)
            ]
        with forgetting(self._pipeline):
            return [_piece(token.idx, token.text) for token in self._pipeline.tokenizer(text)]

    def is_content(self, word: str) -> bool:
        """Tell whether a lower-case word is neither a stop word nor a mark."""
        return word not in self._stop_words and (word.isalnum() or any(map(str.isalnum, word)))

    def check(self, texts: Sequence[str]) -> None:
        """Refuse texts that are plainly in another language.

        Raises
        ------
        DSIError
            If they are in another script, or another language's stop words are far commoner than ours.
        """
        problem = f"the users' text is not in the language {self.code!r}"
        letters = [letter for text in texts for letter in text[:200] if letter.isalpha()]
        if len(letters) >= 100 and self._function_words and _script(letters) != _script(self._function_words):
            raise DSIError(f"{problem}: name its language with --language")
        words = [t.lower for text in texts for t in self.tokenize(text) if t.lower.isalpha()]
        ours = sum(word in self._function_words for word in words)
        if len(words) < 100 or not self._function_words or ours > 0.3 * len(words):
            return
        theirs = {
            code: sum(map(spacy.util.get_lang_class(code).Defaults.stop_words.__contains__, words))
            for code in _OFTEN_MET
        }
        likeliest = max(theirs, key=theirs.__getitem__)
        if theirs[likeliest] > max(1.5 * ours, 0.25 * len(words)):
            raise DSIError(f"{problem}: name its language with --language (perhaps --language {likeliest})")


@cache
def load_language(code: str) -> Language:
    """Return the language with this code."""
    return Language(code)


def _piece(start: int, typed: str) -> _Piece:
    word = typed if typed.isascii() else unicodedata.normalize("NFKC", typed).strip() or " "
    lower, capital = "" if word.isspace() else word.lower(), word[0].isupper() and word != "I"
    marks = word[0].isalnum(), word[-1] in ".!?:\n"
    return _Piece(start, start + len(typed), lower, capital, capital and word.isupper(), *marks)


def _script(words: Iterable[str]) -> str:
    scripts = Counter(unicodedata.name(word[0], "?").split()[0] for word in words if word)
    commonest = scripts.most_common(1)[0][0]
    return "CJK" if commonest in ("HIRAGANA", "KATAKANA") else commonest
