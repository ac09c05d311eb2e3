"""Reproduce the results tables of docs/results.md on the test splits and the field corpora.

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
from dsi_pyro.inference import start_model

STATE, START = "DSI-State", "DSI-State's start"
MODELS = {STATE: dsi.DSIState(), "DSI-HMM": dsi.DSIHMM(), "DSI-GM": dsi.DSIGM(), "DSI-base": dsi.DSIBase()}
PAPER = "DSI-GM, the paper's recipe"
FEATURES: dict[str, dict] = {PAPER: PAPER_FEATURES} | {
    row: {"model": MODELS[STATE]} for row in (STATE, START)
}
BASELINES = ("k-means", "slot per candidate", "random slots", "nothing")
BASELINE_SLOTS = {"multiwoz": 300, "sgd": 800, "woz-en": 60, "woz-it": 60}
ROWS = (*MODELS, START, PAPER, *BASELINES)
ONLY_ON = {
    PAPER: ("multiwoz",),  # its recipe is slow
    START: corpora.FIELD,
    **dict.fromkeys(("DSI-GM", "DSI-base"), ("multiwoz", "sgd")),  # as in the paper
    **dict.fromkeys(BASELINES, corpora.NAMES),
}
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


def measure(
    features: Callable[..., tuple[dsi.Features, ...]],
    corpus: str,
    row: str,
    seed: int,
    earlier: list[dsi.Fit],
) -> dict:
    """Fit one model or baseline, and return its scores. A fit is compared with the last of `earlier`."""
    fitted, naming, scored = features(**FEATURES.get(row, {}))
    fit, slots = None, BASELINE_SLOTS.get(corpus, 0)
    if row == PAPER:
        fit = corpora.whole_fit(fitted, dsi.DSIGM.paper(), seed=seed, readout=dsi.ReadOut.paper())
    elif row == START:
        fit = dsi.Fit.from_model(start_model(MODELS[STATE], fitted.sizes, fitted.training, seed), fitted)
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
    if fit and row in MODELS:
        result["ece"] = round(dsi.calibration(fit, name_on=naming, score=scored).ece, 3)
        if earlier:
            result["rand_index"] = round(dsi.stability([earlier[-1], fit], scored).agreement, 3)
        earlier.append(fit)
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
    extras = ["corpus", "row", "seed", "domains", "real_in_top_rows", "request_f1", "ece", "rand_index"]
    others = results.reindex(columns=extras)[results.row.isin(MODELS)].sort_values(extras[:3])
    return "\n".join([*lines, "", others.to_string(index=False)])


def main() -> None:
    """Run what the output file lacks, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds multiwoz, sgd and woz")
    parser.add_argument("--out", type=Path, default=Path("results.jsonl"))
    names = (*corpora.NAMES, *corpora.FIELD)
    parser.add_argument("--corpora", nargs="+", choices=names, default=names)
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
            if corpus not in ONLY_ON.get(row, names):
                continue
            earlier: list[dsi.Fit] = []
            for seed in range(1 if row in BASELINES else arguments.seeds):
                if not any((r["corpus"], r["row"], r["seed"]) == (corpus, row, seed) for r in finished()):
                    result = measure(features, corpus, row, seed, earlier)
                    with arguments.out.open("a") as out:
                        out.write(json.dumps(result) + "\n")
    if not finished():
        raise SystemExit(f"{arguments.folder} has none of the corpora: fetch them with dsi-pyro download")
    print(tables(pd.json_normalize(finished(), sep="_")))


if __name__ == "__main__":
    main()
