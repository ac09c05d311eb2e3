"""A Markov chain over the turns of ragged dialogues, and observations with the chain summed out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch


class Chain:
    """d[0] ~ Categorical(initial), d[t] ~ Categorical(transitions[d[t-1]]), in each dialogue.

    The recursions step through positions, taking the dialogues that are still going. Nothing is padded.

    Parameters
    ----------
    initial : Tensor, shape (D,)
    transitions : Tensor, shape (D, D)
    batch : Batch
    """

    def __init__(self, initial: Tensor, transitions: Tensor, batch: Batch) -> None:
        self.initial, self.transitions = initial, transitions
        self.dialogues, self.dialogue = batch.dialogues, batch.turn_dialogue
        position = batch.positions()
        longest_first = torch.bincount(self.dialogue)[self.dialogue].argsort(descending=True, stable=True)
        self._order = longest_first[position[longest_first].argsort(stable=True)]
        self._going = torch.bincount(position).tolist()

    def filter(self, log_evidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run the forward recursion on log p(x[t] | d[t]), of shape (T, D).

        Returns
        -------
        predicted : Tensor, shape (T, D)
            p(d[t] | earlier turns).
        filtered : Tensor, shape (T, D)
            p(d[t] | this and earlier turns).
        log_total : Tensor, shape (N,)
            Each dialogue's log p(x).
        """
        peak = log_evidence.detach().amax(-1, keepdim=True)
        evidence = (log_evidence - peak).exp()
        prediction = self.initial.expand(self.dialogues, -1)
        predictions = [prediction[:0]]
        for step in evidence[self._order].split(self._going or 1):
            predictions.append(prediction[: len(step)])
            joint = predictions[-1] * step
            prediction = (joint / joint.sum(-1, keepdim=True)) @ self.transitions
        predicted = torch.cat(predictions)[self._order.argsort()]
        joint = predicted * evidence
        total = joint.sum(-1, keepdim=True)
        log_total = peak.new_zeros(self.dialogues).index_add(0, self.dialogue, (total.log() + peak)[:, 0])
        return predicted, joint / total, log_total

    def smooth(self, log_evidence: Tensor) -> Tensor:
        """Return p(d[t] | the whole dialogue), shape (T, D): the gradient of log p(x) in the evidence."""
        with torch.enable_grad():
            log_evidence = log_evidence.detach().requires_grad_()
            return torch.autograd.grad(self.filter(log_evidence)[2].sum(), log_evidence)[0].clamp(min=0)

    @torch.no_grad()
    def sample(self, log_evidence: Tensor) -> Tensor:
        """Draw every turn's domain from the posterior, last turns first. Returns shape (T,)."""
        following = self._order[:0]
        draws = [following]
        for step in reversed(self.filter(log_evidence)[1][self._order].split(self._going or 1)):
            step[: len(following)] *= self.transitions[:, following].T
            following = torch.multinomial(step, 1)[:, 0]
            draws.append(following)
        return torch.cat(draws[::-1])[self._order.argsort()]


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
            self._last = (
                x,
                Belief(self.before.chain, self.before.log_evidence + self.evidence(x, self.weight)),
            )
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
