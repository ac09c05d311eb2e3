"""Making shards in other processes, which use the cache themselves where it is on their disk."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

from dsi_pyro.core.devices import Device, choose_device
from dsi_pyro.core.parallel import Scheduler, spread
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry, cache_folder, cached, digest, entry_path


class ShardEncoder(Protocol):
    """The part of a `Featurizer` that computes shards."""

    @property
    def device(self) -> Device:
        """Where the encoder runs."""

    @property
    def encoder(self) -> Any:
        """The encoder, which is loaded when it is first needed."""

    @property
    def fingerprint(self) -> str:
        """A hash of everything but the text that a shard depends on."""

    def encode(self, dialogues: Corpus) -> Entry:
        """Compute one shard."""


def shard_key(featurizer: ShardEncoder, dialogues: Corpus) -> str:
    """Return the key of these dialogues' shard in the cache."""
    return digest(featurizer.fingerprint, cache_key_text(dialogues))


def cache_key_text(dialogues: Corpus) -> list[Any]:
    """Return the text that the dialogues' features depend on, as plain data."""
    return [(dialogue.exchanges(), dialogue.replies()[-1:]) for dialogue in dialogues]


@dataclass(frozen=True)
class Maker:
    """Makes shards in whichever process it is sent to.

    Attributes
    ----------
    featurizer : Featurizer
    mark : str or None
        The name of an entry in the sender's cache folder. Whoever finds it in its own has the same cache.
        ``None`` keeps the shards out of any cache.
    """

    featurizer: ShardEncoder
    mark: str | None

    @classmethod
    @contextmanager
    def of(cls, featurizer: ShardEncoder, cache: bool, scheduler: Scheduler) -> Iterator[Maker]:
        """Yield a maker, and keep its mark in the cache meanwhile."""
        with ExitStack() as stack:
            mark = None
            with suppress(OSError):  # `store` reports a cache that can't be written.
                if cache:
                    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
                    if scheduler is None:
                        mark = os.curdir
                    else:
                        folder = tempfile.TemporaryDirectory(prefix=".partial-", dir=cache_folder())
                        mark = Path(stack.enter_context(folder)).name
            yield cls(featurizer, mark)

    def has_cache(self, _: object = None) -> bool:
        """Tell whether this process has the sender's cache."""
        return self.mark is not None and os.path.isdir(cache_folder() / self.mark)

    def make(self, dialogues: Corpus) -> tuple[Entry, bool]:
        """Return a shard's entry, and whether the sender's cache has it now."""
        if not self.has_cache():
            return self.featurizer.encode(dialogues), False
        key = shard_key(self.featurizer, dialogues)
        return cached(key, lambda: self.featurizer.encode(dialogues)), os.path.isfile(entry_path(key))

    def unstored(self, dialogues: Corpus) -> Entry | None:
        """Make a shard, and return its entry unless the sender's cache has it now."""
        entry, stored = self.make(dialogues)
        return None if stored else entry


def made_shards(
    featurizer: ShardEncoder, shards: Iterable[Corpus], cache: bool, scheduler: Scheduler
) -> Generator[Entry | None, None, None]:
    """Yield the entry of each shard, or ``None`` if whoever made it has put it in the cache."""
    coming = iter(shards)
    if first := list(islice(coming, 1)):
        if scheduler is None:
            _ = featurizer.encoder  # so that forked processes share one
        with Maker.of(featurizer, cache, scheduler) as maker:
            yield from spread(Maker.unstored, maker, chain(first, coming), scheduler, on_cpu(featurizer))


def on_cpu(featurizer: ShardEncoder) -> bool:
    """Tell whether the encoder runs on the CPU. A forked process can't use its parent's GPU."""
    return choose_device(featurizer.device).type == "cpu"
