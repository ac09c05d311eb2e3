"""Which dialogues set which slots to which values, as a sparse matrix."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.states.predictions import DialoguePrediction

Row = tuple[str, ...]
"""What a share is of: ``(slot,)`` or ``(slot, value)``."""
RowOf = Callable[[str, str], Row | None]
"""Gives the row that a slot and value count for, if any."""
Event = tuple[int, str, str]
"""A user turn's position in its dialogue, a slot that it sets, and the value."""


@dataclass(frozen=True)
class Findings:
    """Every time that one of N dialogues sets a slot.

    Attributes
    ----------
    dialogues : int
        N.
    pairs : list of (str, str)
        The distinct slots and values.
    events : ndarray, shape (E, 3)
        The positions of each event's dialogue, user turn and pair.
    """

    dialogues: int
    pairs: list[tuple[str, str]]
    events: NDArray[np.int64]

    @classmethod
    def of(cls, dialogues: Iterable[Iterable[Event]]) -> Findings:
        """Collect each dialogue's events."""
        pairs: dict[tuple[str, str], int] = {}
        flat, count = array("q"), 0
        for count, events in enumerate(dialogues, 1):
            for turn, slot, value in events:
                flat.extend((count - 1, turn, pairs.setdefault((slot, value), len(pairs))))
        return cls(count, list(pairs), np.array(flat, dtype=np.int64).reshape(-1, 3))

    @classmethod
    def predicted(cls, predictions: Iterable[DialoguePrediction]) -> Findings:
        """Collect what a model finds. Every item of a list counts, and so does a value that is replaced."""
        return cls.of(map(_predicted_events, predictions))

    @classmethod
    def gold(cls, dialogues: Iterable[Dialogue]) -> Findings:
        """Collect what the labels say, with each value in its first spelling."""
        return cls.of(map(_gold_events, dialogues))

    def renamed(self, names: Mapping[str, str]) -> Findings:
        """Return these findings with other names for the slots. A slot that gets none is called ``""``."""
        return replace(self, pairs=[(names.get(slot, ""), value) for slot, value in self.pairs])

    def uses(self, row_of: RowOf) -> Counter[Row]:
        """Count the dialogues that set each row."""
        rows = list(dict.fromkeys(filter(None, (row_of(*pair) for pair in self.pairs))))
        return Counter(
            dict(zip(rows, self.indicators(rows, row_of).sum(0).astype(int).tolist(), strict=True))
        )

    def indicators(self, rows: Sequence[Row], row_of: RowOf) -> csr_array:
        """Return 1 where a dialogue ever sets a row, shape (N, K)."""
        place: dict[Row | None, int] = {row: k for k, row in enumerate(rows)}
        column = np.array([place.get(row_of(*pair), -1) for pair in self.pairs], dtype=int)[self.events[:, 2]]
        cells = self.events[column >= 0, 0], column[column >= 0]
        return csr_array((np.ones(len(cells[0])), cells), shape=(self.dialogues, len(rows))).sign()


def tally(indicators: Any, group: NDArray[np.integer], groups: int) -> NDArray[np.float64]:
    """Sum indicators of shape (N, K), sparse or not, within each dialogue's group. Returns shape (K, G)."""
    members = csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape=(groups, len(group)))
    return (members @ csr_array(indicators, dtype=float)).toarray().T


def slot_row(slot: str, _: str) -> Row:
    """Count any value for its slot."""
    return (slot,)


def _predicted_events(prediction: DialoguePrediction) -> Iterator[Event]:
    for number, turn in enumerate(prediction.turns):
        given = {slot: [value] for slot, value in turn.update.items() if value is not None} | turn.lists
        yield from ((number, slot, value) for slot, values in given.items() for value in values)


def _gold_events(dialogue: Dialogue) -> Iterator[Event]:
    for number, turn in enumerate(dialogue.user_turns):
        yield from ((number, slot, spellings[0].lower()) for slot, spellings in (turn.state or {}).items())
