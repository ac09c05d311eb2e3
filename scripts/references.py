"""What `benchmark.py` measures against: the same jobs, done the way that a user would otherwise do them."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import MultivariateNormal
from torch.nn.functional import embedding_bag

import dsi_pyro as dsi
from dsi_pyro.evaluation.baselines import Baseline, in_slots
from dsi_pyro.features.settings import ENGLISH_ENCODER
from dsi_pyro.models import Batch

STOCK_BATCH = 32
LOG_TWO_PI = math.log(2 * math.pi)


def stock_pass(inputs: Sequence[Any], every: int) -> float:
    """Return the seconds that all layers take over texts, or pairs of texts, in padded batches in file order.

    Only one batch in `every` is run, and the time is scaled up. Loading the model isn't counted.
    """
    from transformers import AutoModel, AutoTokenizer

    tokenizer, network = (kind.from_pretrained(ENGLISH_ENCODER) for kind in (AutoTokenizer, AutoModel))
    batches = [list(inputs[i : i + STOCK_BATCH]) for i in range(0, len(inputs), STOCK_BATCH)]
    start = time.perf_counter()
    with torch.inference_mode():
        for batch in batches[::every]:
            network(**tokenizer(batch, padding=True, truncation=True, return_tensors="pt"))
    return (time.perf_counter() - start) * len(batches) / len(batches[::every])


def plain_loss(model: Any, batch: Any) -> Tensor:
    """Return the loss of DSI-base or DSI-GM under the default priors, with no Pyro and no distributions."""
    spec, decoders = model.spec, model.likelihood
    z, kl = _latent(model, batch)
    log_table = decoders.table.loc.log_softmax(-1)
    mean, variance = decoders.mean.loc, (2 * decoders.scale.loc).exp() + spec.min_scale**2
    used, index = batch.value.unique(return_inverse=True)
    logits = model.log_slot_weights(z).index_select(0, batch.candidate_turn)
    logits = logits + log_table.index_select(1, used).T.contiguous().index_select(0, index)
    powers = torch.full(mean.shape[1:], spec.embedding_weight)
    powers[: decoders.discounted] *= spec.embedding_weight
    logits = logits + _gaussians(batch.embedding, mean, variance, powers)
    log_prior = (
        _dirichlet(log_table, spec.values.concentration)
        + _normal(mean, spec.means)
        + _normal(decoders.scale.loc, spec.scales)
    )
    return batch.scale * (kl - logits.logsumexp(-1).sum()) - log_prior - _log_mixture_prior(model)


def dense_loss(model: Any, batch: Any) -> Tensor:
    """Return the pooled likelihood's loss as Min et al. compute it, with a dense covariance per turn."""
    z, kl = _latent(model, batch)
    pi, decoders, turn = model.log_slot_weights(z).exp(), model.likelihood, batch.candidate_turn
    logits, mean, log_variance = (
        norm(pi @ rows) for norm, rows in zip(decoders.norms, decoders.rows, strict=True)
    )
    gaussian = MultivariateNormal(
        mean, torch.diag_embed(log_variance.exp() + decoders.floor), validate_args=False
    )
    place = torch.arange(batch.candidates) - torch.searchsorted(turn, turn)
    padded = mean.new_zeros(int(place.max()) + 1, *mean.shape).index_put((place, turn), batch.embedding)
    fit = gaussian.log_prob(padded)[place, turn].sum() + logits.log_softmax(-1)[turn, batch.value].sum()
    return batch.scale * (kl - fit) - _log_mixture_prior(model)


def umap_hdbscan(features: dsi.Features, least: int) -> Baseline:
    """Cluster the candidates' embeddings with BERTopic's settings, but for the least size of a cluster."""
    from hdbscan import HDBSCAN, approximate_predict
    from umap import UMAP

    threads = torch.get_num_threads()
    seed = 0 if threads == 1 else None  # with a seed, UMAP would use one thread
    reducer = UMAP(
        n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=seed, n_jobs=threads
    )
    points = reducer.fit_transform(np.asarray(features.batch.embedding))
    clusters = HDBSCAN(least, min_samples=10, prediction_data=True, core_dist_n_jobs=threads).fit(points)

    def predict(new: dsi.Features) -> list[Any]:
        if new is features:
            return in_slots(new, clusters.labels_)
        return in_slots(
            new, approximate_predict(clusters, reducer.transform(np.asarray(new.batch.embedding)))[0]
        )

    return predict


def plain_step(loss: Callable[[Any, Batch], Tensor], model: Any, optimizer: Any, batch: Batch) -> None:
    """Take one gradient step."""
    optimizer.zero_grad()
    loss(model, batch).backward()
    optimizer.step()


def _latent(model: Any, batch: Any) -> tuple[Tensor, Tensor]:
    """Draw z from the guide. The KL term is exact under a Gaussian prior, and one draw's under a mixture."""
    guide, starts = model.encoder, torch.searchsorted(batch.candidate_turn, torch.arange(batch.turns))
    values = embedding_bag(batch.value, guide.value_rows.weight, starts, mode="sum")
    embeddings = embedding_bag(torch.arange(batch.candidates), batch.embedding, starts)
    hidden = torch.cat(
        [guide.value_tower(values), guide.embedding_tower(guide.embedding_layer(embeddings))], -1
    )
    mean, log_variance = guide.mean(hidden), guide.log_variance(hidden)
    noise = torch.randn_like(mean)
    z = mean + (log_variance / 2).exp() * noise
    if not (sites := model.prior.sites):
        return z, 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum()
    variance = (2 * sites["domain_scale"].loc).exp() + model.spec.prior.min_scale**2
    joint = _gaussians(z, sites["domain_mean"].loc, variance, torch.ones(z.shape[1]))
    joint = joint + sites["domain_weights"].loc.log_softmax(-1)
    return z, -0.5 * (noise.square() + log_variance + LOG_TWO_PI).sum() - joint.logsumexp(-1).sum()


def _log_mixture_prior(model: Any) -> Tensor | float:
    if not (sites := model.prior.sites):
        return 0.0
    prior = model.spec.prior
    weights = _dirichlet(sites["domain_weights"].loc.log_softmax(-1), prior.weights.concentration)
    return (
        weights * (prior.weights.mode != "fixed")
        + _normal(sites["domain_mean"].loc, prior.means)
        + _normal(sites["domain_scale"].loc, prior.scales)
    )


def _gaussians(x: Tensor, mean: Tensor, variance: Tensor, powers: Tensor) -> Tensor:
    constant = -0.5 * (mean.square() / variance + variance.log() + LOG_TWO_PI) @ powers
    precision = powers / variance
    return torch.addmm(constant, x, (mean * precision).T) - 0.5 * x.square() @ precision.T


def _dirichlet(log_probs: Tensor, concentration: float) -> Tensor:
    """Return the log density in logit space."""
    size = log_probs.shape[-1]
    normalizer = math.lgamma(size * concentration) - size * math.lgamma(concentration)
    return concentration * log_probs.sum() + normalizer * (log_probs.numel() // size)


def _normal(x: Tensor, prior: Any) -> Tensor:
    constant = x.numel() * (math.log(prior.scale) + LOG_TWO_PI / 2)
    return -0.5 * (x - prior.loc).square().sum() / prior.scale**2 - constant
