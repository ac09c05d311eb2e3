"""The named things of the tables and the FAQ, and where a dialogue mentions them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from rapidfuzz import fuzz, process

from dsi_pyro.downstream.knowledge.words import Phrases, Words, key_of, words_of

TYPO_LETTERS, TYPO_RATIO = 6, 85
"""A word of this length counts as a word of a name that it resembles this much, out of 100."""
NAME_RATIO = 75
"""A written name stands for the nearest known one, if they resemble each other this much."""

_NUMBER = re.compile(r"\d+")


class Entity(NamedTuple):
    """A row of a table, or the subject of some documents."""

    domain: str
    name: str


class Entities:
    """Finds entities by their names, whatever the case, the spacing and small typos.

    Parameters
    ----------
    entities : iterable of Entity
        Of those with one name, the first stands for all.
    short_names : mapping of str to str
        From `short_names_in`.
    """

    def __init__(self, entities: Iterable[Entity], short_names: Mapping[str, str]) -> None:
        self.named: dict[str, Entity] = {}
        for entity in entities:
            self.named.setdefault(_bare(entity.name), entity)
        self.short_names = {short: full for short, full in short_names.items() if full in self.named}
        self._by_key = {short: self.named[full] for short, full in self.short_names.items()}
        self._by_key |= {key_of(entity.name): entity for entity in self.named.values()}
        # Without its article, a name of one word may be an ordinary word. The logs tell whether it is.
        self._by_key |= {key: e for key, e in self.named.items() if len(_name_words(e.name)) > 1}
        self._phrases = Phrases(self._by_key)
        self._words = sorted({word for entity in self.named.values() for word in _name_words(entity.name)})
        self._letters = " ".join(self.named)
        self._mended = lru_cache(2**16)(self._mend)

    def find(self, words: Words) -> Iterator[tuple[int, int, Entity]]:
        """Yield the start and end of each mention, with its entity."""
        for start, end, key in self._phrases.find(list(map(self._mended, words))):
            yield start, end, self._by_key[key]

    def nearest(self, name: str) -> tuple[Entity | None, float]:
        """Return the entity that a name stands for, if any, and how well the two match, from 0 to 1."""
        if exact := self.named.get(_bare(name)) or self._by_key.get(key_of(name)):
            return exact, 1.0
        found = _closest(_bare(name), self.named.keys(), NAME_RATIO)
        return (self.named[found[0]], found[1] / 100) if found else (None, 0.0)

    def short_names_in(self, dialogues: Iterable[Iterable[Words]]) -> dict[str, str]:
        """Learn the parts of names that stand for the whole, as "Acorn" does for "Acorn Guest House".

        A part must belong to one name only. It counts if most dialogues that have it also have that name, or
        if it is the name's first two or more words, and is not much commoner than the name.
        """
        owners: defaultdict[str, set[str]] = defaultdict(set)
        openings: set[str] = set()
        for full, entity in self.named.items():
            words = _name_words(entity.name)
            openings.update("".join(words[:end]) for end in range(2, len(words)))
            for start, end in combinations(range(len(words) + 1), 2):
                owners["".join(words[start:end])].add(full)
        owner = {part: min(own) for part, own in owners.items() if len(own) == 1 and part not in self._by_key}
        parts, uses, beside = Phrases([*owner, *self._by_key]), Counter[str](), Counter[str]()
        for messages in dialogues:
            found = {key for words in messages for _, _, key in parts.find(words)}
            named = {_bare(self._by_key[key].name) for key in found if key in self._by_key}
            uses.update(named | (short := found & owner.keys()))
            beside.update(part for part in short if owner[part] in named)
        return {
            part: full
            for part, full in sorted(owner.items())
            if 2 * beside[part] > uses[part] or (part in openings and uses[part] <= 2 * (uses[full] + 1))
        }

    def _mend(self, word: str) -> str:
        if len(word) < TYPO_LETTERS or key_of(word) in self._letters:
            return word
        found = _closest(key_of(word), self._words, TYPO_RATIO)
        return found[0] if found else word


def _closest(key: str, known: Collection[str], least: int) -> tuple[str, float] | None:
    """Return the most similar key, and its score. Another number is no typo: gate 3 is not gate 1."""
    if numbers := _NUMBER.findall(key):
        known = [other for other in known if _NUMBER.findall(other) in (numbers, [])]
    found = process.extractOne(key, known, scorer=fuzz.ratio, score_cutoff=least)
    return found[:2] if found else None


def _name_words(name: str) -> list[str]:
    words = list(filter(None, map(key_of, words_of(name.replace("-", " ")))))
    return words[1:] if len(words) > 1 and words[0] == "the" else words


@lru_cache(2**16)
def _bare(name: str) -> str:
    return "".join(_name_words(name))
