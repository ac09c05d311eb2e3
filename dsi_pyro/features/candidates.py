"""Spans of a turn that may be values."""

from enum import IntEnum
from typing import NamedTuple


class Kind(IntEnum):
    """What the form of a span says about it."""

    WORD = 0
    NAME = 1
    NUMBER = 2
    TIME = 3
    DATE = 4


class Candidate(NamedTuple):
    """The span ``text[start:end]``, with its standard spelling and its kind."""

    start: int
    end: int
    value: str
    kind: Kind

    @property
    def is_entity(self) -> bool:
        """Whether it is a name, a number, a time or a date."""
        return self.kind != Kind.WORD
