"""DSI-HMM's filter for one message at a time.

The emissions are tabulated once and looked up in NumPy, whose calls cost a fraction of torch's on the few
rows of one message.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.candidates import SlotScores
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.hmm.chain import filter_step
from dsi_pyro.models.hmm.emissions import FLOOR, Speech
from dsi_pyro.models.hmm.parts import Emissions, Transitions

Array = NDArray[np.floating]


class LiveFilter:
    """Gives what `ForwardPass` gives, in constant time for each message.

    Between turns its memory is p(d[t] | earlier turns), shape (D,). While a turn awaits its reply, it also
    holds the log evidence of the user's message.
    """

    @torch.no_grad()
    def __init__(self, transitions: Transitions, emissions: Emissions, weights: Mapping[str, float]) -> None:
        self._initial, self._matrix = _array(transitions.initial.value), _array(transitions.matrix.value)
        self._user, self._system = (_Tables(speech, weights) for speech in emissions.distributions())

    def user(self, memory: Array | None, turn: Batch) -> tuple[tuple[Array, Array], SlotScores]:
        """Condition on a user's message."""
        predicted = self._initial if memory is None else memory
        log_evidence, log_probs = self._user.look_up(turn)
        filtered, _ = self._step(predicted, log_evidence)
        return (predicted, log_evidence), self._user.scores(filtered, log_probs)

    def reply(self, memory: tuple[Array, Array], reply: Batch) -> tuple[Array, SlotScores]:
        """Condition on the reply too, and step the chain to the next turn."""
        predicted, of_user = memory
        of_reply, log_probs = self._system.look_up(reply)
        filtered, predicted = self._step(predicted, of_user + of_reply)
        return predicted, self._system.scores(filtered, log_probs)

    def _step(self, predicted: Array, log_evidence: Array) -> tuple[Array, Array]:
        return filter_step(predicted, np.exp(log_evidence - log_evidence.max()), self._matrix)


class _Tables:
    """One speaker's emissions as weighted logarithms, with a row for each thing that can be observed."""

    def __init__(self, speech: Speech, weights: Mapping[str, float]) -> None:
        words, normal = speech.words, speech.embedding
        self.acts = _array(logs(words.acts))  # (A,)
        self.words = _array(words.log_probs(torch.arange(words.act_words.shape[1])))  # (W, D, A)
        self.weights, self.log_weights = _array(speech.slot_weights), _array(logs(speech.slot_weights))
        self.values = _array(weights["value"] * logs(speech.value.table).T)  # (V, K)
        self.context = _array(weights["context"] * logs(speech.context.tables).mT)  # (5, W, K)
        self.positions = np.arange(len(self.context))
        # The slots share their variance, so what tells them apart is linear in the embedding.
        slope = weights["embedding"] * normal.mean / normal.variance
        self.slope, self.intercept = _array(slope.T), _array(-0.5 * (normal.mean * slope).sum(-1))

    def look_up(self, message: Any) -> tuple[Array, Array]:
        """Return log p(message | d), shape (D,), and log p(candidate | k), shape (C, K), up to constants."""
        by_act = self.words[message.word.numpy()].sum(0) + self.acts
        log_probs = message.embedding.numpy() @ self.slope + self.intercept
        log_probs += self.values[message.value.numpy()]
        log_probs += self.context[self.positions, message.context.numpy()].sum(1)
        relative = np.exp(np.maximum(log_probs - log_probs.max(1, keepdims=True), FLOOR))
        of_candidates = np.log(np.maximum(relative @ self.weights.T, np.finfo(relative.dtype).tiny)).sum(0)
        return np.logaddexp.reduce(by_act, axis=1) + of_candidates, log_probs

    def scores(self, filtered: Array, log_probs: Array) -> SlotScores:
        """Score the candidates' slots in the likeliest domain."""
        domain = filtered.argmax(0, keepdims=True)
        return SlotScores(domain, domain.repeat(len(log_probs)), log_probs + self.log_weights[domain])


def _array(tensor: Tensor) -> Array:
    return tensor.contiguous().numpy()
