"""Where training starts: slots from k-means of the embeddings, and domains from whole dialogues."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.core.batch import FORMS, QUANTITIES, Batch
from dsi_pyro.core.randomness import draw_seed
from dsi_pyro.models.priors.seeds import SEED_SHARE, Seed

KMEANS_POINTS = 30_000
DOMAIN_ROUNDS = 5
CODE_WIDTH = 24
"""The length of the random vector that stands for a context word in k-means."""
CONTEXT_WEIGHTS = (0.7, 0.7, 0.5, 0.5)
"""The weights of those vectors: for the words before and after a candidate, and the two that govern it."""


@dataclass(frozen=True)
class SlotStart:
    """The sufficient statistics of a clustering of the candidates.

    Attributes
    ----------
    value_counts : Tensor, shape (K, V)
    mean, variance : Tensor, shape (K, E)
    pooled_variance : Tensor, shape (1, E)
    """

    value_counts: Tensor
    mean: Tensor
    variance: Tensor
    pooled_variance: Tensor


@cache
def _thread_pools() -> ThreadpoolController:
    """Find scikit-learn's pools once. The search reads every loaded library, and outlasts a small k-means."""
    return ThreadpoolController()


@contextmanager
def _repeatable() -> Iterator[None]:
    # Threads would add up in a varying order. A start needn't converge, and NMF's report of its error,
    # which we don't use, is the root of a negative rounding error on a tiny corpus.
    with _thread_pools().limit(limits=1), np.errstate(invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def cluster(points: Tensor, clusters: int) -> Tensor:
    """Label points, shape (R, E), by k-means on a sample of them. Returns shape (R,)."""
    sample = points[torch.randperm(len(points))[:KMEANS_POINTS]]
    with _repeatable():
        kmeans = KMeans(min(clusters, len(sample)), max_iter=20, random_state=draw_seed()).fit(sample.numpy())
        return torch.from_numpy(kmeans.predict(points.numpy())).long()


def cluster_by_form(side: Batch, clusters: int, span_width: int) -> Tensor:
    """Label the candidates, shape (C,), by k-means within each form, so that names and words start apart.

    An entity's role is in its context, so its context words join its embedding, as random codes. Which number
    or time it is says nothing, so those spans are left out.
    """
    _, embedding = side.observations()
    if side.context is None or clusters < FORMS:
        return cluster(embedding, clusters)
    form = side.context[:, -1].where(side.context[:, -1] < FORMS, 0)
    forms, counts = form.unique(return_counts=True)
    sizes = 1 + (normalize(counts.sqrt(), p=1, dim=0) * (clusters - len(forms))).long()
    codes = normalize(torch.randn(int(side.context.max()) + 1, CODE_WIDTH))
    label = torch.zeros_like(form)
    for own, size, first in zip(
        forms.tolist(), sizes.tolist(), (sizes.cumsum(0) - sizes).tolist(), strict=True
    ):
        rows = form == own
        points = embedding[rows, span_width:] if own in QUANTITIES else embedding[rows]
        if own:
            words = codes[side.context[rows, :-1]] * torch.tensor(CONTEXT_WEIGHTS)[:, None]
            points = torch.cat([points, words.flatten(1)], 1)
        label[rows] = first + cluster(points, size)
    return label


def factorize(counts: csr_array, topics: int) -> tuple[Tensor, Tensor]:
    """Factorise dialogues' counts, shape (N, V), weighted by TF-IDF, into shapes (N, D) and (D, V)."""
    with _repeatable():
        start = "nndsvda" if topics <= min(counts.shape) else "random"
        nmf = NMF(topics, init=start, max_iter=100, random_state=draw_seed())
        loadings = nmf.fit_transform(TfidfTransformer(sublinear_tf=True).fit_transform(counts))
    dtype = torch.get_default_dtype()
    return torch.tensor(loadings, dtype=dtype), torch.tensor(nmf.components_, dtype=dtype)


def started_slots(batch: Batch, slots: int) -> int:
    """Return how many of a model's slots to start. In a small corpus, all would be too small to name."""
    return min(slots, round(2 * batch.candidates**0.5))


def with_seeds(batch: Batch, label: Tensor, seeds: Sequence[Seed], values: Sequence[Sequence[int]]) -> Tensor:
    """Move a labelling, shape (C,), past the seeded slots, and start those.

    A seed takes the one cluster that has most of its values, which only renames it. A value in another
    cluster follows only if the seed's strength outweighs its mentions there. So a weak seed fuses nothing.
    """
    value, label = batch.observations()[0], label + len(seeds)
    for slot, (seed, indices) in enumerate(zip(seeds, values, strict=True)):
        said = torch.isin(value, torch.tensor(indices)) & (label >= len(seeds))
        hits, sizes = torch.bincount(label, said.float()), torch.bincount(label)
        if (hits := hits * (hits >= SEED_SHARE * sizes)).any():
            label = label.masked_fill(label == hits.argmax(), slot)
        elsewhere = torch.bincount(value, (said & (label != slot)).float())[value]
        label = label.masked_fill(said & (batch.scale * elsewhere <= seed.strength), slot)
    return label


def slot_statistics(batch: Batch, label: Tensor, slots: int, values: int) -> SlotStart:
    """Summarise the candidates by their slots, `label`, of shape (C,)."""
    value, embedding = batch.observations()
    counts = (
        torch.bincount(label * values + value, minlength=slots * values).view(slots, values).to(embedding)
    )
    size = counts.sum(-1, keepdim=True)
    empty = embedding.new_zeros(slots, embedding.shape[1])
    mean = empty.index_add(0, label, embedding) / size.clamp(min=1)
    squares = empty.index_add(0, label, (embedding - mean[label]).square())
    pooled = (squares.sum(0, keepdim=True) / batch.candidates).clamp(min=1e-8)
    return SlotStart(counts, mean, (squares + pooled) / (size + 1), pooled)


def start_domains(batch: Batch, values: int, domains: int) -> Tensor:
    """Give each turn its share in each domain, shape (T, D).

    Single turns cluster by what the user is doing: booking, thanking. Whole dialogues all do those things,
    and differ in their topics. So the domains come from an NMF of the dialogues' values, and a few rounds of
    EM then place each turn among its own dialogue's topics.
    """
    value, _ = batch.observations()
    dialogue = batch.turn_dialogue[batch.candidate_turn]
    counts = coo_array((torch.ones(len(value)).numpy(), (dialogue, value)), shape=(batch.dialogues, values))
    loadings, components = factorize(counts.tocsr(), domains)
    mix = loadings * components.sum(1)
    shares = normalize(mix + 1e-6, p=1)[batch.turn_dialogue]
    log_mix = shares.log()
    for _ in range(DOMAIN_ROUNDS):
        table = shares.new_full((values, domains), 0.1).index_add(0, value, shares[batch.candidate_turn])
        shares = (log_mix + batch.turn_sums(normalize(table, p=1, dim=0).log()[value])).softmax(-1)
    return shares
