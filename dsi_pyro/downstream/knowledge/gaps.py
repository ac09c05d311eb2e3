"""The questions in some logs that no document answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from dsi_pyro.corpus.dialogue import Corpus
from dsi_pyro.downstream.knowledge.data import VALUE
from dsi_pyro.downstream.knowledge.knowledge_base import is_placeholder
from dsi_pyro.downstream.knowledge.model import KnowledgeModel
from dsi_pyro.downstream.knowledge.state import Query

ALIKE = 0.7
"""A question joins the group whose first question it has this cosine with."""
COLUMNS = (
    "group",
    "dialogues",
    "sign",
    "question",
    "reply",
    "domain",
    "entity",
    "nearest",
    "score",
    "id",
    "turn",
)
_QUESTION_MARKS = "?？؟"


class _Gap(NamedTuple):
    sign: str
    question: str
    reply: str
    domain: str
    entity: str
    nearest: str
    score: float
    id: str
    turn: int


def unanswered_questions(model: KnowledgeModel, corpus: Corpus) -> pd.DataFrame:
    """List the questions in some logs that neither the FAQ nor a table answers, like ones together.

    Returns
    -------
    DataFrame
        A row for each question, as it was typed, with the agent's ``reply``, its dialogue's ``id`` and the
        user's ``turn``, from 0. The ``group`` that most ``dialogues`` ask comes first. The ``sign`` is
        "no document" where the model sought one, with the ``nearest`` document's id and its ``score``. It is
        "other question" for a turn with a question mark that set no slot and drew on no table.
    """
    gaps = pd.DataFrame(list(_gaps(model, corpus)), columns=list(_Gap._fields))
    leaders = np.empty((0, model.base.index.encoder.width), np.float32)
    groups = []
    for vector in model.base.index.vectors(gaps.question, keep=False):
        if (cosines := leaders @ vector).max(initial=0) >= ALIKE:
            groups.append(int(cosines.argmax()))
        else:
            groups.append(len(leaders))
            leaders = np.vstack([leaders, vector])
    gaps["group"] = groups
    gaps["dialogues"] = gaps.groupby("group")["id"].transform("nunique")
    gaps = gaps.sort_values(["dialogues", "group"], ascending=[False, True], kind="stable", ignore_index=True)
    return gaps.assign(group=pd.factorize(gaps["group"])[0] + 1)[list(COLUMNS)]


def _gaps(model: KnowledgeModel, corpus: Corpus) -> Iterator[_Gap]:
    for dialogue, answers in zip(corpus, model.respond(corpus), strict=True):
        turns = zip(dialogue.user_turns, dialogue.replies(), answers, strict=True)
        for number, (turn, reply, answer) in enumerate(turns):
            # Training takes a question that no document answers for an ordinary turn, so a common one isn't
            # detected. It shows only in that nothing else explains it.
            explained = answer.update or any(is_placeholder(w) and w != VALUE for w in answer.words)
            other = any(mark in turn.text for mark in _QUESTION_MARKS) and not explained
            if not answer.document and (answer.query or other):
                domain, entity, _ = answer.query or Query("", "", ())
                nearest, score = (near.document.id, near.score) if (near := answer.nearest) else ("", np.nan)
                sign = "no document" if answer.query else "other question"
                yield _Gap(
                    sign, turn.text, reply, domain, entity, nearest, round(score, 2), dialogue.id, number
                )
