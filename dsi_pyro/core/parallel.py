"""Work that is parallel over shards: on this machine, or on the workers of a Dask scheduler."""

from __future__ import annotations

import hashlib
import logging
import pickle
import threading
import uuid
import zlib
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from dsi_pyro.core.allocation import without_collection
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.forking import forked

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client | None"
"""A scheduler's address, or a client of one. With ``None``, all work stays on this machine."""

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_PER_WORKER = 2
"""How many items are out at a time, which bounds the memory that their results take."""
PATIENCE = 5
"""Seconds between checks that the scheduler still has a worker."""

# Pyro's handlers and torch's generator belong to the process, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()
_log = logging.getLogger("dsi_pyro")


def spread(
    work: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    scheduler: Scheduler,
    fork: bool = False,
) -> Generator[Result, None, None]:
    """Yield ``work(shared, item)`` for each item, in order. Items are taken only as results are.

    The scheduler keeps every task's inputs, so what a lost worker held is done again on another. With no
    scheduler, `fork` says that the work may be `forked`.

    Raises
    ------
    DSIError
        If the scheduler can't be reached or is lost, or a worker has another version of this package.
    """
    if scheduler is None:
        yield from (forked if fork else map)(partial(work, shared), items)
        return
    with connected(scheduler) as client:
        job, pending = None, deque[tuple[str | None, Any]]()
        for item in items:
            with _failures_named(client):
                if job is None:  # All workers wait for it, and a model's tables shrink to a tenth.
                    job = _submit(client, None, bytes, zlib.compress(_packed((work, shared)), level=1))
                # Left to itself, Dask would queue every task where the job is, while that worker has threads.
                idlest = _idlest(workers := client.nthreads(), pending)
                pending.append(
                    (idlest, _submit(client, idlest, _entry(), _code_version(), job, _packed(item)))
                )
            while len(pending) > TASKS_PER_WORKER * max(1, len(workers)):
                yield _result(client, pending.popleft()[1])
        while pending:
            yield _result(client, pending.popleft()[1])


def _idlest(workers: Iterable[str], pending: Sequence[tuple[str | None, Any]]) -> str | None:
    """Return the worker with the fewest unfinished tasks. Of equals, the one that got a task longest ago."""
    busy = Counter(name for name, task in pending if not task.done())
    latest = {name: number for number, (name, _) in enumerate(pending)}
    return min(workers, key=lambda name: (busy[name], latest.get(name, -1)), default=None)


@contextmanager
def connected(scheduler: Scheduler) -> Iterator[Any]:
    """Yield a client for an address, and close it afterwards. A client, or ``None``, passes through."""
    if not isinstance(scheduler, str):
        if scheduler is not None and not hasattr(scheduler, "submit"):
            raise DSIError(f"the scheduler must be an address or a Dask Client, not {scheduler!r:.60}")
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise DSIError('a scheduler needs Dask: install the extra, as in pip install ".[dask]"') from error
    try:
        if not scheduler.strip():  # Dask would start a cluster of its own
            raise ValueError("the address is empty")
        client = Client(scheduler.strip(), set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise DSIError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
    with client:
        yield client


def _packed(content: Any) -> bytes:
    """Pickle for a worker, with any classes that a notebook defined. The scheduler never unpacks it."""
    import cloudpickle

    return cloudpickle.dumps(content)


def _submit(client: Client, worker: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
    import dask

    # Dask's advice for a large input is to scatter it, but scattered data dies with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return client.submit(function, *arguments, key=f"dsi-pyro-{uuid.uuid4().hex}", **place)


def _entry() -> Callable[[str, bytes, bytes], bytes | None]:
    """Return what a worker runs. It travels as code: a worker that can't import a task shuts itself down."""

    def dsi_pyro_task(version: str, job: bytes, item: bytes) -> bytes | None:
        try:
            from dsi_pyro.core import parallel
        except ImportError:
            return None
        return parallel._work(job, item) if parallel._code_version() == version else None

    return dsi_pyro_task


@lru_cache(maxsize=1)  # once for all of a job's items
def _unpacked(job: bytes) -> Any:
    return pickle.loads(zlib.decompress(job))


def _work(job: bytes, item: bytes) -> bytes:
    with _ONE_AT_A_TIME:
        work, shared = _unpacked(job)
        return _packed(work(shared, pickle.loads(item)))


def _result(client: Client, task: Any) -> Any:
    warned = False
    with _failures_named(client):
        while not task.done():
            if not warned and (warned := not client.nthreads()):
                _log.warning("The scheduler has no workers: waiting for one.")
            with suppress(TimeoutError):
                task.exception(timeout=PATIENCE)
        packed = task.result()
    if packed is None:
        raise DSIError(
            "a worker lacks dsi-pyro, or has another version: install the same one on every worker"
        )
    with without_collection():
        return pickle.loads(packed)


@contextmanager
def _failures_named(client: Client) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise DSIError("one task killed every worker that tried it: give the workers more memory") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise DSIError("the Dask scheduler was lost, or it cancelled the work") from error


@cache
def _code_version() -> str:
    return source_digest(Path(__file__).parents[1])


def source_digest(folder: Path) -> str:
    """Hash the Python files in a folder."""
    sources = (path.read_text(encoding="utf-8") for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256("".join(sources).encode()).hexdigest()
