"""Indices for values and words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise

from dsi_pyro.core.batch import UNSEEN
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.features.passages import LONG_NAME, Passage, placeholder
from dsi_pyro.text.identifiers import find_identifiers, overlaps_any
from dsi_pyro.text.private import widely_used

MIN_COUNT = 2
MAX_VALUES = 4000
MAX_WORDS = 1200


class Vocabulary:
    """The values and the words that the models tell apart. Entry `UNSEEN` stands for all others.

    A time, or a date of several words, shares one entry with its kind: which time it is says nothing
    about its slot. So does a rare name or number. The value itself still goes into the state.

    Parameters
    ----------
    values, words : sequence of str
        The entries, in index order.
    """

    def __init__(self, values: Sequence[str], words: Sequence[str]) -> None:
        self.values, self.words = list(values), list(words)
        self._value_index = {value: i for i, value in enumerate(values)}
        self._word_index = {word: i for i, word in enumerate(words)}

    @classmethod
    def learn(cls, user: Sequence[Passage], system: Sequence[Passage], lengths: Sequence[int]) -> Vocabulary:
        """Take the values that users repeat, and the words that either side does, unless they are private.

        `lengths` has the number of user turns in each dialogue.
        """
        edges = pairwise(accumulate(lengths, initial=0))
        public = widely_used(
            chain.from_iterable(map(_public_entries, (*user[first:last], *system[first:last])))
            for first, last in edges
        )
        values = (c.value for passage in user for c in passage.candidates if not _is_open_ended(c))
        words = [word for passage in (*user, *system) for word in passage.words]
        words += [word for passage in (*user, *system) for around in passage.context for word in around]
        return cls(
            [*map(placeholder, Kind), *_repeated(values, public, MAX_VALUES)],
            list(dict.fromkeys([*map(placeholder, Kind), LONG_NAME, *_repeated(words, public, MAX_WORDS)])),
        )

    def value_index(self, candidate: Candidate) -> int:
        """Return the index of a candidate's value."""
        return self._value_index.get(candidate.value, int(candidate.kind))

    def word_index(self, word: str) -> int:
        """Return the index of a standard word."""
        return self._word_index.get(word, UNSEEN)


def _is_open_ended(candidate: Candidate) -> bool:
    return candidate.kind == Kind.TIME or (candidate.kind == Kind.DATE and not candidate.value.isalpha())


def _public_entries(passage: Passage) -> list[str]:
    """Return a passage's values and words, less those that are in an identifier."""
    entries = [*(c.value for c in passage.candidates), *passage.words, *chain.from_iterable(passage.context)]
    if not (spans := find_identifiers(passage.text)):
        return entries
    private = {c.value for c in passage.candidates if overlaps_any(c.start, c.end, spans)}
    return [entry for entry in entries if entry not in private and not find_identifiers(entry)]


def _repeated(entries: Iterable[str], public: frozenset[str], most: int) -> list[str]:
    counts = Counter(entry for entry in entries if entry in public)
    return [entry for entry, n in counts.most_common(most) if n >= MIN_COUNT]
