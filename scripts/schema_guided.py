"""Reproduce the tables of docs/schema-guided.md. Each training takes about half a CPU hour.

The folder holds further/sgd-guided/{train,dev,test}.jsonl.gz, further/schemas/{train,dev,test}/schema.json,
further/schemas/sgd-x.jsonl.gz and further/nli/train.jsonl.gz.
"""

import argparse
import gzip
import json
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import torch

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.downstream.schema_guided.data import Sampler
from dsi_pyro.downstream.schema_guided.labels import labelled
from dsi_pyro.downstream.schema_guided.network import best_spans
from dsi_pyro.downstream.schema_guided.styles import STYLES

TRAINING_VARIANT = 3
"""Of SGD-X's five, which run from the closest paraphrases to the furthest."""
RUNS = {
    "cross": {},
    "fusion": {"architecture": "fusion"},
    "dual": {"architecture": "dual"},
    "nli": {"nli": "nli/train.jsonl.gz"},
    "distilbert": {"encoder": "distilbert/distilbert-base-uncased", "layers": 6},
    "squad": {"encoder": "distilbert/distilbert-base-uncased-distilled-squad", "layers": 6},
    **{style.replace(" ", "-"): {"style": style, "reword": False} for style in STYLES},
    "paraphrase": {"style": f"SGD-X {TRAINING_VARIANT}", "reword": False},
}
"""What each run changes."""
SCORED_STYLES = (*STYLES, *(f"SGD-X {variant}" for variant in range(1, 6)))


def schemas(folder: Path, split: str) -> dict:
    """Return a split's schema in each style."""
    file = folder / "schemas" / split / "schema.json"
    styled = {style: downstream.restyled(file, style) for style in ("original", *STYLES)}
    with gzip.open(folder / "schemas/sgd-x.jsonl.gz") as lines:
        records = [record for record in map(json.loads, lines) if record["split"] == split]
    for variant in range(1, 6):
        own = [record for record in records if record["variant"] == variant]
        styled[f"SGD-X {variant}"] = downstream.paraphrased(file, own)
    return styled


@torch.no_grad()
def span_accuracy(tracker: downstream.SchemaTracker, scored: dsi.Corpus) -> tuple[float, int]:
    """Return how often the span head picks an unseen slot's value from a passage, and out of how many."""
    labels = [labelled(dialogue, tracker.schema) for dialogue in scored]
    labels = [own for own in labels if tracker.seen.isdisjoint(service.name for service in own.services)]
    sampler, rng, right = Sampler(tracker.reader, labels), Random(0), []
    for pair, targets in (example for own in labels for example in sampler.examples(own, rng)):
        if 0 <= targets.start < pair.passage.length - 1:
            batch = tracker.reader.batch([pair], tracker.network.device)
            first, last = best_spans(tracker.network(batch), batch)[0][0].tolist()
            found, true = pair.passage.quote(first, last), pair.passage.quote(targets.start, targets.end)
            right.append(found.casefold() == true.casefold())
    return 100 * sum(right) / len(right), len(right)


def main() -> None:
    """Train each run that is asked for, and print its scores as they come."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--every", type=int, default=10, help="score every so manyth dialogue")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--styles",
        nargs="*",
        choices=SCORED_STYLES,
        help="to score beside the training's; all if none follow",
    )
    parser.add_argument("--plain", action="store_true", help="take the heads' answers as they are")
    parser.add_argument("--one-wording", action="store_true", help="train with no rewording, as styles do")
    parser.add_argument("--spans", action="store_true", help="score only the span head, on unseen services")
    parser.add_argument("--out", type=Path, help="keep runs and checkpoints here, to carry on or score again")
    given = parser.parse_args()
    folder = given.folder / "further"
    training = dsi.read(folder / "sgd-guided/train.jsonl.gz")
    scored = dsi.read(folder / f"sgd-guided/{given.split}.jsonl.gz")[:: given.every]
    learned, tested = schemas(folder, "train"), schemas(folder, given.split)
    print(f"{training} to train on, {scored} to score", flush=True)
    others = () if given.styles is None else given.styles or SCORED_STYLES
    for name in given.only:
        options, began = dict(RUNS[name]), time.process_time()
        style = options.pop("style", "original")
        if "nli" in options:
            options["nli"] = folder / options["nli"]
        options |= {"steps": given.steps, "seed": given.seed, "language": "en"}
        options.setdefault("reword", not given.one_wording)
        kind = f"{name}-one-wording" if given.one_wording else name
        run = given.out and given.out / f"{kind}-{given.steps or 'default'}-{given.seed}"
        if run and run.exists():
            tracker = downstream.load_schema_tracker(run)
        else:
            checkpoints = given.out and given.out / "checkpoints"
            tracker = downstream.train_schema(training, learned[style], checkpoints=checkpoints, **options)
            print(f"\n{name}: trained in {time.process_time() - began:.0f} CPU s", flush=True)
            if run:
                tracker.save(run)
        if given.spans:
            share, count = span_accuracy(tracker.with_schema(tested[style]), scored)
            print(f"{name} picks {share:.1f}% of {count} spans", flush=True)
            continue
        tracker = replace(tracker, plain_readout=given.plain)
        for each in dict.fromkeys([style, *others]):
            began = time.process_time()
            table = tracker.with_schema(tested[each]).evaluate(scored).table
            print(f"{name}, scored under {each}, in {time.process_time() - began:.1f} CPU s")
            print(table.to_string(float_format="%.1f"), flush=True)


if __name__ == "__main__":
    try:
        main()
    except dsi.DSIError as error:
        raise SystemExit(f"Error: {error}") from None
