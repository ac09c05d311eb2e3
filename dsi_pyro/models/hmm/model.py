"""DSI-HMM: a sticky Markov chain on the domain, so that a turn's domain is known from its dialogue.

A turn is a user's message with the system's reply. `HMMModel.model` is the story. It sums the domains d, the
acts a and the slots k out exactly; enumerated.py tells the same story with each of those as a site.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyro
import torch
from pyro import poutine
from torch import Tensor

from dsi_pyro.core.batch import OBSERVED, Batch, Sizes
from dsi_pyro.core.errors import DSIError
from dsi_pyro.models.candidates import CandidateModel, CandidatePosterior
from dsi_pyro.models.hmm.chain import Chain, refuse_particles
from dsi_pyro.models.hmm.emissions import Categorical, Categoricals, Normal, WordMixture
from dsi_pyro.models.hmm.hidden import HiddenDomains, HiddenSlots
from dsi_pyro.models.hmm.live import LiveFilter
from dsi_pyro.models.hmm.parts import Emissions, Transitions
from dsi_pyro.models.hmm.posterior import ForwardPass
from dsi_pyro.models.hmm.settings import HMMSpec
from dsi_pyro.models.hmm.start import start_parts
from dsi_pyro.models.interface import SlotModel
from dsi_pyro.models.priors import Global
from dsi_pyro.models.simulation import Simulation, run_forward
from dsi_pyro.models.weights import copy_weights, stored_tensors

SPEAKERS = ("", "reply_")
"""The prefixes of the user's sites and of the system's."""


@dataclass(frozen=True, kw_only=True)
class DSIHMM(HMMSpec, stored_as="DSIHMM"):
    """DSI-HMM, which clusters candidates under a chain of domains. `HMMSpec` lists the settings."""

    display_name = "DSI-HMM"

    def build(self, sizes: Sizes) -> HMMModel:
        """Return a model of the least sizes allowed. `initialize` gives it those of the corpus."""
        return HMMModel(self, sizes)


class HMMModel(CandidateModel):
    """The model and guide of DSI-HMM.

    Attributes
    ----------
    transitions : Transitions
    emissions : Emissions
    """

    spec: HMMSpec

    def __init__(self, spec: HMMSpec, sizes: Sizes) -> None:
        super().__init__(spec, sizes)
        self.seed_values: Sequence[Sequence[int]] = ()
        self._resize(spec.domains.least, max(spec.slots.least, len(spec.seeds) + 1), spec.slots.least)
        self.eval()

    def model(self, batch: Batch) -> None:
        """Run the generative story. Observations that `batch` lacks are simulated.

        Each observed site has the density of its data given the sites before it, so their log probabilities
        add up to the dialogue's.
        """
        refuse_particles(self.spec.display_name)
        self.register()
        site, spec = self.globals(), self.spec  # calling a site samples it from the spec's prior
        initial = site["domain_weights"]()  # p₀ ~ Dirichlet
        transitions = site["transitions"]()  # T[d] ~ Sticky
        domain_words = site["domain_words"]()  # φ[d] ~ Dirichlet
        speakers = []
        for who in SPEAKERS:
            acts = site[f"{who}act_weights"]()  # ρ ~ Dirichlet
            act_words = site[f"{who}act_words"]()  # ψ[a] ~ Dirichlet
            weights = site[f"{who}slot_weights"]()  # π[d] ~ Dirichlet
            values = site[f"{who}slot_values"]()  # θ[k] ~ Dirichlet
            contexts = site[f"{who}slot_context"]()  # χ[j, k] ~ Dirichlet
            mean = site[f"{who}slot_mean"]()  # μ[k] ~ Normal
            variance = site[f"{who}slot_scale"]().square() + spec.min_scale**2  # σ ~ LogNormal
            speakers.append((who, acts, act_words, weights, values, contexts, mean, variance))
        if not batch.turns:
            return

        d = HiddenDomains(Chain(initial, transitions, batch))  # d[t] ~ Categorical(T[d[t-1]]), or p₀ at first
        with poutine.scale(scale=batch.scale), pyro.plate("dialogues", batch.dialogues, dim=-1):
            for said, speaker in zip(batch.sides(), speakers, strict=False):
                who, acts, act_words, weights, values, contexts, mean, variance = speaker
                # a ~ Categorical(ρ), and each word ~ Categorical(λ φ[d] + (1 - λ) ψ[a])
                words = WordMixture(acts, domain_words, act_words, spec.domain_share)
                d.sample(f"{who}word", words, said, obs=said.word)
                k = HiddenSlots(weights, d, said)  # each candidate's k ~ Categorical(π[d])
                k.sample(f"{who}value", Categorical(values), obs=said.value)
                k.sample(f"{who}context", Categoricals(contexts), obs=said.context)
                k.sample(f"{who}embedding", Normal(mean, variance), obs=said.embedding)

    def guide(self, batch: Batch) -> None:
        """Sample the globals. Nothing local is left to infer."""
        self.register()
        self.guide_globals()

    def initialize(self, training: Batch) -> None:
        """Infer the sizes, and start the domains from the dialogues' topics and the slots from k-means."""
        self.transitions, self.emissions = start_parts(self.spec, self.sizes, training, self.seed_values)

    def posterior(self, batch: Batch, draw: bool = False) -> CandidatePosterior:
        """Filter the domains under the training weights, and score the slots in the likeliest or a drawn one.

        The terms are ``weight``, ``value``, ``context`` and ``embedding``.
        """
        return self.forward_pass(batch, self.spec.field_weights()).posterior(draw)

    def training_weights(self) -> dict[str, float]:
        """Return the weights on both speakers' values, contexts and embeddings, and on some of their globals.

        A variational global's KL term has its field's weight. The weight then tempers only the choice of
        slots, and the global's posterior counts each observation in full.
        """
        weights = {who + name: x for who in SPEAKERS for name, x in self.spec.field_weights().items()}
        for speaker in self.emissions.user, self.emissions.system:
            for site, weight in speaker.field_weights().items():
                if site.mode == "variational":
                    weights |= {own.name: weight for own in site.modules() if isinstance(own, Global)}
        return weights

    @torch.no_grad()
    def forward_pass(self, batch: Batch, weights: Mapping[str, float]) -> ForwardPass:
        """Run the filter at the globals' values, with these powers on the candidates' fields."""
        return ForwardPass(self.transitions.chain(batch), self.emissions.distributions(), batch, weights)

    def log_likelihood(self, batch: Batch) -> Tensor:
        """Return each dialogue's exact log density, shape (N,)."""
        return torch.cat([self.forward_pass(chunk, {}).log_likelihood for chunk in batch.chunks()])

    def simulate(self, counts: Batch, *, from_prior: bool = False) -> Simulation:
        """Draw dialogues, with each turn's ``domain`` and the ``slot`` of each of the user's candidates."""
        drawn = run_forward(self, counts, from_prior=from_prior)
        batch, sites = drawn.batch, drawn.sites
        if batch.reply is not None:
            replies: dict[str, Any] = {name: sites.get(f"reply_{name}") for name in OBSERVED}
            batch = replace(batch, reply=replace(batch.reply, **replies))
        with self.globals_at(sites):
            return Simulation(batch, sites | self.forward_pass(batch, {}).sample_hidden())

    def filter(self) -> LiveFilter:
        """Return the forward recursion at the globals' present values, for one message at a time."""
        return LiveFilter(self.transitions, self.emissions, self.spec.field_weights())

    def transition_matrix(self) -> Tensor:
        """Return T, shape (D, D)."""
        return self.transitions.matrix.value

    def component_weights(self) -> Tensor:
        """Return p₀, shape (D,)."""
        return self.transitions.initial.value

    def component_sites(self) -> list[Global]:
        """Return the site of p₀."""
        return [self.transitions.initial]

    def plant_seeds(self, values: Sequence[Sequence[int]]) -> None:
        """Keep the seeds' indices, which the start adds to the Dirichlet priors of the first slots."""
        self.seed_values = values

    def initialize_from(self, other: SlotModel, training: Batch) -> None:
        """Copy the sizes and the weights of another DSI-HMM."""
        if not isinstance(other, HMMModel):
            raise DSIError("cannot start from that fit: it is no DSI-HMM")
        domains, bounds = len(other.component_weights()), self.spec.domains
        if bounds.clip(domains) != domains:
            raise DSIError(f"cannot start from that fit: its {domains} domains are outside {bounds}")
        self.resize_for(stored_tensors(other))
        copy_weights(other, self)

    def resize_for(self, tensors: Mapping[str, Tensor]) -> None:
        """Replace the parts with untrained ones of the sizes of these stored tensors."""
        user, system = (tensors[f"site.{who}slot_weights.loc"] for who in SPEAKERS)
        self._resize(len(user), user.shape[-1], system.shape[-1])

    def _resize(self, domains: int, slots: int, reply_slots: int) -> None:
        self.transitions = Transitions(self.spec, domains)
        self.emissions = Emissions(self.spec, self.sizes, domains, (slots, reply_slots), self.seed_values)
