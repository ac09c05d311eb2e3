"""Text as words, with a numbered placeholder such as ``[food 1]`` for each known value, and back again."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from dsi_pyro.corpus.dialogue import Turn
from dsi_pyro.downstream.common.identifiers import IDENTIFIER, identifier_spans
from dsi_pyro.text.identifiers import UNSPACED

_LETTER = rf"[^\W{UNSPACED}]"
_WORD = re.compile(rf"(\s*)((?<=\w)['’]{_LETTER}+|{_LETTER}+|\S)")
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


@lru_cache(maxsize=1024)
def identifiers_in(text: str) -> Mapping[Value, str]:
    """Return a text's identifiers, as values of the slot `IDENTIFIER`."""
    return {_value(text[start:end]): IDENTIFIER for start, end in identifier_spans(text)}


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
    latest = {word.key: word.typed for word in (*history, *turn)}
    words = [
        Word(key, latest[key] if is_placeholder(key) else key, "" if _NO_SPACE_BEFORE.match(key) else " ")
        for key in keys
    ]
    for source in (history, turn):
        matcher = SequenceMatcher(None, [word.key for word in source], keys, autojunk=False)
        for theirs, ours, size in matcher.get_matching_blocks()[:-1]:
            first, *rest = source[theirs : theirs + size]
            opened = source is history and (theirs == 0 or source[theirs - 1].key[-1] in ".?!>")
            lowered = (
                opened
                and first.key in common
                and first.key.isalpha()
                and not (rest and rest[0].typed.istitle())
            )
            words[ours : ours + size] = [
                words[ours] if lowered else first._replace(space=words[ours].space),
                *rest,
            ]
    return text_of(words).replace("( ", "(")


def _value(text: str) -> Value:
    return tuple(word.key for word in words_of(text))
