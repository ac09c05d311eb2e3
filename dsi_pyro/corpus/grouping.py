"""Grouping a file's messages into conversations, in bounded memory, whatever the order of its rows."""

import pickle
from array import array
from collections.abc import Callable, Iterator
from itertools import chain, groupby, starmap
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.forking import forked
from dsi_pyro.corpus.blocks import Blocks, Sorter
from dsi_pyro.corpus.dialogue import NO_METADATA
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.spool import Spool

Result = TypeVar("Result")
Block = list[Conversation]

RUN_MESSAGES = 50_000
"""So many are sorted in memory at a time."""
BLOCK_MESSAGES = 5_000
"""A block has whole conversations with about so many."""

_fields = attrgetter(*Message.__slots__)


class Piece(NamedTuple):
    """Some messages of a conversation, pickled. `id` is ``None`` unless more of its rows may follow."""

    id: str | None
    size: int
    pickled: bytes

    @classmethod
    def of(cls, talk: Conversation) -> "Piece":
        """Pickle a conversation."""
        pickled = pickle.dumps((talk.id, talk.shape, list(map(_fields, talk.messages)), talk.metadata))
        return cls(talk.id if talk.shape == "rows" else None, len(talk.messages), pickled)


class Conversations:
    """A file's conversations, in the order of their first rows. They are in memory, or in blocks on disk."""

    def __init__(self, held: Block, stored: Spool | None = None) -> None:
        self._held, self._stored = held, stored
        self._places = list(range(len(stored or ())))

    def each(self, work: Callable[..., Result], *beside: Blocks[Any]) -> Iterator[Result]:
        """Yield `work` of each block, and of the blocks `beside` it. What it changes may be lost."""

        @without_collection()
        def on_block(number: int) -> Result:
            return work(self._block(number), *(blocks[number] for blocks in beside))

        return forked(on_block, self._numbers())

    def prune(self, work: Callable[[Block], Result]) -> list[Result]:
        """Return `work` of each block. It may drop messages, and they stay dropped."""

        def pruned(block: Block) -> tuple[Result, list[list[bytes]] | None]:
            before, result = _size(block), work(block)
            changed = self._stored and _size(block) != before
            return result, [[Piece.of(talk).pickled] for talk in block] if changed else None

        results = []
        for number, (result, block) in enumerate(self.each(pruned)):
            results.append(result)
            if block and self._stored:
                self._places[number] = len(self._stored)
                self._stored.append(block)
        return results

    def __iter__(self) -> Iterator[Conversation]:
        return chain.from_iterable(map(self._block, self._numbers()))

    def _numbers(self) -> range:
        return range(len(self._places) or 1)

    def _block(self, number: int) -> Block:
        return list(map(_joined, self._stored[self._places[number]])) if self._stored else self._held


class Filing:
    """Takes pieces of conversations in the order of the file, and brings each one's together on disk."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._sizes = array("q")
        self._sorter, self._run, self._run_size = Sorter(), list[tuple[int, bytes]](), 0

    def size(self, id_: str) -> int:
        """Return how many rows a conversation has so far."""
        return self._sizes[self._numbers[id_]] if id_ in self._numbers else 0

    def add(self, pieces: list[Piece]) -> None:
        """Add the next pieces."""
        sizes = self._sizes
        for id_, size, pickled in pieces:
            number = len(sizes) if id_ is None else self._numbers.setdefault(id_, len(sizes))
            if number == len(sizes):
                sizes.append(0)
            sizes[number] += size
            self._run.append((number, pickled))
            self._run_size += size
        if self._run_size >= RUN_MESSAGES:
            self._end_run()

    def grouped(self) -> Conversations:
        """Return the whole conversations."""
        self._end_run()
        stored, block, size = Spool(), [], 0
        for number, pieces in groupby(self._sorter, itemgetter(0)):
            block.append([pickled for _, pickled in pieces])
            size += self._sizes[number]
            if size >= BLOCK_MESSAGES or number == len(self._sizes) - 1:
                stored.append(block)
                block, size = [], 0
        return Conversations([], stored)

    def __len__(self) -> int:
        return len(self._sizes)

    def _end_run(self) -> None:
        self._sorter.add(self._run)
        self._run, self._run_size = [], 0


def _joined(pieces: list[bytes]) -> Conversation:
    """Return the conversation whose pickled pieces these are. The last metadata that was given holds."""
    messages, metadata = list[Message](), NO_METADATA
    for piece in pieces:
        id_, shape, fields, given = pickle.loads(piece)
        messages += starmap(Message, fields)
        metadata = metadata if given is NO_METADATA else given
    return Conversation(id_, shape, messages, metadata)


def _size(block: Block) -> int:
    return sum(len(talk.messages) for talk in block)
