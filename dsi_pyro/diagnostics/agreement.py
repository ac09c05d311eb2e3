"""How far fits from different seeds agree about the slots."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inputs import require_same_features, some_dialogues
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit

DIALOGUES = 1000
SHOWN_SLOTS = 10
NO_SLOT = ""


def stability(
    fits: Iterable[Fit], data: Features | Corpus | None = None, *, dialogues: int = DIALOGUES
) -> Stability:
    """Measure how far fits agree on which candidates share a slot. The slots' ids play no part.

    Parameters
    ----------
    fits : iterable of Fit
        Two or more, of the same features. The first one's slots are those that are listed.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    dialogues : int
        At most this many are used, chosen at random.
    """
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    require_same_features(fits)
    if len(fits) < 2:
        raise DSIError("stability needs at least 2 fits, from different seeds")
    holder = next((fit for fit in fits if fit.features is not None), fits[0])
    features = some_dialogues(holder, data, dialogues)
    schema = fits[0].schema
    names = {slot.id: slot.suggestion for slot in schema.slots}
    found = Stability.of([kept_slots(fit, features) for fit in fits])
    found.slots.insert(0, "name", [names.get(key, key) for key in found.slots.index])
    return found


def kept_slots(fit: Fit, features: Features) -> list[str]:
    """Return each candidate's most probable slot, or `NO_SLOT` if that slot doesn't enter states."""
    kept = {fit.schema.key(slot) for slots in fit.schema.kept for slot in slots}
    mentions = (m for dialogue in fit.stream(features) for turn in dialogue.turns for m in turn.candidates)
    return [mention.slot if mention.slot in kept else NO_SLOT for mention in mentions]


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Printable):
    """What `stability` returns.

    Attributes
    ----------
    pairs : DataFrame
        For every two fits, by position: the ``candidates`` that either puts in a kept slot, and the adjusted
        Rand index on them, ``ari``. Those that a fit leaves out count as one more slot.
    slots : DataFrame
        For each of the first fit's slots: its ``count`` of candidates, and their Jaccard index with the
        nearest slot of another fit, as the mean over the other fits (``jaccard``) and the ``lowest``.
    """

    pairs: pd.DataFrame
    slots: pd.DataFrame

    @classmethod
    def of(cls, assignments: Sequence[Sequence[str]]) -> Stability:
        """Compare several fits' `kept_slots` of the same candidates."""
        labels = [np.asarray(assignment, dtype=str) for assignment in assignments]
        rows = []
        for (i, first), (j, second) in combinations(enumerate(labels), 2):
            used = (first != NO_SLOT) | (second != NO_SLOT)
            rows.append(
                (i, j, used.sum(), adjusted_rand_score(first[used], second[used]) if used.any() else np.nan)
            )
        nearest = pd.concat([_nearest(labels[0], other) for other in labels[1:]], axis=1)
        slots = pd.Series(labels[0]).value_counts().drop(NO_SLOT, errors="ignore").to_frame("count")
        slots = slots.assign(jaccard=nearest.mean(axis=1), lowest=nearest.min(axis=1)).loc[slots.index]
        return cls(
            pd.DataFrame(rows, columns=["first", "second", "candidates", "ari"]), slots.rename_axis("slot")
        )

    @property
    def agreement(self) -> float:
        """The mean adjusted Rand index: 1 for equal assignments, and 0 for chance."""
        return float(self.pairs.ari.mean())

    def _parts(self) -> list[str | pd.DataFrame]:
        if self.slots.empty:
            return ["The first fit keeps no slot, so there is nothing to agree on."]
        ari = self.pairs.ari
        spread = f" (from {ari.min():.2f} to {ari.max():.2f} between pairs)" if len(ari) > 1 else ""
        return [
            f"The fits agree with an adjusted Rand index of {self.agreement:.2f}{spread}. The least stable "
            f"of the first fit's {len(self.slots)} slots:",
            self.slots.nsmallest(SHOWN_SLOTS, "jaccard").rename_axis(None),
        ]


def _nearest(first: np.ndarray, second: np.ndarray) -> pd.Series:
    """Return, for each of the first fit's slots, its highest Jaccard index with a slot of the second."""
    both = pd.crosstab(first, second)
    either = both.sum(axis=1).to_numpy()[:, None] + both.sum(axis=0).to_numpy() - both
    return (both / either).drop(columns=NO_SLOT, errors="ignore").max(axis=1).fillna(0)
