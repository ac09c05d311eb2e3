"""Each slot's top values, with intervals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import beta

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.diagnostics.inputs import interval_ends, merged_slots
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TracksStates
from dsi_pyro.models.priors.automatic import AutoSimplex
from dsi_pyro.models.state.slots import NEW_STRING
from dsi_pyro.states.schema import Schema, Slot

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

    Slots that the review gave one name are one slot, and a slot with a constant has that value. Aliases,
    moves and drops of values are applied. It needs no dialogues, so it works on a loaded fit.

    Parameters
    ----------
    fit : Fit
    slots : sequence of str, optional
        Names or ids. An id stands for all that it is merged with. By default, the slots that enter states.
    top : int
        Values for each slot.
    level : float
    source : {"guide", "counts"}, optional
        ``"guide"`` reads the variational posterior of ``slot_values``, and is the default where there is one.
        A slot is a group of clusters, so their rows are mixed. Its values are the vocabulary's entries, in
        which ``<time>`` is any time and ``<name>`` any rare name. ``"counts"`` gives Clopper-Pearson
        intervals for the slot's mentions as they are spelled, taking their assignment as known. A slot with a
        constant, or with a part that only the system's offers fill, always has those. So does one with
        values that are moved in, or with a decision on a value that is no entry. DSI-State's guide is
        that of ``slot_strings``: of the values that are drawn, so without repeats, and with one entry for
        spelling a new one.

    Returns
    -------
    DataFrame
        Columns ``slot``, ``name``, ``value``, ``probability``, ``low``, ``high`` and ``source``. Of merged
        slots, ``slot`` has the id that comes first in `Fit.slots`.
    """
    check(Natural, top=top)
    schema, ends, concentration, rows = fit.schema, interval_ends(level), _concentration(fit, source), []
    spells = isinstance(fit.model, TracksStates)
    for parts in merged_slots(schema, slots):
        first = parts[0]
        entries = fit.featurizer.vocabulary.values
        reviewed = None if concentration is None else _reviewed(schema, parts, concentration, entries)
        if reviewed is None:
            found = _from_counts(_counts(schema, parts), sum(slot.count for slot in parts), top, ends)
        else:
            masker = fit.masker if schema.keeps(first) else fit.featurizer.masker
            found = [
                (NEW_VALUE if spells and v == NEW_STRING else masker.value(entries[v]), *figures)
                for v, *figures in _from_guide(parts, top, ends, reviewed, entries)
            ]
        rows += [(first.id, schema.decision(first).name or first.suggestion, *row) for row in found]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _concentration(fit: Fit, source: str | None) -> NDArray[np.float64] | None:
    """Return the parameters of the guide's Dirichlet rows, shape (K, V), if they are to be used.

    Under another prior, they are those of the Dirichlet with the guide's centre and variance.
    """
    if source not in (None, "guide", "counts"):
        raise DSIError(f'source must be "guide" or "counts", not {source!r}')
    name, prior = "slot_values", "values=Dirichlet"
    if isinstance(fit.model, TracksStates):
        name, prior = "slot_strings", "strings=Centred"
    site = fit.model.globals().get(name)
    if site is not None and site.mode == "variational" and source != "counts":
        rows = site.as_dirichlet() if isinstance(site, AutoSimplex) else site.loc.exp()
        return rows.detach().double().numpy()
    if source == "guide":
        raise DSIError(f'this fit has no posterior over values: fit with {prior}(..., mode="variational")')
    return None


def _reviewed(
    schema: Schema, parts: list[Slot], concentration: NDArray[np.float64], entries: list[str]
) -> NDArray[np.float64] | None:
    """Return the guide's rows with these slots' aliases added up, and without the values that leave them.

    Both keep a Dirichlet a Dirichlet. Returns ``None`` if the guide has no row or no entry for some of it.
    """
    reviewed = concentration
    for slot in parts:
        decision, clusters = schema.decision(slot), sorted({k for _, k in slot.clusters})
        if not clusters or decision.constant:
            return None
        for value in dict.fromkeys([*slot.synonyms, *decision.decided_values]):
            row, spelling = schema.place(slot, value)
            stays = row.id == slot.id
            if value not in entries or (stays and spelling not in entries):
                return None
            reviewed = reviewed.copy() if reviewed is concentration else reviewed
            mass = reviewed[clusters, entries.index(value)]
            reviewed[clusters, entries.index(value)] = np.finfo(float).tiny
            if stays:
                reviewed[clusters, entries.index(spelling)] += mass
    return reviewed


def _counts(schema: Schema, parts: list[Slot]) -> Counter[str]:
    """Add up the mentions of each value in slots that are merged."""
    counts = Counter[str]()
    for slot in parts:
        constant = schema.decision(slot).constant
        counts += Counter({constant: slot.count} if constant else slot.values)
    return counts


def _from_counts(counts: Counter[str], total: int, top: int, ends: NDArray[np.float64]) -> list[tuple]:
    """Give Clopper-Pearson intervals. Jeffreys's cover too seldom for values chosen as the commonest."""
    rows = []
    for value, n in counts.most_common(top):
        low, high = beta.ppf(ends, [n, n + 1], [total - n + 1, total - n])
        rows.append((value, n / total, low, 1.0 if n == total else high, "counts"))
    return rows


def _from_guide(
    parts: list[Slot],
    top: int,
    ends: NDArray[np.float64],
    concentration: NDArray[np.float64],
    entries: list[str],
) -> list[tuple]:
    """Mix the Dirichlet rows of the slots' clusters by their mentions, whose shares are uncertain too."""
    mentions = Counter[int]()
    for slot in parts:
        clusters = sorted({k for _, k in slot.clusters})
        table = concentration[clusters] / concentration[clusters].sum(1, keepdims=True)
        weights = _cluster_weights(table, np.array([slot.values.get(entry, 0) for entry in entries]))
        mentions += Counter(dict(zip(clusters, max(slot.count, 1) * weights, strict=True)))
    own, sizes = concentration[list(mentions)], np.array(list(mentions.values()))
    total, random = own.sum(1, keepdims=True), np.random.default_rng(0)
    mean = sizes @ (own / total) / sizes.sum()
    best = np.argsort(-mean, kind="stable")[:top]
    # One entry of a Dirichlet is a Beta, and the guide's rows are independent.
    by_cluster = random.beta(own[:, best], total - own[:, best], (DRAWS, len(own), len(best)))
    low, high = np.quantile(np.einsum("nk,nkv->nv", random.dirichlet(sizes, DRAWS), by_cluster), ends, axis=0)
    return [(v, mean[v], low[i], high[i], "guide") for i, v in enumerate(best)]


def _cluster_weights(table: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Find by EM the mixture of the clusters' rows, shape (k, V), that best gives the slot's own counts."""
    table, counts = table[:, counts > 0], counts[counts > 0]
    weights = np.full(len(table), 1 / len(table))
    for _ in range(EM_ROUNDS if len(counts) else 0):
        weights = weights * (table @ (counts / (weights @ table))) / counts.sum()
    return weights
