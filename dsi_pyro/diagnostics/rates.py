"""How often DSI-State's slots are filled, revised and repeated, beside what the priors expect."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import beta

from dsi_pyro.diagnostics.inputs import chosen_slots, interval_ends
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models.abilities import TracksStates, require

SITES = {
    "fill": "slot_fills",
    "revision": "slot_revisions",
    "repeat": "slot_repeats",
    "uptake": "offer_uptake",
}
_COLUMNS = [
    "slot",
    "name",
    "rate",
    "probability",
    "low",
    "high",
    "prior",
    "prior_low",
    "prior_high",
    "prior_weight",
]


def rate_intervals(fit: Fit, *, slots: Sequence[str] | None = None, level: float = 0.9) -> pd.DataFrame:
    """Return each slot's rates under the guide and under the prior, with equal-tailed intervals.

    It needs no dialogues. ``fill`` is the chance that a word begins a mention of the slot while it is empty,
    and ``revision`` the share of those mentions that are still made once it is full. ``repeat`` is the chance
    that a word then begins a repeat, and ``uptake`` that a value which the system brings up is said again.

    Parameters
    ----------
    fit : Fit
        Of DSI-State.
    slots : sequence of str, optional
        Ids or names. By default, the slots that enter states. Merged slots keep their own rates and rows.
    level : float

    Returns
    -------
    DataFrame
        Columns ``slot``, ``name``, ``rate``, the guide's mean ``probability``, ``low`` and ``high``, and the
        prior's ``prior``, ``prior_low`` and ``prior_high``. A rate that isn't variational has no interval.
        ``prior_weight`` is the prior's share of the posterior's counts: at 1, no data has touched the rate.
    """
    require(fit.model, TracksStates, "has no rates at which slots are filled and revised, as DSI-State has")
    schema, sites, ends, rows = fit.schema, fit.model.globals(), interval_ends(level), []
    for slot in chosen_slots(schema, slots):
        ((_, k),) = slot.clusters
        for rate, name in SITES.items():
            site = sites[name]
            no, yes = site.loc[k].exp().tolist()
            own = beta.ppf(ends, yes, no) if site.mode == "variational" else [np.nan] * 2
            against, towards = site.prior().base_dist.concentration[k].tolist()
            prior = towards / (against + towards), *beta.ppf(ends, towards, against)
            weight = 1.0 if site.mode == "fixed" else min(1.0, (against + towards) / (no + yes))
            rows.append(
                (
                    slot.id,
                    schema.decision(slot).name or slot.suggestion,
                    rate,
                    yes / (no + yes),
                    *own,
                    *prior,
                    weight,
                )
            )
    return pd.DataFrame(rows, columns=_COLUMNS)
