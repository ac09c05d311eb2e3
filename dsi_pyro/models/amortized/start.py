"""Setting the networks and the prior of DSI-base and DSI-GM from the starting clusters."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot, pad

from dsi_pyro.core.batch import Batch, members
from dsi_pyro.core.descent import descend
from dsi_pyro.models.amortized.autoencoder import Autoencoder
from dsi_pyro.models.amortized.first_clusters import follows_topics, start_labels, start_topics
from dsi_pyro.models.clustering import cluster, slot_statistics, started_slots
from dsi_pyro.models.priors.mixtures import domain_bounds

SAMPLE_TURNS = 8000
SEPARATION = 4.0
"""The domains' typical distance from the origin of z at the start, in standard deviations of a component."""
WIDE_SEPARATION = 6.0
"""The same for topics. Across a narrower gap, SVI moves turns until the components are dialogue acts."""
NARROW_SEPARATION = 2.0
"""The same for topics that must all lie within a prior of one mode."""
SMOOTHING = 0.05
"""The share of a domain's starting slot weights that comes from the whole corpus."""
PRETRAINING_STEPS = 300
PRETRAINING_DIALOGUES = 32


def initialize_amortized(model: Autoencoder, training: Batch) -> None:
    """Start every part of the model."""
    spec = model.spec
    if spec.likelihood == "marginal":
        topics = start_topics(model, training)
        model.set_domains(topics.shape[1])
        label = start_labels(model, training, topics)
        _start_decoders(model, training, label)
        _start_from_domains(model, training, label, topics)
        return
    _start_decoders(model, training, cluster(training.observations()[1], started_slots(training, spec.slots)))
    if domain_bounds(spec.prior):
        model.set_domains(start_topics(model, training).shape[1])
    if model.prior.components > 1:
        _pretrain_autoencoder(model, training)
        start_prior(model, training)


def start_prior(model: Autoencoder, training: Batch) -> None:
    """Fit the prior to the guide's z, with components from k-means."""
    sample = sample_dialogues(training)
    guide = model.latent_posterior(sample)
    shares = one_hot(cluster(guide.mean, model.prior.components), model.prior.components).to(guide.mean)
    model.spec.prior.initialize(model.prior.sites, guide.sample(), sample.scale * shares)


def sample_dialogues(training: Batch) -> Batch:
    """Draw dialogues with about `SAMPLE_TURNS` turns in all, or take them all."""
    wanted = max(1, SAMPLE_TURNS * training.dialogues // max(training.turns, 1))
    return training.select(torch.randperm(training.dialogues)[:wanted])


@torch.no_grad()
def _start_decoders(model: Autoencoder, training: Batch, label: Tensor) -> None:
    slots = model.spec.slots
    model.likelihood.start_at(slot_statistics(training, label, slots, model.sizes.values))
    model.slot_logits.bias.copy_((torch.bincount(label, minlength=slots) + 0.01).log())


def _start_from_domains(model: Autoencoder, training: Batch, label: Tensor, shares: Tensor) -> None:
    """Give each domain a point in z, teach the guide to find it, and put the prior's components there."""
    codes = shares.new_zeros(1, model.spec.latent)
    if shares.shape[1] > 1:
        codes = _place_domains(model, training, label, shares)

        def distance(dialogues: Tensor) -> Tensor:
            turns, _ = members(training.turn_dialogue, dialogues)
            # Squared, it would leave a doubtful turn between its domains, where the prior has no mass.
            return (
                (model.encoder(training.select(dialogues)).mean - shares[turns] @ codes).norm(dim=-1).mean()
            )

        _pretrain(model, model.encoder.parameters(), distance, training)
    domain = torch.multinomial(shares, 1).squeeze(-1)
    z = codes[domain] + torch.randn(training.turns, model.spec.latent)
    if model.prior.components == len(codes):
        model.spec.prior.initialize(model.prior.sites, z, one_hot(domain, len(codes)).to(z))


@torch.no_grad()
def _place_domains(model: Autoencoder, training: Batch, label: Tensor, shares: Tensor) -> Tensor:
    """Return a point in z for each domain, shape (D, Z), and make it decode to its slot frequencies."""
    counts = shares.new_zeros(model.spec.slots, shares.shape[1]).index_add(
        0, label, shares[training.candidate_turn]
    )
    overall = normalize(counts.sum(1) + 0.01, p=1, dim=0)
    log_weights = torch.lerp(normalize(counts.T, p=1), overall, SMOOTHING).log()
    centre = log_weights.mean(0)
    left, size, right = torch.linalg.svd(log_weights - centre, full_matrices=False)
    rank = min(model.spec.latent, len(size), len(left) - 1)
    codes, decoder = left[:, :rank], size[:rank] * right[:rank].T
    if follows_topics(model, training):  # all are as far from each other, so that like topics stay apart too
        separation = WIDE_SEPARATION if model.prior.components > 1 else NARROW_SEPARATION
    else:
        codes, decoder, separation = codes * size[:rank], right[:rank].T, SEPARATION
    unit = codes.norm(dim=1).mean().clamp(min=1e-3) / separation
    model.slot_logits.weight[:, :rank] = unit * decoder
    model.slot_logits.bias.copy_(centre)
    return pad(codes / unit, (0, model.spec.latent - rank))


def _pretrain_autoencoder(model: Autoencoder, training: Batch) -> None:
    """Train the guide's mean and the decoders with no prior, the first half of VaDE's recipe."""

    def error(dialogues: Tensor) -> Tensor:
        batch = training.select(dialogues)
        return -model.likelihood.turn_scorer(batch)(model.log_slot_weights(model.encoder(batch).mean)).mean()

    _pretrain(model, model.parameters(), error, training)


def _pretrain(
    model: nn.Module, parameters: Iterable[Tensor], loss: Callable[[Tensor], Tensor], training: Batch
) -> None:
    optimizer = torch.optim.Adam(parameters, lr=0.005, fused=True)
    spoken = training.turn_dialogue.unique()
    was_training = model.training
    model.train()
    batches = (spoken[torch.randperm(len(spoken))[:PRETRAINING_DIALOGUES]] for _ in range(PRETRAINING_STEPS))
    descend(loss, batches, [optimizer])
    model.train(was_training)
