"""`Prevalence`: the draws of the shares, and their tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.report import listing
from dsi_pyro.diagnostics.inputs import interval_ends
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.estimates.groups import against_the_rest
from dsi_pyro.states.sheet import CONTROLS, write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_ROWS = 20
DIGITS = 6


@dataclass(frozen=True, repr=False, eq=False)
class Prevalence(Printable):
    """What `prevalence` returns, for K slots or values in G groups. `table` has the estimates.

    Attributes
    ----------
    rows : DataFrame
        What each of the K rows is of, and whether labels ``corrected`` it.
    groups : Series
        Each group's number of dialogues. Its name is what they are groups of, and is empty without ``by``.
    found : ndarray, shape (K, G)
        The dialogues in which the fit's predictions have each row.
    estimate : ndarray, shape (K, G)
    draws : ndarray, shape (S, K, G)
        Independent draws of the shares. Each row has a model of its own, so they say nothing of how two
        rows vary together.
    level : float
    labelled, fits, state_draws : int
        How many labelled dialogues, fits and draws of the states were used.
    new : DataFrame or None
        If the groups are periods: the slots and values that the model finds only ``since`` one of them, or
        ten times as often, with the shares ``before`` and ``after``, and ``p``, corrected for all the tests.
    """

    rows: pd.DataFrame
    groups: pd.Series
    found: NDArray[np.integer]
    estimate: NDArray[np.floating]
    draws: NDArray[np.floating]
    level: float
    labelled: int
    fits: int
    state_draws: int
    new: pd.DataFrame | None

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each slot or value, and each group, with ``share``, ``low`` and ``high``.

        ``found`` of its ``dialogues`` have it in the predictions. With several groups, ``difference`` is the
        group's share less that of all the other dialogues, and has an interval too.
        """
        groups = len(self.groups)
        about = self.rows.loc[self.rows.index.repeat(groups)].reset_index(drop=True)
        columns = {"group": np.tile(self.groups.index, len(self.rows))} if self.groups.name else {}
        columns |= zip(("share", "low", "high"), self._summary(self.estimate, self.draws), strict=True)
        if "in_labels" in about:  # what no label has may be wholly the model's invention
            columns["low"] = np.where(about.corrected & (about.in_labels == 0), 0, columns["low"])
        if groups > 1:
            names = "difference", "difference_low", "difference_high"
            differences = self._against_the_rest(self.estimate), self._against_the_rest(self.draws)
            columns |= zip(names, self._summary(*differences), strict=True)
        columns |= {"found": self.found.ravel(), "dialogues": np.tile(self.groups, len(self.rows))}
        return pd.concat([about[self._keys], pd.DataFrame(columns), about.drop(columns=self._keys)], axis=1)

    def contrasts(self, reference: Any = None) -> pd.DataFrame:
        """Return the differences between every two groups, or between each and a `reference` group.

        ``difference`` is the share in ``group`` less that in ``against``, with ``low`` and ``high``.
        ``higher`` is the probability that it is positive, and ``differs`` says that the interval excludes 0.
        """
        names = list(self.groups.index)
        if len(names) < 2:
            raise DSIError("contrasts need at least two groups: give prevalence a column as by")
        pairs = [(second, first) for first, second in combinations(range(len(names)), 2)]
        if reference is not None:
            if str(reference) not in names:
                raise DSIError(f"there is no group {reference!r:.60} among {listing(names, 30)}")
            base = names.index(str(reference))
            pairs = [(group, base) for group in range(len(names)) if group != base]
        tables = []
        for g, h in pairs:
            drawn = self.draws[..., g] - self.draws[..., h]
            difference, low, high = self._summary(self.estimate[:, g] - self.estimate[:, h], drawn)
            numbers = {"difference": difference, "low": low, "high": high, "higher": (drawn > 0).mean(0)}
            table = self.rows[self._keys].assign(group=names[g], against=names[h], **numbers)
            tables.append(table.assign(differs=(low > 0) | (high < 0)))
        return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)

    @property
    def meaning(self) -> str:
        """What is estimated, and what the intervals count."""
        counted = [
            "the sampling of dialogues",
            *["the assignment of mentions to slots"] * bool(self.state_draws),
        ]
        counted += [f"the seed, from {self.fits} fits"] * (self.fits > 1)
        listed = " and ".join(filter(None, [", ".join(counted[:-1]), counted[-1]]))
        uncorrected = (
            f"what the model finds, which may differ from what people said. Their {self.level:.0%} intervals "
            f"count {listed}, but not the model's errors{' or the seed' * (self.fits == 1)}."
        )
        if not self.labelled:
            return f"With no labelled sample, these shares estimate {uncorrected}"
        corrected = (
            f"The shares of the labels' slots are corrected by {self.labelled:,} labelled dialogues, which "
            f"must be a random sample. Their {self.level:.0%} intervals count sampling and the model's "
            "errors."
        )
        rest = not self.rows.corrected.all()
        return f"{corrected} The other shares estimate {uncorrected}" if rest else corrected

    def plot(self, slots: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot the shares of these slots: by default the commonest, or those in which groups differ most."""
        from dsi_pyro.estimates.figures import plot_shares

        return plot_shares(self.table, self.level, str(self.groups.name), self.new, slots, ax)

    def write(self, path: PathLike) -> None:
        """Write `table` as a CSV file, none of whose text a spreadsheet would run as a formula.

        In place of ``corrected``, the column ``estimates`` says in words what each share is of.
        """
        table = self.table.round(DIGITS)
        table["estimates"] = np.where(table.pop("corrected"), "what the labels say", "what the model finds")
        write_csv([list(table.columns), *table.itertuples(index=False)], path)

    def to_arviz(self, path: PathLike | None = None) -> Any:
        """Return the draws as one chain: an ``InferenceData`` under ArviZ 0.23, or a ``DataTree`` under 1.x.

        ``posterior`` has ``share``, and with several groups ``difference``. With a `path`, it is saved as
        NetCDF too.
        """
        from dsi_pyro.diagnostics.inference_data import NamedArrays, convert, write_netcdf

        axes = ("slot", "group") if self.groups.name else ("slot",)
        shape, drawn = self.found.shape[: len(axes)], {"share": self.draws}
        if len(self.groups) > 1:
            drawn["difference"] = self._against_the_rest(self.draws)
        observed = {"found": self.found, "dialogues": np.broadcast_to(self.groups, self.found.shape)}
        sampled = ("chain", "draw", *axes)
        groups: dict[str, Any] = {
            "posterior": {name: (sampled, x.reshape(1, len(x), *shape)) for name, x in drawn.items()},
            "observed_data": {name: (axes, x.reshape(shape)) for name, x in observed.items()},
        }
        slots = [" = ".join(row) for row in self.rows[self._keys].itertuples(index=False)]
        labels = {"slot": slots, "group": list(self.groups.index)}
        converted = convert(NamedArrays(groups, labels, {"inference_library": "pyro", "note": self.meaning}))
        if path is not None:
            write_netcdf(converted, path)
        return converted

    @property
    def _keys(self) -> list[str]:
        return [key for key in ("slot", "value") if key in self.rows]

    def _summary(self, estimate: NDArray[np.floating], draws: NDArray[np.floating]) -> list[NDArray[Any]]:
        """Return the estimates and their equal-tailed intervals, flattened.

        An interval is stretched to hold its estimate, as Jeffreys' is at a count of 0.
        """
        low, high = np.quantile(draws, interval_ends(self.level), axis=0)
        return [x.ravel() for x in (estimate, np.minimum(low, estimate), np.maximum(high, estimate))]

    def _against_the_rest(self, shares: NDArray[np.floating]) -> NDArray[np.floating]:
        return against_the_rest(shares, self.groups.to_numpy())

    def _parts(self) -> list[str | pd.DataFrame]:
        parts: list[str | pd.DataFrame] = [self.meaning]
        table, columns = (
            self.table,
            [*self._keys, "suggestion", "group", "share", "low", "high", "difference"],
        )
        if len(self.groups) > 1:
            margin = np.maximum(table.difference_low, -table.difference_high)
            table = table.loc[margin[margin > 0].sort_values(ascending=False).index]
            parts.append(
                f"In {len(table):,} of {len(self.table):,} rows, the interval of a group's difference from "
                "the other dialogues excludes 0. Some will by chance."
            )
        if len(table):
            parts.append(_printable(table.filter(columns)))
        if len(table) > SHOWN_ROWS:
            parts.append(f"Those are the first {SHOWN_ROWS} of {len(table):,}.")
        if self.new is not None and len(self.new):
            parts += ["These appear over time:", _printable(self.new.drop(columns="p"))]
        elif self.new is not None:
            parts.append("No slot or value appears over time.")
        return parts


def _printable(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.head(SHOWN_ROWS).map(
        lambda cell: CONTROLS.sub(" ", cell) if isinstance(cell, str) else cell
    )
    return shown.loc[:, (shown != "").any()].set_axis([""] * len(shown))
