"""The numbers of slots and topics, with intervals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.diagnostics.inputs import interval_ends, require_fits
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.estimates.pooling import Array
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TracksStates
from dsi_pyro.states.schema import Decision

DRAWS = 20_000


def schema_size(fits: Fit | Iterable[Fit], *, level: float = 0.9) -> SchemaSize:
    """Return the numbers of slots and topics, with intervals. They need no dialogues.

    The intervals count DSI-State's doubt about which of its slots give values, and the variation between the
    fits. They don't count what all the fits get wrong, such as a slot that each of them splits or misses.

    Parameters
    ----------
    fits : Fit or iterable of Fit
        Of the same dialogues, with different seeds. Review all of them, or none.
    level : float
    """
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    require_fits(fits)
    if not fits:
        raise DSIError("schema_size needs at least one fit")
    topics = [len(fit.schema.domains) for fit in fits]
    table = size_intervals(list(map(slot_probabilities, fits)), topics, level, np.random.default_rng(0))
    kept = [len({fit.schema.key(slot) for slots in fit.schema.kept for slot in slots}) for fit in fits]
    each = pd.DataFrame({"seed": [fit.seed for fit in fits], "slots": kept, "topics": topics})
    return SchemaSize(table, each, level, any(isinstance(fit.model, TracksStates) for fit in fits))


@dataclass(frozen=True, repr=False, eq=False)
class SchemaSize(Printable):
    """What `schema_size` returns.

    Attributes
    ----------
    table : DataFrame
        For ``slots`` and ``topics``: the ``expected`` number, ``low`` and ``high``. The ends are missing
        where there is nothing to make an interval of.
    fits : DataFrame
        Each fit's seed, and its numbers of kept slots and of topics.
    level : float
    doubts_slots : bool
        Whether the slots have probabilities, as DSI-State's do.
    """

    table: pd.DataFrame
    fits: pd.DataFrame
    level: float
    doubts_slots: bool

    def _parts(self) -> list[str | pd.DataFrame]:
        counted = ["the doubt about which slots give values"] * self.doubts_slots
        counted += [f"the seed, from {len(self.fits)} fits"] * (len(self.fits) > 1)
        meaning = (
            f"The {self.level:.0%} intervals count {', and '.join(counted)}. They don't count a slot or "
            "topic that is always split, merged or missed, so they needn't hold a person's own count."
        )
        return [
            meaning if counted else "One fit of this model gives no interval.",
            *["Give fits with other seeds to count the seed, and for the topics."] * (len(self.fits) == 1),
            self.table,
            "The fits keep:",
            self.fits,
        ]


def slot_probabilities(fit: Fit) -> Array:
    """Return the probability that each slot gives values. Slots with one name are one, if any of them does.

    A review's decision is certain. So is the role of another model's slot, whose evidence is no probability.
    """
    schema, none = fit.schema, defaultdict[str, float](lambda: 1.0)
    for slot in schema.rows:
        doubted = isinstance(fit.model, TracksStates) and schema.decision(slot) == Decision() and slot.count
        none[schema.key(slot)] *= 1 - (slot.evidence if doubted else schema.keeps(slot))
    return 1 - np.array(list(none.values()))


def size_intervals(
    probabilities: Sequence[Array], topics: Sequence[float], level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `SchemaSize.table`, from each fit's `slot_probabilities` and number of topics."""
    expected = [own.sum() for own in probabilities]
    # The slots are independent, so one fit's number is Poisson-binomial about its expectation.
    each = -(-DRAWS // len(expected))
    within = np.concatenate(
        [(rng.random((each, len(own))) < own).sum(1) - own.sum() for own in probabilities]
    )
    rows = {}
    for name, means, doubt, least in ("slots", expected, within, 0), ("topics", topics, 0 * within, 1):
        drawn = np.mean(means) + doubt
        if (fits := len(means)) > 1:  # Student's predictive distribution for one more fit
            # As if rounded: a few equal whole numbers don't show that the next will be the same.
            unrounded = rng.uniform(-0.5, 0.5, (len(drawn), fits)) + np.asarray(means)
            variance = unrounded.var(axis=1, ddof=1) * (1 + 1 / fits)
            drawn += np.sqrt(variance) * rng.standard_t(fits - 1, len(drawn))
        low, high = np.quantile(drawn.clip(min=least), interval_ends(level), method="nearest").round(6)
        nearest = round(np.mean(means))
        whole = min(np.ceil(low), nearest), max(np.floor(high), nearest)
        rows[name] = np.mean(means), *(whole if fits > 1 or doubt.any() else (np.nan, np.nan))
    return pd.DataFrame.from_dict(rows, orient="index", columns=["expected", "low", "high"])
