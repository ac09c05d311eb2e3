"""Scoring a knowledge model's answers against labelled dialogues."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import pandas as pd
from sacrebleu import BLEU

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.downstream.knowledge.labelling import LABEL, Labels, given_labels
from dsi_pyro.downstream.knowledge.model import Answer, KnowledgeModel
from dsi_pyro.states.equality import matches


def scored_labels(model: KnowledgeModel, corpus: Corpus) -> Labels:
    """Return the documents that some dialogues name, and refuse the dialogues if they name none."""
    if (labels := given_labels(corpus, model.base.index)) is None:
        raise DSIError(f'the scored dialogues name no documents: no agent\'s turn has "{LABEL}"')
    return labels


def score_knowledge(model: KnowledgeModel, corpus: Corpus, answers: Sequence[Sequence[Answer]]) -> pd.Series:
    """Score what `KnowledgeModel.respond` returned for dialogues whose replies name their documents.

    Returns
    -------
    Series
        In per cent. Detection is of the turns that need a document. The right document, the right entity and
        "answered" are shares of those turns, and a turn that wasn't detected is a miss. BLEU is in lower
        case, and of the generated words unless it is "as shown". Joint accuracy is there if the dialogues
        have states, and is of the turns that need no document.
    """
    labels = scored_labels(model, corpus)
    replies = (reply for dialogue in corpus for reply in dialogue.replies())
    turns = list(zip(chain(*answers), chain(*labels), replies, strict=True))
    asking = [(answer, document) for answer, document, _ in turns if document]
    found = [(a.nearest.document, document) for a, document in asking if a.nearest]
    right, detected = sum(bool(a.query) for a, _ in asking), sum(bool(a.query) for a, _, _ in turns)
    shares = {
        "detection precision": right / max(1, detected),
        "detection recall": right / len(asking),
        "detection F1": 2 * right / (detected + len(asking)),
        "right entity": sum((a.domain, a.entity) == (b.domain, b.entity) for a, b in found) / len(asking),
        "right document first": sum(a == b for a, b in found) / len(asking),
        "answered": sum(bool(answer.document) for answer, _ in asking) / len(asking),
    }
    figures = {name: 100 * share for name, share in shares.items()}
    compared = {
        "BLEU, with a document": [(a.generated or "", reply) for a, d, reply in turns if reply and d],
        "BLEU, with a document, as shown": [(a.text or "", reply) for a, d, reply in turns if reply and d],
        "BLEU, without": [(a.generated or "", reply) for a, d, reply in turns if reply and not d],
    }
    for name, pairs in compared.items():
        if pairs:
            written, logged = zip(*pairs, strict=True)
            figures[name] = BLEU(lowercase=True).corpus_score(written, [logged]).score
    if any(map(Dialogue.has_states, corpus)):
        figures["joint accuracy"] = _joint_accuracy(corpus, answers, labels)
    return pd.Series(figures, name="%")


def _joint_accuracy(corpus: Corpus, answers: Sequence[Sequence[Answer]], labels: Labels) -> float:
    """Leave out the questions, which only repeat the state before them."""
    right = [
        turn.state.keys() == answer.state.keys()
        and all(matches(value, turn.state[slot]) for slot, value in answer.state.items())
        for dialogue, own, documents in zip(corpus, answers, labels, strict=True)
        for turn, answer, document in zip(dialogue.user_turns, own, documents, strict=True)
        if turn.state is not None and not document
    ]
    return 100 * sum(right) / max(1, len(right))
