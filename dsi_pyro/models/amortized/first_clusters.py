"""The first domains and slots of DSI-base and DSI-GM, under the marginal likelihood."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.amortized.autoencoder import Autoencoder
from dsi_pyro.models.clustering import (
    cluster_by_form,
    slot_statistics,
    start_domains,
    started_slots,
    with_seeds,
)
from dsi_pyro.models.distributions import embedding_powers
from dsi_pyro.models.hmm.settings import HMMSpec
from dsi_pyro.models.hmm.start import topic_sample
from dsi_pyro.models.hmm.topics import find_topics
from dsi_pyro.models.priors import Count, Mixture, Sticky
from dsi_pyro.models.priors.mixtures import domain_bounds

TOPIC_WEIGHT = 0.7
"""The length of a candidate's topic beside its embedding, in k-means."""
SLOT_ROUNDS = 8
"""Rounds of hard EM after k-means. Each does the work of many gradient steps."""
CHUNK_CANDIDATES = 2000


def follows_topics(model: Autoencoder, training: Batch) -> bool:
    """Tell whether the start takes DSI-HMM's topics.

    They need words. And a mixture that isn't a `Mixture` may have moves, which need components that overlap.
    """
    finite = isinstance(model.spec.prior, Mixture) or model.prior.components == 1
    return finite and training.word is not None


@torch.no_grad()
def start_topics(model: Autoencoder, training: Batch) -> Tensor:
    """Give each turn its share in each topic, given its whole dialogue, shape (T, D)."""
    size = model.prior.components
    if not follows_topics(model, training):
        return (
            start_domains(training, model.sizes.values, size) if size > 1 else torch.ones(training.turns, 1)
        )
    bounds = domain_bounds(model.spec.prior) or (Count(size, size) if size > 1 else HMMSpec.domains)
    chain = HMMSpec.acts, HMMSpec.domain_share, Sticky.stay
    return replace(
        find_topics(topic_sample(training), model.sizes.words, bounds, *chain), batch=training
    ).posterior()


@torch.no_grad()
def start_labels(model: Autoencoder, training: Batch, topics: Tensor) -> Tensor:
    """Give each candidate a slot, shape (C,), given the turns' topics, shape (T, D)."""
    seeds, topic = model.spec.seeds[: len(model.seed_values)], topics[training.candidate_turn]
    slots = started_slots(training, model.spec.slots - len(seeds))
    points = training.observations()[1]
    if follows_topics(model, training):
        points = torch.cat([points, TOPIC_WEIGHT * topic], 1)
    label = cluster_by_form(replace(training, embedding=points), slots, model.sizes.span)
    for _ in range(SLOT_ROUNDS):
        label = _relabelled(model, training, topic, label)
    return with_seeds(training, label, seeds, model.seed_values)


def _relabelled(model: Autoencoder, training: Batch, topic: Tensor, label: Tensor) -> Tensor:
    """Take a round of hard EM, with each topic's slot frequencies in the place of π."""
    (value, embedding), slots, spec = training.observations(), int(label.max()) + 1, model.spec
    found = slot_statistics(training, label, slots, model.sizes.values)
    weights = normalize(topic.new_zeros(slots, topic.shape[1]).index_add(0, label, topic).T + 0.01, p=1)
    powers = embedding_powers(spec.embedding_weight, embedding, spec.discount_span * model.sizes.span)
    # With one variance for all slots, a slot's log density is linear in the embedding, up to a constant.
    slope = powers * found.mean / found.pooled_variance.clamp(min=spec.min_scale**2)
    table = (normalize(found.value_counts + 0.01, p=1).log().T - (slope * found.mean).sum(1) / 2).contiguous()
    chunks = zip(*(rows.split(CHUNK_CANDIDATES) for rows in (value, embedding, topic)), strict=True)
    return torch.cat([(table[v].addmm_(x, slope.T) + (d @ weights).log_()).argmax(1) for v, x, d in chunks])
