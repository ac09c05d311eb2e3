"""What DSI-base and DSI-GM share: the amortised guide over z, the start and the posteriors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.models.amortized.autoencoder import Autoencoder
from dsi_pyro.models.amortized.first_clusters import start_topics
from dsi_pyro.models.amortized.likelihoods import Marginal
from dsi_pyro.models.amortized.start import initialize_amortized, sample_dialogues, start_prior
from dsi_pyro.models.candidates import CandidateModel, CandidatePosterior, SlotEvidence, SlotScores
from dsi_pyro.models.importance import CHUNK_DIALOGUES, estimated_log_likelihood
from dsi_pyro.models.interface import SlotModel
from dsi_pyro.models.ownership import Guided, as_own
from dsi_pyro.models.priors.mixtures import domain_bounds
from dsi_pyro.models.priors.seeds import add_pseudo_counts
from dsi_pyro.models.simulation import Simulation, run_forward
from dsi_pyro.models.weights import copy_weights


class AmortizedModel(Autoencoder, Guided):
    """A variational autoencoder of turns. DSI-base and DSI-GM each add their story and their domains."""

    def guide(self, batch: Batch) -> None:
        """Sample the globals, then z ~ q(z | turn)."""
        self.register()
        self.guide_globals()
        if batch.turns:
            with poutine.scale(scale=batch.scale), pyro.plate("turns", batch.turns, dim=-1):
                as_own(pyro.sample("z", self.encoder(batch)))

    def observe_candidates(self, batch: Batch, z: Tensor, decoders: Any) -> None:
        """Sample every candidate's value and embedding, given the turns' z."""
        self.noted(z)
        if batch.candidates:  # Pyro has no empty plate
            with pyro.plate("candidates", batch.candidates, dim=-1), self._frozen_if_simulating(batch):
                self.likelihood.observe(batch, self.log_slot_weights(z), decoders)

    def posterior_at(
        self, batch: Batch, z: Tensor, domain_probs: Tensor | None = None, turn_domain: Tensor | None = None
    ) -> CandidatePosterior:
        """Return the posteriors given z, with the terms ``weight``, ``value``, ``mean`` and ``variance``."""
        with torch.no_grad():
            terms = {"weight": self.log_slot_weights(z)[batch.candidate_turn], **self.likelihood.terms(batch)}
            span, weight = self.likelihood.span_term(batch), self.spec.embedding_weight
        return CandidatePosterior.of(
            batch,
            terms,
            domain_probs,
            turn_domain=turn_domain,
            weights=dict.fromkeys(("mean", "variance"), weight),
            discount=None if span is None else (weight - weight**2) * span,
        )

    def filter(self) -> IndependentTurns:
        """Return a filter with no memory, for the guide sees one turn at a time."""
        return IndependentTurns(self)

    def log_importance_weights(self, batch: Batch, samples: int = 200) -> Tensor:
        """Return log p(turn, z) - log q(z | turn) for draws of z, shape (samples, T).

        The draws repeat from call to call. A turn with no candidates has probability 1, and log weights of 0.
        """
        if not batch.candidates:
            return torch.zeros(samples, batch.turns)
        with self.frozen(), seeded(0):
            guide = self.encoder(batch)
            z = guide.sample((samples,))
            score = self.likelihood.turn_scorer(batch)
            fit = torch.stack([score(self.log_slot_weights(draw)) for draw in z])
            observed = torch.bincount(batch.candidate_turn, minlength=batch.turns) > 0
            return (fit + self.prior.distribution().log_prob(z) - guide.log_prob(z)) * observed

    def log_likelihood(self, batch: Batch, samples: int = 200) -> Tensor:
        """Estimate each dialogue's log density, shape (N,), by importance sampling from the guide."""
        chunks = batch.chunks(CHUNK_DIALOGUES)
        return torch.cat(
            [estimated_log_likelihood(self.log_importance_weights(c, samples), c) for c in chunks]
        )

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw dialogues, with each turn's ``domain`` and, if marginal, each candidate's ``slot``.

        The model sums those two out. Drawing them from their exact conditionals completes a joint sample.
        """
        drawn = run_forward(self, counts, from_prior=from_prior)
        if counts.candidates:
            with self.frozen(), self.globals_at(drawn.sites):
                z = drawn.sites["z"]
                drawn.sites["domain"] = dist.Categorical(self.prior.responsibilities(z)).sample()
                if isinstance(self.likelihood, Marginal):
                    untempered = SlotEvidence(self.posterior_at(drawn.batch, z).evidence.terms)
                    drawn.sites["slot"] = dist.Categorical(logits=untempered.logits()).sample()
        return drawn

    def training_weights(self) -> dict[str, float]:
        """Return the weight on the embedding."""
        return {"embedding": self.spec.embedding_weight}

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Add each seed's pseudo-counts to the Dirichlet prior of its slot."""
        self.seed_values = values
        table: Any = self.globals()["slot_values"]
        add_pseudo_counts(table, self.spec.seeds, values)

    def initialize(self, training: Batch) -> None:
        """Start the slots from k-means, and a mixture's components from the dialogues' topics."""
        initialize_amortized(self, training)

    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Copy another model's weights. A prior of another kind or size is fitted to its z, as in VaDE."""
        if not isinstance(other, AmortizedModel) or other.spec.likelihood != self.spec.likelihood:
            raise DSIError(f"cannot start from that fit: it is no {self.spec.likelihood} DSI-base or DSI-GM")
        for part in ("encoder", "slot_logits", "likelihood"):
            copy_weights(other.get_submodule(part), self.get_submodule(part))
        if domain_bounds(self.spec.prior):
            found = other.prior.components
            self.set_domains(found if found > 1 else start_topics(self, training).shape[1])
        if (
            type(other.spec.prior) is type(self.spec.prior)
            and other.prior.components == self.prior.components
        ):
            copy_weights(other.prior, self.prior)
        else:
            start_prior(self, training)

    def resize_for(self, tensors: Mapping[str, Tensor]) -> None:
        """Give the mixture as many components as these stored tensors have, if the start chose that."""
        if domain_bounds(self.spec.prior):
            self.set_domains(len(tensors["site.domain_mean.loc"]))

    def adapt(self, training: Batch) -> str | None:
        """Let the prior try its moves, on draws of z from the guide."""
        sample = sample_dialogues(training)
        return self.prior.spec.adapt(self.prior, self.latent_posterior(sample).sample(), sample.scale)

    def _frozen_if_simulating(self, batch: Batch) -> AbstractContextManager[None]:
        return self.frozen() if batch.value is None and self.training else nullcontext()


class IndependentTurns:
    """The filter of a model that sees each user turn alone, and no reply."""

    def __init__(self, model: CandidateModel) -> None:
        self.model = model

    def user(self, memory: None, turn: Batch) -> tuple[None, SlotScores]:
        """Score the turn."""
        return None, self.model.posterior(turn).scores()[0]

    def reply(self, memory: None, reply: Batch) -> tuple[None, None]:
        """Ignore the reply."""
        return None, None
