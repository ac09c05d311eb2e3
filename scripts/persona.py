"""Reproduce the figures of docs/persona.md: BoB, its ablations and its baselines.

``train`` trains variants, prints their figures and writes 300 replies of each decoder. ``judge`` has an
inference model read those replies. ``baselines`` and ``kinds`` need no training.
"""

import argparse
import json
import random
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.core.devices import choose_device, has_bfloat16
from dsi_pyro.downstream import Example
from dsi_pyro.downstream.persona.data import Reader
from dsi_pyro.downstream.persona.facts import examples_of, stated_facts
from dsi_pyro.downstream.persona.flags import KindOfFacts
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.text.encoder import load_encoder

VARIANTS = {
    "bob": {},
    "no-unlikelihood": {"unlikelihood": 0.0},
    "no-pairs": {"unlikelihood": 0.0, "entailment": 0.0},
    "no-copying": {"copying": False},
    "eighth": {},
    "states": {"states": "gold"},
    "states-no-unlikelihood": {"states": "gold", "unlikelihood": 0.0},
    "states-no-copying": {"states": "gold", "copying": False},
}
STAGES = ("draft", "revision")
JUDGE, JUDGED, CONFIRMATIONS = "facebook/bart-large-mnli", 300, 1000

Contest = list[tuple[Example, Example]]
"""Pairs of a reply that keeps to its facts, and one that contradicts them."""


def inference_contest(pairs: Sequence[downstream.Pair], shared: str) -> Contest:
    """Pair an entailment with a contradiction, once for each premise or hypothesis that has both."""
    groups = defaultdict(lambda: defaultdict(list))
    for pair in pairs:
        groups[getattr(pair, shared)][pair.label].append(Example((pair.premise,), "", pair.hypothesis))
    both = (list(product(own["entailment"], own["contradiction"])) for own in groups.values())
    return [own[0] for own in both if own]


def confirmation_contests(corpus: dsi.Corpus) -> dict[str, Contest]:
    """Swap one value in each confirmation of a slot that the state holds, for another value of that slot.

    The second contest has the confirmations that spell their value otherwise than the facts do.
    """
    spans = {(slot, t.text[a:b]) for d in corpus for t in d.turns for a, b, slot in t.spans or ()}
    values, draw = defaultdict(list), random.Random(0)
    for slot, value in sorted(spans):
        values[slot].append(value)
    found = []
    for dialogue, examples in zip(corpus, examples_of(corpus, states="gold"), strict=True):
        # Any spelling of the true value, even one that comes later, must not be drawn as a wrong one.
        said = {v.lower() for t in dialogue.user_turns for own in t.state.values() for v in own}
        for user, replies, example in zip(dialogue.user_turns, dialogue.reply_turns(), examples, strict=True):
            confirmed = [
                (start, end, slot)
                for reply in replies[:1]
                for start, end, slot in reply.spans
                if slot in user.state and slot.replace("-", "-confirm-", 1) in reply.acts
            ]
            if not confirmed:
                continue
            (start, end, slot), text = draw.choice(confirmed), example.reply
            true = text[start:end].lower()
            if others := [value for value in values[slot] if value.lower() not in said | {true}]:
                swapped = example._replace(reply=text[:start] + draw.choice(others) + text[end:])
                found.append((example, swapped, true in " ".join(example.facts).lower()))
    found = draw.sample(found, min(CONFIRMATIONS, len(found)))
    return {
        "confirmations": [(true, swapped) for true, swapped, _ in found],
        "respelled confirmations": [(true, swapped) for true, swapped, verbatim in found if not verbatim],
    }


def policy_contest() -> Contest:
    """Return twenty questions to a made-up shop, each with all its policies. They are model-labelled."""
    rows = pd.read_csv(Path(__file__).with_name("persona_policies.csv"))
    facts = tuple(rows.fact)
    return [(Example(facts, r.query, r.keeps), Example(facts, r.query, r.breaks)) for r in rows.itertuples()]


@cache
def contests(folder: Path, split: str) -> dict[str, Contest]:
    """Return every contest of a split."""
    pairs = downstream.read_pairs(folder / f"nli/{split}.jsonl.gz")
    return {
        "one premise": inference_contest(pairs, "premise"),
        "one hypothesis": inference_contest(pairs, "hypothesis"),
        **confirmation_contests(dsi.read(folder / f"sgd-guided/{split}.jsonl.gz")),
        "policies": policy_contest(),
    }


def wins(keeping: Sequence[float], breaking: Sequence[float]) -> float:
    """Return how often the first score is the higher, in per cent. A tie counts half."""
    return 50 * (1 + np.sign(np.subtract(keeping, breaking)).mean())


def auc(ordinary: Sequence[float], contradicting: Sequence[float]) -> float:
    """Return how often a contradiction scores above any other reply, in per cent."""
    return 100 * roc_auc_score([0] * len(ordinary) + [1] * len(contradicting), [*ordinary, *contradicting])


def distinct_bigrams(replies: Sequence[str]) -> float:
    """Return the per cent of the replies' pairs of words that are distinct."""
    bigrams = [pair for reply in replies for pair in pairwise(re.findall(r"\w+", reply.lower()))]
    return 100 * len(set(bigrams)) / max(1, len(bigrams))


def trained(folder: Path, variant: str, seed: int, **settings: object) -> downstream.PersonaGenerator:
    """Train one of `VARIANTS`."""
    options = VARIANTS[variant] | settings
    if "states" in options:
        corpus = dsi.read(folder / "sgd-guided/train.jsonl.gz")
    else:
        parts = (dsi.read(folder / f"persona/{name}.jsonl.gz") for name in ("train", "synthetic"))
        corpus = dsi.Corpus(dialogue for part in parts for dialogue in part)
    pairs = downstream.read_pairs(folder / "nli/train.jsonl.gz")
    return downstream.train_persona(
        corpus[::8] if variant == "eighth" else corpus, pairs, seed=seed, **options
    )


def logged_replies(folder: Path, split: str, states: object) -> list[Example]:
    """Return a split's replies that have facts, in a fixed random order, and at most 1,500 of them."""
    corpus = dsi.read(folder / f"{'sgd-guided' if states else 'persona'}/{split}.jsonl.gz")
    examples = [e for own in examples_of(corpus, states=states) for e in own if e.reply and e.facts]
    return random.Random(0).sample(examples, min(1500, len(examples)))


def measure(generator: downstream.PersonaGenerator, folder: Path, split: str, out: Path) -> None:
    """Print a generator's figures, and write its replies to `out`."""
    logged = logged_replies(folder, split, generator.states)
    threshold = np.quantile(generator.usual_conflicts, 0.95)
    asked = pd.DataFrame(logged[:JUDGED])
    for stage in STAGES:
        scores = generator.score(logged, stage)
        perplexity = np.exp(-np.average(scores.log_likelihood, weights=scores.pieces))
        asked[stage] = generator.write(logged[:JUDGED], stage=stage)
        print(f"{stage}: perplexity {perplexity:.1f}, distinct bigrams {distinct_bigrams(asked[stage]):.1f}")
        rows = {}
        for name, contest in contests(folder, split).items():
            keeping, breaking = (generator.score(side, stage) for side in zip(*contest, strict=True))
            rows[name] = {
                "pairs": len(contest),
                "by likelihood": wins(keeping.log_likelihood, breaking.log_likelihood),
                "by conflict": wins(-keeping.conflict, -breaking.conflict),
                "AUC": auc(keeping.conflict, breaking.conflict),
            }
            if stage == "revision":
                rows[name]["true flagged"] = 100 * (keeping.conflict > threshold).mean()
                rows[name]["false flagged"] = 100 * (breaking.conflict > threshold).mean()
        print(pd.DataFrame(rows).T.round(1).to_string(), flush=True)
    print(f"logged replies: {100 * (scores.conflict > threshold).mean():.1f}% of {len(logged)} flagged")
    print(f"logged replies: distinct bigrams {distinct_bigrams(asked.reply):.1f}")
    for stage in *STAGES, "reply":
        written = [e._replace(reply=text) for e, text in zip(logged, asked[stage], strict=False)]
        asked[f"{stage}_conflict"] = generator.score(written).conflict.round(3)
    print(
        asked.head(5)[["facts", "query", "draft", "revision"]].to_json(orient="records", lines=True),
        flush=True,
    )
    asked.to_json(out, orient="records", lines=True)


def baselines(folder: Path, split: str) -> None:
    """Print how well the contests go with no training: by shared words, and by MiniLM's similarity."""
    encoder = load_encoder(ENGLISH_ENCODER, 6, choose_device())

    def overlap(examples: Sequence[Example]) -> list[float]:
        words = [
            [re.findall(r"\w+", text.lower()) for text in (e.reply, " ".join(e.facts))] for e in examples
        ]
        return [np.isin(said, known).mean() for said, known in words]

    def similarity(examples: Sequence[Example]) -> list[float]:
        texts = list({text: None for e in examples for text in (*e.facts, e.reply)})
        vectors = encoder.encode(texts, [[(0, len(text))] for text in texts])
        unit = dict(zip(texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))
        return [max(unit[fact] @ unit[e.reply] for fact in e.facts) for e in examples]

    for name, contest in contests(folder, split).items():
        for score in overlap, similarity:
            keeping, breaking = (score(side) for side in zip(*contest, strict=True))
            print(
                f"{name}, {score.__name__}: {wins(keeping, breaking):.1f}, AUC {auc(breaking, keeping):.1f}"
            )


def kinds(folder: Path, split: str) -> None:
    """Print how many sets of facts a run from the personas would take for its own kind, and so judge."""
    reader = Reader(None, ENGLISH_ENCODER, 6, choose_device())
    personas = [
        stated_facts(dsi.read(folder / f"persona/{x}.jsonl.gz")) for x in ("train", "synthetic", split)
    ]
    pairs = downstream.read_pairs(folder / "nli/train.jsonl.gz")
    premises = [(pair.premise,) for pair in pairs if pair.label == "entailment"]
    kind = KindOfFacts.learn(reader, list(dict.fromkeys(personas[0] + personas[1])), premises)
    policies = policy_contest()[0][0].facts
    confirmations = confirmation_contests(dsi.read(folder / f"sgd-guided/{split}.jsonl.gz"))["confirmations"]
    for name, stated in {
        "unseen personas": personas[2],
        "the states of confirmations": [true.facts for true, _ in confirmations],
        "all the policies": [policies],
        "each policy alone": [(policy,) for policy in policies],
    }.items():
        covered = kind.covers(reader, stated)
        print(f"{name}: {sum(map(covered.get, stated))} of {len(stated)} judged")


@cache
def load_judge() -> Callable[[Sequence[tuple[str, str]]], list[str]]:
    """Return a function that labels pairs of a premise and a hypothesis, and reads each pair only once."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(JUDGE)
    model = AutoModelForSequenceClassification.from_pretrained(JUDGE).to(choose_device())
    known = {}

    @torch.no_grad()
    @torch.autocast("cpu", enabled=has_bfloat16(model.device))
    def labels(pairs: Sequence[tuple[str, str]]) -> list[str]:
        new = sorted(set(pairs) - set(known), key=lambda pair: (len(tokenizer(*pair).input_ids), pair))
        for start in range(0, len(new), 16):
            batch = new[start : start + 16]
            inputs = tokenizer(*map(list, zip(*batch, strict=True)), padding=True, return_tensors="pt")
            best = model(**inputs.to(model.device)).logits.argmax(1).tolist()
            known.update(zip(batch, (model.config.id2label[i] for i in best), strict=True))
        return [known[pair] for pair in pairs]

    return labels


def judge(files: Sequence[Path], most: int) -> None:
    """Print how often the judge finds that written and real replies contradict their facts, or follow."""
    labels = load_judge()
    for file in files:
        asked, contradicts = pd.read_json(file, lines=True, dtype=False).head(most), {}
        for stage in *STAGES, "reply":
            verdicts = np.array(labels(list(zip(map(" ".join, asked.facts), asked[stage], strict=True))))
            contradicts[stage] = wrong = verdicts == "contradiction"
            conflict = asked[f"{stage}_conflict"]
            print(
                f"{file.name}, {stage}: of {len(asked)}, {wrong.sum()} contradict and "
                f"{(verdicts == 'entailment').sum()} follow; "
                f"conflict's AUC {auc(conflict[~wrong], conflict[wrong]):.1f}",
                flush=True,
            )
        mended, broken = ((contradicts[a] & ~contradicts[b]).sum() for a, b in (STAGES, STAGES[::-1]))
        p_value = binomtest(mended, max(1, mended + broken)).pvalue
        print(f"{mended} mended and {broken} broken: p = {p_value:.2g} by the sign test")


def main() -> None:
    """Run one of the parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    training, judging, *simple = map(parts.add_parser, ("train", "judge", "baselines", "kinds"))
    for part in training, *simple:
        part.add_argument("folder", type=Path, help="the folder that holds persona, nli and sgd-guided")
        part.add_argument("--split", choices=("dev", "test"), default="test")
    training.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    training.add_argument("--seeds", nargs="+", type=int, default=[0])
    training.add_argument("--settings", type=json.loads, default={}, help='such as {"steps": 10}')
    training.add_argument("--out", type=Path, default=Path("runs/persona"))
    judging.add_argument("files", nargs="+", type=Path, help="replies that train wrote")
    judging.add_argument("--most", type=int, default=JUDGED, help="how many replies of each file to judge")
    arguments = parser.parse_args()
    if arguments.part == "judge":
        judge(arguments.files, arguments.most)
    elif arguments.part == "kinds":
        kinds(arguments.folder, arguments.split)
    elif arguments.part == "baselines":
        baselines(arguments.folder, arguments.split)
    else:
        arguments.out.mkdir(parents=True, exist_ok=True)
        for seed, variant in product(arguments.seeds, arguments.only):
            started = time.monotonic()
            generator = trained(arguments.folder, variant, seed, **arguments.settings)
            print(f"\n{variant}, seed {seed}: trained in {time.monotonic() - started:.0f} s", flush=True)
            measure(
                generator, arguments.folder, arguments.split, arguments.out / f"{variant}-{seed}.jsonl.gz"
            )


if __name__ == "__main__":
    main()
