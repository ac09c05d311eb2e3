"""Measure schema-guided trackers on users' logs, under the schemas that their fits export.

    python scripts/exported_schema.py CORPORA TRACKER [--steps 300]

TRACKER is a run of `train-schema` on SGD. Each field corpus is fitted and reviewed: its slots get gold names,
one to one, on the first half, and the others are dropped. One more is dropped, and added again by a
description. The first half's text and induced states then train the tracker further. The figures are strict
turn F1 on the start of the second half.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import corpora

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.evaluation import name_slots, score
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.states.sgd import sgd_services


class Case(NamedTuple):
    """How many dialogues are scored, and the gold slot that is added by a description."""

    scored: int
    added: str
    description: str


CASES = {
    "coffee": Case(150, "coffee-addon", "Sweetener, such as chocolate, caramel or vanilla"),
    "star3": Case(60, "ride-departurelocation", "Ride origin, such as airport, hospital or university"),
    "support": Case(50, "fastfood-drink_item", "Drink, such as soda, lemonade or coke"),
}


def renamed(turn: Any, names: Mapping[str, str], *fields: str) -> Any:
    """Return a gold or predicted turn with only the slots that have names, under those."""
    given = {field: getattr(turn, field) for field in fields if getattr(turn, field)}
    return replace(turn, **{f: {names[k]: v for k, v in x.items() if k in names} for f, x in given.items()})


def turn_f1(gold: dsi.Corpus, predicted: list[DialoguePrediction], names: Mapping[str, str]) -> float:
    """Score the slots that have gold names, which `names` gives by key."""
    named = [replace(d, turns=[renamed(t, names, "update", "state") for t in d.turns]) for d in predicted]
    return score(gold, named).summary()["strict"]["turn_f1"]


def figures(gold: dsi.Corpus, predicted: list[DialoguePrediction], names: Mapping[str, str], one: str) -> str:
    """Return the F1 of all slots, and of the one with a gold name."""
    own = dsi.Corpus(replace(d, turns=tuple(renamed(t, {one: one}, "state") for t in d.turns)) for d in gold)
    alone = turn_f1(own, predicted, {key: name for key, name in names.items() if name == one})
    return f"{turn_f1(gold, predicted, names)}, and {alone} on {one}"


def rows(task: corpora.Task, case: Case, tracker: downstream.SchemaTracker, steps: int) -> Iterator[str]:
    """Score the fit, the tracker as it is, and the tracker after so many steps on the fit's states."""
    fit, gold = corpora.whole_fit(task.fitted, progress=False), task.scored[: case.scored]
    found = name_slots(task.naming, fit.predict(task.naming), one_to_one=True)
    names = {key: name.slot for key, name in found.items()}
    yield f"the fit: {figures(gold, fit.predict(gold), names, case.added)}"

    if case.added not in names.values():
        raise dsi.DSIError(f"the fit has no slot for {case.added}")
    kept = {row.id: names.get(row.id, False) for rows in fit.schema.kept for row in rows}
    (dropped,) = (key for key, name in names.items() if name == case.added)
    topic = dropped.partition("s")[0]  # "d2" of "d2s1", and nothing where there is one topic
    fit = fit.reviewed(kept | {dropped: False, f"new {topic}: {case.added}": case.description})
    tracker = tracker.with_schema(sgd_services(fit.schema))
    keys = {slot.key: slot.name for service in tracker.schema for slot in service.slots}
    yield f"as it is: {figures(gold, tracker.predict(gold), keys, case.added)}"
    if steps:
        tracker = downstream.train_schema(task.naming, start=tracker, states_from=fit, steps=steps)
        yield f"after {steps} steps: {figures(gold, tracker.predict(gold), keys, case.added)}"


def main() -> None:
    """Print each corpus's figures as they come."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="as for corpora.load")
    parser.add_argument("tracker", type=Path)
    parser.add_argument("--corpora", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--steps", type=int, default=300, help="of further training, or 0 for none")
    given = parser.parse_args()
    tracker = downstream.load_schema_tracker(given.tracker)
    for name in given.corpora:
        for row in rows(corpora.load(given.folder, name, final=False), CASES[name], tracker, given.steps):
            print(f"{name}, {row}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
