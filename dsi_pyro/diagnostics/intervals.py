"""Each induced slot's top values, with credible intervals."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import beta

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.diagnostics.inputs import chosen_slots, interval_ends
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TracksStates
from dsi_pyro.models.state.slots import NEW_STRING
from dsi_pyro.states.schema import Slot

DRAWS = 2000
EM_ROUNDS = 50
NEW_VALUE = "(a new value)"
_COLUMNS = ["slot", "name", "value", "probability", "low", "high", "source"]


def value_intervals(
    fit: Fit,
    *,
    slots: Sequence[str] | None = None,
    top: int = 5,
    level: float = 0.9,
    source: str | None = None,
) -> pd.DataFrame:
    """Return the probability of each slot's commonest values, with an equal-tailed interval.

    It needs no dialogues, so it works on a loaded fit.

    Parameters
    ----------
    fit : Fit
    slots : sequence of str, optional
        Slot ids. By default, the slots that enter states.
    top : int
        Values for each slot.
    level : float
    source : {"guide", "counts"}, optional
        ``"guide"`` reads the variational posterior of ``slot_values``, and is the default where there is one.
        An induced slot is a group of clusters, so their rows are mixed. Its values are the vocabulary's
        entries, in which ``<time>`` is any time and ``<name>`` any rare name. ``"counts"`` gives Jeffreys
        intervals for the slot's mentions as they are spelled, taking their assignment as known. A slot that
        only the system's offers fill always has those. DSI-State's guide is that of ``slot_strings``: of the
        values that are drawn, so without repeats, and with one entry for spelling a new one.

    Returns
    -------
    DataFrame
        Columns ``slot``, ``name``, ``value``, ``probability``, ``low``, ``high`` and ``source``.
    """
    check(Natural, top=top)
    schema, ends, concentration, rows = fit.schema, interval_ends(level), _concentration(fit, source), []
    spells = isinstance(fit.model, TracksStates)
    for slot in chosen_slots(schema, slots):
        if concentration is None or not slot.clusters:
            found = _from_counts(slot, top, ends)
        else:
            entries = fit.featurizer.vocabulary.values
            masker = fit.masker if schema.keeps(slot) else fit.featurizer.masker
            found = [
                (NEW_VALUE if spells and v == NEW_STRING else masker.value(entries[v]), *figures)
                for v, *figures in _from_guide(slot, top, ends, concentration, entries)
            ]
        rows += [(slot.id, schema.decision(slot).name or slot.suggestion, *row) for row in found]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _concentration(fit: Fit, source: str | None) -> NDArray[np.float64] | None:
    """Return the parameters of the guide's Dirichlet rows, shape (K, V), if they are to be used."""
    if source not in (None, "guide", "counts"):
        raise DSIError(f'source must be "guide" or "counts", not {source!r}')
    name, prior = "slot_values", "values=Dirichlet"
    if isinstance(fit.model, TracksStates):
        name, prior = "slot_strings", "spelling=Centred"
    site = fit.model.globals().get(name)
    if site is not None and site.mode == "variational" and source != "counts":
        return site.posterior().base_dist.concentration.detach().double().numpy()
    if source == "guide":
        raise DSIError(f'this fit has no posterior over values: fit with {prior}(..., mode="variational")')
    return None


def _from_counts(slot: Slot, top: int, ends: NDArray[np.float64]) -> list[tuple]:
    rows = []
    for value, n in list(slot.values.items())[:top]:
        low, high = beta.ppf(ends, n + 0.5, slot.count - n + 0.5)
        rows.append((value, n / slot.count, low, 1.0 if n == slot.count else high, "counts"))
    return rows


def _from_guide(
    slot: Slot, top: int, ends: NDArray[np.float64], concentration: NDArray[np.float64], entries: list[str]
) -> list[tuple]:
    own = concentration[[k for _, k in slot.clusters]]
    total = own.sum(1, keepdims=True)
    weights = _cluster_weights(own / total, np.array([slot.values.get(entry, 0) for entry in entries]))
    mean = weights @ (own / total)
    best = np.argsort(-mean, kind="stable")[:top]
    # One entry of a Dirichlet is a Beta, and the guide's rows are independent.
    taken = own[:, best]
    draws = weights @ np.random.default_rng(0).beta(taken, total - taken, (DRAWS, *taken.shape))
    low, high = np.quantile(draws, ends, axis=0)
    return [(v, mean[v], low[i], high[i], "guide") for i, v in enumerate(best)]


def _cluster_weights(table: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Find by EM the mixture of the clusters' rows, shape (k, V), that best gives the slot's own counts."""
    table, counts = table[:, counts > 0], counts[counts > 0]
    weights = np.full(len(table), 1 / len(table))
    for _ in range(EM_ROUNDS if len(counts) else 0):
        weights = weights * (table @ (counts / (weights @ table))) / counts.sum()
    return weights
