"""Measure DSI-State with labelled dialogues, beside itself with the labels alone and with the text alone.

A field corpus has the first dialogues of NAME-a labelled. The others have dialogues drawn by the seed from
the fitted ones. Only the labels' slots are scored. They name those of the text alone, merging any.
"""

import argparse
from itertools import product
from pathlib import Path
from random import Random

import corpora
import pandas as pd

import dsi_pyro as dsi
from dsi_pyro.evaluation import score
from dsi_pyro.evaluation.gold_review import only_labelled_slots

KINDS = ("both", "labels alone", "text alone")
METRICS = ["turn_f1", "joint_accuracy"]


def measure(kind: str, task: corpora.Task, labelled: dsi.Corpus, seed: int) -> list[float]:
    """Fit in one of the `KINDS`, and return the strict `METRICS`."""
    text = labelled if kind == "labels alone" else task.fitted
    features = dsi.featurize(text, dsi.DSIState(), language=task.language, progress=False)
    if kind == "text alone":
        fit = corpora.whole_fit(features, seed=seed, progress=False)
        scores = score(task.scored, fit.predict(task.scored), (labelled, fit.predict(labelled)))
    else:
        fit = corpora.whole_fit(features, labelled=labelled, seed=seed, progress=False)
        scores = score(task.scored, only_labelled_slots(fit, labelled).predict(task.scored))
    return [scores.summary()["strict"][metric] for metric in METRICS]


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
        for seed, count, kind in product(arguments.seeds, arguments.counts, arguments.kinds):
            drawn = Random(seed).sample(range(len(task.fitted)), count)
            labelled = task.naming[:count] if corpus in corpora.FIELD else [task.fitted[i] for i in drawn]
            rows.append((corpus, count, kind, seed, *measure(kind, task, dsi.Corpus.of(labelled), seed)))
            print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["corpus", "labelled", "kind", "seed", *METRICS])
    print(table.groupby(["corpus", "labelled", "kind"])[METRICS].agg(["mean", "std"]).round(1))


if __name__ == "__main__":
    main()
