"""Featurising a corpus one shard at a time: from the cache, on this machine's cores, or on a cluster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from tqdm.auto import tqdm

from dsi_pyro.core.parallel import Scheduler
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import cached, entry_path, store
from dsi_pyro.features.dataset import Part, shard_cuts
from dsi_pyro.features.making import ShardEncoder, made_shards, shard_key
from dsi_pyro.features.shards import Shard


def make_parts(
    featurizer: ShardEncoder, corpus: Corpus, cache: bool, progress: bool, scheduler: Scheduler
) -> Iterator[Part]:
    """Yield the corpus's shards in order. One that is in the cache stays there, unless it is the only one."""
    cuts, turns = shard_cuts(corpus), sum(corpus.lengths)
    keys = [shard_key(featurizer, corpus[cut]) for cut in cuts]
    missing = [not (cache and os.path.isfile(entry_path(key))) for key in keys]
    work = (corpus[cut] for cut, needed in zip(cuts, missing, strict=True) if needed)
    fresh = made_shards(featurizer, work, cache, scheduler)
    hidden = (not progress or len(cuts) == 1) or None  # None: only in a terminal or a notebook
    with (
        closing(fresh),
        tqdm(total=turns, desc="Featurising", unit="turn", disable=hidden, leave=False) as bar,
    ):
        for cut, key, needed in zip(cuts, keys, missing, strict=True):
            path = entry_path(key)
            part = Part(cut, key, partial(_load, featurizer, corpus, cut, key))
            if needed and (entry := next(fresh)):
                if cache:
                    store(key, entry)
                if not (cache and os.path.isfile(path)):
                    part = Part.held(Shard.from_entry(*entry), cut.start, key)
            if len(cuts) == 1:  # a copy, so that no file stays mapped
                part = Part.held(Shard.concatenate([part.load()]), key=key)
            yield part
            bar.update(sum(corpus.lengths[cut]))


def _load(featurizer: ShardEncoder, corpus: Corpus, cut: slice, key: str) -> Shard:
    """Read a shard. If the cache was cleared or damaged meanwhile, make it again."""
    return Shard.from_entry(*cached(key, lambda: featurizer.encode(corpus[cut])))
