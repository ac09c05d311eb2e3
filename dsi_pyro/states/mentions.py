"""The fitted dialogues as tables of mentions, from which slots are judged, merged and named."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from dsi_pyro.features.candidates import Candidate
from dsi_pyro.features.store import Features
from dsi_pyro.models import Batch, SlotEvidence, SlotModel
from dsi_pyro.states.clauses import follows, in_question

CONTEXT = ("left", "right", "governor", "verb")


@dataclass(frozen=True)
class Mentions:
    """Who said which value, and where.

    Both tables of mentions have the columns ``dialogue``, ``turn``, ``domain``, ``start``, ``end``,
    ``value``, ``kind`` and ``asked``: whether the mention is in a question.

    Attributes
    ----------
    turns : DataFrame
        ``dialogue``, ``domain``, ``text`` and ``reply`` for each user turn.
    user : DataFrame
        The users' candidates, with their likeliest cluster ``k``, the words of
        `CONTEXT`, and ``requested``: whether a request comes before them in their sentence.
    reply : DataFrame
        The candidates of the system's replies. Entities have
        ``k`` and the words of `CONTEXT` too, where the model covers them. Otherwise ``k`` is -1.
    spans : ndarray, shape (C + C', E / 2)
        The span's part of the embeddings. A mention's row is in its column ``span``.
    domains : int
    """

    turns: pd.DataFrame
    user: pd.DataFrame
    reply: pd.DataFrame
    spans: NDArray[np.float32]
    domains: int

    @classmethod
    def of(cls, model: SlotModel, features: Features) -> Mentions:
        """Assign every candidate to its likeliest cluster."""
        batch, featurizer = features.batch, features.featurizer
        posterior = torch.cat([model.domain_posterior(chunk) for chunk in batch.chunks()])
        turns = pd.DataFrame(
            {"dialogue": batch.turn_dialogue.numpy(), "domain": posterior.argmax(-1).numpy()}
        )
        turns["text"] = [turn.text for dialogue in features.corpus for turn in dialogue.user_turns]
        turns["reply"] = [reply for dialogue in features.corpus for reply in dialogue.replies()]
        user, reply = (
            _table(turns, "text", features.candidates),
            _table(turns, "reply", features.reply_candidates),
        )
        words = np.array(featurizer.vocabulary.words, dtype=object)
        _add_clusters(user, user.index, batch, batch, model.slot_evidence, words)
        _add_clusters(reply, reply.index[reply.kind > 0], batch, batch.reply, model.reply_evidence, words)
        request = featurizer.language.knowledge.request
        said = turns.text.tolist()
        user["requested"] = [follows(request, said[t], i) for t, i in zip(user.turn, user.start, strict=True)]
        sides = [side.embedding for side in (batch, batch.reply) if side and side.embedding is not None]
        spans = torch.cat([embedding[:, : features.sizes.embedding // 2] for embedding in sides]).numpy()
        user["span"], reply["span"] = user.index, len(user) + (reply.kind > 0).cumsum() - 1
        return cls(turns, user, reply, spans, posterior.shape[1])


def tally(group: NDArray[np.intp], labels: Any) -> csr_array:
    """Count the labels in each group, leaving out missing ones. Returns shape (groups, distinct labels)."""
    label = pd.factorize(labels)[0]
    shape, known = (group.max() + 1, max(label.max() + 1, 1)), label >= 0
    return csr_array((np.ones(known.sum()), (group[known], label[known])), shape=shape)


def overlaps(counts: csr_array) -> NDArray[np.float64]:
    """Return the Bhattacharyya coefficient of every two rows of counts, shape (groups, groups)."""
    roots = normalize(counts, norm="l1").sqrt()
    return (roots @ roots.T).toarray()


def meanings(group: NDArray[np.intp], spans: NDArray[np.float32]) -> NDArray[np.float64]:
    """Add up the spans' embeddings, shape (R, E / 2), in each group."""
    return tally(group, np.arange(len(group))) @ spans


def _table(turns: pd.DataFrame, text: str, candidates: list[list[Candidate]]) -> pd.DataFrame:
    rows = [
        (turn, *candidate, in_question(said, candidate.start))
        for turn, (said, found) in enumerate(zip(turns[text], candidates, strict=True))
        for candidate in found
    ]
    table = pd.DataFrame(rows, columns=["turn", *Candidate._fields, "asked"])
    table = table.astype(dict.fromkeys(table.columns, int) | {"value": object, "asked": bool})
    return table.join(turns[["dialogue", "domain"]], on="turn")


def _add_clusters(
    table: pd.DataFrame,
    rows: pd.Index,
    batch: Batch,
    side: Batch | None,
    evidence: Callable[[Batch], SlotEvidence | None],
    words: NDArray[np.object_],
) -> None:
    table["k"], table[list(CONTEXT)] = -1, ""
    likeliest = [
        (found.logits().argmax(-1), found.domain) for found in map(evidence, batch.chunks()) if found
    ]
    if not likeliest or side is None or side.context is None:
        return
    table.loc[rows, "k"] = torch.cat([k for k, _ in likeliest]).numpy()
    if domains := [domain for _, domain in likeliest if domain is not None]:
        table.loc[rows, "domain"] = torch.cat(domains).numpy()
    for column, index in zip(CONTEXT, side.context.T, strict=False):
        table.loc[rows, column] = words[index.numpy()]
