"""Using all cores for work that is Python, in forked copies of this process.

A copy imports nothing and runs no script again, so it starts at once and needs no main guard.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, islice
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

from dsi_pyro.core.allocation import without_collection

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_PROCESSES = 8
"""Each needs the memory of one item's work."""
ITEMS_PER_PROCESS = 2
"""How many are out at a time, so that no process waits for its next one."""


def processes() -> int:
    """Return how many processes may share work: as many as torch has threads, where forking is safe."""
    main = threading.main_thread()
    # A copy has none of the other threads, so it would wait for ever for a lock that one of them held.
    alone = threading.current_thread() is main and all(t.daemon or t is main for t in threading.enumerate())
    if sys.platform != "linux" or not alone or multiprocessing.parent_process():
        return 1
    if torch := sys.modules.get("torch"):
        threads = torch.get_num_threads()
    else:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        threads = int(asked) if asked.isdecimal() else MOST_PROCESSES
    return max(1, min(threads, len(os.sched_getaffinity(0)), MOST_PROCESSES))


def forked(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield what ``map(work, items)`` would, errors included, but on all cores.

    Items and results are pickled. `work` is not, so it may be a closure over anything. It must not use a GPU,
    and what it changes in memory may be lost. If a copy fails or is killed, this process does the rest.
    """
    with closing(with_results(work, items)) as pairs:
        yield from (result for _, result in pairs)


def with_results(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[tuple[Item, Result], None, None]:
    """Yield each item with the result that `forked` gives for it."""
    coming, failure = iter(items), list[Exception]()

    def until_failure() -> Iterator[Item]:
        try:
            yield from coming
        except Exception as error:  # Items are taken early, but their errors must wait their turn.
            failure.append(error)

    rest = until_failure()
    waiting = deque(islice(rest, 2) if (count := processes()) > 1 else ())
    if len(waiting) > 1:
        with closing(_Pool(work, count)) as pool:
            yield from pool.results(waiting, rest)
    yield from ((item, work(item)) for item in chain(waiting, rest))
    if failure:
        raise failure.pop()


def even_shares(costs: Sequence[float]) -> list[list[int]]:
    """Deal the numbers of some tasks to the processes, so that all have about the same cost in all."""
    shares: list[list[int]] = [[] for _ in range(min(processes(), len(costs)))]
    for number in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        min(shares, key=lambda share: sum(costs[each] for each in share)).append(number)
    return shares


def side_by_side(here: Callable[[], Item], apart: Callable[[], Result]) -> tuple[Item, Result]:
    """Return the results of two calls. A copy makes the second meanwhile, on the terms of `forked`."""
    if processes() == 1:
        return here(), apart()
    with closing(_Pool(lambda _: apart(), 1)) as pool:
        with suppress(OSError):
            pool.send(0, None)
        first = here()
        with suppress(Exception):  # The copy has ended, or none could start.
            return first, pool.receive(0)
    return first, apart()


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of `size` items. If taking an item fails, those before it are yielded first."""
    batch: list[Item] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


class _Pool:
    """Copies of this process that take items in turn."""

    def __init__(self, work: Callable[[Any], Any], count: int) -> None:
        self._work, self._count = work, count
        self._copies: list[tuple[Connection, Any]] = []

    def results(self, waiting: deque[Any], rest: Iterator[Any]) -> Iterator[Any]:
        """Yield items with their results until a copy fails. Those that have none yet stay in `waiting`."""
        sent = done = 0
        while True:
            waiting.extend(islice(rest, ITEMS_PER_PROCESS * self._count - len(waiting)))
            if not waiting:
                return
            try:
                for item in islice(waiting, sent - done, None):
                    self.send(sent, item)
                    sent += 1
                result = self.receive(done)
            except Exception:  # A copy has ended, or none could start, or an item can't be pickled.
                return
            done += 1
            yield waiting.popleft(), result

    def send(self, number: int, item: Any) -> None:
        """Give an item to the copy whose turn it is, which starts with its first."""
        self._pipe(number).send_bytes(pickle.dumps(item))

    @without_collection()
    def receive(self, number: int) -> Any:
        """Wait for the result of an item that was sent."""
        return pickle.loads(self._copies[number % self._count][0].recv_bytes())

    def _pipe(self, number: int) -> Connection:
        if len(self._copies) == number < self._count:
            context = multiprocessing.get_context("fork")
            ours, theirs = context.Pipe()
            with theirs:
                copy = context.Process(target=_serve, args=(self._work, theirs, ours), daemon=True)
                copy.start()
            self._copies.append((ours, copy))
        return self._copies[number % self._count][0]

    def close(self) -> None:
        """End the copies."""
        for pipe, _ in self._copies:
            pipe.close()
        for _, copy in self._copies:
            copy.kill()
            copy.join()


def _serve(work: Callable[[Any], Any], pipe: Connection, parents_end: Connection) -> None:
    """Answer each item that comes. End at the first error, or as soon as the parent does."""
    items, sender = SimpleQueue[bytes](), ThreadPoolExecutor(1)

    def listen() -> None:
        try:
            while True:
                items.put(pipe.recv_bytes())
        finally:
            os._exit(0)

    try:
        gc.freeze()  # The parent's garbage may own files or GPU memory, which only the parent may free.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        parents_end.close()
        _use_one_thread()
        threading.Thread(target=listen).start()
        while True:
            sender.submit(pipe.send_bytes, pickle.dumps(work(pickle.loads(items.get()))))
    finally:
        os._exit(1)


def _use_one_thread() -> None:
    """Keep libraries from waiting for pools of threads that only the parent has."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
