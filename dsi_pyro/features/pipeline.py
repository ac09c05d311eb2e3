"""Featurising a corpus one shard at a time: from the cache, in this process, or on a cluster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

from tqdm.auto import tqdm

from dsi_pyro.core.parallel import Scheduler, spread
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry, cached, digest, entry_path, store
from dsi_pyro.features.dataset import Part, shard_cuts
from dsi_pyro.features.shards import Shard


class ShardEncoder(Protocol):
    """The part of a `Featurizer` that computes shards."""

    @property
    def fingerprint(self) -> str:
        """A hash of everything but the text that a shard depends on."""

    def encode(self, dialogues: Corpus) -> Entry:
        """Compute one shard."""


def make_parts(
    featurizer: ShardEncoder, corpus: Corpus, cache: bool, progress: bool, scheduler: Scheduler
) -> Iterator[Part]:
    """Yield the corpus's shards in order. One that is in the cache stays there, unless it is the only one.

    Only this process reads and writes the cache, so workers need no shared disk.
    """
    cuts, turns = shard_cuts(corpus), sum(corpus.lengths)
    keys = [digest(featurizer.fingerprint, cache_key_text(corpus[cut])) for cut in cuts]
    missing = [not (cache and os.path.isfile(entry_path(key))) for key in keys]
    work = (corpus[cut] for cut, needed in zip(cuts, missing, strict=True) if needed)
    fresh = spread(type(featurizer).encode, featurizer, work, scheduler)
    hidden = (not progress or len(cuts) == 1) or None  # None: only in a terminal or a notebook
    with tqdm(total=turns, desc="Featurising", unit="turn", disable=hidden, leave=False) as bar:
        for cut, key, needed in zip(cuts, keys, missing, strict=True):
            path = entry_path(key)
            part = Part(cut, key, partial(_load, featurizer, corpus, cut, key))
            if needed:
                entry = next(fresh)
                if cache:
                    store(key, entry)
                if not (cache and os.path.isfile(path)):
                    part = Part.held(Shard.from_entry(*entry), cut.start, key)
            if len(cuts) == 1:  # a copy, so that no file stays mapped
                part = Part.held(Shard.concatenate([part.load()]), key=key)
            yield part
            bar.update(sum(corpus.lengths[cut]))


def cache_key_text(dialogues: Corpus) -> list[Any]:
    """Return the text that the dialogues' features depend on, as plain data."""
    return [(dialogue.exchanges(), dialogue.replies()[-1:]) for dialogue in dialogues]


def _load(featurizer: ShardEncoder, corpus: Corpus, cut: slice, key: str) -> Shard:
    """Read a shard. If the cache was cleared or damaged meanwhile, make it again."""
    return Shard.from_entry(*cached(key, lambda: featurizer.encode(corpus[cut])))
