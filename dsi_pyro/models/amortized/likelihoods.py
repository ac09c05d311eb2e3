"""How a turn's slot weights π give its candidates: the marginal likelihood, and the paper's pooled one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.models.amortized.networks import RowNorm
from dsi_pyro.models.amortized.settings import AmortizedSpec
from dsi_pyro.models.clustering import SlotStart
from dsi_pyro.models.distributions import (
    CategoricalMixture,
    EmbeddingMixture,
    gaussian_terms,
    logs,
    value_log_probs,
)

Decoders = tuple[Tensor, Tensor, Tensor]
"""Each slot's value probabilities (K, V), embedding mean (K, E) and variance (K, E) or (1, E)."""


class Likelihood(nn.Module, ABC):
    """The three decoders of every slot. Calling it samples their sites, outside all plates."""

    @abstractmethod
    def forward(self) -> Decoders | None:
        """Sample the decoders from their priors, if they have any."""

    @abstractmethod
    def decoders(self) -> Decoders:
        """Return the decoders' central values."""

    @abstractmethod
    def observe(self, batch: Batch, log_pi: Tensor, decoders: Any) -> None:
        """Sample ``value`` and ``embedding`` in the candidates' plate, given log π of shape (T, K)."""

    @abstractmethod
    def turn_scorer(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        """Return the map from log π, shape (T, K), to each turn's log density, shape (T,)."""

    @abstractmethod
    def start_at(self, start: SlotStart) -> None:
        """Set the decoders from a clustering."""

    def roles(self) -> dict[str, nn.Module | Tensor]:
        """Return the weights that are no global's, by the names that runs store them under."""
        return {}

    def span_term(self, batch: Batch) -> Tensor | None:
        """Return the log density of the span's part of each embedding, shape (C, K), if it is discounted."""
        return None

    def terms(self, batch: Batch) -> dict[str, Tensor]:
        """Return the log terms of the one-hot, mean and variance decoders, each of shape (C, K)."""
        value, embedding = batch.observations()
        table, mean, variance = self.decoders()
        distance, volume = gaussian_terms(embedding, mean, variance)
        return {
            "value": value_log_probs(logs(table), value),
            "mean": distance,
            "variance": volume.expand_as(distance),
        }


class Marginal(Likelihood):
    """Each candidate draws its own slot s, which is summed out.

    ::

        s         ~ Categorical(π)
        value     ~ Categorical(θ[s])
        embedding ~ Normal(μ[s], diag(σ[s]² + min_scale²))
    """

    def __init__(self, spec: AmortizedSpec, sizes: Sizes) -> None:
        super().__init__()
        shape = (spec.slots, sizes.values)
        self.table = spec.values.site("slot_values", shape)
        if spec.seeds:  # room for the seeds' counts, which are planted or loaded
            self.table.add_pseudo_counts(torch.zeros(shape))
        self.mean = spec.means.site("slot_mean", (spec.slots, sizes.embedding))
        self.scale = spec.scales.site("slot_scale", (1 if spec.shared_scale else spec.slots, sizes.embedding))
        self.floor = spec.min_scale**2
        self.discounted = sizes.span if spec.discount_span else 0

    def forward(self) -> Decoders:
        """Sample θ, μ and σ."""
        return self.table(), self.mean(), self.scale().square() + self.floor

    def decoders(self) -> Decoders:
        """Return the decoders' central values."""
        return self.table.value, self.mean.value, self.scale.value.square() + self.floor

    def observe(self, batch: Batch, log_pi: Tensor, decoders: Decoders) -> None:
        """Sample p(value | π), then p(embedding | value, π)."""
        table, mean, variance = decoders
        values = CategoricalMixture(log_pi.index_select(-2, batch.candidate_turn), table)
        value = pyro.sample("value", values, obs=batch.value)
        embeddings = EmbeddingMixture(values.log_posterior(value), mean, variance, span=self.discounted)
        pyro.sample("embedding", embeddings, obs=batch.embedding)

    def span_term(self, batch: Batch) -> Tensor | None:
        """Return the log density of the span's part of each embedding, shape (C, K), if it is discounted."""
        if not self.discounted:
            return None
        (_, embedding), (_, mean, variance) = batch.observations(), self.decoders()
        return torch.add(*gaussian_terms(*(x[:, : self.discounted] for x in (embedding, mean, variance))))

    def turn_scorer(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        """Score the candidates under every slot once, since only π changes between draws of z."""
        terms = self.terms(batch)
        emission = terms["value"] + terms["mean"] + terms["variance"]
        return lambda log_pi: batch.turn_sums(
            (log_pi.index_select(0, batch.candidate_turn) + emission).logsumexp(-1)
        )

    def start_at(self, start: SlotStart) -> None:
        """Set each decoder to its conjugate posterior, given the clustering."""
        counts = start.value_counts.sum(-1, keepdim=True)
        shared = len(self.scale.loc) == 1
        variance = start.pooled_variance if shared else start.variance
        excess = (variance - self.floor).clamp(min=self.floor / 10)
        self.table.start_at(start.value_counts)
        self.mean.start_at(start.mean, precision=counts / (excess + self.floor))
        self.scale.start_at(excess.sqrt(), precision=2 * (counts.sum() if shared else counts))


class Pooled(Likelihood):
    """The paper's: π mixes the decoders' rows, and all of a turn's candidates share the result.

    ::

        value     ~ Categorical(softmax(BatchNorm(π W)))
        embedding ~ Normal(BatchNorm(π μ), diag(exp(BatchNorm(π v)) + min_scale²))

    W, μ and v are plain weights, with no priors.
    """

    def __init__(self, spec: AmortizedSpec, sizes: Sizes) -> None:
        super().__init__()
        widths = (sizes.values, sizes.embedding, sizes.embedding)
        self.rows = nn.ParameterList(0.1 * torch.randn(spec.slots, width) for width in widths)
        self.norms = nn.ModuleList(RowNorm(width) for width in widths)
        self.floor = spec.min_scale**2

    def forward(self) -> None:
        """Sample nothing, for these decoders have no priors."""

    def decoders(self) -> Decoders:
        """Read each slot's rows without the BatchNorm, as the paper's assignment does."""
        logits, mean, log_variance = self.rows
        return logits.softmax(-1), mean, log_variance.exp() + self.floor

    def observe(self, batch: Batch, log_pi: Tensor, decoders: None) -> None:
        """Sample the value and the embedding, which are independent given π."""
        values, embeddings = self._distributions(batch, log_pi)
        pyro.sample("value", values, obs=batch.value)
        pyro.sample("embedding", embeddings, obs=batch.embedding)

    def turn_scorer(self, batch: Batch) -> Callable[[Tensor], Tensor]:
        """Return the map from log π to each turn's log density."""

        def score(log_pi: Tensor) -> Tensor:
            values, embeddings = self._distributions(batch, log_pi)
            return batch.turn_sums(values.log_prob(batch.value) + embeddings.log_prob(batch.embedding))

        return score

    @torch.no_grad()
    def start_at(self, start: SlotStart) -> None:
        """Set the rows from the clustering, and the BatchNorms to the corpus's overall moments."""
        counts = start.value_counts + 0.01
        log_table = (counts / counts.sum(-1, keepdim=True)).log()
        for rows, value in zip(self.rows, (log_table, start.mean, start.variance.log()), strict=True):
            rows.copy_(value)
        spread = (start.mean.var(0, correction=0) + start.pooled_variance[0]).clamp(min=self.floor)
        shifts = (counts.sum(0).log(), start.mean.mean(0), spread.log())
        gains = (torch.tensor(1.0), 0.3 * spread.sqrt(), torch.tensor(0.1))
        for norm, shift, gain in zip(self.norms, shifts, gains, strict=True):
            norm.get_parameter("bias").copy_(shift)
            norm.get_parameter("weight").copy_(gain)

    def roles(self) -> dict[str, nn.Module | Tensor]:
        """Return each decoder's rows and BatchNorm, by the names that runs store them under."""
        roles: dict[str, nn.Module | Tensor] = {}
        for name, rows, norm in zip(("value", "mean", "log_variance"), self.rows, self.norms, strict=True):
            roles |= {f"decoder.{name}.rows": rows, f"decoder.{name}.norm": norm}
        return roles

    def _distributions(self, batch: Batch, log_pi: Tensor) -> tuple[Any, Any]:
        pi = log_pi.exp()
        logits, mean, log_variance = (
            norm(pi @ rows) for norm, rows in zip(self.norms, self.rows, strict=True)
        )
        mean, variance = (x.index_select(-2, batch.candidate_turn) for x in (mean, log_variance.exp()))
        embeddings = dist.Normal(mean, (variance + self.floor).sqrt()).to_event(1)
        return dist.Categorical(logits=logits.index_select(-2, batch.candidate_turn)), embeddings
