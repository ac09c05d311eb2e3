"""DSI-HMM's forward recursion, one message at a time.

It gives what `Reading` gives. The tables' logarithms are taken once, and the arithmetic is NumPy's, whose
calls cost a fraction of torch's on the few rows of one message.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.hmm.emissions import FLOOR, CandidateEmission, WordEmission
from dsi_pyro.models.scoring import Follower, SlotScores

if TYPE_CHECKING:
    from dsi_pyro.models.hmm.model import HMMModel

Array = NDArray[np.floating]


class HMMFollower(Follower):
    """Its memory is log p(the next message's domain | all that was said), plus a constant: shape (D,)."""

    @torch.no_grad()
    def __init__(self, model: HMMModel) -> None:
        super().__init__(model)
        self._initial, self._transitions = _array(logs(model.initial.value)), _array(model.transitions.value)
        self._user, self._system = (
            _Tables(*own, model.training_weights()) for own in model.fixed_emissions()
        )

    def user(self, memory: Array | None, turn: Batch) -> tuple[Array, SlotScores]:
        """Condition on a user's turn."""
        return self._user.hear(self._initial if memory is None else memory, turn)

    def reply(self, memory: Array, reply: Batch) -> tuple[Array, SlotScores]:
        """Condition on the reply, and step the chain to the next turn."""
        belief, scores = self._system.hear(memory, reply)
        return np.log(np.exp(belief - belief.max()) @ self._transitions), scores


class _Tables:
    """One speaker's emissions as weighted logarithms, with a row for each thing that can be observed."""

    def __init__(self, words: WordEmission, slots: CandidateEmission, weights: Mapping[str, float]) -> None:
        self.acts = _array(logs(words.acts))  # (A,)
        self.words = _array(words.log_probs(torch.arange(words.act_words.shape[1])))  # (W, D, A)
        self.weights = _array(slots.weights)  # (D, K)
        self.log_weights = _array(logs(slots.weights))
        self.values = _array(weights["value"] * logs(slots.values).T)  # (V, K)
        self.context = _array(weights["context"] * logs(slots.context).mT)  # (5, W, K)
        self.positions = np.arange(len(self.context))
        # The variance is shared, so terms in the embedding alone are the same for every slot, and drop out.
        pull = weights["embedding"] * slots.mean / slots.variance
        self.pull, self.offset = _array(pull.T), _array(-0.5 * (slots.mean * pull).sum(-1))  # (E, K), (K,)

    def hear(self, belief: Array, message: Any) -> tuple[Array, SlotScores]:
        """Add a message's log evidence to a belief, shape (D,), and score its candidates."""
        by_act = self.words[message.word.numpy()].sum(0) + self.acts
        log_probs = message.embedding.numpy() @ self.pull + self.offset + self.values[message.value.numpy()]
        log_probs += self.context[self.positions, message.context.numpy()].sum(1)
        relative = np.exp(np.maximum(log_probs - log_probs.max(1, keepdims=True), FLOOR))
        of_candidates = np.log(np.maximum(relative @ self.weights.T, np.finfo(relative.dtype).tiny)).sum(0)
        belief = belief + np.logaddexp.reduce(by_act, axis=1) + of_candidates
        domain = belief.argmax(keepdims=True)
        return belief, SlotScores(domain, domain.repeat(len(log_probs)), log_probs + self.log_weights[domain])


def _array(tensor: Tensor) -> Array:
    return tensor.contiguous().numpy()
