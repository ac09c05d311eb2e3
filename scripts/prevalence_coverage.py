"""Measure the intervals of `dsi.prevalence` and `dsi.schema_size`, and print the tables of docs/estimates.md.

    python scripts/prevalence_coverage.py [--corpora DIR [--corpus NAME] [--run RUN]] [--repeats 200]

With --corpora it predicts a labelled corpus once, with RUN or a new default fit, and resamples its dialogues.
Without, it simulates populations whose shares are known, and needs no model.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from math import ceil
from pathlib import Path

import corpora
import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import binomtest

import dsi_pyro as dsi
from dsi_pyro.estimates.correction import Confusion, Labelled, corrected_shares
from dsi_pyro.estimates.findings import Findings, slot_row
from dsi_pyro.estimates.groups import Groups
from dsi_pyro.estimates.model_error import Counts, found_shares, typical_seed_variance
from dsi_pyro.estimates.novelty import appearances
from dsi_pyro.estimates.result import Prevalence
from dsi_pyro.estimates.sizes import size_intervals
from dsi_pyro.estimates.study import Study
from dsi_pyro.estimates.values import value_rows
from dsi_pyro.evaluation.naming import name_slots

LABELLED, GROUP, PLANTED, DRAWS, LEVEL = 100, 500, 0.1, 2000, 0.9
RARE = 0.05
"""Slots with a smaller share are also reported apart."""
Figures = Iterator[tuple[str, object]]
"""Each figure's name, and its outcomes in one repeat."""


class Resampler:
    """A labelled corpus, with a fit's predictions and draws."""

    def __init__(self, fit: dsi.Fit, features: dsi.Features, rng: np.random.Generator) -> None:
        self.fit, self.rng, self.predictions = fit, rng, fit.predict(features)
        self.corpus, self.mode = features.corpus, Findings.predicted(self.predictions)
        self.drawn = [Findings.predicted(fit.stream(features, draw=seed)) for seed in range(3)]
        self.gold, self.size = Findings.gold(self.corpus), len(self.corpus)
        self.slots = {fit.schema.key(slot): "" for slots in fit.schema.kept for slot in slots}
        self.truth = self.shares(self.gold)
        self.has = self.gold.indicators([(slot,) for slot in self.truth.index], slot_row).toarray() > 0
        roomy = np.flatnonzero(self.truth.between(PLANTED / 2, 1 - PLANTED / 2))
        self.turns = {labelled: cycle(roomy) for labelled in (0, LABELLED)}
        # Without labels, a person would have named the rows. Here the gold states stand in.
        names = name_slots(self.corpus, self.predictions, one_to_one=True)
        self.named = {name.slot: slot for slot, name in names.items()}

    def shares(self, findings: Findings) -> pd.Series:
        """Return each slot's share of the whole corpus."""
        return pd.Series({slot: count / self.size for (slot,), count in findings.uses(slot_row).items()})

    def study(self, chosen: np.ndarray, group: np.ndarray | None = None, labelled: int = 0) -> Study:
        """Return the study of some dialogues, which may repeat, with a random sample of them labelled."""
        groups, sample = Groups.one(len(chosen), labelled), None
        places = self.rng.choice(len(chosen), labelled, replace=False)
        if group is not None:
            groups = Groups(list(map(str, range(group.max() + 1))), group, group[places], "group")
        if labelled:
            dialogues = dsi.Corpus(replace(self.corpus[i], id=str(n)) for n, i in enumerate(chosen[places]))
            predictions = [replace(self.predictions[i], id=str(n)) for n, i in enumerate(chosen[places])]
            sample = Labelled.of(dialogues, predictions, groups.labelled)
        mode, *drawn = (take(findings, chosen) for findings in (self.mode, *self.drawn))
        return Study(self.slots, mode, drawn, [], groups, sample)

    def corrected(self) -> Figures:
        """Estimate the whole corpus's gold shares from 100 of its labels."""
        study = self.study(np.arange(self.size), labelled=LABELLED)
        table = study.estimate(self.rng).table.set_index("slot").reindex(self.truth.index)
        covered, name = covers(table, self.truth), "gold share, 100 labelled"
        yield f"{name}: coverage", covered  # a slot that the sample lacks has no row, and counts as missed
        yield f"{name}: coverage of slots under 5%", covered[self.truth < RARE]
        counts = study.labelled.gold.uses(slot_row)
        wilson = [binomtest(counts[slot,], LABELLED).proportion_ci(LEVEL, "wilson") for slot in table.index]
        widths = (table.high - table.low) / [high - low for low, high in wilson]
        yield f"{name}: median width over Wilson's", widths.fillna(1)

    def values(self) -> Figures:
        """Estimate the gold shares of the values in the same way."""
        study = self.study(np.arange(self.size), labelled=LABELLED)
        row_of = value_rows(self.mode, study.labelled.gold, self.fit.schema, self.fit.masker)
        table = replace(study, value_row=row_of).estimate(self.rng, values=True).table
        table, uses = table[table.corrected], self.gold.uses(row_of)
        truth = np.array([uses[row] for row in zip(table.slot, table.value, strict=True)]) / self.size
        yield "gold share of a value, 100 labelled: coverage", covers(table, truth)
        yield "gold share of a value over 1%, 100 labelled: coverage", covers(table, truth)[truth > 0.01]

    def uncorrected(self) -> Figures:
        """Estimate the model's shares from 500 dialogues, with no labels."""
        table = self.study(self.rng.choice(self.size, GROUP)).estimate(self.rng).table.set_index("slot")
        own = self.shares(self.mode).reindex(table.index, fill_value=0)
        yield "the model's share, 500 dialogues: coverage", covers(table, own)
        gold = self.truth[list(self.named)].to_numpy()
        yield (
            "gold share, 500 dialogues, no labels: coverage",
            covers(table.loc[list(self.named.values())], gold),
        )

    def planted(self, labelled: int) -> Figures:
        """Draw two groups from populations whose gold shares of the next slot are 10 points apart."""
        slot, group = self.truth.index[k := next(self.turns[labelled])], np.repeat([0, 1], GROUP)
        has, name = self.has[:, k], f"10 points planted, {labelled or 'none'} labelled"
        shares = has.mean() - PLANTED / 2, has.mean() + PLANTED / 2
        weights = (np.where(has, share / has.sum(), (1 - share) / (~has).sum()) for share in shares)
        chosen = np.concatenate([self.rng.choice(self.size, GROUP, p=weight) for weight in weights])
        study, row = self.study(chosen, group, labelled), slot if labelled else self.named.get(slot)
        if row is None or (labelled and (slot,) not in study.labelled.gold.uses(slot_row)):
            yield f"{name}: found", [False]
            return
        contrast = study.estimate(self.rng, slots=[row]).contrasts()
        yield f"{name}: found", contrast.low > 0
        yield f"{name}: found, of slots that have a row", contrast.low > 0
        yield f"{name}: coverage", covers(contrast, PLANTED)

    def at_random(self) -> Figures:
        """Compare groups that are drawn from one population."""
        for groups, labelled in (2, 0), (2, LABELLED), (5, 0):
            group = np.repeat(np.arange(groups), GROUP)
            result = self.study(self.rng.choice(self.size, len(group)), group, labelled).estimate(self.rng)
            yield f"{groups} random groups, {labelled or 'none'} labelled: differ", result.contrasts().differs


def take(findings: Findings, chosen: np.ndarray) -> Findings:
    """Return the findings of the dialogues at these positions, which may repeat."""
    starts = np.searchsorted(findings.events[:, 0], np.arange(findings.dialogues + 1))
    lengths = np.diff(starts)[chosen]
    events = findings.events[
        np.repeat(starts[chosen] - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
    ]
    events[:, 0] = np.repeat(np.arange(len(chosen)), lengths)
    return Findings(len(chosen), findings.pairs, events)


def covers(table: pd.DataFrame, truth: object) -> pd.Series:
    """Tell for each row whether its interval has the truth."""
    return (table.low <= truth) & (truth <= table.high)


def simulated(rng: np.random.Generator, rows: int = 5) -> Figures:
    """Simulate populations. None of them follows the priors of the models that estimate them."""

    def shares(groups: int, low: float = 0.02, high: float = 0.6) -> np.ndarray:
        """Spread shares evenly in log odds, with groups that are normal about them by up to 1 in log odds."""
        spread = rng.uniform(0, 1, (rows, 1)) * (groups > 1)
        return expit(
            rng.uniform(logit(low), logit(high), (rows, 1)) + spread * rng.normal(size=(rows, groups))
        )

    def check(
        name: str, truth: np.ndarray, sizes: np.ndarray, estimate: np.ndarray, drawn: np.ndarray
    ) -> Figures:
        about, groups = pd.DataFrame({"slot": range(rows)}), pd.Series(sizes, name="group").rename(str)
        result = Prevalence(about, groups, 0 * estimate, estimate, drawn, LEVEL, 0, 1, 0, None)
        yield f"{name}: share", covers(result.table, truth.ravel())
        if len(sizes) > 1:
            yield f"{name}: contrast", covers(result.contrasts("0"), (truth[:, 1:] - truth[:, :1]).ravel())
            rest = ((truth @ sizes)[:, None] - truth * sizes) / (sizes.sum() - sizes)
            ends = result.table[["difference_low", "difference_high"]].set_axis(["low", "high"], axis=1)
            yield f"{name}: difference from the rest", covers(ends, (truth - rest).ravel())

    def found(
        name: str, truth: np.ndarray, sizes: np.ndarray, readings: np.ndarray, draws: int = 0
    ) -> Figures:
        counts = Counts(readings[0], readings[1 : 1 + draws], readings[1 + draws :])
        typical = typical_seed_variance(counts, sizes)
        yield from check(name, truth, sizes, *found_shares(counts, sizes, typical, DRAWS, rng))

    designs = {
        "1 group": np.array([GROUP]),
        "2 groups": np.array([GROUP] * 2),
        "10 groups": rng.integers(10, 300, 10),
    }
    for name, sizes in designs.items():
        truth = shares(len(sizes))
        yield from found(f"{name}, no labels", truth, sizes, rng.binomial(sizes, truth)[None])
        # The model misses up to 30% and invents up to 5%, at rates that differ between the groups.
        errors = (rng.uniform(0.01, most, (rows, 1)) for most in (0.3, 0.05))
        miss, invent = (expit(logit(rate) + 0.5 * rng.normal(size=truth.shape)) for rate in errors)
        cells = np.stack(
            [truth * (1 - miss), (1 - truth) * invent, truth * miss, (1 - truth) * (1 - invent)], -1
        )
        sample = rng.multivariate_hypergeometric(sizes, min(LABELLED, sizes.sum()))
        labelled, rest = rng.multinomial(sample, cells), rng.multinomial(sizes - sample, cells)
        hits, false, misses, right = np.moveaxis(labelled, -1, 0)
        confusion = Confusion((labelled + rest)[..., :2].sum(-1), hits, hits + false, misses, misses + right)
        yield from check(
            f"{name}, 100 labelled", truth, sizes, *corrected_shares(confusion, sizes, DRAWS, rng)
        )

    sizes, truth = designs["1 group"], shares(1, 0.002, 0.02)
    yield from found("shares of 0.2% to 2%", truth, sizes, rng.binomial(sizes, truth)[None])
    # A calibrated model gives each dialogue a probability from this Beta, whose mean is the share.
    truth = shares(1)
    chance = rng.beta(0.3 * truth, 0.3 * (1 - truth), (rows, GROUP))
    readings = np.stack([chance > 0.5, *(rng.random((3, rows, GROUP)) < chance)]).sum(-1, keepdims=True)
    yield from found("uncertain assignments", truth, sizes, readings, draws=3)
    for fits in 2, 3, 5:
        # Most slots are stable and a few are far from it. The truth is one more fit's share.
        spread = 0.1 * np.exp(rng.normal(size=(rows, 1)))
        by_seed = expit(logit(shares(1)) + spread * rng.normal(size=(fits + 1, rows, 1)))
        readings = (rng.random((rows, GROUP)) < by_seed[1:]).sum(-1, keepdims=True)
        yield from found(f"another seed's, from {fits} fits", by_seed[0], sizes, readings)
        # A fit's slots are real with the probabilities that it states. Its topics are a rounded normal.
        evidence = [rng.beta(0.3, 0.6, rng.poisson(40)) for _ in range(fits + 1)]
        topics = np.rint(rng.normal(rng.uniform(4, 12), rng.uniform(0.3, 2), fits + 1)).clip(min=1)
        real = [(rng.random(len(each)) < each).sum() for each in evidence]
        table = size_intervals(evidence[1:], topics[1:], LEVEL, rng)
        yield f"number of slots, from {fits} fits", covers(table.loc[["slots"]], real[0])
        yield f"number of topics, from {fits} fits", covers(table.loc[["topics"]], topics[0])
    yield (
        "number of slots, from 1 fit",
        covers(size_intervals(evidence[:1], topics[:1], LEVEL, rng).loc[["slots"]], real[0]),
    )
    sizes = np.full(12, 100)
    counts = rng.binomial(sizes, expit(rng.uniform(-7, 0, (100, 1))))
    counts[0] = rng.binomial(sizes, 0.05 * (np.arange(12) >= 6))
    new = appearances([(str(k),) for k in range(100)], counts, sizes, list(map(str, range(12))))
    yield "a slot of 5% that is new in month 7 of 12: named", [(new.slot == "0").any()]
    yield "any of 99 steady slots: named as new", [(new.slot != "0").any()]


def summarize(figures: Figures) -> pd.DataFrame:
    """Return each figure's mean over all its outcomes, or its median where its name says so."""
    outcomes = defaultdict(list)
    for name, found in figures:
        outcomes[name].extend(found)
    rows = {
        name: ((np.median if "median" in name else np.mean)(found), len(found))
        for name, found in outcomes.items()
        if found
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["figure", "cases"])


def main(argv: Sequence[str] | None = None) -> None:
    """Measure, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--corpora", type=Path, help="the folder that corpora.load describes")
    parser.add_argument("--corpus", default="multiwoz", choices=(*corpora.NAMES, *corpora.FIELD))
    parser.add_argument("--run", help="a fit to use in place of a new one")
    parser.add_argument("--repeats", type=int, default=200)
    args, rng = parser.parse_args(argv), np.random.default_rng(0)
    if args.corpora:
        task = corpora.load(args.corpora, args.corpus, final=False)
        fit = (
            dsi.load(args.run)
            if args.run
            else corpora.whole_fit(dsi.featurize(task.fitted, dsi.DSIState(), language=task.language))
        )
        own = Resampler(fit, fit.transform(fit.features or task.fitted), rng)
        # A part that gives one outcome is repeated more often, and one that gives hundreds less.
        parts = {own.corrected: 1, own.uncorrected: 1, own.values: 0.05, own.at_random: 0.1}
        parts |= {partial(own.planted, 0): 6, partial(own.planted, LABELLED): 1.5}
        figures = (
            f for part, times in parts.items() for _ in range(ceil(times * args.repeats)) for f in part()
        )
    else:
        figures = (figure for _ in range(args.repeats) for figure in simulated(rng))
    print(summarize(figures).to_string(float_format="{:.3f}".format))
    print(f"CPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
