"""Reproduce the tables of docs/space.md and docs/intents.md: what SPACE's pre-training adds, part by part.

The folder holds multiwoz, field, further/sgd-guided and further/intents, each split as SPLIT.jsonl.gz. A
pre-trained variant takes half a CPU hour, and is kept in the output folder.
"""

import argparse
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from random import Random

import corpora
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.devices import choose_device
from dsi_pyro.downstream.intents.data import labelled_turns
from dsi_pyro.downstream.space import scores
from dsi_pyro.downstream.space.data import with_induced_labels
from dsi_pyro.downstream.space.losses import LOSSES
from dsi_pyro.downstream.space.network import SpaceNetwork
from dsi_pyro.downstream.space.training import PRETRAINING_STEPS, plain_backbone
from dsi_pyro.evaluation import score

INTENTS = ("banking77", "clinc150", "hwu64")
PRETRAINED_TURNS, TRACKER_DIALOGUES = 16_000, 200
VARIANTS = {
    "plain": None,
    "full": {},
    "no-prompts": {"prompt": 0},
    **{f"no-{loss}": {"losses": [x for x in LOSSES if x != loss]} for loss in LOSSES[1:5]},
    "no-trees": {},
    "induced-trees": {},
    "long": {"steps": 4 * PRETRAINING_STEPS},
}
"""The settings of each pre-training. ``plain`` has none."""

Figures = Iterator[tuple[str, float]]


@cache
def read(name: str, split: str) -> dsi.Corpus:
    """Read a corpus's split. ``held-out`` is dev or test."""
    split = ("test" if given.final else "dev") if split == "held-out" else split
    folder = given.folder if name == "multiwoz" else given.folder / "further"
    corpus = dsi.read(folder / name / f"{split}.jsonl.gz")
    return corpus[: given.dialogues] if name == "multiwoz" and split != "train" else corpus


def text_only(corpus: dsi.Corpus) -> dsi.Corpus:
    """Return the dialogues with no label."""
    return dsi.Corpus(dsi.Dialogue(d.id, tuple(dsi.Turn(t.speaker, t.text) for t in d.turns)) for d in corpus)


def pretraining_text(variant: str) -> dsi.Corpus:
    """Return one share of each training split. Only SGD has labels: gold, induced or none."""
    whole = [read(name, "train") for name in ("sgd-guided", "multiwoz", *(f"intents/{x}" for x in INTENTS))]
    share = PRETRAINED_TURNS * (4 if variant == "long" else 1) / sum(sum(x.lengths) for x in whole)
    sgd, *others = (corpus.sample(round(share * sum(corpus.lengths))) for corpus in whole)
    if variant.endswith("trees"):
        sgd = text_only(sgd)
    if variant == "induced-trees":
        sgd = with_induced_labels(sgd, corpora.whole_fit(text_only(whole[0][::3]), progress=False))
    return dsi.Corpus([*sgd, *(dialogue for corpus in others for dialogue in text_only(corpus))])


def pretrained(variant: str) -> Path | None:
    """Return a variant's run, and train it if the output folder lacks it."""
    if VARIANTS[variant] is None:
        return None
    if not (run := given.out / variant).exists():
        downstream.pretrain(pretraining_text(variant), **VARIANTS[variant] | given.short).save(run)
    return run


def frozen() -> downstream.Space:
    """Return the plain encoder, whose vectors are the means of its pieces'."""
    backbone = plain_backbone(dsi.sample(3), None, given.short.get("layers"), prompt=0)
    return downstream.Space(SpaceNetwork(backbone, {0: 1}).to(choose_device()).eval(), 48)


def reply_figures(model: downstream.Space) -> Figures:
    """Rank the replies of all held-out dialogues of MultiWOZ, and write those of every fourth."""
    scored = read("multiwoz", "held-out")
    yield "ranked first", model.ranking_score(scored)
    written = model.respond(scored[::4])
    yield "BLEU", scores.bleu(scored[::4], written)
    print(*zip((turn.text for turn in scored[0].user_turns), written[0], strict=True), sep="\n")


def replies(run: Path | None) -> Figures:
    """Score a run's replies as they are. For the plain encoder, score the baselines."""
    if run:
        yield from reply_figures(downstream.load_space(run))
        return
    scored, training, model = (
        read("multiwoz", "held-out"),
        read("multiwoz", "train")[::8][: given.dialogues],
        frozen(),
    )
    yield "frozen encoder, ranked first", model.ranking_score(scored)
    true, asked = scores.true_replies(scored), [turn.text for d in scored for turn in d.user_turns]
    texts, words = list(true.values()), TfidfVectorizer(min_df=2).fit([*asked, *true.values()])
    vectors = (torch.tensor(words.transform(x).toarray()).float() for x in ([asked[i] for i in true], texts))
    yield "TF-IDF, ranked first", scores.ranked_first(*vectors, texts)
    known = scores.true_replies(training)
    nearest = (model.understanding(scored[::4]) @ model.understanding(training)[list(known)].T).argmax(1)
    copied = list(known.values())
    yield "the nearest training turn's reply, BLEU", scores.bleu(scored[::4], [[copied[i] for i in nearest]])


def tuned_replies(run: Path | None) -> Figures:
    """Score replies after fine-tuning on MultiWOZ."""
    options = {"start": downstream.load_space(run), "steps": given.steps} if run else given.short
    yield from reply_figures(downstream.train_replies(read("multiwoz", "train"), **options))


def ten_shots(name: str) -> dsi.Corpus:
    """Return a corpus's fixed ten examples of each intent."""
    return dsi.Corpus(d for d in read(f"intents/{name}", "train") if d.metadata.get("shot", 11) <= 10)


def intents(run: Path | None) -> Figures:
    """Score the ten-shot classifiers' nearest intents."""
    start = downstream.load_space(run) if run else None
    for seed in range(given.seeds):
        for name in given.intents:
            classifier = downstream.train_intents(ten_shots(name), start=start, seed=seed, reject=0)
            result = classifier.evaluate(read(f"intents/{name}", "held-out"))
            yield f"{name}, seed {seed}", result.summary()["nearest_right"]
            if name == "clinc150":
                others = classifier.evaluate(read("intents/clinc150-oos", "held-out")).texts
                yield (
                    f"{name}, seed {seed}, area under the ROC curve",
                    area(pd.concat([result.texts, others])),
                )


def area(texts: pd.DataFrame) -> float:
    """Return how often a text with a known intent has a higher similarity than one with none, in per cent."""
    return 100 * roc_auc_score(texts.gold.notna(), texts.similarity)


def frozen_intents(run: Path | None) -> Figures:
    """Score centroids and a logistic regression on vectors that are not fine-tuned."""
    model = downstream.load_space(run) if run else frozen()
    for name in given.intents:
        both = ten_shots(name), read(f"intents/{name}", "held-out")
        (x, y), (new, gold) = ((model.understanding(c), [i for _, i in labelled_turns(c)]) for c in both)
        names = sorted(set(y))
        y, gold = (torch.tensor([names.index(intent) for intent in each]) for each in (y, gold))
        centroids = normalize(torch.zeros(len(names), x.shape[1]).index_add(0, y, x))
        yield f"{name}, centroids", 100 * ((new @ centroids.T).argmax(1) == gold).float().mean().item()
        yield f"{name}, regression", 100 * LogisticRegression(C=30, max_iter=500).fit(x, y).score(new, gold)


def none(run: Path | None) -> Figures:
    """Score the threshold on CLINC150 and its queries with no intent, when only some intents are known."""
    start = downstream.load_space(run) if run else None
    examples = ten_shots("clinc150")
    scored = dsi.Corpus([*read("intents/clinc150", "held-out"), *read("intents/clinc150-oos", "held-out")])
    names = sorted({intent for _, intent in labelled_turns(examples)})
    for seed in range(given.seeds):
        for known in (Random(seed).sample(names, count) for count in given.known):
            own = dsi.Corpus(d for d in examples if d.turns[0].metadata["intent"] in known)
            result = downstream.train_intents(own, start=start, seed=seed).evaluate(scored)
            for name, figure in (result.summary() | {"area under the ROC curve": area(result.texts)}).items():
                yield f"{len(known)} intents, seed {seed}, {name}", figure


def tracker(run: Path | None) -> Figures:
    """Score SUMBT's joint accuracy with few labelled dialogues of MultiWOZ."""
    training = read("multiwoz", "train")
    for seed in range(given.seeds):
        rows = Random(seed).sample(range(len(training)), min(len(training), TRACKER_DIALOGUES))
        options = {"encoder": run and str(run), "language": "en", "seed": seed, **given.short}
        trained = downstream.train_tracker(dsi.Corpus(training[row] for row in rows), **options)
        summary = trained.evaluate(read("multiwoz", "held-out")).summary()
        yield f"seed {seed}", summary["strict"]["joint_accuracy"]


def induction(_: Path | None) -> Figures:
    """Fit each field corpus, pre-train on its text and that fit's states, and fit again: one-to-one F1."""
    for name in given.field:
        task = corpora.load(given.folder, name, final=False)
        text, encoder = text_only(task.fitted), None
        for stage in ("plain", "adapted"):
            features = dsi.featurize(text, dsi.DSIState(), language=task.language, encoder=encoder)
            for seed in range(given.seeds):
                fit = corpora.whole_fit(features, seed=seed, progress=False)
                result = score(task.scored, fit.predict(task.scored), (task.naming, fit.predict(task.naming)))
                yield f"{name}, {stage}, seed {seed}", result.one_to_one.summary()["strict"]["turn_f1"]
            if not (encoder := given.out / name).exists():
                downstream.pretrain(text, states_from=fit, **given.short).save(encoder)


MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in (replies, tuned_replies, intents, frozen_intents, none, tracker, induction)
}


def arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/space"))
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["plain", "full"])
    parser.add_argument("--measure", nargs="+", choices=MEASURES, default=["replies", "intents"])
    parser.add_argument("--intents", nargs="+", choices=INTENTS, default=INTENTS)
    parser.add_argument("--known", nargs="+", type=int, default=[150, 10], help="intents, for none")
    parser.add_argument("--field", nargs="+", choices=corpora.FIELD, default=corpora.FIELD[:5])
    parser.add_argument("--seeds", type=int, default=3, help="of each fine-tuning")
    parser.add_argument("--final", action="store_true", help="score the test splits, and not dev")
    parser.add_argument("--steps", type=int, help="to run shorter")
    parser.add_argument("--layers", type=int, help="to run shorter")
    parser.add_argument("--dialogues", type=int, help="of MultiWOZ to score, to run shorter")
    parsed = parser.parse_args()
    parsed.short = {name: x for name in ("steps", "layers") if (x := getattr(parsed, name))}
    return parsed


if __name__ == "__main__":
    given = arguments()
    try:
        for variant in given.variants:
            for measure in given.measure:
                for what, figure in MEASURES[measure](pretrained(variant)):
                    seconds = time.process_time()
                    print(f"[{seconds:4.0f} CPU s] {variant}, {measure}, {what}: {figure:.2f}", flush=True)
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
