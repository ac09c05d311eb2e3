"""DSI-HMM's posteriors for a batch, with the globals held fixed."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.hmm.chain import Belief, Chain
from dsi_pyro.models.hmm.emissions import CandidateEmission, WordEmission
from dsi_pyro.models.hmm.topics import sides
from dsi_pyro.models.interface import SlotEvidence
from dsi_pyro.models.scoring import SlotScores


class Reading:
    """One forward pass.

    Parameters
    ----------
    chain : Chain
    emissions : sequence of (WordEmission, CandidateEmission)
        The user's, then the system's.
    batch : Batch
    weights : dict of str to float
        The power on each field of a candidate.

    Attributes
    ----------
    belief : Belief
        With everything observed.
    heard_user, heard_both : Tensor, shape (T, D)
        p(d[t] | all that was said so far), before the system's reply and after it.
    """

    def __init__(
        self,
        chain: Chain,
        emissions: Sequence[tuple[WordEmission, CandidateEmission]],
        batch: Batch,
        weights: dict[str, float],
    ) -> None:
        self._emissions, self._sides, self._weights = emissions, sides(batch), weights
        self._terms: list[dict[str, Tensor]] = []
        evidence = []
        for (words, slots), side in zip(emissions, self._sides, strict=False):
            observed = {field: x for field in weights if (x := getattr(side, field)) is not None}
            self._terms.append({field: slots.log_probs(field, x) for field, x in observed.items()})
            log_probs = torch.zeros(side.candidates, len(slots.mean))
            for field, term in self._terms[-1].items():
                log_probs.add_(term, alpha=weights[field])
            of_words = 0 if side.word is None else words.evidence(side, side.word)
            evidence.append(of_words + slots.evidence(side, log_probs))
        self.belief = Belief(chain, torch.stack(evidence).sum(0))
        predicted, self.heard_both, _ = chain.filter(self.belief.log_evidence)
        self.heard_user = (predicted.log() + evidence[0]).softmax(-1)

    def evidence(self, speaker: int, domain: Tensor) -> SlotEvidence:
        """Return the terms for the user (0) or the system (1), given each turn's domain, shape (T,)."""
        domain = domain[self._sides[speaker].candidate_turn]
        weight = self._emissions[speaker][1].weights.log()[domain]
        return SlotEvidence({"weight": weight, **self._terms[speaker]}, domain, self._weights)

    def scores(self, draw: bool) -> tuple[SlotScores, SlotScores | None]:
        """Return the user's scores, in the likeliest domains or in drawn ones, and the system's."""
        user = torch.multinomial(self.heard_user, 1)[:, 0] if draw else self.heard_user.argmax(-1)
        found = [
            SlotScores.of(self.evidence(speaker, domain), domain, side)
            for speaker, (side, domain) in enumerate(
                zip(self._sides, (user, self.heard_both.argmax(-1)), strict=False)
            )
        ]
        return found[0], found[1] if found[1:] else None
