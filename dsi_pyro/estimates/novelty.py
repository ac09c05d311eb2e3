"""Slots and values that appear over time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import rel_entr
from scipy.stats import binom

from dsi_pyro.estimates.findings import Row
from dsi_pyro.estimates.pooling import Array

FALSE_ALARM = 0.05
"""The most that the chance may be of naming anything, where no share changes."""
LEAST_RISE = 10
"""A new thing's share rises this many times. It needn't start at 0, since a model finds some by mistake."""


def appearances(rows: Sequence[Row], counts: Array, sizes: Array, periods: Sequence[str]) -> pd.DataFrame:
    """Test each row at each cut between T periods, from counts of shape (K, T) and sizes of shape (T,).

    Given a row's total, its count after a cut is at most binomial if its share is constant. The p-values are
    multiplied by the number of tests. The values of a slot that is itself new aren't listed.
    """
    early, earlier = counts.cumsum(1)[:, :-1], sizes.cumsum()[:-1]
    total = counts.sum(1, keepdims=True)
    before, after = early / earlier, (total - early) / (sizes.sum() - earlier)
    log_p = binom.logcdf(early, total, earlier / sizes.sum()) + np.log(max(early.size, 1))
    significant = log_p < np.log(FALSE_ALARM)
    passed = significant & (after >= LEAST_RISE * before)
    found = []
    for k in np.flatnonzero(passed.any(1)).tolist():
        # The rise doesn't choose the cut: a few early mistakes would then date it too soon.
        cut = np.where(
            significant[k], _split_likelihood(early[k], total[k], earlier, sizes.sum()), -np.inf
        ).argmax()
        slot, value = (*rows[k], "")[:2]
        found.append(
            (slot, value, periods[int(cut) + 1], before[k, cut], after[k, cut], np.exp(log_p[k, cut]))
        )
    table = pd.DataFrame(found, columns=["slot", "value", "since", "before", "after", "p"])
    repeated = (table.value != "") & table.slot.isin(table.slot[table.value == ""])
    return table[~repeated].sort_values("after", ascending=False, ignore_index=True)


def _split_likelihood(early: Array, total: Array, earlier: Array, dialogues: float) -> Array:
    """Return each cut's log likelihood ratio, with one Poisson rate before it and another after."""
    return rel_entr(early, total * earlier / dialogues) + rel_entr(
        total - early, total * (1 - earlier / dialogues)
    )
