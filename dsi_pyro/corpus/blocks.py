"""Going over and sorting more than memory holds, a block at a time."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, TypeVar

from dsi_pyro.core.forking import batched, forked
from dsi_pyro.corpus.spool import Spool

Block = TypeVar("Block")
Result = TypeVar("Result")

PAGE_RECORDS = 64
"""A merge holds this many records of each sorted run."""


class Blocks(Generic[Block]):
    """A list whose first block is in memory, and the others in a temporary file."""

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._first: list[Block] = []
        self._others = Spool()
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> None:
        """Add a block at the end."""
        (self._others if self._first else self._first).append(block)

    def each(self, work: Callable[..., Result], *beside: "Blocks[Any]") -> Iterator[Result]:
        """Yield `work` of each block, and of the blocks `beside` it. All cores share the work."""
        return forked(lambda place: work(*(blocks[place] for blocks in (self, *beside))), range(len(self)))

    def __getitem__(self, place: int) -> Block:
        return self._others[place - 1] if place else self._first[0]

    def __iter__(self) -> Iterator[Block]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self._first) + len(self._others)


class Sorter:
    """A merge sort of records by their first item, through a temporary file. Ties keep their order."""

    def __init__(self) -> None:
        self._pages, self._runs = Spool(), list[range]()

    def add(self, records: Iterable[Sequence[Any]]) -> None:
        """Add as many records as memory holds."""
        start = len(self._pages)
        for page in batched(sorted(records, key=itemgetter(0)), PAGE_RECORDS):
            self._pages.append(page)
        self._runs.append(range(start, len(self._pages)))

    def __iter__(self) -> Iterator[Any]:
        runs = [chain.from_iterable(map(self._pages.__getitem__, run)) for run in self._runs]
        return iter(heapq.merge(*runs, key=itemgetter(0)))
