"""From what the fits found to the draws of each share. The statistics start here, and need no model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.report import listing
from dsi_pyro.estimates.correction import Labelled, Names, corrected_shares, cross_fit, under_names
from dsi_pyro.estimates.findings import Findings, Row, RowOf, slot_row, tally
from dsi_pyro.estimates.groups import MISSING, Groups
from dsi_pyro.estimates.model_error import Counts, found_shares, typical_seed_variance
from dsi_pyro.estimates.novelty import appearances
from dsi_pyro.estimates.pooling import Array
from dsi_pyro.estimates.result import Prevalence
from dsi_pyro.text.private import MIN_DIALOGUES

MOST_NUMBERS = 2 * 10**8
"""Draws times rows times groups, at 4 bytes each."""
NUMBERS_AT_ONCE = 2 * 10**6


@dataclass(frozen=True)
class Study:
    """All that `prevalence` reads from the fits and the dialogues.

    Attributes
    ----------
    slots : dict of str to str
        The first fit's kept slots, with a suggested name for each that has none.
    mode : Findings
        Its predictions.
    drawn, others : sequence of Findings
        Draws from its posterior, and the other fits' predictions in its slots.
    groups : Groups
    labelled : Labelled or None
    value_row : callable or None
        From `value_rows`, if values are to be counted.
    """

    slots: dict[str, str]
    mode: Findings
    drawn: Sequence[Findings]
    others: Sequence[Findings]
    groups: Groups
    labelled: Labelled | None = None
    value_row: RowOf | None = None

    def estimate(
        self,
        rng: np.random.Generator,
        *,
        values: bool = False,
        slots: Sequence[str] | None = None,
        level: float = 0.9,
        draws: int = 2000,
    ) -> Prevalence:
        """Draw every row's share in every group. The arguments are those of `prevalence`."""
        row_of: RowOf = slot_row
        rows, shown = self._slot_rows(slots), len(self.groups.names)
        new = self._appearances(rows) if self.groups.in_time else None
        if values and self.value_row:
            row_of, rows = self.value_row, self._value_rows(rows, self.value_row)
        if draws * len(rows) * shown > MOST_NUMBERS:
            raise DSIError(f"{len(rows):,} rows in {shown:,} groups are too many: choose some slots")
        # The rows that the labels correct come first.
        cut = sum(row[0] in self._gold for row in rows)
        estimate, drawn = np.empty((len(rows), shown)), np.empty((draws, len(rows), shown), dtype=np.float32)
        given: dict[str, Any] = {"sizes": self._sizes, "draws": draws, "rng": rng}
        if self.labelled:
            errors = cross_fit(
                self.mode, self.groups.inputs, len(self._sizes), self.labelled, rows[:cut], row_of
            )
            _fill(estimate[:cut], drawn[:, :cut], errors, partial(corrected_shares, **given))
        count = partial(self._count, rows=rows[cut:], row_of=row_of)
        counts = Counts(count([self.mode])[0], count(self.drawn), count(self.others))
        typical = typical_seed_variance(counts, self._sizes)
        _fill(estimate[cut:], drawn[:, cut:], counts, partial(found_shares, typical=typical, **given))
        return Prevalence(
            rows=self._describe(rows, row_of, values),
            groups=pd.Series(self._sizes[:shown].astype(int), self.groups.names, name=self.groups.by),
            found=self._count([self.mode], rows, self._named(row_of))[0, :, :shown].astype(int),
            estimate=estimate,
            draws=drawn,
            level=level,
            labelled=self.labelled.gold.dialogues if self.labelled else 0,
            fits=1 + len(self.others),
            state_draws=len(self.drawn),
            new=new,
        )

    @cached_property
    def _names(self) -> Names:
        """The names from all the labels. They describe the rows, and enter no estimate."""
        return self.labelled.names() if self.labelled else {}

    @cached_property
    def _gold(self) -> set[str]:
        return {slot for slot, _ in self.labelled.gold.pairs} if self.labelled else set()

    @cached_property
    def _sizes(self) -> Array:
        """Each group's number of inputs. Labelled dialogues of no such group make one more, not shown."""
        groups = max(len(self.groups.names), 1 + self.groups.labelled.max(initial=0))
        return np.bincount(self.groups.inputs, minlength=groups).astype(float)

    def _named(self, row_of: RowOf) -> RowOf:
        """Return what counts a model's slot under its gold name, or else under its own."""
        named = under_names(self._names, row_of)
        return lambda slot, value: named(slot, value) or row_of(slot, value)

    def _count(self, findings: Sequence[Findings], rows: Sequence[Row], row_of: RowOf) -> Array:
        """Count the dialogues that set each row, shape (len(findings), K, G)."""
        groups = len(self._sizes)
        counts = [tally(each.indicators(rows, row_of), self.groups.inputs, groups) for each in findings]
        return np.reshape(counts, (len(findings), len(rows), groups))

    def _uses(self, row_of: RowOf) -> Counter[Row]:
        """Count each row's dialogues, in the predictions or in the labels, whichever has more."""
        found = self.mode.uses(self._named(row_of))
        return found | self.labelled.gold.uses(row_of) if self.labelled else found

    def _slot_rows(self, wanted: Sequence[str] | None) -> list[Row]:
        """List the labels' slots and then the model's others, each from the commonest down."""
        known = sorted(self._gold | (self.slots.keys() - self._names.keys()))
        wanted = known if wanted is None else [wanted] if isinstance(wanted, str) else wanted
        if unknown := set(wanted).difference(known):
            raise DSIError(f"there is no slot {min(unknown)!r:.60} among {listing(known, 30)}")
        uses = self._uses(slot_row)
        rows: list[Row] = [(slot,) for slot in known if slot in wanted]
        return sorted(rows, key=lambda row: (row[0] not in self._gold, -uses[row]))

    def _value_rows(self, slots: list[Row], row_of: RowOf) -> list[Row]:
        uses, place = self._uses(row_of), {slot: k for k, (slot,) in enumerate(slots)}
        rows = (row for row, count in uses.items() if row[0] in place and count >= MIN_DIALOGUES)
        return sorted(rows, key=lambda row: (place[row[0]], -uses[row], row))

    def _describe(self, rows: list[Row], row_of: RowOf, values: bool) -> pd.DataFrame:
        table = pd.DataFrame(rows, columns=["slot", "value"][: 1 + values], dtype=str)
        table["corrected"] = table.slot.isin(self._gold)
        table["suggestion"] = ["" if slot in self._gold else self.slots[slot] for slot in table.slot]
        if self.labelled:
            uses = self.labelled.gold.uses(row_of)
            table["in_labels"] = np.array([uses[row] for row in rows], dtype=int)
            named = {own: self._names[own].slot if own in self._names else own for own in self.slots}
            table["model_slots"] = [" + ".join(s for s in named if named[s] == slot) for slot in table.slot]
        return table

    def _appearances(self, slots: list[Row]) -> pd.DataFrame:
        periods = [name for name in self.groups.names if name != MISSING]
        rows, counts = list(slots), [self._count([self.mode], slots, self._named(slot_row))[0]]
        if self.value_row:
            rows += (values := self._value_rows(slots, self.value_row))
            counts.append(self._count([self.mode], values, self._named(self.value_row))[0])
        in_time = slice(len(periods))
        return appearances(rows, np.concatenate(counts)[:, in_time], self._sizes[in_time], periods)


def _fill(estimate: Array, drawn: Any, counts: Any, shares: Callable[[Any], tuple[Array, Array]]) -> None:
    """Write the shares of a named tuple of counts in place, a few rows at a time to bound the memory."""
    draws, rows, groups = drawn.shape
    step = max(1, NUMBERS_AT_ONCE // (draws * groups))
    for first in range(0, rows, step):
        some = slice(first, first + step)
        point, sampled = shares(counts._make(array[..., some, :] for array in counts))
        estimate[some], drawn[:, some] = point[:, :groups], sampled[..., :groups]
