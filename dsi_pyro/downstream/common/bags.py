"""The last exchange as a bag of words and word pairs for each speaker, and its embedding."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import torch
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.downstream.common.identifiers import identifier_spans
from dsi_pyro.downstream.common.replies import tokenize
from dsi_pyro.text.private import MIN_DIALOGUES, with_shapes

MIN_COUNT = 5
MAX_TERMS = 10_000


class BagEmbedding(nn.Module):
    """Sums an embedding for each term of the system's last turn, and another for each term of the user's.

    Parameters
    ----------
    terms : sequence of str
        From `common_terms`.
    width : int
        W, for both speakers together.
    dropout : float
        The share of terms that training hides.
    """

    def __init__(self, terms: Sequence[str], width: int, dropout: float) -> None:
        super().__init__()
        self.terms, self.dropout = list(terms), nn.Dropout(dropout)
        self.embeddings = nn.Parameter(0.1 * torch.randn(len(terms), width // 2))

    def bags(self, corpus: Corpus) -> csr_matrix:
        """Return the bags of T exchanges, shape (2 T, terms): the system's, then the user's, of each."""
        if not (texts := _texts(corpus)):
            return csr_matrix((0, len(self.terms)))
        counter = TfidfVectorizer(analyzer=_terms, vocabulary=self.terms, binary=True, use_idf=False)
        return counter.fit_transform(texts)

    def forward(self, bags: csr_matrix, turns: Tensor) -> Tensor:
        """Encode B of the exchanges in `bags`, giving shape (B, W)."""
        chosen = bags[(2 * turns[:, None] + torch.arange(2)).flatten().numpy()]
        terms, offsets, weights = (
            torch.as_tensor(x, device=self.embeddings.device)
            for x in (chosen.indices, chosen.indptr[:-1], chosen.data.astype("float32"))
        )
        sums = functional.embedding_bag(
            terms, self.embeddings, offsets, mode="sum", per_sample_weights=self.dropout(weights)
        )
        return sums.view(len(turns), -1)


def common_terms(corpus: Corpus) -> list[str]:
    """Return the frequent words and word pairs that enough dialogues use outside identifiers.

    The term ``user``, which every exchange has, always stays.
    """
    counts, dialogues = Counter[str](), Counter[str]()
    for dialogue in corpus:
        terms = [term for said in _texts([dialogue]) for term in _public_terms(said)]
        counts.update(terms)
        dialogues.update(set(terms))
    public = (term for term, n in counts.most_common() if n >= MIN_COUNT and dialogues[term] >= MIN_DIALOGUES)
    return list(dict.fromkeys([*islice(public, MAX_TERMS), "user"]))


def _public_terms(said: tuple[str, str]) -> list[str]:
    """Leave out the terms that masking an identifier changes. No digit counts, since terms have only 0."""
    speaker, text = said
    if not (spans := identifier_spans(text)):
        return _terms(said)
    public = set(_terms((speaker, with_shapes(text, spans).replace("#", "0"))))
    return [term for term in _terms(said) if term in public]


def _texts(corpus: Iterable[Dialogue]) -> list[tuple[str, str]]:
    return [said for d in corpus for exchange in d.exchanges() for said in exchange._asdict().items()]


def _terms(said: tuple[str, str]) -> list[str]:
    speaker, text = said
    words = [token.lstrip() for token in tokenize(re.sub(r"\d", "0", text.lower()))]
    pairs = map(" ".join, pairwise(["<start>", *words]))
    return [speaker, *(f"{speaker} {term}" for term in (*words, *pairs))]
