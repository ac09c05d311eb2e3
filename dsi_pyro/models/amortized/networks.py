"""The amortised guide's network."""

from __future__ import annotations

import math

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from dsi_pyro.core.batch import Batch, Sizes


class RowNorm(nn.BatchNorm1d):
    """BatchNorm over any leading dimensions, which uses its stored moments for fewer than two rows."""

    def forward(self, input: Tensor) -> Tensor:
        """Normalise the last dimension."""
        rows = input.flatten(end_dim=-2)
        live = self.training and len(rows) > 1
        moments = self.running_mean, self.running_var
        return nn.functional.batch_norm(rows, *moments, self.weight, self.bias, live).view_as(input)


class CentredSoftplus(nn.Module):
    """Softplus, shifted to pass through 0. Otherwise its offset swamps the differences between turns."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply it to each entry."""
        return nn.functional.softplus(input) - math.log(2)


class TurnEncoder(nn.Module):
    """q(z | turn), a diagonal Gaussian, from the turn's bag of values and its mean embedding.

    The paper ends each head with a BatchNorm. Its stored moments lag behind at a high learning rate, which
    spoils held-out scores and predictions, so only the paper's recipe uses it.
    """

    def __init__(self, sizes: Sizes, hidden: int, latent: int, dropout: float, batch_norm: bool) -> None:
        super().__init__()
        # A linear layer on the bag of values, without building the bag.
        self.value_rows = nn.Embedding(sizes.values, hidden)
        nn.init.normal_(self.value_rows.weight, std=0.1)
        self.embedding_layer = nn.Linear(sizes.embedding, hidden)
        self.value_tower, self.embedding_tower = (
            nn.Sequential(
                CentredSoftplus(), nn.Linear(hidden, hidden), CentredSoftplus(), nn.Dropout(dropout)
            )
            for _ in range(2)
        )
        self.mean, self.log_variance = (
            nn.Sequential(nn.Linear(2 * hidden, latent), RowNorm(latent) if batch_norm else nn.Identity())
            for _ in range(2)
        )

    def roles(self) -> dict[str, nn.Module]:
        """Return the layers by the names that runs store them under."""
        return {
            "guide.value_input": self.value_rows,
            "guide.value_hidden": self.value_tower[1],
            "guide.embedding_input": self.embedding_layer,
            "guide.embedding_hidden": self.embedding_tower[1],
            "guide.mean": self.mean[0],
            "guide.mean.norm": self.mean[1],
            "guide.log_variance": self.log_variance[0],
            "guide.log_variance.norm": self.log_variance[1],
        }

    def forward(self, batch: Batch) -> dist.Independent:
        """Return q(z | turn), with batch shape (T,) and event shape (Z,)."""
        value, embedding = batch.observations()
        size = batch.turn_sums(embedding.new_ones(batch.candidates, 1)).clamp(min=1)
        from_values = self.value_tower(batch.turn_sums(self.value_rows(value)))
        from_embeddings = self.embedding_tower(self.embedding_layer(batch.turn_sums(embedding) / size))
        hidden = torch.cat([from_values, from_embeddings], -1)
        return dist.Normal(self.mean(hidden), (self.log_variance(hidden) / 2).exp()).to_event(1)
