"""Setting the networks and the prior of DSI-base and DSI-GM from the starting clusters."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot, pad

from dsi_pyro.core.batch import Batch, members
from dsi_pyro.core.descent import descend
from dsi_pyro.models.amortized.autoencoder import Autoencoder
from dsi_pyro.models.clustering import cluster, slot_statistics, start_domains, start_slots

SAMPLE_TURNS = 8000
SEPARATION = 4.0
"""The domains' typical distance from the origin of z at the start, in standard deviations of a component."""
SMOOTHING = 0.05
"""The share of a domain's starting slot weights that comes from the whole corpus."""
PRETRAINING_STEPS = 300
PRETRAINING_DIALOGUES = 32


def initialize_amortized(model: Autoencoder, training: Batch) -> None:
    """Start every part of the model."""
    spec = model.spec
    label = start_slots(training, spec.slots, spec.seeds[: len(model.seed_values)], model.seed_values)
    model.likelihood.start_at(slot_statistics(training, label, spec.slots, model.sizes.values))
    with torch.no_grad():
        model.slot_logits.bias.copy_((torch.bincount(label, minlength=spec.slots) + 0.01).log())
    if model.prior.components == 1:
        return
    if spec.likelihood == "pooled":
        _pretrain_autoencoder(model, training)
        start_prior(model, training)
    else:
        _start_from_domains(model, training, label)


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


def _start_from_domains(model: Autoencoder, training: Batch, label: Tensor) -> None:
    """Give each domain a point in z that decodes to its slot frequencies, and teach the guide to find it."""
    shares = start_domains(training, model.sizes.values, model.prior.components)
    counts = shares.new_zeros(model.spec.slots, shares.shape[1]).index_add(
        0, label, shares[training.candidate_turn]
    )
    overall = normalize(counts.sum(1) + 0.01, p=1, dim=0)
    log_weights = torch.lerp(normalize(counts.T, p=1), overall, SMOOTHING).log()
    centre = log_weights.mean(0)
    left, size, right = torch.linalg.svd(log_weights - centre, full_matrices=False)
    rank = min(model.spec.latent, len(size), len(left) - 1)
    codes = (left * size)[:, :rank]
    unit = codes.norm(dim=1).mean().clamp(min=1e-3) / SEPARATION
    codes = pad(codes / unit, (0, model.spec.latent - rank))
    with torch.no_grad():
        model.slot_logits.weight[:, :rank] = unit * right[:rank].T
        model.slot_logits.bias.copy_(centre)

    def distance(dialogues: Tensor) -> Tensor:
        turns, _ = members(training.turn_dialogue, dialogues)
        return (
            (model.encoder(training.select(dialogues)).mean - shares[turns] @ codes).square().sum(-1).mean()
        )

    _pretrain(model, model.encoder.parameters(), distance, training)
    domain = torch.multinomial(shares, 1).squeeze(-1)
    z = codes[domain] + torch.randn(training.turns, model.spec.latent)
    model.spec.prior.initialize(model.prior.sites, z, one_hot(domain, len(codes)).to(z))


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
