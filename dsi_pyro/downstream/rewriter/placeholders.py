"""Text as words, with a numbered placeholder such as ``[food 1]`` for each known value, and back again."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from dsi_pyro.corpus.dialogue import Turn
from dsi_pyro.downstream.common.identifiers import IDENTIFIER, identifier_spans
from dsi_pyro.text.identifiers import UNSPACED, combining_marks

_LETTER = rf"[^\W{UNSPACED}]"
# Loose accents, and the vowel signs of Hindi, Arabic, Thai and their kin, are parts of words.
_SIGNS = combining_marks(0x300)
_LETTERS = rf"{_LETTER}(?:{_LETTER}|[{_SIGNS}])*"
_WORD = re.compile(rf"(\s*)((?<=\w)['’]{_LETTERS}|{_LETTERS}|\S)")
_SPELLING = re.compile(rf"[^\W_]|[{_SIGNS}]")
_NO_SPACE_BEFORE = re.compile(rf"[.,?!;:)。，？！{UNSPACED}]|['’]\w")

Value = tuple[str, ...]
"""The keys of a value's words."""


class Word(NamedTuple):
    """A word, a mark or a placeholder.

    Attributes
    ----------
    key : str
        What the network sees: the word in lower case, or the placeholder.
    typed : str
    space : str
        The white space before it.
    """

    key: str
    typed: str
    space: str = " "


@lru_cache(maxsize=1024)
def words_of(text: str) -> tuple[Word, ...]:
    """Split a text. ``'s`` is a word, and so is each character of a script that has no spaces."""
    return tuple(Word(typed.lower().replace("’", "'"), typed, space) for space, typed in _WORD.findall(text))


def is_placeholder(key: str) -> bool:
    """Tell a placeholder from a word. A bracket that was typed is a word on its own."""
    return key.startswith("[") and key != "["


def is_mark(key: str) -> bool:
    """Tell punctuation or a symbol from a word or a placeholder."""
    return not _SPELLING.search(key)


@lru_cache(maxsize=1024)
def identifiers_in(text: str) -> Mapping[Value, str]:
    """Return the whole words that a text's identifiers touch, as values of the slot `IDENTIFIER`."""
    if not (found := identifier_spans(text)):
        return {}
    starts, ends = zip(*(word.span(2) for word in _WORD.finditer(text)), strict=True)
    spans: list[tuple[int, int]] = []
    for start, end in found:
        first, last = starts[bisect_right(ends, start)], ends[bisect_left(starts, end) - 1]
        spans.append((spans.pop()[0] if spans and first < spans[-1][1] else first, last))
    return {_value(text[start:end]): IDENTIFIER for start, end in spans}


def with_identifiers(values: Mapping[Value, str], texts: Iterable[str]) -> dict[Value, str]:
    """Add these texts' identifiers, and leave out a value that could take the first words of one."""
    found = {value: slot for text in texts for value, slot in identifiers_in(text).items()}
    openings = {identifier[:size] for identifier in found for size in range(1, len(identifier))}
    return found | {
        value: slot
        for value, slot in values.items()
        if openings.isdisjoint(value[start:] for start in range(1, len(value)))
    }


def labelled_values(turn: Turn) -> dict[Value, str]:
    """Return the slot of each value in a turn's state and spans."""
    stated = [(text, slot) for slot, spellings in (turn.state or {}).items() for text in spellings]
    offered = [(turn.text[start:end], slot) for start, end, slot in turn.spans or ()]
    return {value: slot for text, slot in (*offered, *stated) if (value := _value(text))}


def mentions(words: Sequence[Word], values: Iterable[Value]) -> Iterator[tuple[int, Value]]:
    """Yield where each of these values starts. Of two that overlap, the earlier wins, and then the longer."""
    keys = tuple(word.key for word in words)
    by_first_word: dict[str, list[Value]] = {}
    for value in sorted(values, key=len, reverse=True):
        by_first_word.setdefault(value[0], []).append(value)
    done = 0
    for start, key in enumerate(keys):
        for value in by_first_word.get(key, ()):
            if start >= done and keys[start : start + len(value)] == value:
                done = start + len(value)
                yield start, value


def number_values(messages: Sequence[Sequence[Word]], slots: Mapping[Value, str]) -> dict[Value, str]:
    """Give a placeholder to each value that the messages mention. A slot's latest value is its number 1."""
    said = [value for words in messages for _, value in mentions(words, slots)]
    latest_first = list(dict.fromkeys(reversed(said)))
    return {
        value: f"[{slots[value]} {sum(slots[other] == slots[value] for other in latest_first[: i + 1])}]"
        for i, value in enumerate(latest_first)
    }


def with_placeholders(words: Sequence[Word], placeholders: Mapping[Value, str]) -> list[Word]:
    """Make each mention of these values one word."""
    replaced = list(words)
    for start, value in reversed(list(mentions(words, placeholders))):
        typed = text_of(words[start : start + len(value)])
        replaced[start : start + len(value)] = [Word(placeholders[value], typed, words[start].space)]
    return replaced


def text_of(words: Iterable[Word]) -> str:
    """Join words as they were typed."""
    return "".join(word.space + word.typed for word in words).strip()


def restore(
    keys: Sequence[str], turn: Sequence[Word], history: Sequence[Word], common: Container[str]
) -> str:
    """Spell a rewrite. What it keeps of the turn is as typed there, and the rest as in the history.

    One of the `common` words loses the capital that it had only for opening an earlier sentence.
    """
    words = [Word(key, key, "" if _NO_SPACE_BEFORE.match(key) else " ") for key in keys]
    said, added, done = [*history, *turn], [], 0
    kept = SequenceMatcher(None, [word.key for word in turn], keys, autojunk=False)
    for theirs, ours, size in kept.get_matching_blocks():
        added.append((done, ours))
        done = ours + size
        if size:
            words[ours:done] = _spaced_as(words[ours], turn[theirs : theirs + size])
    # Each added phrase is looked up on its own, since a rewrite need not keep the history's order.
    copied = SequenceMatcher(None, [word.key for word in said], keys, autojunk=False)
    while added:
        start, end = added.pop()
        theirs, ours, size = copied.find_longest_match(0, len(said), start, end)
        if not size:
            continue
        first, *rest = said[theirs : theirs + size]
        opened = theirs in (0, len(history)) or said[theirs - 1].key[-1] in ".?!>"
        ordinary = first.key in common and first.key.isalpha() and first.key != "i"
        if opened and ordinary and not (rest and rest[0].typed.istitle()):
            first = words[ours]
        words[ours : ours + size] = _spaced_as(words[ours], [first, *rest])
        added += [(start, ours), (ours + size, end)]
    return text_of(words).replace("( ", "(")


def _spaced_as(word: Word, phrase: Sequence[Word]) -> list[Word]:
    return [phrase[0]._replace(space=word.space), *phrase[1:]]


def _value(text: str) -> Value:
    return tuple(word.key for word in words_of(text))
