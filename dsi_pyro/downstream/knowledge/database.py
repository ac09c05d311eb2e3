"""The rows of the tables that a state selects."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import permutations

from dsi_pyro.corpus.options import fold
from dsi_pyro.downstream.knowledge.entities import Entity
from dsi_pyro.downstream.knowledge.tables import NAME, Links, Tables
from dsi_pyro.downstream.knowledge.times import DAY, Sides, minute_of
from dsi_pyro.downstream.knowledge.words import key_of
from dsi_pyro.states.equality import matches

Wanted = tuple[tuple[str, str], ...]
"""Columns, each with the value that a slot asks of it."""

_DECIMALS = re.compile(r"(?<=\d)[.,](\d\d?)(?![\d.,])")


class Database:
    """Looks states up in tables.

    Attributes
    ----------
    tables, links, sides
    times : dict
        For each table and linked column that is mostly of times, the minute of each row that has one.
    """

    def __init__(self, tables: Tables, links: Links, sides: Sides) -> None:
        self.tables, self.links, self.sides = tables, links, sides
        self._select = lru_cache(2**12)(self._selected)
        self._having = lru_cache(2**14)(self._rows_having)
        self._cells: defaultdict[tuple[str, str], defaultdict[str, set[int]]] = defaultdict(
            lambda: defaultdict(set)
        )
        for domain, rows in tables.items():
            for number, row in enumerate(rows):
                for column, cell in row.items():
                    self._cells[domain, column][cell].add(number)
        self.times = dict(self._columns_of_times())
        self._carry_past_midnight()

    def constrained(self, slots: Iterable[str]) -> list[str]:
        """Return the tables that these slots constrain, that of the last slot at the end."""
        domains = [domain for slot in slots for domain, _ in self.links.get(slot, ())]
        return list(dict.fromkeys(reversed(domains)))[::-1]

    def rows(self, domain: str, state: Mapping[str, str]) -> tuple[int, ...]:
        """Return the numbers of a table's rows that meet a state, those nearest to any asked time first."""
        return self._select(domain, self._wanted(domain, state))

    def rows_in_time(self, domain: str, state: Mapping[str, str]) -> tuple[int, ...]:
        """Return the rows that are on the right side of a state's times, whatever its other slots."""
        times = self.asked_times(domain, state)
        return self._select(domain, tuple(pair for pair in self._wanted(domain, state) if pair[0] in times))

    def rows_named(self, entity: Entity) -> set[int]:
        """Return the numbers of an entity's rows in its domain's table."""
        return self._cells[entity.domain, NAME].get(entity.name, set())

    def asked_times(self, domain: str, state: Mapping[str, str]) -> dict[str, int]:
        """Return the minute that a state asks for in each column of a table."""
        minutes = {
            column: self._asked(domain, column, value) for column, value in self._wanted(domain, state)
        }
        return {column: minute for column, minute in minutes.items() if minute is not None}

    def _wanted(self, domain: str, state: Mapping[str, str]) -> Wanted:
        wanted = (
            (column, value)
            for slot, value in state.items()
            for table, column in self.links.get(slot, ())
            if table == domain and value != "dontcare"
        )
        return tuple(sorted(wanted))

    def _asked(self, domain: str, column: str, value: str) -> int | None:
        return minute_of(value, dotted=(domain, column) in self.times)

    def _selected(self, domain: str, wanted: Wanted) -> tuple[int, ...]:
        distances = dict.fromkeys(range(len(self.tables.get(domain, ()))), 0)
        for column, value in wanted:
            if (asked := self._asked(domain, column, value)) is None:
                distances = {n: distances[n] for n in self._having(domain, column, value) if n in distances}
                continue
            gaps = {n: minute - asked for n, minute in self.times.get((domain, column), {}).items()}
            if sign := {"after": 1, "before": -1}.get(self.sides.get(domain, {}).get(column, "near")):
                distances = {n: x for n, x in distances.items() if n in gaps and sign * gaps[n] >= 0}
            distances = {n: x + abs(gaps.get(n, DAY)) for n, x in distances.items()}
        return tuple(sorted(distances, key=lambda number: (distances[number], number)))

    def _rows_having(self, domain: str, column: str, value: str) -> set[int]:
        cells = self._cells[domain, column]
        equal = [cell for cell in cells if _key(cell) == _key(value)]
        return {n for cell in equal or [c for c in cells if c and matches(value, c)] for n in cells[cell]}

    def _columns_of_times(self) -> Iterator[tuple[tuple[str, str], dict[int, int]]]:
        for domain, column in sorted({(d, c) for pairs in self.links.values() for d, c in pairs}):
            cells = {cell: rows for cell, rows in self._cells[domain, column].items() if key_of(cell)}
            times = {
                n: at for cell, rows in cells.items() if (at := minute_of(cell)) is not None for n in rows
            }
            if 2 * len(times) > sum(map(len, cells.values())):
                yield (domain, column), times

    def _carry_past_midnight(self) -> None:
        """Put the end of a row from 23:40 to 01:10 on the next day, so that it isn't before 09:00."""
        for ((domain, start), starts), ((other, end), ends) in permutations(self.times.items(), 2):
            sides = self.sides.get(domain, {})
            if domain == other and (sides.get(start), sides.get(end)) == ("after", "before"):
                overnight = [number for number in starts.keys() & ends if ends[number] < starts[number]]
                if 2 * len(overnight) < len(ends):  # or the two are no start and end
                    ends.update({number: ends[number] + DAY for number in overnight})


@lru_cache(2**16)
def _key(text: str) -> str:
    """Return `key_of`, but equal for 4 and 4.0, and for 4.5 and 4,50, and not for 4.5 and 45, or $ and $$."""
    spelled = _DECIMALS.sub(lambda found: f"point{found[1]}".rstrip("0").removesuffix("point"), fold(text))
    return key_of(spelled) or spelled.replace(" ", "")
