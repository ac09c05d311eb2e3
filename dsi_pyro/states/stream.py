"""Predicting a corpus a shard at a time, on this machine's cores or on a cluster."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tqdm.auto import tqdm

from dsi_pyro.core.parallel import Scheduler, connected, spread
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.features.cache import Entry, entry_path, store
from dsi_pyro.features.dataset import Features, shard_cuts
from dsi_pyro.features.making import Maker, on_cpu, shard_key
from dsi_pyro.features.shards import Shard
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction, with_dialogues
from dsi_pyro.states.reader import Reader

Result = TypeVar("Result")


class Stream(Iterator[DialoguePrediction]):
    """What `Fit.stream` returns: an iterator of predictions, which are made as they are taken."""

    def __init__(
        self, reader: Reader, data: Features | Corpus, draw: int | None, cache: bool, scheduler: Scheduler
    ) -> None:
        self._source, self.scheduler = _Source(reader, data, draw, cache, scheduler), scheduler
        self._predictions, self.started = self._source.predictions(), False

    def __next__(self) -> DialoguePrediction:
        self.started = True
        return next(self._predictions)

    def close(self) -> None:
        """Stop the work, and give no more predictions."""
        self.started = True
        self._predictions.close()

    def by_shard(self, finish: Callable[[list[DialoguePrediction]], Result]) -> Iterator[Result]:
        """Use up a stream that has not `started`. Yield `finish` of each shard, run where it is predicted."""
        self.close()
        return (result for _, result in self._source.results(finish))


class _Task(NamedTuple):
    """A shard's number and dialogues, and its features unless they are still to be made."""

    number: int
    dialogues: Corpus
    shard: Shard | None


@dataclass(frozen=True)
class _Job(Generic[Result]):
    """What all the tasks of a stream share."""

    reader: Reader
    maker: Maker
    draw: int | None
    cache: bool
    finish: Callable[[list[DialoguePrediction]], Result]

    def run(self, task: _Task) -> tuple[Result, Entry | None]:
        """Return a shard's result, and its features if the sender must cache them."""
        number, dialogues, shard = task
        unstored = None
        if shard is None:
            entry, stored = self.maker.make(dialogues)
            shard, unstored = Shard.from_entry(*entry), entry if self.cache and not stored else None
        states = self.reader.predict(dialogues, shard, self.draw, number)
        return self.finish(with_dialogues(states, dialogues)), unstored


@dataclass(frozen=True)
class _Source:
    """Hands out the tasks, and takes in their results."""

    reader: Reader
    data: Features | Corpus
    draw: int | None
    cache: bool
    scheduler: Scheduler

    def predictions(self) -> Generator[DialoguePrediction, None, None]:
        """Yield each dialogue's prediction."""
        for dialogues, states in self.results(_states):
            yield from with_dialogues(states, dialogues)

    def results(self, finish: Callable[[list[DialoguePrediction]], Any]) -> Iterator[tuple[Corpus, Any]]:
        """Yield each shard's dialogues, with `finish` of their predictions."""
        featurizer, data, waiting = self.reader.featurizer, self.data, deque[Corpus]()
        corpus, is_text = (data, True) if isinstance(data, Corpus) else (data.corpus, False)
        hidden = not is_text or len(shard_cuts(corpus)) == 1 or None  # None: only in a terminal or a notebook
        with (
            connected(self.scheduler) as client,
            Maker.of(featurizer, self.cache and is_text, client) as maker,
            tqdm(
                total=sum(corpus.lengths), desc="Predicting", unit="turn", disable=hidden, leave=False
            ) as bar,
        ):

            def tasks() -> Iterator[_Task]:
                shards = self._text(data, maker, client) if isinstance(data, Corpus) else data.shards()
                for number, (dialogues, shard) in enumerate(shards):
                    waiting.append(dialogues)
                    yield _Task(number, dialogues, shard)

            job = _Job(self.reader, maker, self.draw, self.cache, finish)
            with closing(spread(_Job.run, job, tasks(), client, fork=True)) as results:
                for result, unstored in results:
                    dialogues = waiting.popleft()
                    if unstored:
                        store(shard_key(featurizer, dialogues), unstored)
                    yield dialogues, result
                    bar.update(sum(dialogues.lengths))

    def _text(self, corpus: Corpus, maker: Maker, client: Any) -> Iterator[tuple[Corpus, Shard | None]]:
        """Yield each shard's dialogues, with its features if only this process can get them."""
        featurizer, cuts = self.reader.featurizer, shard_cuts(corpus)

        def is_cached(dialogues: Corpus) -> bool:
            return self.cache and os.path.isfile(entry_path(shard_key(featurizer, dialogues)))

        featurizer.check_language(corpus)
        if client is None and not is_cached(corpus[cuts[0]]):
            _ = featurizer.encoder  # so that forked processes share one
        has_gpu = client is None and not on_cpu(featurizer)
        apart = self.cache and not all(spread(Maker.has_cache, maker, [None], client))
        for dialogues in map(corpus.__getitem__, cuts):
            here = has_gpu or (apart and is_cached(dialogues))
            yield dialogues, Shard.from_entry(*maker.make(dialogues)[0]) if here else None


def _states(predictions: list[DialoguePrediction]) -> list[list[TurnPrediction]]:
    """Leave out the dialogues, which the sender has."""
    return [prediction.turns for prediction in predictions]
