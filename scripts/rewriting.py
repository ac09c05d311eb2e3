"""Reproduce the tables of docs/rewriting.md: the query rewriter, its ablations, and tracking after it."""

import argparse
import json
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import corpora

import dsi_pyro as dsi
from dsi_pyro import downstream
from dsi_pyro.evaluation import score

ABLATIONS: dict[str, dict[str, Any]] = {
    "whole": {},
    "no-copying": {"copying": False},
    "no-placeholders": {"states": None},
    "no-entity-loss": {"entity_weight": 0.0},
    "induced": {},
    "unlabelled": {},
}
TRACKING = ("tracking", "tracking-adapted")


def with_offers(corpus: dsi.Corpus, folder: Path) -> dsi.Corpus:
    """Mark the restaurants that the agent names, which the corpus doesn't, by the agent's own database."""
    names = [row["name"] for row in json.loads((folder / "multiwoz/db/restaurant_db.json").read_text())]
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})\b", re.I)

    def marked(turn: dsi.Turn) -> dsi.Turn:
        spans = tuple((*found.span(), "name") for found in pattern.finditer(turn.text))
        return turn if turn.speaker == "user" else replace(turn, spans=spans)

    return dsi.Corpus(replace(d, turns=tuple(map(marked, d.turns))) for d in corpus)


def without(corpus: dsi.Corpus, **fields: Any) -> dsi.Corpus:
    """Return the corpus with these fields of every turn emptied."""
    return dsi.Corpus(replace(d, turns=tuple(replace(t, **fields) for t in d.turns)) for d in corpus)


def show_changes(rewritten: dsi.Corpus, count: int) -> None:
    """Print how many turns were changed, and the first few."""
    turns = [turn for dialogue in rewritten for turn in dialogue.user_turns]
    changed = [turn for turn in turns if turn.metadata["rewrite"] != turn.text]
    print(f"changed {len(changed):,} of {len(turns):,} turns")
    for turn in changed[:count]:
        print(f"    {turn.text}  ->  {turn.metadata['rewrite']}")


def rewriting(name: str, folder: Path, final: bool, examples: int, **options: Any) -> None:
    """Train one variant on GECOR's training dialogues, and print its scores."""
    training, gold = (
        with_offers(dsi.read(folder / f"further/rewrites/{split}.jsonl.gz"), folder)
        for split in ("train", "test" if final else "dev")
    )
    given = {"": gold}
    if name == "whole":
        given["without offers"] = without(gold, spans=None)
        given["without offers or states"] = without(gold, spans=None, state=None)
    elif name == "induced":
        training, given[""] = without(training, spans=None), without(gold, spans=None, state=None)
        options["states"] = corpora.whole_fit(without(training, state=None), seed=options["seed"])
    elif name == "unlabelled":
        training = without(training, metadata={})
    rewriter = downstream.train_rewriter(training, **ABLATIONS[name] | options)
    for condition, corpus in given.items():
        table = downstream.score_rewrites(gold, rewritten := rewriter.rewrite(corpus))
        print(f"{name} {condition}\n{table.T.round(1).to_string()}", flush=True)
    free = replace(rewriter, replaceable=None).rewrite(given[""])
    print(f"{name} if any word may go\n{downstream.score_rewrites(gold, free).T[:1].round(1).to_string()}")
    show_changes(rewritten, examples)


def tracking(name: str, folder: Path, final: bool, examples: int, dialogues: int, **options: Any) -> None:
    """Score a fit on MultiWOZ as typed, and as rewritten from the text and that fit's states alone.

    The rewriter is GECOR's, or one that is adapted by pairs made from the fitted dialogues too.
    """
    task = corpora.load(folder, "multiwoz", final)
    unlabelled = {"state": None, "spans": None, "acts": None}
    logs, naming, scored = without(task.fitted[-dialogues:], **unlabelled), task.naming, task.scored
    naming, scored = naming[:dialogues], scored[:dialogues]
    fit = corpora.whole_fit(logs, seed=options["seed"])
    name_on = (naming, fit.predict(naming))

    def report(label: str, corpus: dsi.Corpus) -> None:
        scores = score(scored, fit.predict(corpus), name_on, one_to_one=True)
        print(f"{label}: {scores.summary()['strict']}", flush=True)

    report("as typed", scored)
    labelled = dsi.read(folder / "further/rewrites/train.jsonl.gz")
    if name == "tracking":
        rewriter = replace(downstream.train_rewriter(with_offers(labelled, folder), **options), states=fit)
    else:
        rewriter = downstream.train_rewriter(dsi.Corpus([*labelled, *logs]), fit, **options)
    rewritten = rewriter.rewrite(without(scored, **unlabelled))
    show_changes(rewritten, examples)
    said = (
        replace(d, turns=tuple(replace(t, text=t.metadata.get("rewrite", t.text)) for t in d.turns))
        for d in rewritten
    )
    report("rewritten", dsi.Corpus(said))


def main() -> None:
    """Run the chosen measurements, and print each as it ends."""
    names = [*ABLATIONS, *TRACKING]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz and further/rewrites")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--final", action="store_true", help="score on test, not on dev")
    parser.add_argument("--examples", type=int, default=0, help="how many changed turns to print")
    parser.add_argument("--dialogues", type=int, default=1000, help="of MultiWOZ, to fit, name and score")
    parser.add_argument("--settings", type=json.loads, default={}, help='such as {"epochs": 5}')
    arguments = parser.parse_args()
    for name in arguments.only:
        for seed in arguments.seeds:
            start, shared = time.process_time(), (arguments.folder, arguments.final, arguments.examples)
            options = {"seed": seed, **arguments.settings}
            if name in TRACKING:
                tracking(name, *shared, arguments.dialogues, **options)
            else:
                rewriting(name, *shared, **options)
            print(f"{name}, {options}: {time.process_time() - start:.0f} CPU s\n", flush=True)


if __name__ == "__main__":
    main()
