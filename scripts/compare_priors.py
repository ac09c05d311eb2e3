"""Print the table of priors in docs/priors.md, as Markdown.

    python scripts/compare_priors.py INPUT... --name-on INPUT --score INPUT --out DIR

It runs sweep.py on the four priors over z, and resumes in the same way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd
from sweep import PRIORS, Result, options, run_script, start

import dsi_pyro as dsi
from dsi_pyro.diagnostics import Comparison, Stability
from dsi_pyro.diagnostics.agreement import DIALOGUES, kept_slots
from dsi_pyro.diagnostics.inputs import some_dialogues

HEADINGS = (
    "prior",
    "held-out log likelihood",
    "against the best",
    "Pareto k > 0.7",
    "domains kept",
    "merged turn F1",
    "stability",
)


def markdown(features: dsi.Features, results: Iterable[Result]) -> str:
    """Return a row for each model, and the verdict of `compare`."""
    scores, histories, assignments, rows = defaultdict(list), defaultdict(list), defaultdict(list), []
    for fit, held_out, row in results:
        scores[row["model"]].append(held_out)
        assignments[row["model"]].append(kept_slots(fit, some_dialogues(fit, features, DIALOGUES)))
        histories[row["model"]].append(fit.history)
        rows.append(row)
    comparison = Comparison.of(scores, histories)
    lines: list[Sequence[str]] = [HEADINGS, ["---"] * len(HEADINGS)]
    for name, seeds in pd.DataFrame(rows).groupby("model", sort=False):
        own = comparison.table.loc[name]
        best = name == comparison.table.index[0]
        lines.append(
            [
                name,
                f"{own.log_likelihood:.2f}",
                "best" if best else f"{own.difference:.2f} ± {own.difference_se:.2f}",
                f"{own.high_k:.0%}",
                ", ".join(map(str, seeds.domains)),
                f"{seeds.turn_f1.mean():.1f} ± {seeds.turn_f1.std():.1f}",
                f"{Stability.paired(assignments[name]).agreement:.2f}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + f"\n\n{comparison.verdict}"


def main(argv: Sequence[str] | None = None) -> None:
    """Run the sweep, and print the table."""
    parser = options(__doc__)
    args = parser.parse_args(argv)
    if args.score is None or args.seeds < 2:
        parser.error("the table needs --name-on, --score and at least 2 seeds")
    print(markdown(*start(args, PRIORS)))


if __name__ == "__main__":
    run_script(main)
