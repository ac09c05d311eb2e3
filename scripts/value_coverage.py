"""Measure how often `value_intervals` covers the true shares, and print the table in docs/checks.md.

Each replication fits a new synthetic corpus under the default settings, and names and merges its slots by
their gold states. A case is one of the five values that a slot then shows. Its truth is its share of the
values that users say for that gold slot, in a far larger corpus from the same generator.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import pandas as pd

import dsi_pyro as dsi

MODELS = {"state": dsi.DSIState, "hmm": dsi.DSIHMM, "gm": dsi.DSIGM, "base": dsi.DSIBase}
TRUTH_SEED, TRUTH_DIALOGUES = 10_000, 20_000


def true_shares(corpus: dsi.Corpus) -> pd.Series:
    """Return each value's share of those that users say for a gold slot, by slot and value."""
    said = []
    for dialogue in corpus:
        before: dict[str, tuple[str, ...]] = {}
        for turn in dialogue.user_turns:
            state = dict(turn.state or {})
            new = [(slot, ways[0]) for slot, ways in state.items() if before.get(slot) != ways]
            said += [(slot, value) for slot, value in new if value in turn.text.lower()]
            before = state
    return pd.DataFrame(said, columns=["name", "value"]).groupby("name").value.value_counts(normalize=True)


def cases(fit: dsi.Fit, gold: dsi.Corpus, truth: pd.Series) -> pd.DataFrame:
    """Return the intervals of the slots that `gold` names, with the columns ``truth`` and ``covered``."""
    table = dsi.value_intervals(dsi.name_from_gold(fit, gold))
    table["truth"] = [truth.get(case, 0.0) for case in zip(table.name, table.value, strict=True)]
    return table.assign(covered=table.truth.between(table.low, table.high))


def main(argv: Sequence[str] | None = None) -> None:
    """Print a row for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["state", "hmm"])
    parser.add_argument("--replications", type=int, default=4)
    parser.add_argument("--dialogues", type=int, default=400)
    args = parser.parse_args(argv)
    truth = true_shares(dsi.sample(TRUTH_DIALOGUES, seed=TRUTH_SEED))
    corpora = [dsi.sample(args.dialogues, seed=seed) for seed in range(args.replications)]
    for name in args.models:
        found = pd.concat(cases(dsi.fit(own, MODELS[name](), progress=False), own, truth) for own in corpora)
        width = (found.high - found.low).median()
        print(
            f"{name}: {found.covered.mean():.0%} of {len(found)} cases, median width {width:.3f}", flush=True
        )


if __name__ == "__main__":
    main()
