"""Cutting text into the lower-case words that the network reads, finding phrases, and writing text again."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.text.identifiers import UNSPACED, combining_marks

Words = Sequence[str]

_LETTERS = rf"(?:[^\W{UNSPACED}][{combining_marks(0x300)}]*)+"
_NOT_SPELLING = re.compile(rf"[^\w{combining_marks(0x900)}]|_")
"""The vowel signs of Hindi or Thai tell words apart. Those of Hebrew and Arabic are seldom typed."""
_FORM = re.compile(rf" ?(?:[$£€]?\d+(?:[:.,]\d+)+|[$£€]?{_LETTERS}(?:['-]{_LETTERS})*|\S)")
_BEFORE_ODD_FORMS = frozenset('.!?/(-"')


def forms_of(text: str) -> list[str]:
    """Cut a text into words and marks as they were typed, each with any space before it."""
    return _FORM.findall(" " + " ".join(unicodedata.normalize("NFC", text).replace("’", "'").split()))


def words_of(text: str) -> list[str]:
    """Cut a text into lower-case words and marks. A time or an amount is one word."""
    return [form.lstrip() for form in forms_of(text.lower())]


@lru_cache(2**16)
def key_of(text: str) -> str:
    """Return a text's letters and digits, so that "Guest-House" and "guesthouse" are equal."""
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFC", text.casefold()).replace("&", "and"))


def has_digit(word: str) -> bool:
    """Tell whether a word is a number, a time or a code."""
    return any(map(str.isdigit, word))


class Phrases:
    """Finds phrases, given by their `key_of`, in whole words of a text."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = set(keys)
        self._starts = {key[:end] for key in self.keys for end in range(1, len(key) + 1)}

    def find(self, words: Words) -> Iterator[tuple[int, int, str]]:
        """Yield the start, end and key of the longest phrase at each place, from the left. None overlap."""
        keys, done = list(map(key_of, words)), 0
        for start, first in enumerate(keys):
            if start < done or first not in self._starts:
                continue
            joined, found = "", None
            for end in range(start, len(keys)):
                if (joined := joined + keys[end]) not in self._starts:
                    break
                if keys[end] and joined in self.keys:
                    found = start, end + 1, joined
            if found:
                done = found[1]
                yield found


def usual_forms(texts: Iterable[str]) -> dict[str, str]:
    """Return each word's commonest case and spacing, but not after a mark that changes them."""
    counts = Counter(
        form
        for forms in map(forms_of, texts)
        for before, form in pairwise(forms)
        if before[-1] not in _BEFORE_ODD_FORMS
    )
    return {form.lstrip().lower(): form for form, _ in reversed(counts.most_common())}


def joined(words: Words, forms: Mapping[str, str]) -> str:
    """Write words as text, each in its form if it has one."""
    spaced = ((before, forms.get(word, f" {word}")) for before, word in pairwise(["", *words]))
    return "".join(form.lstrip() if before in ("(", "/") else form for before, form in spaced).strip()


def with_identifiers_as_typed(text: str, sources: Iterable[str]) -> str:
    """Mend the spacing and case of what was copied word by word from some texts, such as an email address."""
    for typed in " ".join(x[start:end] for x in sources for start, end in identifier_spans(x)).split():
        if len(words := words_of(typed)) > 1:
            loose = " ?".join(map(re.escape, words))
            text = typed.join(re.split(rf"(?<!\w){loose}(?!\w)", text, flags=re.IGNORECASE))
    return text


def capitalized(text: str) -> str:
    """Begin each sentence with a capital."""
    return re.sub(r"(^|[.!?] )(\w)", lambda found: found[1] + found[2].upper(), text)
