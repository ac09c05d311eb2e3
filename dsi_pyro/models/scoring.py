"""What the read-out takes from a model: for whole dialogues, or one message at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dsi_pyro.models.batch import Batch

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
    """Scores a dialogue one message at a time, for a model whose turns are independent.

    A model with a memory subclasses it. The caller keeps that memory, so one follower serves any number of
    dialogues. It is ``None`` at first.
    """

    def __init__(self, model: SlotModel) -> None:
        self.model = model

    def user(self, memory: Any, turn: Batch) -> tuple[Any, SlotScores]:
        """Return the memory after a user's turn, and that turn's scores."""
        return None, self.model.scores(turn)[0]

    def reply(self, memory: Any, reply: Batch) -> tuple[Any, SlotScores | None]:
        """Return the memory after the system's reply, and its scores if the model covers replies."""
        return None, None
