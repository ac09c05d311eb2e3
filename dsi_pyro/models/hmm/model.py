"""DSI-HMM: a sticky Markov chain on the domain, so that a turn's domain is known from its dialogue.

::

    p₀ ~ Dirichlet,  for each domain d:  T[d] ~ Sticky,  φ[d] ~ Dirichlet
    for each speaker:      ρ ~ Dirichlet,  for each act a:  ψ[a] ~ Dirichlet,  for each d:  π[d] ~ Dirichlet
      for each slot k:     θ[k] ~ Dirichlet,  χ[j, k] ~ Dirichlet,  μ[k] ~ Normal;   σ ~ LogNormal
    for each dialogue, and each turn t (the user's message and the system's reply):
      d[t] ~ Categorical(T[d[t-1]]), or Categorical(p₀) at first
      for each speaker:    a ~ Categorical(ρ)
        for each word:       word ~ Categorical(λ φ[d[t]] + (1 - λ) ψ[a])
        for each candidate:  k ~ Categorical(π[d[t]])
                             value ~ Categorical(θ[k]),  context[j] ~ Categorical(χ[j, k])
                             embedding ~ Normal(μ[k], diag σ²)

d, a and k are summed out exactly. Each observed site is conditioned on the sites before it, so their log
probabilities add up to the dialogue's. The system's sites have the prefix ``reply_``.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor, nn

from dsi_pyro.core.batch import CONTEXT_WORDS, Batch, Sizes
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Natural, Positive, Share
from dsi_pyro.models.hmm.chain import Belief, Chain, Conditional
from dsi_pyro.models.hmm.emissions import CANDIDATE_FIELDS, CandidateEmission, Candidates, WordEmission
from dsi_pyro.models.hmm.follower import HMMFollower
from dsi_pyro.models.hmm.reading import Reading
from dsi_pyro.models.hmm.start import start_hmm
from dsi_pyro.models.hmm.topics import sides
from dsi_pyro.models.interface import ModelSpec, Simulation, SlotEvidence, SlotModel, copy_weights
from dsi_pyro.models.priors import Count, Dirichlet, Global, LogNormal, Normal, Sticky
from dsi_pyro.models.priors.seeds import Seeds, add_pseudo_counts
from dsi_pyro.models.schedule import Training
from dsi_pyro.models.scoring import SlotScores


@dataclass(frozen=True, kw_only=True)
class DSIHMM(ModelSpec, stored_as="DSIHMM"):
    """DSI-HMM, the default model.

    Attributes
    ----------
    domains : Count
        Bounds on D, which is inferred when the model is initialised.
    slots : Count
        Bounds on each speaker's K, which grows as the root of the number of candidates. The domains share
        these slots. An induced slot is one or more pairs (d, k).
    acts : int
        A. The acts take up words such as greetings, which would otherwise become domains.
    domain_share : float
        λ.
    transitions : Sticky
    weights : Dirichlet
        The prior on p₀, ρ and π.
    values, words : Dirichlet
        The priors on θ, and on φ, ψ and χ.
    means : Normal
    scales : LogNormal
    min_scale : float
        A floor under σ.
    seeds : tuple of Seed
        Slots that are named beforehand.
    value_weight, context_weight, embedding_weight : float
        The powers, in training, on a candidate's value and context and on its embedding, which say much the
        same thing. Unless all are 1, the fit is a generalised posterior.
    """

    domains: Count = field(default=Count(1, 30))
    slots: Count = field(default=Count(10, 200))
    acts: Natural = 16
    domain_share: Share = 0.35
    transitions: Sticky = field(default=Sticky())
    weights: Dirichlet = field(default=Dirichlet(0.1))
    values: Dirichlet = field(default=Dirichlet(0.02))
    words: Dirichlet = field(default=Dirichlet(0.02))
    means: Normal = field(default=Normal(0.0, 1.0))
    scales: LogNormal = field(default=LogNormal(-2.0, 1.0))
    min_scale: Positive = 0.02
    seeds: Seeds = ()
    value_weight: Positive = 0.5
    context_weight: Positive = 0.5
    embedding_weight: Positive = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.seeds) >= self.slots.most:
            raise DSIError(f"DSIHMM: {len(self.seeds)} seeds need more than {self.slots.most} slots")

    def build(self, sizes: Sizes) -> HMMModel:
        """Return a model of the least sizes allowed. `initialize` gives it those of the corpus."""
        return HMMModel(self, sizes)


class Speaker(nn.Module):
    """The globals that belong to the user, or to the system."""

    def __init__(self, prefix: str, spec: DSIHMM, sizes: Sizes, domains: int, slots: int) -> None:
        super().__init__()
        self.prefix, self.spec = prefix, spec
        seeded = torch.zeros(slots, sizes.values) if spec.seeds and not prefix else None
        self.acts = spec.weights.site(f"{prefix}act_weights", (spec.acts,))
        self.act_words = spec.words.site(f"{prefix}act_words", (spec.acts, sizes.words))
        self.weights = spec.weights.site(f"{prefix}slot_weights", (domains, slots))
        self.table = spec.values.site(f"{prefix}slot_values", (slots, sizes.values), seeded)
        self.context = spec.words.site(f"{prefix}slot_context", (CONTEXT_WORDS, slots, sizes.words))
        self.mean = spec.means.site(f"{prefix}slot_mean", (slots, sizes.embedding))
        self.scale = spec.scales.site(f"{prefix}slot_scale", (1, sizes.embedding))

    def emissions(self, domain_words: Tensor, get: Any) -> tuple[WordEmission, CandidateEmission]:
        """Return the distributions, where ``get(site)`` samples a global or reads its value."""
        words = WordEmission(get(self.acts), domain_words, get(self.act_words), self.spec.domain_share)
        weights, values, context, mean = map(get, (self.weights, self.table, self.context, self.mean))
        variance = get(self.scale).square() + self.spec.min_scale**2
        return words, CandidateEmission(weights, values, context, mean, variance)


class HMMModel(SlotModel):
    """The model and guide of DSI-HMM."""

    spec: DSIHMM

    def __init__(self, spec: DSIHMM, sizes: Sizes) -> None:
        super().__init__()
        self.spec, self.sizes = spec, sizes
        self.seed_values: Sequence[Sequence[int]] = ()
        self.resize(spec.domains.least, max(spec.slots.least, len(spec.seeds) + 1), spec.slots.least)

    def model(self, batch: Batch) -> None:
        """Run the generative story. Observations that `batch` lacks are simulated."""
        self.register()
        chain = Chain(self.initial(), self.transitions(), batch)
        domain_words = self.domain_words()
        emissions = [speaker.emissions(domain_words, get=Global.__call__) for speaker in self.speakers]
        if not batch.turns:
            return
        belief = Belief(chain, domain_words.new_zeros(batch.turns, len(domain_words)))
        with poutine.scale(scale=batch.scale), pyro.plate("dialogues", batch.dialogues, dim=-1):
            for speaker, (words, slots), side in zip(self.speakers, emissions, sides(batch), strict=False):
                if side.word_turn is not None and len(side.word_turn):
                    site = Conditional(belief, partial(words.evidence, side), partial(words.draw, side))
                    belief = site.after(pyro.sample(f"{speaker.prefix}word", site, obs=side.word))
                candidates = Candidates(slots, side)
                for name in CANDIDATE_FIELDS if side.candidates else ():
                    site = Conditional(belief, *candidates.next_field(name))
                    belief = site.after(pyro.sample(speaker.prefix + name, site, obs=getattr(side, name)))

    def guide(self, batch: Batch) -> None:
        """Sample the globals. Nothing local is left to infer."""
        self.register()
        self.guide_globals()

    def domain_posterior(self, batch: Batch) -> Tensor:
        """Return p(d[t] | the user's turn t and all before it), shape (T, D), under the training weights."""
        return self._read(batch, self.training_weights()).heard_user

    def slot_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the terms ``weight``, ``value``, ``context`` and ``embedding`` in the likeliest domain."""
        reading = self._read(batch, self.training_weights())
        return reading.evidence(0, reading.heard_user.argmax(-1))

    def reply_evidence(self, batch: Batch) -> SlotEvidence | None:
        """Return the terms for the entities of the system's replies, using no later turn."""
        if batch.reply is None:
            return None
        reading = self._read(batch, self.training_weights())
        return reading.evidence(1, reading.heard_both.argmax(-1))

    def sample_evidence(self, batch: Batch) -> SlotEvidence:
        """Return the terms with each turn's domain drawn from `domain_posterior`."""
        reading = self._read(batch, self.training_weights())
        return reading.evidence(0, torch.multinomial(reading.heard_user, 1)[:, 0])

    def scores(self, batch: Batch, draw: bool = False) -> tuple[SlotScores, SlotScores | None]:
        """Return both speakers' scores from one forward pass."""
        return self._read(batch, self.training_weights()).scores(draw)

    def follower(self) -> HMMFollower:
        """Return the forward recursion at the globals' present values."""
        return HMMFollower(self)

    def log_likelihood(self, batch: Batch) -> Tensor:
        """Return each dialogue's exact log density, shape (N,)."""
        return torch.cat([self._read(chunk, {}).belief.log_total for chunk in batch.chunks()])

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw dialogues, with each turn's ``domain`` and the ``slot`` of each of the user's candidates."""
        drawn = super().simulate(counts, from_prior=from_prior)
        batch, sites = drawn.batch, drawn.sites
        if batch.reply is not None:
            replies: dict[str, Any] = {
                name: sites.get(f"reply_{name}") for name in ("word", *CANDIDATE_FIELDS)
            }
            batch = replace(batch, reply=replace(batch.reply, **replies))
        with self.globals_at(sites):
            reading = self._read(batch, {})
        sites["domain"] = reading.belief.chain.sample(reading.belief.log_evidence)
        if batch.candidates:
            logits = reading.evidence(0, sites["domain"]).logits()
            sites["slot"] = torch.multinomial(logits.softmax(-1), 1)[:, 0]
        return Simulation(batch, sites)

    def resize(self, domains: int, slots: int, reply_slots: int) -> None:
        """Replace the globals with untrained ones of these sizes."""
        spec, sizes = self.spec, self.sizes
        self.initial = spec.weights.site("domain_weights", (domains,))
        self.transitions = spec.transitions.site("transitions", domains)
        self.domain_words = spec.words.site("domain_words", (domains, sizes.words))
        self.user = Speaker("", spec, sizes, domains, slots)
        self.system = Speaker(
            "reply_", spec, replace(sizes, embedding=sizes.embedding // 2), domains, reply_slots
        )
        self.speakers = self.user, self.system
        if self.seed_values:
            add_pseudo_counts(self.user.table, spec.seeds, self.seed_values)
        self.eval()

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Keep the seeds' indices, which `resize` adds to the Dirichlet priors of the first slots."""
        self.seed_values = values

    def initialize(self, training: Batch) -> None:
        """Infer the sizes, and start the domains from the dialogues' topics and the slots from k-means."""
        if len(self.seed_values) != len(self.spec.seeds):
            raise DSIError("this model has seeds: call plant_seeds with their indices before initialize")
        if not training.candidates:
            raise DSIError("the training dialogues hold no candidate values, so there is nothing to fit")
        start_hmm(self, training)

    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Copy the sizes and the weights of another DSI-HMM."""
        if not isinstance(other, HMMModel):
            raise DSIError("cannot start from that fit: it is no DSI-HMM")
        domains = len(other.initial.loc)
        if self.spec.domains.clip(domains) != domains:
            raise DSIError(
                f"cannot start from that fit: its {domains} domains are outside {self.spec.domains}"
            )
        self.resize(*_learned_sizes(other.state_dict()))
        copy_weights(other, self)

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Load weights, taking on the sizes that they were fitted with."""
        ours = self.state_dict()
        if state_dict.keys() == ours.keys() and _learned_sizes(state_dict) != _learned_sizes(ours):
            self.resize(*_learned_sizes(state_dict))
        return super().load_state_dict(state_dict, *args, **kwargs)

    def default_training(self) -> Training:
        """Return a short schedule, for the start is already near a mode."""
        return Training(steps=160, batch_size=64, learning_rate=0.05, check_every=20, patience=2)

    def step_scale(self, parameter: str) -> float:
        """Give the slots' tables the full step.

        The Gaussians' means move on a far smaller scale than logits. The chain has been fitted to the words
        already, and under large steps its domains drift towards dialogue acts.
        """
        if ".mean." in parameter or ".scale." in parameter:
            return 0.02
        return 1.0 if ".table." in parameter or ".context." in parameter else 0.05

    def training_weights(self) -> dict[str, float]:
        """Return the weights on the candidates' fields."""
        return {
            speaker.prefix + name: getattr(self.spec, f"{name}_weight")
            for speaker in self.speakers
            for name in CANDIDATE_FIELDS
        }

    def fixed_emissions(self) -> list[tuple[WordEmission, CandidateEmission]]:
        """Return the user's distributions and the system's, at the globals' present values."""
        domain_words = self.domain_words.value
        return [speaker.emissions(domain_words, get=lambda site: site.value) for speaker in self.speakers]

    @torch.no_grad()
    def _read(self, batch: Batch, weights: Mapping[str, float]) -> Reading:
        emissions = self.fixed_emissions()
        chain = Chain(self.initial.value, self.transitions.value, batch)
        return Reading(chain, emissions, batch, {name: weights.get(name, 1.0) for name in CANDIDATE_FIELDS})


def _learned_sizes(state: Mapping[str, Tensor]) -> tuple[int, int, int]:
    domains, slots = state["user.weights.loc"].shape
    return domains, slots, state["system.weights.loc"].shape[1]
