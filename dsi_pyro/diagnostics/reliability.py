"""Whether a candidate's stated probability is how often it is right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy.stats import beta

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, check
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.diagnostics.printing import Printable
from dsi_pyro.evaluation import SlotName, matches, name_slots
from dsi_pyro.evaluation.alignment import align, require_gold, require_separate
from dsi_pyro.features.dataset import Features
from dsi_pyro.fitting.fit import Fit
from dsi_pyro.states.predictions import DialoguePrediction

TEMPERATURES = (0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)
CLOSE_ENOUGH = 0.05
"""Calibration errors under this count as equal, and the squared error decides between them."""


def calibration(
    fit: Fit, *, name_on: Features | Corpus, score: Features | Corpus, bins: int = 10
) -> Calibration:
    """Set each candidate's probability against whether its named slot and value are in the gold update.

    A candidate counts if its turn is labelled and its most probable slot earns a gold name, however low its
    probability. Candidates of junk, of requests and of slots that naming drops don't count.

    Parameters
    ----------
    fit : Fit
    name_on : Corpus or Features
        Labelled dialogues on which the induced slots are named.
    score : Corpus or Features
        Other labelled dialogues.
    bins : int
        Of equal width.

    Raises
    ------
    DSIError
        If a corpus has no gold states, a dialogue is in both, or no candidate counts.
    """
    check(Natural, bins=bins)
    naming, scored = _labelled(name_on, "naming"), _labelled(score, "scored")
    require_separate(naming, scored)
    names = name_slots(naming, fit.predict(name_on))
    return Calibration.of(scored, fit.predict(score), names, bins)


def calibrate(fit: Fit, name_on: Features | Corpus) -> Fit:
    """Return the fit with its read-out's temperature and ceiling refitted on labelled dialogues.

    Each temperature gets its least-squares ceiling. Of those with a calibration error under 0.05, the one
    with the least squared error is kept, or else the best calibrated. The threshold keeps its ratio to the
    ceiling. A new temperature can move some candidates to other slots.

    Parameters
    ----------
    fit : Fit
        It isn't changed.
    name_on : Corpus or Features
        Dialogues with gold states. Measure the result on others.
    """
    gold, features = _labelled(name_on, "naming"), fit.transform(name_on)
    names, tried = name_slots(gold, fit.predict(features)), []
    for temperature in TEMPERATURES:
        predicted = fit.with_readout(temperature=temperature, ceiling=1.0).predict(features)
        found = Calibration.of(gold, predicted, names)
        posterior, right = found.mentions.probability, found.mentions.right
        ceiling = round(float(np.clip(posterior @ right / (posterior @ posterior), 0.01, 1)), 3)
        stated = ceiling * posterior
        error = replace(found, mentions=found.mentions.assign(probability=stated)).ece
        # The temperature changes which candidates count, so the loss is taken against stating 0 for each.
        loss = ((stated - right) ** 2).sum() - right.sum()
        tried.append((max(error, CLOSE_ENOUGH), loss, temperature, ceiling))
    *_, temperature, ceiling = min(tried)
    threshold = round(min(fit.readout.threshold / fit.readout.ceiling, 0.99) * ceiling, 3)
    return fit.with_readout(temperature=temperature, ceiling=ceiling, threshold=threshold)


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Printable):
    """What `calibration` returns.

    Attributes
    ----------
    mentions : DataFrame
        The candidates that count: ``slot``, ``gold_slot``, ``value``, ``probability``, whether they are
        ``right``, and whether they are ``in_state``, as a value that the user repeats is too.
    candidates : int
        All the candidates of the labelled turns.
    bins : int
    """

    mentions: pd.DataFrame
    candidates: int
    bins: int = 10

    @classmethod
    def of(
        cls,
        gold: Corpus,
        predicted: Sequence[DialoguePrediction],
        names: Mapping[str, SlotName],
        bins: int = 10,
    ) -> Calibration:
        """Mark the candidates of some predictions, given the induced slots' gold names."""
        rows, candidates = [], 0
        for turn, labels, _ in chain.from_iterable(align(gold, predicted, "scored")):
            if labels is None:
                continue
            candidates += len(turn.candidates)
            for mention in turn.candidates:
                if name := names.get(mention.slot):
                    value = name.translate(mention.value) or mention.value
                    marks = (
                        matches(value, pairs.get(name.slot, ())) for pairs in (labels.update, labels.state)
                    )
                    rows.append((mention.slot, name.slot, value, mention.probability, *marks))
        if not rows:
            raise DSIError("no candidate is in a slot that earned a gold name: name on more dialogues")
        columns = ["slot", "gold_slot", "value", "probability", "right", "in_state"]
        return cls(pd.DataFrame(rows, columns=columns), candidates, bins)

    @property
    def curve(self) -> pd.DataFrame:
        """A row for each bin that has candidates.

        The columns are the mean stated ``probability``, the share that is right (``accuracy``), its 95%
        Clopper-Pearson interval (``low``, ``high``), and the ``count``.
        """
        mentions = self.mentions
        place = (mentions.probability * self.bins).round(9).astype(int).clip(upper=self.bins - 1)
        groups = mentions.groupby(place.rename("bin"))
        right, count = groups.right.sum(), groups.size()
        return pd.DataFrame(
            {
                "probability": groups.probability.mean(),
                "accuracy": right / count,
                "low": np.nan_to_num(beta.ppf(0.025, right, count - right + 1), nan=0),
                "high": np.nan_to_num(beta.ppf(0.975, right + 1, count - right), nan=1),
                "count": count,
            }
        )

    @property
    def ece(self) -> float:
        """The expected calibration error: the mean gap between a bin's probability and its accuracy."""
        curve = self.curve
        return float(np.average((curve.probability - curve.accuracy).abs(), weights=curve["count"]))

    @property
    def brier(self) -> float:
        """The mean squared error of the probabilities."""
        return float(((self.mentions.probability - self.mentions.right) ** 2).mean())

    @property
    def accuracy(self) -> float:
        """The share of the counted candidates that are right."""
        return float(self.mentions.right.mean())

    def _parts(self) -> list[str | pd.DataFrame]:
        mentions = self.mentions
        return [
            f"Expected calibration error {self.ece:.3f}, Brier score {self.brier:.3f}, on the "
            f"{len(mentions):,} of {self.candidates:,} candidates that are in named slots. Their mean "
            f"probability is {mentions.probability.mean():.1%}. Of them, {self.accuracy:.1%} are in the gold "
            "update, and another "
            f"{(mentions.in_state & ~mentions.right).mean():.1%} repeat what the gold state already held.",
            self.curve.rename_axis(None),
        ]


def _labelled(data: Features | Corpus, role: str) -> Corpus:
    corpus = data.corpus if isinstance(data, Features) else data
    require_gold(corpus, role)
    return corpus
