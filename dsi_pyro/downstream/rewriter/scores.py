"""Exact match, BLEU and entity F1 of rewrites."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sacrebleu import BLEU

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.common.metadata import text_under
from dsi_pyro.downstream.rewriter.data import REWRITE, Query, has_rewrites, queries
from dsi_pyro.downstream.rewriter.placeholders import Value, is_mark, mentions, words_of
from dsi_pyro.evaluation.ratios import pair_terms, ratio

RATIOS = ("exact match", "where a change is needed", "where none is", "entity F1")


def score_rewrites(gold: Corpus, rewritten: Corpus) -> pd.DataFrame:
    """Score rewrites against labelled ones, beside leaving every turn unchanged.

    Parameters
    ----------
    gold : Corpus
        A user turn with no ``rewrite`` is skipped.
    rewritten : Corpus
        What `QueryRewriter.rewrite` returned for it.

    Returns
    -------
    DataFrame
        The columns ``rewritten`` and ``unchanged``, in per cent. Exact match and BLEU ignore case and
        punctuation. Entity F1 is over the values, of the gold states and spans, that a rewrite adds. A
        score that has nothing to count is NaN.
    """
    require_rewrites(gold)
    if [(d.id, len(d.user_turns)) for d in gold] != [(d.id, len(d.user_turns)) for d in rewritten]:
        raise DSIError("these are not rewrites of this corpus: give the same dialogues, in the same order")
    turns = [
        (query, wanted, text_under(REWRITE, turn, ours) or turn.text)
        for theirs, ours in zip(gold, rewritten, strict=True)
        for query, turn in zip(queries(theirs, history=0), ours.user_turns, strict=True)
        if (wanted := text_under(REWRITE, query.turn, theirs))
    ]
    unchanged = [(query, wanted, query.turn.text) for query, wanted, _ in turns]
    return pd.DataFrame({"rewritten": _scores(turns), "unchanged": _scores(unchanged)}, [*RATIOS, "BLEU"])


def require_rewrites(corpus: Corpus) -> None:
    """Refuse to score dialogues that have no labelled rewrite."""
    if not any(map(has_rewrites, corpus)):
        raise DSIError(f'the scored dialogues have no rewrites: no user turn has a "{REWRITE}"')


def _scores(turns: list[tuple[Query, str, str]]) -> list[float]:
    terms = np.zeros((len(RATIOS), 2))
    for query, wanted, written in turns:
        needs_change = _plain(wanted) != _plain(query.turn.text)
        terms[[0, 1 if needs_change else 2]] += _plain(written) == _plain(wanted), 1
        ours, theirs = _added(query, written), _added(query, wanted)
        terms[3] += pair_terms(len(ours & theirs), len(ours), len(theirs))[-1]
    references = [_plain(wanted) for _, wanted, _ in turns]
    bleu = BLEU(tokenize="none").corpus_score([_plain(written) for *_, written in turns], [references])
    return [*np.where(terms[:, 1], 100 * ratio(terms[None]), np.nan), bleu.score]


def _plain(text: str) -> str:
    return " ".join(word.key.lstrip("'") for word in words_of(text) if not is_mark(word.key))


def _added(query: Query, text: str) -> set[Value]:
    after, before = ({v for _, v in mentions(words_of(x), query.values)} for x in (text, query.turn.text))
    return after - before
