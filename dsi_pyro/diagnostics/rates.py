"""How often DSI-State's slots are filled, revised and repeated, beside what the priors expect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit
from scipy.stats import beta
from torch import Tensor

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inputs import chosen_slots, interval_ends, some_dialogues
from dsi_pyro.diagnostics.rate_doubt import variance_ratios
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.models import seeded
from dsi_pyro.models.abilities import TracksStates, require
from dsi_pyro.models.priors.automatic import AutoSimplex
from dsi_pyro.models.priors.families import matched_concentration

DRAWS = 4000
"""For the intervals of a prior that is no Dirichlet."""
DIALOGUES, STATE_DRAWS = 500, 4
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


def rate_intervals(
    fit: Fit,
    data: Features | Corpus | None = None,
    *,
    slots: Sequence[str] | None = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """Return each slot's rates under the guide and under the prior, with equal-tailed intervals.

    ``fill`` is the chance that a word begins a mention of the slot while it is empty, and ``revision`` the
    share of those mentions that are still made once it is full. ``repeat`` is the chance that a word then
    begins a repeat, and ``uptake`` that a value which the system brings up is said again.

    Parameters
    ----------
    fit : Fit
        Of DSI-State.
    data : Corpus or Features, optional
        By default, the fitted dialogues. They show how sure the topics and mentions are, which widens the
        intervals of all but ``uptake``. A loaded fit with none takes the mentions as known.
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
    ratios: dict[str, Tensor] = {}
    if (data is not None or fit.features is not None) and schema.slots:
        with seeded(0):
            ratios = variance_ratios(fit.model, some_dialogues(fit, data, DIALOGUES).batch, STATE_DRAWS)
    tables = {rate: _figures(sites[name], ends, ratios.get(name)) for rate, name in SITES.items()}
    for slot in chosen_slots(schema, slots):
        ((_, k),) = slot.clusters
        name = schema.decision(slot).name or schema.suggestion(slot)
        rows += [(slot.id, name, rate, *table[k]) for rate, table in tables.items()]
    return pd.DataFrame(rows, columns=_COLUMNS)


@torch.no_grad()
def _figures(site: Any, ends: NDArray[np.float64], ratio: Tensor | None) -> NDArray[np.float64]:
    """Return the numeric columns for each of a site's K rows of (no, yes), shape (K, 7).

    `ratio` multiplies the posterior's variance in log odds, about its median.
    """
    if not len(site.loc):
        return np.zeros((0, 7))
    ends = np.append(ends, 0.5)
    if isinstance(site, AutoSimplex):
        with seeded(0):
            draws = [law.sample((DRAWS,)).double() for law in (site.posterior(), site.prior())]
        own, prior = (np.vstack([x[..., 1].mean(0), np.quantile(x[..., 1], ends, axis=0)]) for x in draws)
        worth = matched_concentration(draws[1].mean(0), draws[1].var(0))[:, 0]
        weight = worth / (worth + site.counts.sum(-1))
    else:
        counts = site.loc.exp().double(), site.concentration.expand(site.loc.shape).double()
        own, prior = (
            np.vstack([yes / (no + yes), beta.ppf(ends[:, None], yes, no)])
            for no, yes in (x.numpy().T for x in counts)
        )
        weight = (counts[1].sum(-1) / counts[0].sum(-1)).clamp(min=float(site.mode == "fixed"), max=1)
    if site.mode != "variational":
        own[1:] = np.nan
    elif ratio is not None:
        log_odds = logit(own[1:].clip(1e-300, 1 - 1e-15))
        own[1:] = expit(log_odds[-1] + np.sqrt(ratio.numpy()) * (log_odds - log_odds[-1]))
    return np.vstack([own[:-1], prior[:-1], weight]).T
