"""Reproduce the results tables of docs/results.md on the test splits.

Each finished fit is appended to the output file, so the script can be stopped and run again. Several
processes can share the file, if each is given other corpora or rows.
"""

import argparse
import json
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import corpora
import pandas as pd

import dsi_pyro as dsi
from dsi_pyro.cli.recipe import PAPER_FEATURES
from dsi_pyro.evaluation import baselines, score

STATE = "DSI-State"
MODELS = {STATE: dsi.DSIState(), "DSI-HMM": dsi.DSIHMM(), "DSI-GM": dsi.DSIGM(), "DSI-base": dsi.DSIBase()}
PAPER = "DSI-GM, the paper's recipe"
FEATURES: dict[str, dict] = {STATE: {"model": MODELS[STATE]}, PAPER: PAPER_FEATURES}
BASELINES = ("k-means", "slot per candidate", "random slots", "nothing")
BASELINE_SLOTS = {"multiwoz": 300, "sgd": 800, "woz-en": 60, "woz-it": 60}
ROWS = (*MODELS, PAPER, *BASELINES)
COLUMNS = {
    "induced_slots": "slots",
    "junk_share": "junk %",
    "one_to_one_turn_f1": "one-to-one: turn F1",
    "strict_turn_f1": "merged: turn F1",
    "strict_joint_f1": "joint F1",
    "strict_joint_accuracy": "joint acc.",
    "paper_turn_f1": "paper: turn F1",
    "paper_turn_accuracy": "turn acc.",
    "paper_joint_f1": "joint F1 ",
    "paper_joint_accuracy": "joint acc. ",
}
TOP_ROWS = 30


def measure(features: Callable[..., tuple[dsi.Features, ...]], corpus: str, row: str, seed: int) -> dict:
    """Fit one model or baseline, and return its scores."""
    fitted, naming, scored = features(**FEATURES.get(row, {}))
    fit, slots = None, BASELINE_SLOTS[corpus]
    if row == PAPER:
        fit = corpora.whole_fit(fitted, dsi.DSIGM.paper(), seed=seed, readout=dsi.ReadOut.paper())
    elif row in MODELS:
        fit = corpora.whole_fit(fitted, MODELS[row], seed=seed)
    if fit:
        predict = fit.predict
    elif row == "k-means":
        predict = baselines.fit_kmeans([naming, scored], slots, seed)
    elif row == "random slots":
        predict = partial(baselines.random_slots, slots=slots, seed=seed)
    else:
        predict = baselines.nothing if row == "nothing" else baselines.distinct_candidates
    scores = score(scored.corpus, predict(scored), name_on=(naming.corpus, predict(naming)))
    result = {"corpus": corpus, "row": row, "seed": seed, **scores.summary()}
    result["one_to_one"] = scores.one_to_one.summary()["strict"]
    if fit:
        result["domains"] = len(fit.schema.domains)
        result["real_in_top_rows"] = int(fit.slots().slot.head(TOP_ROWS).isin(scores.names).sum())
        if (requests := scores.requests()) is not None:
            result["request_f1"] = round(float(requests.estimate["f1"]), 1)
    if fit and row in MODELS and seed == 0:
        for name, stated in (("ece", fit), ("ece_refitted", dsi.calibrate(fit, naming))):
            result[name] = round(dsi.calibration(stated, name_on=naming, score=scored).ece, 3)
    return result


def tables(results: pd.DataFrame) -> str:
    """Return a Markdown table for each corpus: the mean over seeds, and half their range."""

    def cell(values: pd.Series) -> str:
        digits, spread = int(values.name != "induced_slots"), (values.max() - values.min()) / 2
        return f"{values.mean():,.{digits}f}" + (f" ±{spread:,.{digits}f}" if spread else "")

    lines = []
    for corpus, rows in results.groupby("corpus"):
        lines += [
            "",
            f"| {corpus} | seeds | {' | '.join(COLUMNS.values())} |",
            "|---" * (len(COLUMNS) + 2) + "|",
        ]
        for name in (name for name in ROWS if name in set(rows.row)):
            own = rows[rows.row == name]
            lines.append(f"| {name} | {len(own)} | {' | '.join(cell(own[column]) for column in COLUMNS)} |")
    extras = ["corpus", "row", "seed", "domains", "real_in_top_rows", "request_f1", "ece", "ece_refitted"]
    others = results.reindex(columns=extras)[results.row.isin(MODELS)].sort_values(extras[:3])
    return "\n".join([*lines, "", others.to_string(index=False)])


def main() -> None:
    """Run what the output file lacks, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz, sgd and woz")
    parser.add_argument("--out", type=Path, default=Path("results.jsonl"))
    parser.add_argument("--corpora", nargs="+", choices=corpora.NAMES, default=corpora.NAMES)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, metavar="ROW")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.out.touch()

    def finished() -> list[dict]:
        return [json.loads(line) for line in arguments.out.read_text().splitlines()]

    for corpus in arguments.corpora:
        try:
            features = cache(partial(corpora.features, corpora.load(arguments.folder, corpus, final=True)))
        except dsi.DSIError as error:
            print(f"Leaving out {corpus}: {error}", file=sys.stderr)
            continue
        for row in arguments.rows:
            # The paper has no figures for WOZ, and its recipe is slow: it runs on MultiWOZ alone.
            if (row == PAPER and corpus != "multiwoz") or (
                row in ("DSI-GM", "DSI-base") and "woz-" in corpus
            ):
                continue
            for seed in range(1 if row in BASELINES else arguments.seeds):
                if not any((r["corpus"], r["row"], r["seed"]) == (corpus, row, seed) for r in finished()):
                    result = measure(features, corpus, row, seed)
                    with arguments.out.open("a") as out:
                        out.write(json.dumps(result) + "\n")
    if not finished():
        raise SystemExit(f"{arguments.folder} has none of the corpora: fetch them with dsi-pyro download")
    print(tables(pd.json_normalize(finished(), sep="_")))


if __name__ == "__main__":
    main()
