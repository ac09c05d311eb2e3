"""DSI-HMM's two parts, its transitions and its emissions: their global parameters, each with its prior."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dsi_pyro.core.batch import CONTEXT_WORDS, Batch, Sizes
from dsi_pyro.models.hmm.chain import Chain
from dsi_pyro.models.hmm.emissions import Categorical, Categoricals, Normal, Speech, WordMixture
from dsi_pyro.models.hmm.settings import HMMSpec
from dsi_pyro.models.priors import Global
from dsi_pyro.models.priors.seeds import add_pseudo_counts


class Transitions(nn.Module):
    """How the domain moves: p₀, shape (D,), and T, shape (D, D)."""

    def __init__(self, spec: HMMSpec, domains: int) -> None:
        super().__init__()
        self.initial = spec.weights.site("domain_weights", (domains,))
        self.matrix = spec.transitions.site("transitions", domains)

    def chain(self, batch: Batch) -> Chain:
        """Return the chain over a batch's turns, at the globals' values."""
        return Chain(self.initial.value, self.matrix.value, batch)


class Speaker(nn.Module):
    """The acts and the slots of the user, or of the system."""

    def __init__(self, prefix: str, spec: HMMSpec, sizes: Sizes, domains: int, slots: int) -> None:
        super().__init__()
        self.spec = spec
        self.acts = spec.weights.site(f"{prefix}act_weights", (spec.acts,))
        self.act_words = spec.words.site(f"{prefix}act_words", (spec.acts, sizes.words))
        self.weights = spec.weights.site(f"{prefix}slot_weights", (domains, slots))
        self.values = spec.values.site(f"{prefix}slot_values", (slots, sizes.values))
        if spec.seeds and not prefix:  # room for the seeds' counts, which are planted or loaded
            self.values.add_pseudo_counts(torch.zeros(slots, sizes.values))
        self.context = spec.words.site(f"{prefix}slot_context", (CONTEXT_WORDS, slots, sizes.words))
        self.mean = spec.means.site(f"{prefix}slot_mean", (slots, sizes.embedding))
        self.scale = spec.scales.site(f"{prefix}slot_scale", (1, sizes.embedding))

    def field_weights(self) -> dict[Global, float]:
        """Return the training weight of the field that each of the slots' globals emits."""
        spec = self.spec
        weights = {self.values: spec.value_weight, self.context: spec.context_weight}
        return weights | dict.fromkeys((self.mean, self.scale), spec.embedding_weight)

    def distributions(self, domain_words: Tensor) -> Speech:
        """Return what this speaker says given the domain, at the globals' values."""
        return Speech(
            WordMixture(self.acts.value, domain_words, self.act_words.value, self.spec.domain_share),
            self.weights.value,
            Categorical(self.values.value),
            Categoricals(self.context.value),
            Normal(self.mean.value, self.scale.value.square() + self.spec.min_scale**2),
        )


class Emissions(nn.Module):
    """What is said in each domain: the words φ, which the speakers share, and each speaker's own globals.

    Parameters
    ----------
    spec : HMMSpec
    sizes : Sizes
    domains : int
    slots : tuple of int
        The user's K and the system's.
    seed_values : sequence of sequence of int
        The vocabulary's indices for each of ``spec.seeds``, or none if the priors are yet to be loaded.
    """

    def __init__(
        self,
        spec: HMMSpec,
        sizes: Sizes,
        domains: int,
        slots: tuple[int, int],
        seed_values: Sequence[Sequence[int]],
    ) -> None:
        super().__init__()
        self.domain_words = spec.words.site("domain_words", (domains, sizes.words))
        self.user = Speaker("", spec, sizes, domains, slots[0])
        self.system = Speaker("reply_", spec, sizes.of_replies(), domains, slots[1])
        if seed_values:
            add_pseudo_counts(self.user.values, spec.seeds, seed_values)

    def distributions(self) -> list[Speech]:
        """Return the user's distributions and the system's, at the globals' values."""
        domain_words = self.domain_words.value
        return [speaker.distributions(domain_words) for speaker in (self.user, self.system)]
