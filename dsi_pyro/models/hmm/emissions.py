"""DSI-HMM's emission distributions: a turn's words given its domain, and a candidate given its slot."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.distributions import gaussian_terms, logs, value_log_probs

FLOOR = -40
"""A floor under a slot's log likelihood relative to the best. Subnormal numbers are many times slower."""


@dataclass(frozen=True)
class WordMixture:
    """a ~ Categorical(acts) for each turn, and word ~ Categorical(λ φ[d] + (1 - λ) ψ[a]) for each word.

    Attributes
    ----------
    acts : Tensor, shape (A,)
    domain_words : Tensor, shape (D, W)
        φ.
    act_words : Tensor, shape (A, W)
        ψ.
    domain_share : float
        λ.
    """

    acts: Tensor
    domain_words: Tensor
    act_words: Tensor
    domain_share: float

    def log_probs(self, word: Tensor) -> Tensor:
        """Return log p(word | d, a) for n words, shape (n, D, A)."""
        of_domain, of_act = (table.index_select(1, word).T for table in (self.domain_words, self.act_words))
        return logs(self.domain_share * of_domain[:, :, None] + (1 - self.domain_share) * of_act[:, None, :])

    def evidence(self, batch: Batch, word: Tensor, weight: float = 1.0) -> Tensor:
        """Return log p(the turn's words | d), shape (T, D), with the act summed out."""
        if not len(word):
            return self.acts.new_zeros(batch.turns, len(self.domain_words))
        used, index = word.unique(return_inverse=True)
        table = self.log_probs(used)
        starts = torch.searchsorted(_word_turn(batch), torch.arange(batch.turns))
        by_turn = embedding_bag(index, table.flatten(1), starts, mode="sum")
        return (weight * by_turn.unflatten(1, table.shape[1:]) + logs(self.acts)).logsumexp(-1)

    def sample(self, batch: Batch, domain: Tensor) -> Tensor:
        """Draw the words, shape (W,), given each turn's domain, shape (T,)."""
        turn = _word_turn(batch)
        act = _draw_rows(self.acts[None], torch.zeros_like(domain))
        of_domain, of_act = _draw_rows(self.domain_words, domain[turn]), _draw_rows(self.act_words, act[turn])
        return torch.where(torch.rand(len(turn)) < self.domain_share, of_domain, of_act)


@dataclass(frozen=True)
class Categorical:
    """value ~ Categorical(table[k]), for a table θ of shape (K, V)."""

    table: Tensor

    def log_probs(self, value: Tensor) -> Tensor:
        """Return log p(value | k), shape (C, K)."""
        return value_log_probs(logs(self.table), value)

    def sample(self, slot: Tensor) -> Tensor:
        """Draw a value for each of some slots, shape (C,)."""
        return _draw_rows(self.table, slot)


@dataclass(frozen=True)
class Categoricals:
    """context[j] ~ Categorical(tables[j, k]), independently, for tables χ of shape (5, K, W)."""

    tables: Tensor

    def log_probs(self, context: Tensor) -> Tensor:
        """Return log p(context | k), shape (C, K)."""
        return reduce(Tensor.add_, map(value_log_probs, logs(self.tables), context.T))

    def sample(self, slot: Tensor) -> Tensor:
        """Draw a context for each of some slots, shape (C, 5)."""
        return torch.stack([_draw_rows(table, slot) for table in self.tables], -1)


@dataclass(frozen=True)
class Normal:
    """embedding ~ Normal(mean[k], diag variance), for a mean of shape (K, E) and a variance of (1, E)."""

    mean: Tensor
    variance: Tensor

    def log_probs(self, embedding: Tensor) -> Tensor:
        """Return log p(embedding | k), shape (C, K)."""
        return torch.add(*gaussian_terms(embedding, self.mean, self.variance))

    def sample(self, slot: Tensor) -> Tensor:
        """Draw an embedding for each of some slots, shape (C, E)."""
        return dist.Normal(self.mean[slot], self.variance.sqrt()).sample()


class Speech(NamedTuple):
    """One speaker's distributions. `slot_weights` is π, of shape (D, K)."""

    words: WordMixture
    slot_weights: Tensor
    value: Categorical
    context: Categoricals
    embedding: Normal

    def slot_terms(self, said: Batch) -> dict[str, Tensor]:
        """Return log p(field | k), shape (C, K), for each field of the candidates that is observed."""
        observed = {field: getattr(said, field) for field in ("value", "context", "embedding")}
        return {field: getattr(self, field).log_probs(x) for field, x in observed.items() if x is not None}


def sum_out_slots(slot_weights: Tensor, log_probs: Tensor, said: Batch) -> Tensor:
    """Return log p(a turn's candidates | d), shape (T, D), from π and log p(candidate | k), shape (C, K)."""
    peak = log_probs.detach().amax(-1, keepdim=True)
    return said.turn_sums(logs((log_probs - peak).clamp(min=FLOOR).exp() @ slot_weights.T) + peak)


def _word_turn(batch: Batch) -> Tensor:
    return batch.turn_dialogue[:0] if batch.word_turn is None else batch.word_turn


def _draw_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Draw a column for each of `rows`, without copying the table's rows."""
    drawn = torch.empty_like(rows)
    for row, count in zip(*rows.unique(return_counts=True), strict=True):
        drawn[rows == row] = torch.multinomial(table[row], int(count), replacement=True)
    return drawn
