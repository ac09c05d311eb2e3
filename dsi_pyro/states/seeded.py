"""What seeds tell the read-out of clusters: that their words are values, and which slots they name."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from dsi_pyro.features.featurizer import Featurizer
from dsi_pyro.models.priors.seeds import SEED_SHARE, Seed
from dsi_pyro.states.mentions import Mentions

REVISED = 0.1
"""The share of a slot's dialogues that may give it a second value, and so don't count against a seed."""


class Seeded:
    """The users' mentions of each seed's values. A seed that is worth under one observation only names."""

    def __init__(self, seeds: Sequence[Seed], mentions: Mentions, featurizer: Featurizer) -> None:
        self._seeds, self._user = seeds, mentions.user
        self._said = [self._user.entry.isin(list(map(featurizer.value_index, seed.values))) for seed in seeds]
        self._believed = pd.Series(False, self._user.index)
        for seed, said in zip(seeds, self._said, strict=True):
            self._believed |= said & (seed.strength >= 1)

    def as_values(self, verdicts: pd.Series, roles: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return the verdicts on words and the mentions' roles, with the seeds' words taken for values."""
        seeded = verdicts.index.get_level_values("value").isin(self._user.value[self._believed])
        return verdicts.mask(seeded, "slot"), roles.mask(self._believed, "slot")

    def vouched_for(self, rows: pd.DataFrame) -> list[str]:
        """Return the slots that are kept because a seed's values are in them."""
        believed = (number for number, seed in enumerate(self._seeds) if seed.strength >= 1)
        return [slot for number in believed for slot in self._holders(rows, number).slot]

    def names(self, rows: pd.DataFrame) -> dict[str, str]:
        """Return the seeds' names by slot. Slots of one domain that get the same name are thereby merged.

        A seed names the slot that has most of its values. It names another too if its strength outweighs the
        evidence that they are two: the dialogues that give them different values, beyond the usual revisions.
        """
        names: dict[str, str] = {}
        for number, seed in enumerate(self._seeds):
            holders = self._holders(rows, number)
            for _, own in holders[~holders.slot.isin(list(names))].groupby("domain"):
                first, *others = own.slot
                joined = [first]
                for slot in others:
                    if seed.strength >= 1 + _clashes(rows[rows.slot.isin(joined)], rows[rows.slot == slot]):
                        joined.append(slot)
                names |= dict.fromkeys(joined, seed.name)
        return names

    def _holders(self, rows: pd.DataFrame, number: int) -> pd.DataFrame:
        """List the ``domain`` and ``slot`` of the slots with a cluster of a seed's, most mentions first."""
        rows = rows[(rows.speaker == "s") & (rows.role == "slot")]
        rows = rows.assign(said=self._said[number].reindex(rows.index))
        share = rows.groupby("cluster").said.transform("mean")
        own = rows[rows.said & ((share >= SEED_SHARE) | (rows.k == number))]
        return (
            own.groupby(["domain", "slot"]).size().sort_values(ascending=False, kind="stable").reset_index()
        )


def _clashes(first: pd.DataFrame, second: pd.DataFrame) -> float:
    pairs = first[["dialogue", "value"]].merge(second[["dialogue", "value"]], on="dialogue")
    differing = pairs.dialogue[pairs.value_x != pairs.value_y].nunique()
    return max(0.0, differing - REVISED * min(first.dialogue.nunique(), second.dialogue.nunique()))
