"""What DSI-base and DSI-GM share: their settings, the amortised guide over z, and the read-outs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor, nn

from dsi_pyro.core.batch import Batch, Sizes
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.core.settings import Flag, Natural, Positive, Share
from dsi_pyro.models.amortized.likelihoods import Likelihood, Marginal, Pooled
from dsi_pyro.models.amortized.networks import TurnEncoder
from dsi_pyro.models.amortized.start import initialize_amortized, sample_dialogues, start_prior
from dsi_pyro.models.interface import ModelSpec, Simulation, SlotEvidence, SlotModel, copy_weights
from dsi_pyro.models.priors import Dirichlet, Gaussian, LogNormal, Normal, Prior
from dsi_pyro.models.priors.seeds import Seeds, add_pseudo_counts
from dsi_pyro.models.schedule import Training
from dsi_pyro.models.scoring import Follower, IndependentTurns

PAPER_SETTINGS: dict[str, Any] = {
    "likelihood": "pooled",
    "slots": 300,
    "latent": 100,
    "hidden": 100,
    "embedding_weight": 1.0,
}
MARGINAL_TRAINING = Training(learning_rate=0.003)
POOLED_TRAINING = Training(steps=4000, batch_size=28, learning_rate=0.002, momentum=0.99, check_every=400)


@dataclass(frozen=True, kw_only=True)
class AmortizedSpec(ModelSpec):
    """The settings of DSI-base and DSI-GM.

    Attributes
    ----------
    prior : Prior
        Over z.
    slots : int
        K. A small corpus leaves some unused.
    latent : int
        Z, the size of z.
    likelihood : {"marginal", "pooled"}
        Whether each candidate draws its own slot, or the turn's slots are blended as in the paper.
    values : Dirichlet
        The prior on each slot's value probabilities, at the site ``slot_values``, shape (K, V).
    means : Normal
        The prior on each slot's mean embedding, at the site ``slot_mean``, shape (K, E).
    scales : LogNormal
        The prior on the embeddings' spread, at the site ``slot_scale``, shape (K, E), or (1, E) if shared.
    shared_scale : bool
        Whether all slots have the same spread.
    min_scale : float
        A floor under that spread.
    seeds : tuple of Seed
        Slots that are named beforehand. They, the three priors above and `shared_scale` need the marginal
        likelihood.
    embedding_weight : float
        The power on the embedding's Gaussian in training. Unless it is 1, the fit is a generalised posterior.
    hidden : int
        The width of the guide's layers.
    dropout : float
        In the guide, during training.
    """

    prior: Prior = field(default=Gaussian())
    slots: Natural = 300
    latent: Natural = 16
    likelihood: Literal["marginal", "pooled"] = "marginal"
    values: Dirichlet = field(default=Dirichlet(0.01))
    means: Normal = field(default=Normal(0.0, 1.0))
    scales: LogNormal = field(default=LogNormal(-2.0, 1.0))
    shared_scale: Flag = True
    min_scale: Positive = 0.02
    seeds: Seeds = ()
    embedding_weight: Positive = 0.3
    hidden: Natural = 100
    dropout: Share = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        if len(self.seeds) >= self.slots:
            raise DSIError(f"{name}: {len(self.seeds)} seeds need more than {self.slots} slots")
        for setting in ("values", "means", "scales", "shared_scale", "seeds"):
            if self.likelihood == "pooled" and getattr(self, setting) != getattr(type(self), setting):
                raise DSIError(
                    f'{name}: {setting} has no effect on pooled decoders; use likelihood="marginal"'
                )


class AmortizedModel(SlotModel):
    """A model with a state z for each turn. It is built in evaluation mode: `train()` turns dropout on.

    Attributes
    ----------
    prior : PriorModule
    slot_logits : torch.nn.Linear
        π = softmax(slot_logits(z)).
    likelihood : Likelihood
    encoder : TurnEncoder
    """

    spec: AmortizedSpec
    warm_up_sites = ("z",)

    def __init__(self, spec: AmortizedSpec, sizes: Sizes) -> None:
        super().__init__()
        self.spec, self.sizes = spec, sizes
        self.term_weights = dict.fromkeys(("mean", "variance"), spec.embedding_weight)
        self.seed_values: Sequence[Sequence[int]] = ()
        self.prior = spec.prior.build(spec.latent)
        self.slot_logits = nn.Linear(spec.latent, spec.slots)
        pooled = spec.likelihood == "pooled"
        self.likelihood: Likelihood = (Pooled if pooled else Marginal)(spec, sizes)
        self.encoder = TurnEncoder(sizes, spec.hidden, spec.latent, spec.dropout, batch_norm=pooled)
        self.eval()

    def guide(self, batch: Batch) -> None:
        """Sample the globals, then z ~ q(z | turn)."""
        self.register()
        self.guide_globals()
        if batch.turns:
            with poutine.scale(scale=batch.scale), pyro.plate("turns", batch.turns, dim=-1):
                pyro.sample("z", self.encoder(batch))

    def log_slot_weights(self, z: Tensor) -> Tensor:
        """Return log π, shape (..., K), for z of shape (..., Z)."""
        return self.slot_logits(z).log_softmax(-1)

    def observe_candidates(self, batch: Batch, z: Tensor, decoders: Any) -> None:
        """Sample every candidate's value and embedding, given the turns' z."""
        if batch.candidates:  # Pyro has no empty plate
            with pyro.plate("candidates", batch.candidates, dim=-1), self._frozen_if_simulating(batch):
                self.likelihood.observe(batch, self.log_slot_weights(z), decoders)

    def latent_posterior(self, batch: Batch) -> Any:
        """Return q(z | turn), with batch shape (T,) and event shape (Z,)."""
        with self.frozen():
            return self.encoder(batch)

    def slot_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the terms ``weight``, ``value``, ``mean`` and ``variance`` at the guide's mean z."""
        return self._evidence(batch, self.latent_posterior(batch).mean)

    def sample_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the terms at one draw of z from the guide."""
        return self._evidence(batch, self.latent_posterior(batch).sample())

    def follower(self) -> Follower:
        """Return a follower with no memory, for the guide sees one turn at a time."""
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
        totals = []
        for chunk in batch.chunks(64):
            turns = self.log_importance_weights(chunk, samples).logsumexp(0) - math.log(samples)
            totals.append(turns.new_zeros(chunk.dialogues).index_add(0, chunk.turn_dialogue, turns))
        return torch.cat(totals)

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw dialogues, with each turn's ``domain`` and, if marginal, each candidate's ``slot``.

        The model sums those two out. Drawing them from their exact conditionals completes a joint sample.
        """
        drawn = super().simulate(counts, from_prior=from_prior)
        if counts.candidates:
            with self.frozen(), self.globals_at(drawn.sites):
                z = drawn.sites["z"]
                drawn.sites["domain"] = dist.Categorical(self.prior.responsibilities(z)).sample()
                if isinstance(self.likelihood, Marginal):
                    untempered = SlotEvidence(self._evidence(drawn.batch, z).terms)
                    drawn.sites["slot"] = dist.Categorical(logits=untempered.logits()).sample()
        return drawn

    def default_training(self) -> Training:
        """Return the settings for this likelihood. The pooled one has the paper's optimiser."""
        return POOLED_TRAINING if isinstance(self.likelihood, Pooled) else MARGINAL_TRAINING

    def training_weights(self) -> dict[str, float]:
        """Return the weight on the embedding."""
        return {"embedding": self.spec.embedding_weight}

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Add each seed's pseudo-counts to the Dirichlet prior of its slot."""
        self.seed_values = values
        table: Any = self.globals()["slot_values"]
        table.concentration[:] = torch.tensor(self.spec.values.concentration)
        add_pseudo_counts(table, self.spec.seeds, values)

    def initialize(self, training: Batch) -> None:
        """Start the slots from k-means, and a mixture's components from the dialogues' topics."""
        if len(self.seed_values) != len(self.spec.seeds):
            raise DSIError("this model has seeds: call plant_seeds with their indices before initialize")
        if not training.candidates:
            raise DSIError("the training dialogues hold no candidate values, so there is nothing to fit")
        initialize_amortized(self, training)

    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Copy another model's weights. A prior of another kind or size is fitted to its z, as in VaDE."""
        if not isinstance(other, AmortizedModel) or other.spec.likelihood != self.spec.likelihood:
            raise DSIError(f"cannot start from that fit: it is no {self.spec.likelihood} DSI-base or DSI-GM")
        for part in ("encoder", "slot_logits", "likelihood"):
            copy_weights(other.get_submodule(part), self.get_submodule(part))
        if (
            type(other.spec.prior) is type(self.spec.prior)
            and other.prior.components == self.prior.components
        ):
            copy_weights(other.prior, self.prior)
        else:
            start_prior(self, training)

    def adapt(self, training: Batch) -> str | None:
        """Let the prior try its moves, on draws of z from the guide."""
        sample = sample_dialogues(training)
        return self.spec.prior.adapt(self.prior, self.latent_posterior(sample).sample(), sample.scale)

    def _evidence(self, batch: Batch, z: Tensor, domain: Tensor | None = None) -> SlotEvidence:
        with self.frozen():
            terms = {"weight": self.log_slot_weights(z)[batch.candidate_turn], **self.likelihood.terms(batch)}
        return SlotEvidence(
            terms, None if domain is None else domain[batch.candidate_turn], self.term_weights
        )

    def _frozen_if_simulating(self, batch: Batch) -> AbstractContextManager[None]:
        return self.frozen() if batch.value is None and self.training else nullcontext()
