"""Setting DSI-HMM's sizes and starting values from a sample of the training dialogues."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dsi_pyro.core.batch import FORMS, QUANTITIES, Batch
from dsi_pyro.models.amortized.networks import observations
from dsi_pyro.models.clustering import cluster, with_seeds
from dsi_pyro.models.hmm.emissions import CANDIDATE_FIELDS
from dsi_pyro.models.hmm.topics import find_topics, sides

if TYPE_CHECKING:
    from dsi_pyro.models.hmm.model import HMMModel, Speaker

SAMPLE_TURNS = 24_000
TOPIC_TURNS = 24
"""Longer dialogues are cut, since one that has every topic says nothing about which words go together."""
SLOTS_PER_ROOT = (2.0, 0.6)
"""K over the root of the number of candidates, for the user and for the system."""
SLOT_ROUNDS = 4
CODE_WIDTH, CONTEXT_WEIGHTS = 24, (0.7, 0.7, 0.5, 0.5)


@torch.no_grad()
def start_hmm(model: HMMModel, training: Batch) -> None:
    """Resize the model, and start every global at its conjugate posterior given a first clustering."""
    spec, training = model.spec, training.in_pieces(TOPIC_TURNS)
    sample = training.select(
        torch.randperm(training.dialogues)[: 1 + SAMPLE_TURNS * training.dialogues // training.turns]
    )
    topics = find_topics(
        sample, model.sizes.words, spec.domains, spec.acts, spec.domain_share, spec.transitions.stay
    )
    domain = topics.posterior()
    candidates = (sample.candidates, 0 if sample.reply is None else sample.reply.candidates)
    slots, reply_slots = (
        spec.slots.clip(round(r * n**0.5)) for r, n in zip(SLOTS_PER_ROOT, candidates, strict=True)
    )
    model.resize(domain.shape[1], max(slots, len(spec.seeds) + 1), reply_slots)

    continues = sample.positions() > 0
    model.initial.start_at(sample.scale * domain[~continues].sum(0) + 1)
    if model.transitions.mode != "fixed":
        model.transitions.start_at(sample.scale * domain.roll(1, 0)[continues].T @ domain[continues])
    domain_words, *acts = (sample.scale * counts for counts in topics.counts())
    model.domain_words.start_at(domain_words)
    for i, (speaker, side) in enumerate(zip(model.speakers, sides(sample), strict=False)):
        speaker.acts.start_at(acts[2 * i])
        speaker.act_words.start_at(acts[2 * i + 1])
        if side.candidates:
            seeds, size = () if i else model.seed_values, len(speaker.mean.loc)
            label = _cluster_by_form(side, size - len(seeds), model.sizes.embedding // 2)
            label = with_seeds(side, label, size, seeds)
            _start_slots(model, speaker, side, domain[side.candidate_turn], label)


def _start_slots(model: HMMModel, speaker: Speaker, side: Batch, domain: Tensor, label: Tensor) -> None:
    """Improve a labelling, shape (C,), by hard EM, given each candidate's domain posterior, shape (C, D)."""
    weights = model.training_weights()
    for _ in range(SLOT_ROUNDS):
        _set_slots(speaker, side, domain, label, weights)
        _, emission = speaker.emissions(model.domain_words.value, get=lambda site: site.value)
        logits = (domain @ emission.weights).log()
        for field in CANDIDATE_FIELDS:
            if (observed := getattr(side, field)) is not None:
                logits.add_(emission.log_probs(field, observed), alpha=weights[field])
        label = logits.argmax(-1)
    _set_slots(speaker, side, domain, label, weights)


def _set_slots(
    speaker: Speaker, side: Batch, domain: Tensor, label: Tensor, weights: dict[str, float]
) -> None:
    value, embedding = observations(side)
    slots = len(speaker.mean.loc)

    def totals(rows: Tensor) -> Tensor:
        return side.scale * rows.new_zeros(slots, rows.shape[1]).index_add(0, label, rows)

    def table(column: Tensor, width: int) -> Tensor:
        return side.scale * torch.bincount(label * width + column, minlength=slots * width).view(slots, width)

    speaker.weights.start_at(totals(domain).T)
    speaker.table.start_at(weights["value"] * table(value, speaker.table.loc.shape[1]))
    if side.context is not None:
        counts = [table(column, speaker.context.loc.shape[2]) for column in side.context.T]
        speaker.context.start_at(weights["context"] * torch.stack(counts))
    size = totals(torch.ones(side.candidates, 1))
    mean = totals(embedding) / size.clamp(min=1e-6)
    floor = speaker.spec.min_scale**2
    excess = ((embedding - mean[label]).square().mean(0, keepdim=True) - floor).clamp(min=floor / 10)
    speaker.mean.start_at(mean, precision=weights["embedding"] * size / (excess + floor))
    speaker.scale.start_at(excess.sqrt(), precision=2 * weights["embedding"] * size.sum())


def _cluster_by_form(side: Batch, clusters: int, span_width: int) -> Tensor:
    """Label the candidates, shape (C,), by k-means within each form, so that names and words start apart.

    An entity's role is in its context, so its context words join its embedding, as random codes. Which number
    or time it is says nothing, so those spans are left out.
    """
    _, embedding = observations(side)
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
