"""Prior and posterior predictive checks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inputs import is_prior, merged_slots, some_dialogues
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.diagnostics.summaries import Summary, summarize
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import Batch, Simulation, SlotModel, seeded
from dsi_pyro.models.abilities import Simulates, require
from dsi_pyro.states.schema import Schema

QUANTILES = {"low": 0.025, "median": 0.5, "high": 0.975}


def predictive_check(
    fit: Fit,
    data: Features | Corpus | None = None,
    *,
    kind: str = "posterior",
    draws: int = 100,
    dialogues: int = 200,
    seed: int = 0,
) -> PredictiveCheck:
    """Set statistics of real dialogues beside those of dialogues that the model simulates.

    A simulation keeps the real numbers of turns, and of candidates or words, and draws every local variable
    anew. Under DSI-State, the mentions inferred in the real dialogues meet a simulation's true ones.

    Parameters
    ----------
    fit : Fit
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    kind : {"posterior", "prior"}
        Where each simulation's global parameters come from.
    draws : int
        The number of simulations.
    dialogues : int
        At most this many dialogues are used, chosen at random.
    seed : int
    """
    from_prior = is_prior(kind)
    check(Natural, draws=draws)
    batch = some_dialogues(fit, data, dialogues).batch
    with seeded(seed):
        summaries = [summary for _, summary in replicate(fit.model, batch, draws, from_prior)]
    real = summarize(fit.model, batch)
    if real.mentions.empty:
        raise DSIError("the fit finds no value in these dialogues, so there is nothing to check")
    frequencies = pd.DataFrame([_frequencies(summary) for summary in (real, *summaries)]).fillna(0)
    by_slot = pd.DataFrame([_distinct_by_slot(summary, fit.schema) for summary in (real, *summaries)])
    if from_prior:  # a slot of a prior draw has nothing to do with the fitted slot of its number
        by_slot = by_slot.iloc[:, :0]
    return PredictiveCheck(
        kind,
        pd.Series(real.statistics),
        pd.DataFrame([summary.statistics for summary in summaries]),
        _beside(frequencies.iloc[0], frequencies.iloc[1:])[["observed", *QUANTILES]].rename_axis("rank"),
        _beside(by_slot.iloc[0], by_slot.iloc[1:]).rename_axis("slot"),
    )


def replicate(
    model: SlotModel, counts: Batch, draws: int, from_prior: bool
) -> Iterator[tuple[Simulation, Summary]]:
    """Simulate and summarise dialogues, each time with new globals.

    A posterior simulation is assigned to slots as the real dialogues are, by the globals' central values. A
    prior simulation is assigned by the globals that made it.
    """
    simulator = require(model, Simulates, "can't simulate dialogues, which a predictive check needs")
    for _ in range(draws):
        with model.globals_at({}) if from_prior else model.drawn_globals():
            drawn = simulator.simulate(counts, from_prior=from_prior)
        with model.globals_at(drawn.sites if from_prior else {}):
            summary = summarize(model, drawn.batch)
        yield drawn, summary


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveCheck(Printable):
    """What `predictive_check` returns.

    Attributes
    ----------
    kind : {"posterior", "prior"}
    observed : Series
        Each statistic of the real dialogues.
    replicated : DataFrame
        A row for each simulation, and a column for each statistic.
    frequencies : DataFrame
        The count of the commonest value, the second commonest and so on: ``observed``, and the simulations'
        ``low``, ``median`` and ``high``.
    by_slot : DataFrame
        The columns of `table`, for the number of distinct values in each kept slot, by its name or id. Empty
        for the prior.
    """

    kind: str
    observed: pd.Series
    replicated: pd.DataFrame
    frequencies: pd.DataFrame
    by_slot: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """Return a row for each statistic.

        ``low`` and ``high`` hold the central 95% of the simulations, and ``misfit`` says that ``observed`` is
        outside. ``p_value`` is the share of simulations above it, with ties counted half.
        """
        return _beside(self.observed, self.replicated).rename_axis("statistic")

    def _parts(self) -> list[str | pd.DataFrame]:
        table = self.table()
        return [
            f"{self.kind.capitalize()} predictive check: {table.misfit.sum()} of {len(table)} statistics lie "
            f"outside the central 95% of {len(self.replicated)} simulations.",
            table.rename_axis(None),
        ]


def _beside(observed: pd.Series, replicated: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(
        {"observed": observed} | {end: replicated.quantile(q) for end, q in QUANTILES.items()}
    )
    table["p_value"] = (replicated.gt(observed).mean() + replicated.ge(observed).mean()) / 2
    table["misfit"] = (table.observed < table.low) | (table.observed > table.high)
    return table


def _frequencies(summary: Summary) -> dict[int, int]:
    return dict(enumerate(summary.mentions.value.value_counts(), start=1))


def _distinct_by_slot(summary: Summary, schema: Schema) -> dict[str, int]:
    values = summary.mentions.groupby(["domain", "cluster"]).value.agg(set).to_dict()
    merged = {
        schema.key(parts[0]): [cluster for slot in parts for cluster in slot.clusters]
        for parts in merged_slots(schema)
    }
    return {
        key: len(set().union(*(values.get(cluster, ()) for cluster in clusters)))
        for key, clusters in merged.items()
        if clusters
    }
