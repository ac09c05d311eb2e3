"""Setting DSI-HMM's sizes and starting values from a sample of the training dialogues."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.models.clustering import cluster_by_form, with_seeds
from dsi_pyro.models.hmm.parts import Emissions, Speaker, Transitions
from dsi_pyro.models.hmm.posterior import ForwardPass
from dsi_pyro.models.hmm.settings import HMMSpec
from dsi_pyro.models.hmm.topics import find_topics
from dsi_pyro.models.priors import Sticky

SAMPLE_TURNS = 24_000
TOPIC_TURNS = 24
"""Longer dialogues are cut, since one that has every topic says nothing about which words go together."""
SLOTS_PER_ROOT = (2.0, 0.6)
"""K over the root of the number of candidates, for the user and for the system."""
SLOT_ROUNDS = 4
"""Rounds of hard EM after k-means."""
CHAIN_ROUNDS = 4


@torch.no_grad()
def start_parts(
    spec: HMMSpec, sizes: Sizes, training: Batch, seed_values: Sequence[Sequence[int]]
) -> tuple[Transitions, Emissions]:
    """Choose D and K, and start every global at its conjugate posterior given a first clustering."""
    sample = topic_sample(training)
    stay = getattr(spec.transitions, "stay", Sticky.stay)
    topics = find_topics(sample, sizes.words, spec.domains, spec.acts, spec.domain_share, stay)
    domain = topics.posterior()

    emissions = Emissions(spec, sizes, domain.shape[1], _slot_counts(spec, sample), seed_values)
    domain_words, *acts = (sample.scale * counts for counts in topics.counts())
    emissions.domain_words.start_at(domain_words)
    speakers = (emissions.user, seed_values), (emissions.system, ())
    for i, ((speaker, seeds), side) in enumerate(zip(speakers, sample.sides(), strict=False)):
        speaker.acts.start_at(acts[2 * i])
        speaker.act_words.start_at(acts[2 * i + 1])
        if side.candidates:
            slots = len(speaker.mean.loc)
            label = cluster_by_form(side, slots - len(seeds), sizes.span)
            label = with_seeds(side, label, spec.seeds, seeds) if seeds else label
            _start_slots(speaker, emissions.domain_words.value, side, domain[side.candidate_turn], label)
    return _start_chain(spec, emissions, sample), emissions


def topic_sample(training: Batch) -> Batch:
    """Draw about `SAMPLE_TURNS` turns, in dialogues of at most `TOPIC_TURNS`."""
    training = training.in_pieces(TOPIC_TURNS)
    wanted = 1 + SAMPLE_TURNS * training.dialogues // training.turns
    return training.select(torch.randperm(training.dialogues)[:wanted])


def _start_chain(spec: HMMSpec, emissions: Emissions, sample: Batch) -> Transitions:
    """Fit p₀ and T by EM, given the emissions. SVI's steps for them are too small to go far."""
    transitions, speakers = Transitions(spec, len(emissions.domain_words.loc)), emissions.distributions()
    passes = (ForwardPass(transitions.chain(c), speakers, c, spec.field_weights()) for c in sample.chunks())
    log_evidence = torch.cat([each.log_evidence for each in passes])
    # The extra count keeps a point estimate off 0. In a posterior it would be a second prior.
    extra = float(transitions.initial.mode != "variational")
    for _ in range(CHAIN_ROUNDS):
        first, moves = transitions.chain(sample).counts(log_evidence)
        transitions.initial.start_at(sample.scale * first + extra)
        if transitions.matrix.mode != "fixed":
            transitions.matrix.start_at(sample.scale * moves)
    return transitions


def _slot_counts(spec: HMMSpec, sample: Batch) -> tuple[int, int]:
    """Return the user's K and the system's."""
    candidates = (sample.candidates, 0 if sample.reply is None else sample.reply.candidates)
    user, system = (
        spec.slots.clip(round(r * n**0.5)) for r, n in zip(SLOTS_PER_ROOT, candidates, strict=True)
    )
    return max(user, len(spec.seeds) + 1), system


def _start_slots(speaker: Speaker, domain_words: Tensor, side: Batch, domain: Tensor, label: Tensor) -> None:
    """Improve a labelling, shape (C,), by hard EM, given each candidate's domain posterior, shape (C, D)."""
    weights = speaker.spec.field_weights()
    for _ in range(SLOT_ROUNDS):
        _set_slots(speaker, side, domain, label)
        speech = speaker.distributions(domain_words)
        logits = (domain @ speech.slot_weights).log()
        for field, weight in weights.items():  # one at a time, for each term is large
            if (observed := getattr(side, field)) is not None:
                logits.add_(getattr(speech, field).log_probs(observed), alpha=weight)
        label = logits.argmax(-1)
    _set_slots(speaker, side, domain, label)


def _set_slots(speaker: Speaker, side: Batch, domain: Tensor, label: Tensor) -> None:
    worth = {site: 1.0 if site.mode == "variational" else x for site, x in speaker.field_weights().items()}
    value, embedding = side.observations()
    slots = len(speaker.mean.loc)

    def totals(rows: Tensor) -> Tensor:
        return side.scale * rows.new_zeros(slots, rows.shape[1]).index_add(0, label, rows)

    def table(column: Tensor, width: int) -> Tensor:
        return side.scale * torch.bincount(label * width + column, minlength=slots * width).view(slots, width)

    speaker.weights.start_at(totals(domain).T)
    speaker.values.start_at(worth[speaker.values] * table(value, speaker.values.loc.shape[1]))
    if side.context is not None:
        counts = [table(column, speaker.context.loc.shape[2]) for column in side.context.T]
        speaker.context.start_at(worth[speaker.context] * torch.stack(counts))
    size = totals(torch.ones(side.candidates, 1))
    mean = totals(embedding) / size.clamp(min=1e-6)
    floor = speaker.spec.min_scale**2
    excess = ((embedding - mean[label]).square().mean(0, keepdim=True) - floor).clamp(min=floor / 10)
    speaker.mean.start_at(mean, precision=worth[speaker.mean] * size / (excess + floor))
    speaker.scale.start_at(excess.sqrt(), precision=2 * worth[speaker.scale] * size.sum())
