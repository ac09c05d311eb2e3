"""One set of predictions scored by both protocols."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.evaluation import paper, strict
from dsi_pyro.evaluation.alignment import Aligned, align, domain_of, require_separate
from dsi_pyro.evaluation.naming import name_aligned
from dsi_pyro.evaluation.ratios import Array, ComparedTurn, interval, ratio
from dsi_pyro.evaluation.requests import REQUEST_METRICS, request_terms
from dsi_pyro.states.predictions import DialoguePrediction

PROTOCOLS = {"strict": strict.STRICT, "paper": paper.PAPER}
_COLUMNS = ["estimate", "low", "high"]


def score(
    gold: Corpus,
    predicted: Sequence[DialoguePrediction],
    name_on: tuple[Corpus, Sequence[DialoguePrediction]] | None = None,
    *,
    one_to_one: bool = False,
) -> Scores:
    """Score predicted states against gold ones.

    Parameters
    ----------
    gold : Corpus
        The dialogues to score. A user turn with no state is skipped.
    predicted : sequence of DialoguePrediction
        Matched to `gold` by id.
    name_on : (Corpus, sequence of DialoguePrediction), optional
        Other labelled dialogues and their predictions, on which the induced slots are named. Leave it out
        only if the predictions already carry gold names.
    one_to_one : bool
        Give each gold name to one induced slot only, and drop the others. By default they are merged.

    Raises
    ------
    DSIError
        If there are no gold states, ids or turn counts don't match, or a naming dialogue is also scored.
    """
    scored = align(gold, predicted, "scored")
    if name_on is None:
        return Scores(scored, None)
    require_separate(name_on[0], gold)
    return Scores(scored, align(*name_on, "naming"), one_to_one)


class Scores:
    """What `score` returns. Every metric is a percentage.

    The intervals resample the scored dialogues. They hold the fit and the names fixed, so they leave out the
    variation between seeds.

    Attributes
    ----------
    names : dict of str to SlotName, or None
        The induced slots that earned a gold name. None if there were no naming dialogues.
    is_merged : bool
        Whether several induced slots may share a gold name.
    """

    def __init__(self, scored: Aligned, naming: Aligned | None, one_to_one: bool = False) -> None:
        self.names = None if naming is None else name_aligned(naming, one_to_one)
        self.is_merged = naming is not None and not one_to_one
        self._scored, self._naming = scored, naming
        self._uses = _slot_uses(scored)
        self._induced = len(self._uses.keys() | _slot_uses(naming or []).keys())
        self._requests = request_terms(scored, naming)
        labelled = [dialogue for dialogue in scored if any(pair.labels is not None for pair in dialogue)]
        self._compared = {
            "strict": [list(strict.compare(dialogue, self.names)) for dialogue in labelled],
            "paper": paper.compare(labelled),
        }
        self._terms = {
            name: [PROTOCOLS[name].terms(dialogue) for dialogue in dialogues]
            for name, dialogues in self._compared.items()
        }

    @cached_property
    def one_to_one(self) -> Scores:
        """The scores of the same predictions, when each gold name goes to one induced slot only."""
        return Scores(self._scored, self._naming, one_to_one=True) if self.is_merged else self

    def summary(self) -> dict[str, Any]:
        """Return the counts of slots and both protocols' metrics, to one decimal, ready for JSON."""
        summary: dict[str, Any] = {"induced_slots": self._induced}
        summary |= dict.fromkeys(("named_slots", "gold_slots_found", "junk_share"))
        if self.names is not None:
            junk = sum(count for slot, count in self._uses.items() if slot not in self.names)
            summary["named_slots"] = len(self.names)
            summary["gold_slots_found"] = len({name.slot for name in self.names.values()})
            summary["junk_share"] = round(100 * junk / self._uses.total(), 1) if junk else 0.0
        for name, protocol in PROTOCOLS.items():
            figures = (100 * protocol.total(np.concatenate(self._terms[name]))).tolist()
            summary[name] = {key: round(x, 1) for key, x in zip(protocol.columns, figures, strict=True)}
        return summary

    def intervals(self, level: float = 0.95, resamples: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Return each metric with a percentile bootstrap interval.

        Parameters
        ----------
        level : float
            The intervals' coverage.
        resamples : int
        seed : int

        Returns
        -------
        DataFrame
            Columns ``estimate``, ``low`` and ``high``, indexed by protocol and metric.
        """
        tables = {name: _table(name, terms, level, resamples, seed) for name, terms in self._terms.items()}
        return pd.concat(tables, names=["protocol", "metric"])

    def by_domain(self, level: float = 0.95, resamples: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Return `intervals` for the slots of each gold domain, the part of a name before its hyphen.

        Precision, recall and F1 of the strict protocol count the domain's pairs in every dialogue. The other
        metrics are means over the turns of the dialogues whose gold states touch the domain.

        Returns
        -------
        DataFrame
            Indexed by domain, protocol and metric. Empty if the gold slots have no domains.
        """
        return self._breakdown("domain", domain_of, level, resamples, seed)

    def by_slot(self, level: float = 0.95, resamples: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Return the table of `by_domain` with each gold slot on its own."""
        return self._breakdown("slot", lambda slot: slot, level, resamples, seed)

    def requests(self, level: float = 0.95, resamples: int = 1000, seed: int = 0) -> pd.DataFrame | None:
        """Return micro precision, recall and F1 of the requests, with the columns of `intervals`.

        Returns
        -------
        DataFrame or None
            None unless both the scored and the naming dialogues have gold requests.
        """
        if self._requests is None:
            return None
        ends = interval(self._requests, level, resamples, seed)
        return _frame(ratio(self._requests), ends, REQUEST_METRICS)

    def __repr__(self) -> str:
        figures, merged = self.one_to_one.summary()["strict"], ""
        if self.is_merged:
            merged = f"merged turn F1 {self.summary()['strict']['turn_f1']}; "
        protocol = "strict" if self.names is None else "one-to-one"
        return (
            f"Scores({protocol} turn F1 {figures['turn_f1']}, joint F1 {figures['joint_f1']}, "
            f"joint accuracy {figures['joint_accuracy']}; {merged}{self._induced:,} induced slots)"
        )

    def _breakdown(
        self, unit: str, group_of: Callable[[str], str | None], level: float, resamples: int, seed: int
    ) -> pd.DataFrame:
        tables = {}
        for name, dialogues in self._compared.items():
            for group, terms in _group_terms(name, dialogues, group_of).items():
                tables[group, name] = _table(name, terms, level, resamples, seed)
        levels = [unit, "protocol", "metric"]
        if not tables:
            return pd.DataFrame(columns=levels + _COLUMNS).set_index(levels)
        return pd.concat(dict(sorted(tables.items(), key=lambda item: item[0][0])), names=levels)


def _slot_uses(dialogues: Aligned) -> Counter[str]:
    return Counter(slot for pair in chain.from_iterable(dialogues) for slot in pair.predicted.update)


def _group_terms(
    name: str, dialogues: list[list[ComparedTurn]], group_of: Callable[[str], str | None]
) -> dict[str, list[Array]]:
    """Return each dialogue's terms for each group of gold slots, such as a domain."""
    protocol = PROTOCOLS[name]
    untouched = np.zeros((0, len(protocol.columns), 2))
    terms: dict[str, list[Array]] = defaultdict(lambda: [untouched] * len(dialogues))
    gold_groups = set()
    for position, dialogue in enumerate(dialogues):
        gold = {slot for turn in dialogue for slot in turn.joint.gold}
        groups = defaultdict(set)
        for slot in gold.union(*(turn.joint.guess for turn in dialogue)):
            if (group := group_of(slot)) is not None:
                groups[group].add(slot)
        for group, slots in groups.items():
            in_gold = not gold.isdisjoint(slots)
            turns = (ComparedTurn(turn.only(slots), joint.only(slots)) for turn, joint in dialogue)
            terms[group][position] = protocol.terms(turns, weight=in_gold)
            if in_gold:
                gold_groups.add(group)
    return {group: terms[group] for group in gold_groups}


def _table(name: str, terms: list[Array], level: float, resamples: int, seed: int) -> pd.DataFrame:
    protocol = PROTOCOLS[name]
    ends = interval(np.array([dialogue.sum(axis=0) for dialogue in terms]), level, resamples, seed)
    return _frame(protocol.total(np.concatenate(terms)), ends, protocol.columns)


def _frame(estimates: Array, ends: Array, metrics: list[str]) -> pd.DataFrame:
    figures = 100 * np.vstack([estimates, ends]).T
    return pd.DataFrame(figures, index=pd.Index(metrics, name="metric"), columns=_COLUMNS)
