"""A fit's scores beside those of the baselines."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.evaluation import scores
from dsi_pyro.evaluation.alignment import require_gold, require_separate
from dsi_pyro.evaluation.baselines import Baseline, distinct_candidates, fit_kmeans, nothing, random_slots
from dsi_pyro.evaluation.scores import Scores

if TYPE_CHECKING:
    from dsi_pyro.features.dataset import Features
    from dsi_pyro.fitting.fit import Fit

_HEADINGS = {
    "turn_f1": "turn F1",
    "turn_accuracy": "turn acc.",
    "joint_f1": "joint F1",
    "joint_accuracy": "joint acc.",
}
_COUNTS = {"induced_slots": "slots", "named_slots": "named", "junk_share": "junk %"}

_log = logging.getLogger("dsi_pyro")


def evaluate(
    fit: Fit,
    *,
    name_on: Corpus | Features,
    score: Corpus | Features,
    one_to_one: bool = False,
    baselines: bool = True,
    slots: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """Score what a fit predicts, beside four baselines that put candidates into slots.

    Parameters
    ----------
    fit : Fit
        Names from a review are treated like slot ids: they are matched to gold slots on `name_on`.
    name_on : Corpus or Features
        Labelled dialogues on which each induced slot gets a gold name or is dropped.
    score : Corpus or Features
        Other labelled dialogues, to score.
    one_to_one : bool
        Give each gold name to one induced slot only, in every figure. By default, slots that earn one name
        are merged, and the printed result has both.
    baselines : bool
        Whether to run the baselines. They take the fit's candidates. DSI-State has none, so they then learn
        their own from the text of `name_on` and `score`.
    slots : int, optional
        The number of slots for the random and k-means baselines. By default the model's number, or the square
        root of the number of candidates if that is more, since the baselines need slots for junk too.
    seed : int
        For the baselines.

    Raises
    ------
    DSIError
        If a corpus has no gold states or repeats an id, or a dialogue is in both.
    """
    name_on, score = (data if isinstance(data, Corpus) else data.corpus for data in (name_on, score))
    # Before the encoder runs, which can take minutes.
    require_gold(name_on, "naming")
    require_gold(score, "scored")
    require_separate(name_on, score)
    naming, scored = fit.featurizer.transform(name_on), fit.featurizer.transform(score)

    def measure(predict: Baseline) -> Scores:
        return scores.score(score, predict(scored), name_on=(name_on, predict(naming)), one_to_one=one_to_one)

    model = measure(fit.predict)
    if not baselines:
        return Evaluation(model, {})
    if naming.batch.embedding is None:
        try:
            naming, scored = _with_candidates(fit, name_on, score)
        except DSIError as error:
            _log.warning("The baselines are left out, since they are fitted on these dialogues: %s.", error)
            return Evaluation(model, {})
    if slots is None:
        candidates = naming.batch.candidates + scored.batch.candidates
        slots = max(model.summary()["induced_slots"], math.isqrt(candidates), 1)
    rivals: dict[str, Baseline] = {
        "k-means": fit_kmeans([naming, scored], slots, seed),
        "slot per candidate": distinct_candidates,
        "random slots": partial(random_slots, slots=slots, seed=seed),
        "nothing": nothing,
    }
    return Evaluation(model, {name: measure(predict) for name, predict in rivals.items()})


def _with_candidates(fit: Fit, *corpora: Corpus) -> list[Features]:
    from dsi_pyro.features.featurizer import Featurizer
    from dsi_pyro.fitting.featurizing import PHRASE_TURNS

    text = Corpus(dialogue for corpus in corpora for dialogue in corpus).sample(PHRASE_TURNS)
    featurizer = Featurizer.learn(text, fit.featurizer.settings, fit.featurizer.device)
    return [featurizer.transform(corpus) for corpus in corpora]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` returns. It prints as tables, in a terminal and in a notebook.

    Attributes
    ----------
    model : Scores
        The fit's scores, with their intervals, domains and requests.
    baselines : dict of str to Scores
    """

    model: Scores
    baselines: dict[str, Scores]

    @property
    def one_to_one(self) -> Evaluation:
        """The same evaluation, when each gold name goes to one induced slot only."""
        return Evaluation(self.model.one_to_one, {name: x.one_to_one for name, x in self.baselines.items()})

    def summary(self) -> dict[str, Any]:
        """Return the model's `Scores.summary`."""
        return self.model.summary()

    def table(self) -> pd.DataFrame:
        """Return a row for the model and each baseline, with columns such as ``strict_turn_f1``."""
        rows = {"model": self.model, **self.baselines}
        return pd.json_normalize([row.summary() for row in rows.values()], sep="_").set_axis(list(rows))

    def __repr__(self) -> str:
        sections = self._sections().items()
        return "\n\n".join(f"{title}\n{table.to_string()}" for title, table in sections)

    def _repr_html_(self) -> str:
        return "\n".join(
            f"<p><b>{title}</b></p>\n{table.to_html()}" for title, table in self._sections().items()
        )

    def _sections(self) -> dict[str, pd.DataFrame]:
        first = "Strict protocol, %" if self.model.names is None else "Strict protocol, one-to-one, %"
        sections = {first: self.one_to_one._strict_table()}
        if self.model.is_merged:
            sections["Strict protocol, with slots of one name merged, %"] = self._strict_table()
        paper = _metrics(self.table(), "paper")
        sections["The paper's protocol, % (lenient: compare with predicting nothing)"] = paper
        parts = {"all": self.model.intervals()}
        domains = self.model.by_domain()
        parts |= {f"{domain}-*": domains.loc[domain] for domain in domains.index.unique("domain")}
        rows = {name: _with_interval(part.loc["strict"]) for name, part in parts.items()}
        strict = pd.DataFrame(rows).T[list(_HEADINGS)].rename(columns=_HEADINGS).rename_axis(columns=None)
        naming = "" if self.model.names is None else ", merged" if self.model.is_merged else ", one-to-one"
        sections[f"The model by gold domain: strict protocol{naming}, % (95% interval)"] = strict
        if (requests := self.model.requests()) is not None:
            row = _with_interval(requests).rename({"f1": "F1"}).rename_axis(None)
            sections["Requests, % (95% interval)"] = row.to_frame("model").T
        return sections

    def _strict_table(self) -> pd.DataFrame:
        table = self.table()
        counts = table[list(_COUNTS)].dropna(axis=1, how="all")  # slots with gold names need no naming
        return _metrics(table, "strict").join(counts.rename(columns=_COUNTS))


def _metrics(table: pd.DataFrame, protocol: str) -> pd.DataFrame:
    headings = {f"{protocol}_{metric}": heading for metric, heading in _HEADINGS.items()}
    return table[list(headings)].rename(columns=headings)


def _with_interval(table: pd.DataFrame) -> pd.Series:
    return table.apply(lambda row: f"{row.estimate:.1f} ({row.low:.1f}-{row.high:.1f})", axis=1)
