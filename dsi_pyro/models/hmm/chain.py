"""A Markov chain over the turns of ragged dialogues: filtering, smoothing and sampling."""

from copy import copy
from typing import Any

import torch
from pyro.poutine.runtime import get_plates
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.errors import DSIError


def filter_step(predicted: Any, likelihood: Any, transitions: Any) -> tuple[Any, Any]:
    """Take one step of the forward recursion, on torch's tensors or on NumPy's arrays.

    Training, batch prediction and the live tracker all filter by this.

    Parameters
    ----------
    predicted : shape (..., D)
        p(d[t] | earlier turns).
    likelihood : shape (..., D)
        p(x[t] | d[t]), up to a factor.
    transitions : shape (D, D)

    Returns
    -------
    filtered, predicted : shape (..., D)
        p(d[t] | this and earlier turns), and p(d[t+1] | the same).
    """
    joint = predicted * likelihood
    filtered = joint / joint.sum(-1, keepdims=True)
    return filtered, filtered @ transitions


def refuse_particles(model: str) -> None:
    """Refuse to run inside a vectorised plate, which is how Pyro takes many particles at once."""
    if any(plate.vectorized for plate in get_plates()):
        raise DSIError(
            f"{model} takes one particle at a time, since its recursion already runs over a ragged batch of "
            "dialogues: pass vectorize_particles=False, or parallel=False"
        )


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
            _, prediction = filter_step(predictions[-1], step, self.transitions)
        predicted = torch.cat(predictions)[self._order.argsort()]
        joint = predicted * evidence  # all turns at once, for the normalisers
        total = joint.sum(-1, keepdim=True)
        log_total = peak.new_zeros(self.dialogues).index_add(0, self.dialogue, (total.log() + peak)[:, 0])
        return predicted, joint / total, log_total

    def smooth(self, log_evidence: Tensor) -> Tensor:
        """Return p(d[t] | the whole dialogue), shape (T, D): the gradient of log p(x) in the evidence."""
        with torch.enable_grad():
            log_evidence = log_evidence.detach().requires_grad_()
            return torch.autograd.grad(self.filter(log_evidence)[2].sum(), log_evidence)[0].clamp(min=0)

    def counts(self, log_evidence: Tensor) -> tuple[Tensor, Tensor]:
        """Return the expected counts of first domains, shape (D,), and of transitions, shape (D, D).

        The expected count of an outcome with probability p is p ∂log L/∂p.
        """
        chain = copy(self)
        with torch.enable_grad():
            tables = [table.detach().requires_grad_() for table in (self.initial, self.transitions)]
            chain.initial, chain.transitions = tables
            first, moves = torch.autograd.grad(
                chain.filter(log_evidence)[2].sum(), tables, materialize_grads=True
            )
        return (self.initial * first).clamp(min=0), (self.transitions * moves).clamp(min=0)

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
