"""Measure DSI-State with labelled dialogues, beside itself with the labels alone and with the text alone.

A field corpus has the first dialogues of NAME-a labelled. The others have dialogues drawn by the seed from
the fitted ones. Only the labels' slots are scored. They name those of the text alone, merging any.
"then SUMBT" trains that tracker on the states of the fit with both, and then on the labels.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from random import Random

import corpora
import pandas as pd

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.evaluation import Scores, score
from dsi_pyro.evaluation.gold_review import only_labelled_slots

KINDS = ("both", "then SUMBT", "labels alone", "text alone")
METRICS = ["turn_f1", "joint_accuracy"]


def measure(
    kinds: Sequence[str], task: corpora.Task, labelled: dsi.Corpus, seed: int
) -> Iterator[tuple[str, Scores]]:
    """Yield each of these `KINDS` with its scores."""

    def fitted(text: dsi.Corpus, labels: dsi.Corpus | None) -> dsi.Fit:
        features = dsi.featurize(text, dsi.DSIState(), language=task.language, progress=False)
        fit = corpora.whole_fit(features, labelled=labels, seed=seed, progress=False)
        return only_labelled_slots(fit, labels) if labels else fit

    both = cache(lambda: fitted(task.fitted, labelled))
    for kind in kinds:
        if kind == "text alone":
            fit = fitted(task.fitted, None)
            yield kind, score(task.scored, fit.predict(task.scored), (labelled, fit.predict(labelled)))
        elif kind == "then SUMBT":
            induced = downstream.train_tracker(task.fitted, states_from=both(), seed=seed)
            tracker = downstream.train_tracker(labelled, start=induced, seed=seed)
            yield kind, score(task.scored, tracker.predict(task.scored))
        else:
            fit = both() if kind == "both" else fitted(labelled, labelled)
            yield kind, score(task.scored, fit.predict(task.scored))


def main() -> None:
    """Print each result as it comes, and then the means and standard deviations over seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz and field")
    parser.add_argument("--corpora", nargs="+", choices=[*corpora.FIELD, "multiwoz"], default=corpora.FIELD)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--counts", nargs="+", type=int, default=[50], help="the dialogues to label")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--final", action="store_true", help="score MultiWOZ's test split, and not dev")
    arguments = parser.parse_args()
    rows = []
    for corpus in arguments.corpora:
        task = corpora.load(arguments.folder, corpus, arguments.final)
        for seed, count in product(arguments.seeds, arguments.counts):
            drawn = Random(seed).sample(range(len(task.fitted)), count)
            labelled = task.naming[:count] if corpus in corpora.FIELD else [task.fitted[i] for i in drawn]
            for kind, scores in measure(arguments.kinds, task, dsi.Corpus.of(labelled), seed):
                strict = scores.summary()["strict"]
                rows.append((corpus, count, kind, seed, *(strict[metric] for metric in METRICS)))
                print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["corpus", "labelled", "kind", "seed", *METRICS])
    print(table.groupby(["corpus", "labelled", "kind"])[METRICS].agg(["mean", "std"]).round(1))


if __name__ == "__main__":
    main()
