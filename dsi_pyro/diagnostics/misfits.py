"""What the gaps of a posterior predictive check mean: a fault of the fit, or a limit of the model.

Enough real dialogues put nearly any statistic outside its simulations. So a gap is read by its size, and by
whether any parameter could have closed it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from dsi_pyro.diagnostics.printing import short_number
from dsi_pyro.diagnostics.summaries import CHANGES, COMMONEST
from dsi_pyro.models import SlotModel
from dsi_pyro.models.abilities import HasChain, TracksStates

LEAST_GAP = 0.05
"""A smaller difference in a share, or in mentions for each filled slot, is of no consequence."""
FAULT_RATIO, LIMIT_RATIO = 2.0, 1.1

_CONSTANT = "A slot has one rate at every word, whatever the turn or the question"
_UNRELATED = "A turn's slots are drawn independently"
_FORGETFUL = "A value is drawn with no regard to the dialogue's others"
LIMITS = {
    "share of turns with no value": _CONSTANT,
    "share of values in a dialogue's first turn": _CONSTANT,
    "distinct pairs of slots in a turn": _UNRELATED,
    "share of a turn's pairs in one slot": _UNRELATED,
    "share of values that another slot had first": _FORGETFUL,
    "share of values said in an earlier turn": _FORGETFUL,
    "distinct values in a candidate's slot": "Every slot can give any value",
    "embedding spread within a value": "A slot draws a value and its embedding independently",
}
"""The statistics that no parameter is fitted to, and the assumption that each one tests."""
_VARIETY = "distinct values", f"share of the {COMMONEST} commonest values"
STATE_PRIORS = {
    "slots filled in a dialogue": "fills",
    "revisions of a filled slot": "revisions",
    "repeats of a filled slot": "repeats",
    **dict.fromkeys(("share of values that don't recur", *_VARIETY), "discount"),
    CHANGES: "topic_priors.transitions",
}
CLUSTER_PRIORS = {**dict.fromkeys(_VARIETY, "values"), CHANGES: "transitions"}
"""The other statistics, and the setting of the prior that bears on each."""


class Reading(NamedTuple):
    """A check's gaps in words.

    Attributes
    ----------
    faults : str
        The fitted statistics that are far off, or nothing.
    priors : list of str
        The settings that bear on those.
    limits : list of str
        A sentence for each assumption that the dialogues plainly break.
    """

    faults: str
    priors: list[str]
    limits: list[str]


def read_gaps(table: pd.DataFrame, model: SlotModel) -> Reading:
    """Read a `PredictiveCheck.table` of this model."""
    limits = LIMITS | ({} if isinstance(model, HasChain) else {CHANGES: "Turns are drawn independently"})
    priors = STATE_PRIORS if isinstance(model, TracksStates) else CLUSTER_PRIORS
    less, more = (end(table.observed, table["median"]) for end in (np.minimum, np.maximum))
    gap, fitted = table.misfit & (more - less > LEAST_GAP), ~table.index.isin(limits)
    faults = table[gap & fitted & (more > FAULT_RATIO * less)]
    broken = table[gap & ~fitted & (more > LIMIT_RATIO * less)].groupby(limits, sort=False)
    return Reading(
        _in_words(faults),
        list(dict.fromkeys(priors[name] for name in faults.index)),
        [f"{assumption} ({_in_words(rows)})." for assumption, rows in broken],
    )


def _in_words(rows: pd.DataFrame) -> str:
    return "; ".join(
        f"{name}: {short_number(row.observed)} real, {short_number(row['median'])} simulated"
        for name, row in rows.iterrows()
    )
