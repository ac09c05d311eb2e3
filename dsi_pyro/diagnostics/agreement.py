"""How far fits from different seeds agree about the slots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.inputs import require_fits, some_dialogues
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit

DIALOGUES = 1000
SHOWN_SLOTS = 10
NO_SLOT = ""

Place = tuple[int, int, int, int]
"""A mention's dialogue and user turn, by position, and its start and end in the text."""


def stability(
    fits: Iterable[Fit], data: Features | Corpus | None = None, *, dialogues: int = DIALOGUES
) -> Stability:
    """Measure how far fits agree on which mentions share a slot. The slots' ids play no part.

    Mentions are paired by their turn and offsets, so two fits that end a value differently disagree on it.

    Parameters
    ----------
    fits : iterable of Fit
        Two or more, of any models. The first one's slots are those that are listed.
    data : Corpus or Features, optional
        By default, the fitted dialogues.
    dialogues : int
        At most this many are used, chosen at random.
    """
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    require_fits(fits)
    if len(fits) < 2:
        raise DSIError("stability needs at least 2 fits, from different seeds")
    holder = next((fit for fit in fits if fit.features is not None), fits[0])
    features = some_dialogues(holder, data, dialogues)
    schema = fits[0].schema
    names = {slot.id: slot.suggestion for slot in schema.slots}
    found = Stability.paired([kept_slots(fit, features) for fit in fits])
    found.slots.insert(0, "name", [names.get(key, key) for key in found.slots.index])
    return found


def kept_slots(fit: Fit, features: Features) -> dict[Place, str]:
    """Return the most probable slot of each mention, if that slot enters states."""
    kept = {fit.schema.key(slot) for slots in fit.schema.kept for slot in slots}
    return {
        (d, t, mention.start, mention.end): mention.slot
        for d, dialogue in enumerate(fit.stream(features))
        for t, turn in enumerate(dialogue.turns)
        for mention in turn.candidates
        if mention.slot in kept
    }


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Printable):
    """What `stability` returns.

    Attributes
    ----------
    pairs : DataFrame
        For every two fits, by position: the ``candidates`` that either puts in a kept slot, and the adjusted
        Rand index on them, ``ari``. Those that a fit leaves out count as one more slot. ``shared`` and
        ``shared_ari`` are the same for those that both keep.
    slots : DataFrame
        For each of the first fit's slots: its ``count`` of candidates, and their Jaccard index with the
        nearest slot of another fit, as the mean over the other fits (``jaccard``) and the ``lowest``.
    """

    pairs: pd.DataFrame
    slots: pd.DataFrame

    @classmethod
    def paired(cls, assignments: Sequence[Mapping[Place, str]]) -> Stability:
        """Compare several fits' `kept_slots` in the same dialogues."""
        places = sorted({place for assignment in assignments for place in assignment})
        return cls.of([[assignment.get(place, NO_SLOT) for place in places] for assignment in assignments])

    @classmethod
    def of(cls, assignments: Sequence[Sequence[str]]) -> Stability:
        """Compare several fits' slots, or `NO_SLOT`, for the same mentions."""
        labels = [np.asarray(assignment, dtype=str) for assignment in assignments]
        rows = []
        for (i, first), (j, second) in combinations(enumerate(labels), 2):
            ours, theirs = first != NO_SLOT, second != NO_SLOT
            rows.append((i, j, *_rand(first, second, ours | theirs), *_rand(first, second, ours & theirs)))
        nearest = pd.concat([_nearest(labels[0], other) for other in labels[1:]], axis=1)
        slots = pd.Series(labels[0]).value_counts().drop(NO_SLOT, errors="ignore").to_frame("count")
        slots = slots.assign(jaccard=nearest.mean(axis=1), lowest=nearest.min(axis=1)).loc[slots.index]
        pairs = pd.DataFrame(rows, columns=["first", "second", "candidates", "ari", "shared", "shared_ari"])
        return cls(pairs, slots.rename_axis("slot"))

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
            f"The fits agree with an adjusted Rand index of {self.agreement:.2f}{spread}. Both of a pair "
            f"keep {self.pairs.shared.sum() / self.pairs.candidates.sum():.0%} of the mentions that either "
            f"does, and on those it is {self.pairs.shared_ari.mean():.2f}. The least stable of the first "
            f"fit's {len(self.slots)} slots:",
            self.slots.nsmallest(SHOWN_SLOTS, "jaccard").rename_axis(None),
        ]


def _rand(first: np.ndarray, second: np.ndarray, used: np.ndarray) -> tuple[int, float]:
    return used.sum(), adjusted_rand_score(first[used], second[used]) if used.any() else np.nan


def _nearest(first: np.ndarray, second: np.ndarray) -> pd.Series:
    """Return, for each of the first fit's slots, its highest Jaccard index with a slot of the second."""
    both = pd.crosstab(first, second)
    either = both.sum(axis=1).to_numpy()[:, None] + both.sum(axis=0).to_numpy() - both
    return (both / either).drop(columns=NO_SLOT, errors="ignore").max(axis=1).fillna(0)
