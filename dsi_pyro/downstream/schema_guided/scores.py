"""SGD's scores: each service of a turn on its own, with seen and unseen services apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dsi_pyro.downstream.schema_guided.labels import Labelled, TurnLabels
from dsi_pyro.downstream.schema_guided.schema import NO_INTENT, Service
from dsi_pyro.evaluation.ratios import Array, interval, ratio
from dsi_pyro.states.equality import matches
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction

METRICS = ("joint_accuracy", "empty_state", "categorical", "free", "intent_accuracy", "request_f1")

Terms = dict[int, Array]
"""For each dialogue, the numerator and denominator of each metric, shape (metrics, 2)."""


@dataclass(frozen=True, repr=False, eq=False)
class SchemaScores:
    """What `SchemaTracker.evaluate` returns.

    Attributes
    ----------
    table : DataFrame
        Percentages for the ``seen`` services, the ``unseen`` ones and ``all``, over their ``frames``: the
        services that each labelled turn concerns. ``joint_accuracy`` needs all of a service's slots right,
        ``low`` and ``high`` are its 95% interval over resampled dialogues, and ``empty_state`` is what
        predicting nothing gets. ``categorical`` and ``free`` are the shares of gold values that are right.
        A score that the labels don't allow is missing.
    by_service : DataFrame
        The same for each service.
    """

    table: pd.DataFrame
    by_service: pd.DataFrame

    @property
    def one_to_one(self) -> SchemaScores:
        """The same scores, since each slot has one name."""
        return self

    def summary(self) -> dict[str, Any]:
        """Return `table` to one decimal, ready for JSON."""
        rounded = self.table.round(1)
        return rounded.astype(object).where(rounded.notna(), None).to_dict("index")

    def __repr__(self) -> str:
        tables = (each.dropna(axis=1, how="all") for each in (self.table, self.by_service))
        return "\n\n".join(table.to_string(float_format="%.1f", na_rep="") for table in tables)


def score_frames(
    gold: Iterable[Labelled], predicted: Iterable[DialoguePrediction], seen: Collection[str]
) -> SchemaScores:
    """Score dialogues' predictions, given the names of the services that the tracker has learned from."""
    groups = defaultdict[str, Terms](dict)
    services = defaultdict[str, Terms](dict)
    for number, (dialogue, prediction) in enumerate(zip(gold, predicted, strict=True)):
        for labels, guess in zip(dialogue.turns, prediction.turns, strict=True):
            for service in dialogue.services:
                if labels and service.name in labels.concerned:
                    own = groups["seen" if service.name in seen else "unseen"]
                    marks = np.zeros((len(METRICS), 2))
                    for metric, right, count in _marks(service, labels, guess):
                        marks[METRICS.index(metric)] += right, count
                    for terms in (own, groups["all"], services[service.name]):
                        terms[number] = terms.get(number, 0) + marks
    ordered = {name: groups[name] for name in ("seen", "unseen", "all") if name in groups}
    return SchemaScores(_table(ordered), _table(dict(sorted(services.items()))))


def _marks(service: Service, gold: TurnLabels, guess: TurnPrediction) -> Iterator[tuple[str, int, int]]:
    """Yield a frame's numerator and denominator of each metric."""
    keys = {slot.key for slot in service.slots}
    wanted, given = keys & gold.state.keys(), keys & guess.state.keys()
    right = {key for key in wanted & given if matches(guess.state[key], gold.state[key])}
    yield "joint_accuracy", right == wanted | given, 1
    yield "empty_state", not wanted, 1
    for slot in service.slots:
        yield "categorical" if slot.values else "free", slot.key in right, slot.key in wanted
    if gold.intents:
        yield "intent_accuracy", guess.intents.get(service.name, NO_INTENT) == gold.intents[service.name], 1
    if gold.requests is not None:
        asked, heard = keys.intersection(gold.requests), keys.intersection(guess.requests)
        yield "request_f1", 2 * len(asked & heard), len(asked) + len(heard)


def _table(groups: Mapping[str, Terms]) -> pd.DataFrame:
    rows = {}
    for name, by_dialogue in groups.items():
        terms = np.stack(list(by_dialogue.values()))
        counts = terms[..., 1].sum(0)
        joint, *others = np.where(counts > 0, 100 * ratio(terms), np.nan)
        rows[name] = int(counts[0]), joint, *100 * interval(terms, 0.95, 1000, 0)[:, 0], *others
    columns = ["frames", METRICS[0], "low", "high", *METRICS[1:]]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)
