"""Sample sites whose discrete parents, the domains and the slots, are summed out.

The sites of a dialogue share those parents, so they aren't independent once the parents are gone. Each is
therefore given its density conditional on the sites before it, by the chain rule.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.hmm.chain import Chain
from dsi_pyro.models.hmm.emissions import Categorical, Categoricals, Normal, WordMixture, sum_out_slots


class HiddenDomains:
    """Every turn's domain d, with what the sites so far have told about it."""

    def __init__(self, chain: Chain) -> None:
        self.belief = Belief(chain, chain.initial.new_zeros(len(chain.dialogue), len(chain.initial)))

    def sample(self, name: str, words: WordMixture, said: Batch, obs: Tensor | None) -> None:
        """Do as ``pyro.sample`` for one speaker's words."""
        if said.word_turn is not None and len(said.word_turn):
            site = Conditional(self.belief, partial(words.evidence, said), partial(words.sample, said))
            self.belief = site.after(pyro.sample(name, site, obs=obs))


class HiddenSlots:
    """The slot k of each of one speaker's candidates, with what the sites so far have told about it.

    Parameters
    ----------
    weights : Tensor, shape (D, K)
        p(k | d).
    domains : HiddenDomains
    said : Batch
    """

    def __init__(self, weights: Tensor, domains: HiddenDomains, said: Batch) -> None:
        self.weights, self.domains, self.said = weights, domains, said
        self.log_probs = weights.new_zeros(said.candidates, weights.shape[1])  # log p(the fields so far | k)
        self.log_evidence = weights.new_zeros(said.turns, len(weights))  # log p(a turn's fields so far | d)

    def sample(self, name: str, field: Categorical | Categoricals | Normal, obs: Tensor | None) -> None:
        """Do as ``pyro.sample`` for one field of every candidate."""
        if not self.said.candidates:
            return
        log_probs, log_evidence = self.log_probs, self.log_evidence

        def evidence(x: Tensor, weight: float) -> Tensor:
            self.log_probs = log_probs + weight * field.log_probs(x)
            self.log_evidence = sum_out_slots(self.weights, self.log_probs, self.said)
            return self.log_evidence - log_evidence

        def draw(domain: Tensor) -> Tensor:
            logits = logs(self.weights)[domain[self.said.candidate_turn]] + log_probs
            return field.sample(dist.Categorical(logits=logits).sample())

        site = Conditional(self.domains.belief, evidence, draw)
        self.domains.belief = site.after(pyro.sample(name, site, obs=obs))


@dataclass(frozen=True)
class Belief:
    """A chain, with log p(all that has been observed of a turn | its domain), of shape (T, D)."""

    chain: Chain
    log_evidence: Tensor

    @cached_property
    def log_total(self) -> Tensor:
        """Each dialogue's log p(all that has been observed), shape (N,)."""
        return self.chain.filter(self.log_evidence)[2]


class Conditional(dist.TorchDistribution):
    """p(x | what was observed before it) in each dialogue, with every discrete variable summed out.

    The batch shape is (N,). A value is ragged: it has a row for each of the batch's words or candidates.

    Parameters
    ----------
    before : Belief
    evidence : callable
        Takes x and a training weight. Returns what x adds to the log evidence, shape (T, D).
    draw : callable
        Takes each turn's domain, shape (T,), and draws x.

    Attributes
    ----------
    weight : float
        A power on x's emission, inside the sums. The density is normalised only when it is 1.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        before: Belief,
        evidence: Callable[[Tensor, float], Tensor],
        draw: Callable[[Tensor], Tensor],
    ) -> None:
        self.before, self.evidence, self.draw, self.weight = before, evidence, draw, 1.0
        self._last: tuple[Tensor, Belief] | None = None
        super().__init__(torch.Size([before.chain.dialogues]), validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Conditional:
        """Stay as it is, for it already covers the plate of dialogues."""
        return self

    def tempered(self, weight: float) -> Conditional:
        """Take a training weight. It is set in place, since later sites are conditioned on this one."""
        self.weight *= weight
        return self

    def after(self, x: Tensor) -> Belief:
        """Return the belief once x is observed too."""
        if self._last is None or self._last[0] is not x:
            log_evidence = self.before.log_evidence + self.evidence(x, self.weight)
            self._last = x, Belief(self.before.chain, log_evidence)
        return self._last[1]

    def log_prob(self, value: Tensor) -> Tensor:
        """Return log p(x | what came before), shape (N,), by the chain rule."""
        return self.after(value).log_total - self.before.log_total

    @torch.no_grad()
    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draw the domains given what came before, then x given them."""
        if sample_shape:
            return torch.stack([self.sample(sample_shape[1:]) for _ in range(sample_shape[0])])
        return self.draw(self.before.chain.sample(self.before.log_evidence))
