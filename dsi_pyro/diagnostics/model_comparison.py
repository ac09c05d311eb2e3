"""Comparing models by held-out log likelihood, with the variation between seeds."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.corpus.seen import find_seen
from dsi_pyro.diagnostics.health import late_gain
from dsi_pyro.diagnostics.held_out import HIGH_K, HeldOut, held_out, observed_sites
from dsi_pyro.diagnostics.inputs import require_fits, with_candidates
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.inference import History
from dsi_pyro.models import Batch
from dsi_pyro.models.abilities import Composite
from dsi_pyro.models.interface import model_name

TOLERATED_SHARE = 0.1
"""If more of the turns than this have a high Pareto k, the verdict carries a warning."""
ERROR_RATE = 0.05
COMPOSITE_LIMIT = (
    "This score counts a mention's context twice and isn't normalised, so it can favour more slots. It is no "
    "evidence on their number."
)

_log = logging.getLogger("dsi_pyro")


def compare(
    fits: Iterable[Fit] | Mapping[str, Fit | Sequence[Fit]],
    data: Features | Corpus | None = None,
    *,
    samples: int = 500,
) -> Comparison:
    """Compare models by the log likelihood of dialogues that no fit has seen. It is not LOO.

    Parameters
    ----------
    fits : iterable of Fit, or mapping of str to Fit or list of Fit
        In a list, the fits with equal settings are the seeds of one model. A mapping names the models.
    data : Corpus or Features, optional
        New dialogues. By default, or given the fitted features, it is those that `featurize` reserved, which
        serve neither training nor early stopping.
    samples : int
        Importance samples of z for each turn.

    Raises
    ------
    DSIError
        If the fits differ in their features, their observed sites or the powers of a composite likelihood, a
        seed is repeated, one was interrupted, or `data` holds dialogues that the fits learned from.
    """
    groups = _grouped(fits)
    every = [fit for group in groups.values() for fit in group]
    _require_one_scale(every)
    for name, group in groups.items():
        if any(fit.history.interrupted for fit in group):
            raise DSIError(f"a fit of {name} was interrupted, so its score is not the model's: fit it again")
    batch = _unseen(every, data)
    sites = {tuple(observed_sites(fit.model, batch)): name for name in groups for fit in groups[name]}
    if len(sites) > 1:
        listed = "; ".join(f"{name} observes {', '.join(found)}" for found, name in sites.items())
        raise DSIError(f"likelihoods of different sites can't be compared: {listed}")
    found = Comparison.of(
        {name: [held_out(fit.model, batch, samples) for fit in group] for name, group in groups.items()},
        {name: [fit.history for fit in group] for name, group in groups.items()},
    )
    return replace(found, composite=isinstance(every[0].model, Composite))


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """What `compare` returns.

    Attributes
    ----------
    table : DataFrame
        A row for each model, the best first. ``log_likelihood`` is the mean over its ``seeds``, in nats per
        turn, and ``difference`` is that less the best model's. ``se`` and ``difference_se`` cover the choice
        of dialogues, and that of seeds where there are several. ``high_k`` is the share of turns whose Pareto
        k is above 0.7. ``worse`` says that the difference is significant, and is missing with one seed.
    preferred : str or None
        The best model, if all the others are worse.
    verdict : str
    dialogues : int
    composite : bool
        Whether the likelihood is a composite one, which is not normalised.
    """

    table: pd.DataFrame
    preferred: str | None
    verdict: str
    dialogues: int
    composite: bool = False

    @classmethod
    def of(
        cls, scores: Mapping[str, Sequence[HeldOut]], histories: Mapping[str, Sequence[History]] | None = None
    ) -> Comparison:
        """Compare scores of the same dialogues: for each model, one for each seed.

        With the fits' `histories`, the verdict says if a model may be behind only for want of training.
        """
        turns = next(iter(scores.values()))[0].turns
        if len(turns) < 2:
            raise DSIError("a standard error needs at least 2 held-out dialogues: pass more as data")
        by_seed = {name: _stacked(name, seeds) for name, seeds in scores.items()}
        order = sorted(by_seed, key=lambda name: -by_seed[name].sum(1).mean())
        tail = ERROR_RATE / max(1, math.comb(len(order), 2)) / 2
        rows = {}
        for name in order:
            own, best = by_seed[name], by_seed[order[0]]
            mean, error, _ = _estimate(turns, own)
            gap, gap_error, freedom = (0.0, math.nan, 1.0) if own is best else _estimate(turns, own, -best)
            rows[name] = {
                "seeds": len(own),
                "log_likelihood": mean,
                "se": error,
                "difference": gap,
                "difference_se": gap_error,
                "high_k": np.mean([seed.high_k for seed in scores[name]]),
                "worse": -gap > stats.t.isf(tail, freedom) * gap_error
                if min(len(own), len(best)) > 1
                else None,
            }
        table = pd.DataFrame.from_dict(rows, orient="index").astype({"worse": "boolean"}).rename_axis("model")
        return cls(table, *_verdict(table, histories or {}), len(turns))

    def _parts(self) -> list[str | pd.DataFrame]:
        table = self.table if self.table.worse.notna().any() else self.table.drop(columns="worse")
        table = table.drop(columns="high_k") if self.composite else table
        name = "Composite log likelihood" if self.composite else "Log likelihood"
        title = f"{name} of {self.dialogues} held-out dialogues, in nats per turn:"
        return [title, table.rename_axis(None), self.verdict, *[COMPOSITE_LIMIT] * self.composite]


def _estimate(turns: NDArray[np.int64], *terms: NDArray[np.float64]) -> tuple[float, float, float]:
    """Estimate the sum of some terms per turn. Each has a row for each seed and a column for each dialogue.

    Returns the estimate, its standard error, and the Welch-Satterthwaite degrees of freedom. Dialogues are
    paired between the terms, and seeds aren't.
    """
    by_dialogue = np.sum([term.mean(0) for term in terms], axis=0)
    mean = by_dialogue.sum() / turns.sum()
    samples = [(by_dialogue - mean * turns) / turns.mean()]
    samples += [term.sum(1) / turns.sum() for term in terms if len(term) > 1]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    spread = (variances**2 / [len(sample) - 1 for sample in samples]).sum()
    return mean, math.sqrt(variances.sum()), variances.sum() ** 2 / spread if spread else math.inf


def _stacked(name: str, seeds: Sequence[HeldOut]) -> NDArray[np.float64]:
    rows = np.array([seed.log_likelihood for seed in seeds])
    if not np.isfinite(rows).all():
        raise DSIError(f"{name} gives a held-out dialogue a log likelihood that is not finite")
    if any(np.array_equal(*pair) for pair in combinations(rows, 2)):
        raise DSIError(f"two fits of {name} are identical: give each its own seed")
    return rows


def _verdict(table: pd.DataFrame, histories: Mapping[str, Sequence[History]]) -> tuple[str | None, str]:
    best, others, preferred = table.index[0], table.iloc[1:], None
    if others.empty:
        verdict = "No verdict: there is only one model."
    elif (table.seeds < 2).any():
        verdict = (
            "No verdict: with one seed, a model's standard error leaves out the variation between seeds. "
            "Fit each model with 3 or more."
        )
    elif others.worse.all():
        preferred, verdict = best, f"{best} predicts best, by more than dialogues and seeds account for."
    else:
        verdict = f"The data don't separate {best} from {' or '.join(others.index[~others.worse])}."
    for name in others.index[others.worse.fillna(False)].intersection(list(histories)):
        if np.mean([late_gain(history)[0] for history in histories[name]]) > -table.difference[name]:
            verdict += f" Late in training {name} still gained more than it is behind: train it for longer."
    if len(doubtful := table.index[table.high_k > TOLERATED_SHARE]):
        verdict += (
            f" Over {TOLERATED_SHARE:.0%} of the turns have a Pareto k above {HIGH_K} under "
            f"{' and '.join(doubtful)}, whose likelihood may be understated. See if more samples move it."
        )
    return preferred, verdict


def _require_one_scale(fits: list[Fit]) -> None:
    """Refuse fits whose log likelihoods are of different things."""
    powers = [fit.model.composite_powers() for fit in fits if isinstance(fit.model, Composite)]
    if 0 < len(powers) < len(fits):
        names = {isinstance(fit.model, Composite): model_name(fit.model.spec) for fit in fits}
        raise DSIError(
            f"{names[True]} has a composite likelihood of other features than {names[False]}'s density, so "
            "they can't be compared: score their states with `evaluate`, or their agreement with `stability`"
        )
    if differing := sorted({name for own in powers for name in own if own[name] != powers[0].get(name)}):
        raise DSIError(
            f"composite likelihoods under different powers ({', '.join(differing)}) are on different scales, "
            "so they can't be compared: score the fits' states with `evaluate`"
        )
    if len({fit.featurizer.fingerprint for fit in fits}) > 1:
        raise DSIError("these fits were made from different features: fit them all on one `featurize` result")


def _grouped(fits: Any) -> dict[str, list[Fit]]:
    if isinstance(fits, Mapping):
        groups = {str(name): list(own) if isinstance(own, Iterable) else [own] for name, own in fits.items()}
        require_fits(fit for group in groups.values() for fit in group)
    else:
        fits = list(fits) if isinstance(fits, Iterable) else [fits]
        require_fits(fits)
        groups = {}
        for name, fit in zip(_names(fits), fits, strict=True):
            groups.setdefault(name, []).append(fit)
    if not groups or not all(groups.values()):
        raise DSIError("there are no fits to compare: each model needs at least one")
    return groups


def _names(fits: list[Fit]) -> list[str]:
    """Name each fit by its class, and by the settings in which the fits of that class differ."""
    settings = [_settings(fit.model.spec, fit.history.settings) for fit in fits]
    names = []
    for fit, own in zip(fits, settings, strict=True):
        kind = type(fit.model.spec)
        rivals = [
            theirs for other, theirs in zip(fits, settings, strict=True) if type(other.model.spec) is kind
        ]
        # The prior's name is always given, or two classes would hide what is being compared.
        shown = [
            key for key in own if key == "prior" or any(theirs.get(key) != own[key] for theirs in rivals)
        ]
        names.append(f"{kind.__name__}({', '.join(f'{key}={own[key]}' for key in shown)})")
    return names


def _settings(spec: Any, training: Mapping[str, Any]) -> dict[str, str]:
    own = {field.name: getattr(spec, field.name) for field in fields(spec)}
    return {key: _brief(value) for key, value in (own | dict(training)).items()}


def _brief(value: Any) -> str:
    """Write a prior with only those fields that aren't at their defaults."""
    if not hasattr(value, "__dataclass_fields__"):
        return repr(value)
    changed = (field.name for field in fields(value) if getattr(value, field.name) != field.default)
    return (
        f"{type(value).__name__}({', '.join(f'{name}={_brief(getattr(value, name))}' for name in changed)})"
    )


def _unseen(fits: list[Fit], data: Features | Corpus | None) -> Batch:
    holder = next((fit for fit in fits if fit.features is not None), fits[0])
    features = with_candidates(holder.transform(data))
    if features.split is not None or data is None:
        return features.reserved
    if not (learned := {signature for fit in fits for signature in fit.learned}):
        _log.warning("Version 1 runs don't record their dialogues: these are held out only if they are new.")
    if used := find_seen(learned, features.corpus):
        raise DSIError(
            f"{len(used):,} of these dialogues, such as {used[0]!r:.80}, served training or early stopping: "
            "pass new ones, or the result of featurize on the fitted corpus, to use those that it reserved"
        )
    return features.batch
