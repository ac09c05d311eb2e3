"""What the read-out takes from a model: for whole dialogues, or one message at a time."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.core.batch import Batch

if TYPE_CHECKING:
    from dsi_pyro.models.interface import SlotEvidence, SlotModel


class SlotScores(NamedTuple):
    """One speaker's candidates in T turns.

    Attributes
    ----------
    turn_domain : ndarray, shape (T,)
    domain : ndarray, shape (C,)
        Each candidate's domain.
    logits : ndarray, shape (C, K)
        `SlotEvidence.logits`.
    """

    turn_domain: NDArray[np.int64]
    domain: NDArray[np.int64]
    logits: NDArray[np.floating]

    @classmethod
    def of(cls, evidence: SlotEvidence, turn_domain: Tensor, side: Batch) -> SlotScores:
        """Take a speaker's evidence. Where it has domains, as in a draw, they replace the turns'."""
        turn_domain = turn_domain.clone()
        if evidence.domain is not None:
            turn_domain[side.candidate_turn] = evidence.domain
        domain = turn_domain[side.candidate_turn]
        return cls(turn_domain.numpy(), domain.numpy(), evidence.logits().detach().numpy())


class Follower:
    """Scores a dialogue one message at a time, by reading it again from its start.

    A subclass remembers less. The caller keeps the memory, which is ``None`` at first, so one follower serves
    any number of dialogues.
    """

    def __init__(self, model: SlotModel) -> None:
        self.model = model

    def user(self, memory: Any, turn: Batch) -> tuple[Any, SlotScores]:
        """Return the memory after a user's turn, and that turn's scores."""
        turns = [*(memory or ()), turn]
        waiting = replace(turn, reply=_silence(turn))
        return turns, _last_turn(self._read([*turns[:-1], waiting])[0], turn)

    def reply(self, memory: Any, reply: Batch) -> tuple[Any, SlotScores | None]:
        """Return the memory after the system's reply, and its scores if the model covers replies."""
        turns = [*memory[:-1], replace(memory[-1], reply=reply)]
        scores = self._read(turns)[1]
        return turns, scores and _last_turn(scores, reply)

    def _read(self, turns: list[Batch]) -> tuple[SlotScores, SlotScores | None]:
        joined = Batch.concatenate(turns)
        return self.model.scores(joined.regrouped(0 * joined.turn_dialogue))


class IndependentTurns(Follower):
    """For a model that sees each user turn alone, and no reply."""

    def user(self, memory: None, turn: Batch) -> tuple[None, SlotScores]:
        """Score the turn."""
        return None, self.model.scores(turn)[0]

    def reply(self, memory: None, reply: Batch) -> tuple[None, None]:
        """Ignore the reply."""
        return None, None


def _silence(turn: Any) -> Batch:
    """Return a reply to one turn that says nothing."""
    empty = {
        name: getattr(turn, name)[:0] for name in ("candidate_turn", "value", "context", "word_turn", "word")
    }
    return replace(turn, **empty, embedding=turn.embedding[:0, : turn.embedding.shape[1] // 2])


def _last_turn(scores: SlotScores, message: Batch) -> SlotScores:
    first = len(scores.logits) - message.candidates
    return SlotScores(scores.turn_domain[-1:], scores.domain[first:], scores.logits[first:])
