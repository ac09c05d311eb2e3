"""`sensitivity`: how far each prior moves the slots and the shares, beside how far the seed does."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check, from_dict
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.agreement import DIALOGUES, Place, Stability, kept_slots
from dsi_pyro.diagnostics.inputs import require_fits, some_dialogues
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.estimates.alternatives import Alternative, Alternatives, alternatives_to
from dsi_pyro.estimates.findings import Findings, slot_row, tally
from dsi_pyro.estimates.groups import By, against_the_rest, divide
from dsi_pyro.estimates.matching import match_slots
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting import procedure
from dsi_pyro.fitting.featurizing import featurize
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.inference import Training
from dsi_pyro.models.abilities import TakesLabels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEED = "(seed)"
"""What stands for the prior in the rows of other seeds."""
SEED_MARGIN = 1.5
"""A change stands out if it moves the fit this many times as far as any seed: less is often chance."""
LEAST_EXCESS = {"agreement": 0.05, "mean_shift": 0.01, "largest_shift": 0.05, "difference_shift": 0.05}
"""It must also move it this much further, since seeds that all agree would make any shift stand out."""


def sensitivity(
    fit: Fit,
    data: Features | Corpus | None = None,
    *,
    alternatives: Alternatives | None = None,
    by: By | None = None,
    period: str | None = None,
    time_format: str | None = None,
    labelled: Corpus | None = None,
    seeds: int = 3,
    dialogues: int = DIALOGUES,
    training: Training | None = None,
    progress: bool | None = None,
) -> Sensitivity:
    """Fit again with one prior changed at a time, and with other seeds, and measure what moves.

    It makes one fit for each alternative, one for each other seed, and one with nothing changed, from which
    all distances are taken. So it doesn't matter how `fit` itself was started, or if `data` is only a part.

    Parameters
    ----------
    fit : Fit
        It gives the model, the seed, and the slots whose shares are followed, under its review.
    data : Corpus or Features, optional
        What to fit. By default, the fitted dialogues.
    alternatives : mapping or iterable of str, optional
        By default, every prior is made looser and firmer. Give the dotted paths of some priors to vary only
        those, or map the path of any setting to a list of the values to try. A whole model may stand under
        a name of your choice.
    by, period, time_format : optional
        Groups of dialogues, as in `prevalence`. The differences between their shares are then followed too.
    labelled : Corpus, optional
        The labelled dialogues of `fit`, if it had any and was loaded from a run.
    seeds : int
        How many other seeds to try.
    dialogues : int
        The fits are compared on at most this many, chosen at random.
    training : Training, optional
        By default, that of `fit`.
    progress : bool, optional
        Whether to show a bar. By default there is one in a terminal or a notebook.
    """
    require_fits([fit])
    check(Natural, seeds=seeds)
    spec, seed, labelled = fit.model.spec, fit.seed or 0, labelled or fit.labelled
    if labelled is None and isinstance(fit.model, TakesLabels) and fit.model.glossary:
        raise DSIError("this fit learned from labels, which its run doesn't hold: pass them as labelled")
    changed, unvaried = alternatives_to(spec, alternatives)
    features = _fittable(fit, data)
    compared = some_dialogues(fit, features, dialogues)
    groups = divide(compared.corpus, (), by, period, time_format)
    sizes = np.bincount(groups.inputs)
    if by is not None and len(sizes) < 2:
        raise DSIError(f"the dialogues that are compared all have the same {groups.by!r:.60}")
    own = Findings.predicted(fit.stream(compared))
    slots = list(fit.schema.kept_by_name())
    if not slots:
        raise DSIError("this fit keeps no slot, so there is nothing for a prior to move")
    stored = from_dict(fit.history.settings) if fit.history.settings else None

    def outcome(alternative: Alternative, seed: int) -> _Outcome:
        settings = training or (stored if type(alternative.spec) is type(spec) else None)
        again = procedure.fit(
            features,
            alternative.spec,
            labelled=labelled,
            seed=seed,
            training=settings,
            readout=fit.readout,
            progress=False,
        )
        if again.history.interrupted:  # half a fit would pass for the prior's effect
            raise KeyboardInterrupt
        read = again.transform(compared)
        found = Findings.predicted(again.stream(read))
        sets = found.renamed(match_slots(own, found)).indicators([(slot,) for slot in slots], slot_row)
        shares = tally(sets, groups.inputs, len(sizes)) / sizes
        return _Outcome(
            kept_slots(again, read),
            shares @ sizes / sizes.sum(),
            against_the_rest(shares, sizes) if by is not None else None,
            sum(map(len, again.schema.kept)),
            len(again.schema.domains),
        )

    jobs = [(Alternative("(unchanged)", "", spec), seed)]
    jobs += [(Alternative(SEED, str(other), spec), other) for other in range(seed + 1, seed + 1 + seeds)]
    jobs += [(alternative, seed) for alternative in changed]
    hidden = None if progress is None else not progress
    outcomes = [outcome(*job) for job in tqdm(jobs, "Fitting", unit="fit", disable=hidden)]
    index = pd.MultiIndex.from_tuples([each[:2] for each, _ in jobs], names=["prior", "change"])
    shares = pd.DataFrame([each.shares for each in outcomes], index, slots)
    table = pd.DataFrame([_distances(outcomes[0], each, slots) for each in outcomes], index)
    differences = None
    if by is not None:
        columns = pd.MultiIndex.from_product([slots, groups.names], names=["slot", "group"])
        differences = pd.DataFrame([np.ravel(each.differences) for each in outcomes], index, columns)
        table["difference_shift"] = (differences - differences.iloc[0]).abs().max(axis=1)
    return Sensitivity(table.assign(beyond_seeds=beyond_seeds(table)), shares, unvaried, differences)


def beyond_seeds(table: pd.DataFrame) -> pd.Series:
    """Tell which rows of a `Sensitivity.table` lie clearly further from the unchanged fit than any seed."""
    distances = table.filter(LEAST_EXCESS).assign(agreement=1 - table.agreement)
    by_seed, least = distances.loc[SEED].max(), pd.Series(LEAST_EXCESS)[distances.columns]
    return (distances > np.maximum(SEED_MARGIN * by_seed, by_seed + least)).any(axis=1)


def _fittable(fit: Fit, data: Features | Corpus | None) -> Features:
    """Return features to train on, made with the fit's settings unless they are given."""
    data = fit.transform() if data is None else data
    if isinstance(data, Features) and data.split:
        return data
    corpus = data.corpus if isinstance(data, Features) else data
    return featurize(corpus, fit.model.spec, device=fit.featurizer.device, **asdict(fit.featurizer.settings))


class _Outcome(NamedTuple):
    """A fit's slot for each mention, its estimates for the first fit's slots, and its own sizes."""

    mentions: dict[Place, str]
    shares: np.ndarray
    differences: Any
    slots: int
    topics: int


def _distances(unchanged: _Outcome, other: _Outcome, slots: list[str]) -> dict[str, Any]:
    shifts, mentions = abs(other.shares - unchanged.shares), [unchanged.mentions, other.mentions]
    return {
        "slots": other.slots,
        "topics": other.topics,
        "agreement": Stability.paired(mentions).agreement if all(mentions) else 0.0,
        "mean_shift": shifts.mean(),
        "largest_shift": shifts.max(),
        "most_moved": slots[shifts.argmax()] if shifts.any() else "",
    }


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Printable):
    """What `sensitivity` returns. Its tables have a row for each fit, by ``prior`` and ``change``.

    Attributes
    ----------
    table : DataFrame
        The numbers of ``slots`` and ``topics``. ``agreement`` is the adjusted Rand index with the unchanged
        fit. ``mean_shift`` and ``largest_shift`` are the absolute changes in `shares`, and ``most_moved`` is
        the slot with the largest. With groups, ``difference_shift`` is the largest change in `differences`.
        ``beyond_seeds`` marks a change that moves one of these measures clearly further than any seed does.
    shares : DataFrame
        The share of dialogues in which the fit finds each of the given fit's slots, once they are matched.
    unvaried : list of str
        The model's priors that were not changed.
    differences : DataFrame or None
        With ``by``, a column for each slot and group: the group's share less that of all the other dialogues.
    """

    table: pd.DataFrame
    shares: pd.DataFrame
    unvaried: list[str]
    differences: pd.DataFrame | None = None

    def plot(self, measure: str = "agreement", group: Any = None, *, ax: Axes | None = None) -> Axes:
        """Plot a column of `table`, or the share of a slot, for each prior, over the band of the seeds.

        Given a slot and a `group`, it plots that group's difference from the other dialogues.
        """
        from dsi_pyro.estimates.sensitivity_figure import measured, plot_sensitivity

        return plot_sensitivity(
            *measured(self.table, self.shares, self.differences, measure, group), SEED, ax
        )

    def _parts(self) -> list[str | pd.DataFrame]:
        by_seed, beyond = self.table.loc[SEED], self.table[self.table.beyond_seeds].index.unique("prior")
        verdict = f"These move it clearly more than every seed: {', '.join(beyond)}."
        return [
            f"Another seed agrees with the unchanged fit at {by_seed.agreement.mean():.2f}, and moves a "
            f"slot's share by {100 * by_seed.mean_shift.mean():.1f} points on average. "
            + (verdict if len(beyond) else "No change moves it clearly more than every seed."),
            self.table,
            *[f"Not varied: {', '.join(self.unvaried)}."] * bool(self.unvaried),
        ]
