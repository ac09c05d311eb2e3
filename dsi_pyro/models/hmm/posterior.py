"""DSI-HMM's posteriors for a batch, with the globals held fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.candidates import CandidatePosterior
from dsi_pyro.models.hmm.chain import Chain
from dsi_pyro.models.hmm.emissions import Speech, sum_out_slots

USER, SYSTEM = 0, 1


class ForwardPass:
    """One run of the filter over a batch.

    Parameters
    ----------
    chain : Chain
    speakers : sequence of Speech
        The user's distributions, then the system's.
    batch : Batch
    weights : mapping of str to float
        The power on each field of a candidate, where it isn't 1.

    Attributes
    ----------
    after_user, after_reply : Tensor, shape (T, D)
        p(d[t] | all that was said so far), before the system's reply and after it.
    log_evidence : Tensor, shape (T, D)
        log p(the turn | d[t]), under the weights.
    log_likelihood : Tensor, shape (N,)
        Each dialogue's, under the weights.
    """

    def __init__(
        self, chain: Chain, speakers: Sequence[Speech], batch: Batch, weights: Mapping[str, float]
    ) -> None:
        self._chain, self._speakers, self._sides, self._weights = chain, speakers, batch.sides(), weights
        self._terms: list[dict[str, Tensor]] = []
        evidence = []
        for speech, said in zip(speakers, self._sides, strict=False):
            self._terms.append(speech.slot_terms(said))
            log_probs = torch.zeros(said.candidates, speech.slot_weights.shape[1])
            for field, term in self._terms[-1].items():
                log_probs.add_(term, alpha=weights.get(field, 1.0))
            of_words = 0 if said.word is None else speech.words.evidence(said, said.word)
            evidence.append(of_words + sum_out_slots(speech.slot_weights, log_probs, said))
        self.log_evidence = torch.stack(evidence).sum(0)
        predicted, self.after_reply, self.log_likelihood = chain.filter(self.log_evidence)
        self.after_user = (predicted.log() + evidence[USER]).softmax(-1)

    def posterior(self, draw: bool) -> CandidatePosterior:
        """Return the user's posteriors, in the likeliest domains or in drawn ones, with the system's."""
        domain = torch.multinomial(self.after_user, 1)[:, 0] if draw else self.after_user.argmax(-1)
        user = self._given(USER, self.after_user, domain)
        if len(self._sides) == 1:
            return user
        return replace(user, reply=self._given(SYSTEM, self.after_reply, self.after_reply.argmax(-1)))

    def sample_hidden(self) -> dict[str, Tensor]:
        """Draw each turn's ``domain`` given its whole dialogue, then each user candidate's ``slot``."""
        drawn = {"domain": self._chain.sample(self.log_evidence)}
        if self._sides[USER].candidates:
            logits = self._given(USER, self.after_user, drawn["domain"]).evidence.logits()
            drawn["slot"] = torch.multinomial(logits.softmax(-1), 1)[:, 0]
        return drawn

    def _given(self, speaker: int, domain_probs: Tensor, domain: Tensor) -> CandidatePosterior:
        """Return a speaker's posteriors, with the slots conditioned on each turn's domain, shape (T,)."""
        said = self._sides[speaker]
        weight = self._speakers[speaker].slot_weights.log()[domain[said.candidate_turn]]
        terms = {"weight": weight, **self._terms[speaker]}
        return CandidatePosterior.of(said, terms, domain_probs, turn_domain=domain, weights=self._weights)
