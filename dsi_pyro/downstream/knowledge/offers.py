"""Learning from the agents' offers whether an asked time is an earliest one, a latest one, or neither."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.downstream.knowledge.database import Database
from dsi_pyro.downstream.knowledge.times import minute_of, minutes_in
from dsi_pyro.downstream.knowledge.words import Phrases, key_of, words_of

Column = tuple[str, str]
"""A table, and one of its columns."""


class Offers(NamedTuple):
    """How many dialogues were offered a later time than they asked for, and how many an earlier one."""

    later: int
    earlier: int


def count_offers(corpus: Corpus, database: Database) -> dict[Column, Offers]:
    """Count the offers for each column of times that a slot searches. `database` must have no sides yet."""
    offers: dict[Column, list[bool]] = {column: [] for column in database.times}
    rows = _RowFinder(database)
    for dialogue in corpus if offers else ():
        for column, later in dict(reversed(list(_offers_in(dialogue, database, rows)))).items():
            offers[column].append(later)
    return {column: Offers(sum(own), len(own) - sum(own)) for column, own in offers.items()}


def _offers_in(dialogue: Dialogue, database: Database, rows: _RowFinder) -> Iterator[tuple[Column, bool]]:
    """Yield, in order, whether each reply that tells of rows on one side of an asked time is on the later."""
    state: dict[str, str] = {}
    for turn, reply in zip(dialogue.user_turns, dialogue.replies(), strict=True):
        if turn.state is not None:
            state = {slot: said[0].lower() for slot, said in turn.state.items()}
        for (domain, column), times in database.times.items():
            if (asked := database.asked_times(domain, state).get(column)) is None:
                continue
            meeting = set(database.rows(domain, state))
            # What rows on both sides have, such as a price, tells nothing.
            told = (
                {times[n] - asked for n in numbers & meeting if n in times}
                for numbers in rows.told_of(domain, reply, state)
            )
            sides = {min(gaps) > 0 for gaps in told if gaps and min(gaps) * max(gaps) > 0}
            if len(sides) == 1:
                yield (domain, column), sides.pop()


class _RowFinder:
    """Finds the cells that a reply has, whatever the spelling of its times."""

    def __init__(self, database: Database) -> None:
        self._having: defaultdict[tuple[str, int | str], set[int]] = defaultdict(set)
        for domain in {domain for domain, _ in database.times}:
            for number, row in enumerate(database.tables[domain]):
                for cell in row.values():
                    self._having[domain, _key(cell)].add(number)
        self._phrases = Phrases(key for _, key in self._having if isinstance(key, str))

    def told_of(self, domain: str, reply: str, state: Mapping[str, str]) -> list[set[int]]:
        """Return the rows that have each cell of a reply, but for the cells that only repeat the state."""
        said: set[int | str] = {key for _, _, key in self._phrases.find(words_of(reply))}
        said.update(minutes_in(reply))
        return [self._having.get((domain, key), set()) for key in said - set(map(_key, state.values()))]


def _key(text: str) -> int | str:
    return key_of(text) if (minute := minute_of(text)) is None else minute
