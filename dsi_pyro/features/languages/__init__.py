"""Tokenizers, stop words and general knowledge, by language."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import spacy

from dsi_pyro.errors import DSIError
from dsi_pyro.features.languages.english import ENGLISH
from dsi_pyro.features.languages.italian import ITALIAN
from dsi_pyro.features.languages.knowledge import Knowledge

_KNOWLEDGE = {"en": ENGLISH, "it": ITALIAN}
_OFTEN_MET = ("en", "it", "es", "fr", "de", "pt", "nl", "pl", "sv", "tr", "id")


class Token(NamedTuple):
    """A word or mark: its offsets, its lower-case form, and whether a capital marks it as a name."""

    start: int
    end: int
    lower: str
    capital: bool
    opens_sentence: bool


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
        self._tokenizer = pipeline.tokenizer
        self._function_words = frozenset(pipeline.Defaults.stop_words)
        self._stop_words = (
            (self._function_words | known.chatter | known.articles) - known.content - set(known.numbers)
        )

    def tokenize(self, text: str) -> list[Token]:
        """Split a text into tokens, leaving out white space."""
        tokens: list[Token] = []
        opens, shouted = True, text.isupper()
        for token in self._tokenizer(text.replace("’", "'")):
            word = token.text
            end = token.idx + len(word)
            if not word.isascii():
                word = unicodedata.normalize("NFKC", word).strip() or " "
            if not word.isspace():
                capital = word[0].isupper() and not shouted and word != "I"
                tokens.append(Token(token.idx, end, word.lower(), capital, opens))
            opens = word[-1] in ".!?:\n" or (opens and not word[0].isalnum())
        return tokens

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
        words = [t.lower for text in texts for t in self.tokenize(text) if t.lower.isalpha()]
        ours = sum(word in self._function_words for word in words)
        if len(words) < 100 or not self._function_words or ours > 0.3 * len(words):
            return
        problem = f"the users' text is not in the language {self.code!r}"
        if _script(words) != _script(self._function_words):
            raise DSIError(f"{problem}: name its language with --language")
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


def _script(words: Iterable[str]) -> str:
    scripts = Counter(unicodedata.name(word[0], "?").split()[0] for word in words if word)
    commonest = scripts.most_common(1)[0][0]
    return "CJK" if commonest in ("HIRAGANA", "KATAKANA") else commonest
