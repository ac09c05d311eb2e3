"""Models that put each candidate in a cluster, and the posteriors that they give."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.interface import SlotModel


@dataclass(frozen=True)
class SlotEvidence:
    """The parts of each candidate's slot posterior, over the K slots that it could take.

    Attributes
    ----------
    terms : dict of str to Tensor, each of shape (C, K)
        Untempered log terms, such as ``weight``, ``value``, ``mean`` and ``variance``. Their sum is the log
        posterior under the model's density, up to a constant for each candidate.
    domain : Tensor, shape (C,), optional
        The domain d of each candidate, where an induced slot is a pair (d, k).
    weights : mapping of str to float
        The training weight of each term, where it isn't 1.
    discount : Tensor, shape (C, K), optional
        What is taken off the weighted sum, where a part of a term has a lower weight than the rest.
    """

    terms: dict[str, Tensor]
    domain: Tensor | None = None
    weights: Mapping[str, float] = field(default_factory=dict)
    discount: Tensor | None = None

    def logits(self) -> Tensor:
        """Return the sum of the terms under the training weights, shape (C, K)."""
        first, *others = (self.weights.get(name, 1.0) * term for name, term in self.terms.items())
        return sum(others, first if self.discount is None else first - self.discount)


class SlotScores(NamedTuple):
    """What the read-out keeps of a `CandidatePosterior`, as NumPy's arrays.

    Attributes
    ----------
    turn_domain : ndarray, shape (T,)
    domain : ndarray, shape (C,)
        Each candidate's domain.
    logits : ndarray, shape (C, K)
        `SlotEvidence.logits`.
    """

    turn_domain: NDArray[np.int64]
    domain: NDArray[np.int64]
    logits: NDArray[np.floating]


@dataclass(frozen=True)
class CandidatePosterior:
    """The domains of a batch's turns, and the slots of its candidates given those. Make one with `of`.

    Attributes
    ----------
    evidence : SlotEvidence
    domain_probs : Tensor, shape (T, D)
    turn_domain : Tensor, shape (T,)
        The domains on which `evidence` is conditioned: the likeliest, or a draw.
    reply : CandidatePosterior, optional
        The same for the entities of the system's replies, if the model covers them.
    """

    evidence: SlotEvidence
    domain_probs: Tensor
    turn_domain: Tensor
    reply: CandidatePosterior | None = None

    @classmethod
    def of(
        cls,
        batch: Batch,
        terms: dict[str, Tensor],
        domain_probs: Tensor | None = None,
        *,
        turn_domain: Tensor | None = None,
        weights: Mapping[str, float] | None = None,
        discount: Tensor | None = None,
    ) -> CandidatePosterior:
        """Gather a batch's posteriors.

        Parameters
        ----------
        batch : Batch
        terms : dict of str to Tensor, each of shape (C, K)
            Log terms whose sum is each candidate's log slot posterior, up to a constant.
        domain_probs : Tensor, shape (T, D), optional
            Without it, the model has no domains.
        turn_domain : Tensor, shape (T,), optional
            By default, each turn's likeliest.
        weights : mapping of str to float, optional
            The terms' training weights.
        discount : Tensor, shape (C, K), optional
            See `SlotEvidence`.
        """
        probs = torch.ones(batch.turns, 1) if domain_probs is None else domain_probs
        turn_domain = probs.argmax(-1) if turn_domain is None else turn_domain
        domain = None if domain_probs is None else turn_domain[batch.candidate_turn]
        return cls(SlotEvidence(terms, domain, weights or {}, discount), probs, turn_domain)

    def scores(self) -> tuple[SlotScores, SlotScores | None]:
        """Return the scores of the users' candidates, and of the replies' if there are any."""
        logits, domain = self.evidence.logits().detach().numpy(), self.evidence.domain
        domains = np.zeros(len(logits), np.int64) if domain is None else domain.numpy()
        own = SlotScores(self.turn_domain.numpy(), domains, logits)
        return own, None if self.reply is None else self.reply.scores()[0]


class CandidateModel(SlotModel):
    """A model whose `posterior` is over the candidates. The rules in `dsi_pyro.states` make its slots.

    The other methods here are views of that one call.
    """

    @abstractmethod
    def posterior(self, batch: Batch, draw: bool = False) -> CandidatePosterior:
        """Return each turn's domain posterior and each candidate's slot posterior, using no later turn."""

    def slot_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the log terms of each candidate's slot posterior."""
        with self.frozen():
            return self.posterior(batch).evidence

    def sample_evidence(self, batch: Batch) -> SlotEvidence:
        """Return `slot_evidence` at one posterior draw of the turns' variables."""
        with self.frozen():
            return self.posterior(batch, draw=True).evidence

    def reply_evidence(self, batch: Batch) -> SlotEvidence | None:
        """Return `slot_evidence` for the entities of the system's replies, if the model covers them."""
        with self.frozen():
            reply = self.posterior(batch).reply
        return None if reply is None else reply.evidence

    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return each turn's domain probabilities, shape (T, D). A model without domains has D = 1."""
        with self.frozen():
            return self.posterior(batch).domain_probs
