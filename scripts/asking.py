"""Measure whether any way of choosing dialogues to label beats the random one of `ask`, on the field corpora.

A fit without labels chooses from NAME-a. A second fit is taught their gold states, and the slots that those
name are scored on NAME-b.
"""

import argparse
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

import corpora
import numpy as np
import pandas as pd
from sklearn.feature_extraction import DictVectorizer

import dsi_pyro as dsi
from dsi_pyro.core.devices import choose_device
from dsi_pyro.evaluation import score
from dsi_pyro.evaluation.gold_review import only_labelled_slots
from dsi_pyro.evaluation.tagger import TurnVectors, train_tagger
from dsi_pyro.features.settings import FeatureSettings
from dsi_pyro.states.predictions import DialoguePrediction
from dsi_pyro.text.encoder import load_encoder

TAGGER_LAYERS = 3


def at_random(fit: dsi.Fit, pool: dsi.Corpus, count: int, seed: int) -> list[DialoguePrediction]:
    """Choose as `ask` does."""
    return dsi.ask(fit, pool, count, seed=seed).predictions


def covering(fit: dsi.Fit, pool: dsi.Corpus, count: int, seed: int) -> list[DialoguePrediction]:
    """Choose the dialogues that between them show the most of the fit's slots and values.

    It greedily maximises the sum over those of w log(1 + n), where n counts the chosen dialogues that have
    one, and w is the root of the number that have it at all. The seed only breaks ties.
    """
    found = at_random(fit, pool, len(pool), seed)
    pairs = [{pair for turn in each.turns for pair in turn.update.items()} for each in found]
    shown = [Counter(map(repr, {*own, *(slot for slot, _ in own)})) for own in pairs]
    has = DictVectorizer(sort=False).fit_transform(shown)
    weight, times, picked = np.sqrt(np.asarray(has.sum(0)).ravel()), np.zeros(has.shape[1]), []
    for _ in range(count):
        gains = (has @ (weight * np.log1p(1 / (1 + times)))).round(6)
        gains[picked] = -1
        picked.append(int(gains.argmax()))
        times[has[picked[-1]].indices] += 1
    return [found[place] for place in picked]


def least_sure(fit: dsi.Fit, pool: dsi.Corpus, count: int, seed: int) -> list[DialoguePrediction]:
    """Choose the dialogues whose mentions have the most variance."""

    def doubt(prediction: DialoguePrediction) -> float:
        return sum(m.probability * (1 - m.probability) for turn in prediction.turns for m in turn.candidates)

    return sorted(fit.predict(pool), key=doubt, reverse=True)[:count]


WAYS = {"random": at_random, "covering": covering, "least-sure": least_sure}


def taught_f1(fitted: dsi.Features, labelled: dsi.Corpus, scored: dsi.Features, seed: int) -> float:
    """Fit with the labels, and return the strict turn F1 of the slots that they name."""
    fit = corpora.whole_fit(fitted, labelled=labelled, seed=seed, progress=False)
    named = only_labelled_slots(fit, labelled)
    return score(scored.corpus, named.predict(scored)).summary()["strict"]["turn_f1"]


def tagger_f1(task: corpora.Task, count: int, seed: int) -> float:
    """Return the strict turn F1 of a tagger that has only the first dialogues of NAME-a."""
    encoder = load_encoder(FeatureSettings(task.language).encoder, TAGGER_LAYERS, choose_device())
    tagger = train_tagger(task.naming[:count], TurnVectors(encoder), seed=seed)
    return score(task.scored, tagger.predict(task.scored)).summary()["strict"]["turn_f1"]


def main() -> None:
    """Print each result as it comes, and then the means over seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds field")
    parser.add_argument("--corpora", nargs="+", choices=corpora.FIELD, default=corpora.FIELD)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--count", type=int, default=50, help="the dialogues to label")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--fitted", type=int, metavar="N", help="fit the text of only N dialogues of NAME-a")
    parser.add_argument("--runs", type=Path, help="a folder of runs, named as the corpora, that choose")
    parser.add_argument("--tagger", action="store_true", help="only score a tagger of the first dialogues")
    arguments = parser.parse_args()
    if arguments.tagger:
        for corpus in arguments.corpora:
            task = corpora.load(arguments.folder, corpus, final=False)
            print(corpus, tagger_f1(task, arguments.count, arguments.seeds[0]), flush=True)
        return

    @cache
    def prepared(corpus: str) -> tuple[dsi.Features, dsi.Corpus, dsi.Features]:
        task = corpora.load(arguments.folder, corpus, final=False)
        text = task.naming[: arguments.fitted] if arguments.fitted else task.fitted
        fitted = dsi.featurize(text, dsi.DSIState(), language=task.language, progress=False)
        return fitted, task.naming, fitted.featurizer.transform(task.scored)

    rows = []
    for seed, corpus in product(arguments.seeds, arguments.corpora):
        fitted, pool, scored = prepared(corpus)
        fit = dsi.load(arguments.runs / corpus) if arguments.runs else corpora.whole_fit(fitted, seed=seed)
        for way in arguments.ways:
            labelled = dsi.Corpus(each.dialogue for each in WAYS[way](fit, pool, arguments.count, seed))
            rows.append((corpus, seed, way, taught_f1(fitted, labelled, scored, seed), sum(labelled.lengths)))
            print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["corpus", "seed", "way", "turn F1", "user turns"])
    means = table.pivot_table(["turn F1", "user turns"], "corpus", "way", margins=True, margins_name="mean")
    print(means.drop(columns="mean", level="way").round(1))


if __name__ == "__main__":
    main()
