"""What one speaker says in DSI-HMM, given the turn's domain: content words, and candidates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.amortized.networks import turn_sums
from dsi_pyro.models.distributions import gaussian_terms, logs, value_log_probs

CANDIDATE_FIELDS = ("value", "context", "embedding")
FLOOR = -40
"""Under a slot's log likelihood relative to the best. Subnormal numbers would be many times slower."""


@dataclass(frozen=True)
class WordEmission:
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

    def draw(self, batch: Batch, domain: Tensor) -> Tensor:
        """Draw the words, shape (W,), given each turn's domain, shape (T,)."""
        turn = _word_turn(batch)
        act = _draw_rows(self.acts[None], torch.zeros_like(domain))
        of_domain, of_act = _draw_rows(self.domain_words, domain[turn]), _draw_rows(self.act_words, act[turn])
        return torch.where(torch.rand(len(turn)) < self.domain_share, of_domain, of_act)


@dataclass(frozen=True)
class CandidateEmission:
    """k ~ Categorical(weights[d]) for each candidate. Slot k emits its value, context and embedding.

    Attributes
    ----------
    weights : Tensor, shape (D, K)
    values : Tensor, shape (K, V)
    context : Tensor, shape (5, K, W)
    mean : Tensor, shape (K, E)
    variance : Tensor, shape (1, E)
    """

    weights: Tensor
    values: Tensor
    context: Tensor
    mean: Tensor
    variance: Tensor

    def log_probs(self, field: str, x: Tensor) -> Tensor:
        """Return log p(x | k) for one of `CANDIDATE_FIELDS`, shape (C, K)."""
        if field == "value":
            return value_log_probs(logs(self.values), x)
        if field == "context":
            return reduce(Tensor.add_, map(value_log_probs, logs(self.context), x.T))
        return torch.add(*gaussian_terms(x, self.mean, self.variance))

    def evidence(self, batch: Batch, log_probs: Tensor) -> Tensor:
        """Sum the slots out of log p(x | k), shape (C, K). Returns log p(the turn's x | d), shape (T, D)."""
        peak = log_probs.detach().amax(-1, keepdim=True)
        return turn_sums(batch, logs((log_probs - peak).clamp(min=FLOOR).exp() @ self.weights.T) + peak)

    def draw_slots(self, batch: Batch, log_probs: Tensor, domain: Tensor) -> Tensor:
        """Draw the slots, shape (C,), given what is known of each candidate and each turn's domain."""
        return dist.Categorical(logits=logs(self.weights)[domain[batch.candidate_turn]] + log_probs).sample()

    def draw(self, field: str, slot: Tensor) -> Tensor:
        """Draw one of `CANDIDATE_FIELDS` for candidates in these slots."""
        if field == "value":
            return _draw_rows(self.values, slot)
        if field == "context":
            return torch.stack([_draw_rows(table, slot) for table in self.context], -1)
        return dist.Normal(self.mean[slot], self.variance.sqrt()).sample()


class Candidates:
    """One speaker's candidates in a batch, observed a field at a time. The fields share the slot.

    Attributes
    ----------
    log_probs : Tensor, shape (C, K)
        log p(the fields that have been observed | k).
    """

    def __init__(self, emission: CandidateEmission, batch: Batch) -> None:
        self.emission, self.batch = emission, batch
        self.log_probs = emission.weights.new_zeros(batch.candidates, emission.weights.shape[1])
        self._evidence = emission.weights.new_zeros(batch.turns, len(emission.weights))

    def next_field(self, field: str) -> tuple[Callable[[Tensor, float], Tensor], Callable[[Tensor], Tensor]]:
        """Return a `Conditional`'s `evidence` and `draw` for a field, given the fields before it."""
        known = self.log_probs
        return partial(self._observe, field, known, self._evidence), partial(self._draw, field, known)

    def _observe(self, field: str, known: Tensor, known_evidence: Tensor, x: Tensor, weight: float) -> Tensor:
        self.log_probs = known + weight * self.emission.log_probs(field, x)
        self._evidence = self.emission.evidence(self.batch, self.log_probs)
        return self._evidence - known_evidence

    def _draw(self, field: str, known: Tensor, domain: Tensor) -> Tensor:
        return self.emission.draw(field, self.emission.draw_slots(self.batch, known, domain))


def _word_turn(batch: Batch) -> Tensor:
    return batch.turn_dialogue[:0] if batch.word_turn is None else batch.word_turn


def _draw_rows(table: Tensor, rows: Tensor) -> Tensor:
    """Draw a column for each of `rows`, without copying the table's rows."""
    drawn = torch.empty_like(rows)
    for row, count in zip(*rows.unique(return_counts=True), strict=True):
        drawn[rows == row] = torch.multinomial(table[row], int(count), replacement=True)
    return drawn
