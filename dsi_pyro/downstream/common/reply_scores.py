"""Act precision, recall and F1, BLEU and entity F1, as counts for each dialogue that can be resampled."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache

import numpy as np
import pandas as pd
from sacrebleu import BLEU

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.common.replies import (
    Replies,
    Reply,
    Tokens,
    by_turn,
    gold_replies,
    require_acts,
    slot_of,
)
from dsi_pyro.evaluation.ratios import Array, pair_terms, ratio

ACT_METRICS = ("act precision", "act recall", "act F1")
METRICS = (*ACT_METRICS, "entity F1", "BLEU")
RESAMPLES = 1000
LEVEL = 0.95
ORDERS = 4
_RATIOS = len(METRICS) - 1


def score_replies(corpus: Corpus, replies: Replies) -> pd.DataFrame:
    """Score replies against those of a labelled corpus.

    Parameters
    ----------
    corpus : Corpus
    replies : list of list of Reply
        From `ActPredictor.predict` or `ResponseGenerator.respond`.

    Returns
    -------
    DataFrame
        A row for each metric, in per cent: ``estimate``, and ``low`` and ``high``, the ends of a 95% interval
        from resampling dialogues. Entity F1 and BLEU are there if there are responses and spans. sacrebleu's
        signature is then in ``attrs["bleu"]``.
    """
    scorer = Scorer(corpus)
    counts = scorer.counts(replies)
    table = summarize(scorer.resampled(counts), METRICS)
    if not counts[:, _RATIOS:].any():
        return table.loc[list(ACT_METRICS)]
    table.attrs["bleu"] = scorer.signature
    return table


def printed_scores(corpus: Corpus, replies: Replies, acts: bool = True) -> str:
    """Return `score_replies` as ``respond --score`` prints it, with or without the scores of the acts."""
    table = score_replies(corpus, replies)
    shown = with_intervals(table if acts else table.drop(list(ACT_METRICS)))
    signature = f"\nBLEU: {table.attrs['bleu']}" if "bleu" in table.attrs else ""
    return shown.to_frame("% (95% interval)").to_string() + signature


class Scorer:
    """Scores replies to one corpus of D dialogues. All are resampled alike, so differences are paired."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.gold = corpus, gold_replies(corpus)
        require_acts(self.gold, "scored")
        self._dialogue = [i for i, dialogue in enumerate(corpus) for _ in dialogue.user_turns]
        self._bleu = BLEU(lowercase=True)
        self._counts_of = cache(self._count)

    @property
    def signature(self) -> str:
        """How sacrebleu describes its settings. It has none until a response is scored."""
        return str(self._bleu.get_signature())

    def counts(self, replies: Replies) -> Array:
        """Return each dialogue's numerators and denominators, shape (D, 9, 2): four ratios, then BLEU's."""
        counts = np.zeros((len(self.corpus), _RATIOS + ORDERS + 1, 2))
        by_reply = map(self._counts_of, by_turn(self.corpus, replies), self.gold)
        np.add.at(counts, self._dialogue, np.array(list(by_reply)))
        return counts

    def resampled(self, counts: Array) -> Array:
        """Return `METRICS` for the corpus as it is, and then for each resample: shape (1 + R, 5)."""
        if not len(scored := np.flatnonzero(counts.any((1, 2)))):
            raise DSIError("none of the labelled turns has a reply to score")
        size, generator = len(scored), np.random.default_rng(0)
        weights = np.vstack([np.ones(size), generator.multinomial(size, np.full(size, 1 / size), RESAMPLES)])
        return np.array([metrics(sums) for sums in np.tensordot(weights, counts[scored], axes=1)])

    def _count(self, reply: Reply, gold: Reply) -> Array:
        counts = np.zeros((_RATIOS + ORDERS + 1, 2))
        if gold.acts is not None and reply.acts is not None:  # no acts at all is a turn that was left out
            counts[:3] = _overlap(reply.acts.nodes, gold.acts.nodes)
        if gold.tokens is not None and reply.tokens is not None:
            counts[3] = _overlap(reply.placeholders, gold.placeholders)[-1]
            bleu = self._bleu.corpus_score([_for_bleu(reply.tokens)], [[_for_bleu(gold.tokens)]])
            counts[_RATIOS:] = [*zip(bleu.counts, bleu.totals, strict=True), (bleu.sys_len, bleu.ref_len)]
        return counts


def metrics(sums: Array) -> Array:
    """Return `METRICS` in per cent, from counts that are summed over dialogues, shape (9, 2)."""
    (*right, written), (*total, wanted) = sums[_RATIOS:].round().astype(int).T.tolist()
    bleu = BLEU.compute_bleu(right, total, written, wanted, smooth_method="exp")
    return np.append(100 * ratio(sums[None, :_RATIOS]), bleu.score)


def summarize(resampled: Array, names: Collection[str]) -> pd.DataFrame:
    """Return the estimates and percentile intervals of M quantities, from their values (1 + R, M)."""
    low, high = np.quantile(resampled[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return pd.DataFrame({"estimate": resampled[0], "low": low, "high": high}, list(names))


def with_intervals(table: pd.DataFrame) -> pd.Series:
    """Write each row of what `summarize` returns as text. One with no estimate stays NaN."""
    cells = [f"{x:.1f} ({low:.1f} to {high:.1f})" for x, low, high in table.to_numpy()]
    return pd.Series(cells, table.index).where(table.estimate.notna())


def _overlap(guessed: Collection[object], gold: Collection[object]) -> list[tuple[float, float]]:
    guessed, gold = set(guessed), set(gold)
    return pair_terms(len(guessed & gold), len(guessed), len(gold))


def _for_bleu(tokens: Tokens) -> str:
    """Spell each placeholder as one word, or sacrebleu would count its brackets and parts as matches."""
    words = (
        token if (slot := slot_of(token)) is None else f" slot{slot.encode().hex()} " for token in tokens
    )
    return "".join(words).strip()
