"""DSI-State's topics: a sticky chain that emits the words of both speakers.

    d[0] ~ Categorical(p₀),  d[t] ~ Categorical(P[d[t-1]])
    for the user's message in turn t, and for the agent's reply to it:
        a ~ Categorical(ρ[speaker])
        each word ~ Categorical(λ φ[d[t]] + (1 - λ) ψ[speaker, a])

The acts a take up greetings, thanks and the like, which would otherwise become topics.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyro
import torch
from torch import Tensor, nn

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.settings import Natural, Share
from dsi_pyro.models.hmm.chain import Chain, refuse_particles
from dsi_pyro.models.hmm.emissions import WordMixture
from dsi_pyro.models.priors import Dirichlet, Sticky
from dsi_pyro.models.priors.chains import ChainPrior
from dsi_pyro.models.priors.choices import HasPriors
from dsi_pyro.models.priors.parameters import SimplexPrior

START_ROUNDS = 5


@dataclass(frozen=True)
class TopicPriors(HasPriors, stored_as="TopicPriors"):
    """The priors of a `TopicChain`.

    Attributes
    ----------
    acts : int
        A, for each speaker.
    topic_share : float
        λ.
    transitions : Sticky
        The prior on P.
    weights : Dirichlet
        The prior on p₀ and ρ.
    words : Dirichlet
        The prior on φ and ψ.
    """

    acts: Natural = 8
    topic_share: Share = 0.5
    transitions: ChainPrior = field(default=Sticky())
    weights: SimplexPrior = field(default=Dirichlet(1.0))
    words: SimplexPrior = field(default=Dirichlet(0.02))


class _Tables(NamedTuple):
    """p₀ (D,), P (D, D), φ (D, W), ρ (2, A) and ψ (2, A, W). The user is speaker 0."""

    initial: Tensor
    transitions: Tensor
    topic_words: Tensor
    acts: Tensor
    act_words: Tensor


class TopicChain(nn.Module):
    """The topic of each user turn, which the agent's reply to it shares.

    Its methods read a batch's `turn_dialogue`, `word_turn` and `word`, and those of its `reply` if any.

    Parameters
    ----------
    topics : int
        D.
    words : int
        W, the size of the vocabulary.
    priors : TopicPriors, optional

    Attributes
    ----------
    sites : tuple of SimplexGlobal
        p₀, P, φ, ρ and ψ.
    """

    def __init__(self, topics: int, words: int, priors: TopicPriors | None = None) -> None:
        super().__init__()
        priors = priors or TopicPriors()
        self.topics, self.words, self.topic_share = topics, words, priors.topic_share
        self.initial = priors.weights.site("topic_initial", (topics,))
        self.transitions = priors.transitions.site("topic_transitions", topics)
        self.topic_words = priors.words.site("topic_words", (topics, words))
        self.acts = priors.weights.site("topic_acts", (2, priors.acts))
        self.act_words = priors.words.site("topic_act_words", (2, priors.acts, words))
        self.sites = self.initial, self.transitions, self.topic_words, self.acts, self.act_words

    def forward(self, batch: Batch) -> None:
        """Sample the globals, and observe the words with the topics and acts summed out."""
        refuse_particles("DSI-State")
        tables = _Tables(*(site() for site in self.sites))
        with pyro.poutine.scale(scale=batch.scale):
            pyro.factor("topic_evidence", self._log_likelihood(batch, tables).sum())

    def log_likelihood(self, batch: Batch) -> Tensor:
        """Return each dialogue's log p(words), shape (N,)."""
        return self._log_likelihood(batch, self._tables())

    def filtered(self, batch: Batch) -> Tensor:
        """Return p(d[t] | the earlier messages and the user's in turn t), shape (T, D)."""
        tables = self._tables()
        evidence = self._evidence(batch, tables)
        predicted = _chain(batch, tables).filter(evidence.sum(0))[0]
        return (predicted.log() + evidence[0]).softmax(-1)

    def smoothed(self, batch: Batch) -> Tensor:
        """Return p(d[t] | the whole dialogue), shape (T, D)."""
        tables = self._tables()
        return _chain(batch, tables).smooth(self._evidence(batch, tables).sum(0))

    def draw(self, batch: Batch) -> Tensor:
        """Draw every turn's topic given its whole dialogue, shape (T,)."""
        tables = self._tables()
        return _chain(batch, tables).sample(self._evidence(batch, tables).sum(0))

    @torch.no_grad()
    def step(self, previous: Tensor | None, reply: Sequence[int], words: Sequence[int]) -> Tensor:
        """Return the next row of `filtered`, shape (D,), in a dialogue that is going on.

        Parameters
        ----------
        previous : Tensor, shape (D,), or None
            What the last step returned, or ``None`` at the user's first message.
        reply : sequence of int
            The agent's words since then. They count for nothing before the user's first message.
        words : sequence of int
            The words of the user's message.
        """
        tables = self._tables()

        def evidence(speaker: int, message: Sequence[int]) -> Tensor:
            word = torch.tensor(message, dtype=torch.long, device=tables.acts.device)
            by_act = self._speech(tables, speaker).log_probs(word).sum(0)
            return (by_act + tables.acts[speaker].log()).logsumexp(-1)

        predicted = tables.initial
        if previous is not None:
            predicted = (previous.log() + evidence(1, reply)).softmax(-1) @ tables.transitions
        return (predicted.log() + evidence(0, words)).softmax(-1)

    def counts(self, batch: Batch) -> dict[str, Tensor]:
        """Return the batch's expected counts for each site, by its name, with no regard to `batch.scale`.

        The expected count of an outcome with probability p is p ∂log L/∂p.
        """
        with torch.enable_grad():
            tables = _Tables(*(table.detach().requires_grad_() for table in self._tables()))
            total = self._log_likelihood(batch, tables).sum()
            slopes = torch.autograd.grad(total, tables, materialize_grads=True)
        found = zip(self.sites, tables, slopes, strict=True)
        return {site.name: (table.detach() * slope).clamp(min=0) for site, table, slope in found}

    def start(self, batch: Batch, posterior: Tensor) -> None:
        """Start φ, ρ and ψ by a few rounds of EM from each turn's topic probabilities, shape (T, D).

        p₀ and P stay as they are: learned this early, they would favour the phases of a task as topics.
        """
        turn, word = spoken(*batch.sides())
        by_word = posterior.new_zeros(self.words, self.topics).index_add(0, word, posterior[turn])
        self.topic_words.start_at(by_word.T)
        self.act_words.start_at(by_word.sum(1) * (torch.rand_like(self.act_words.loc) + 0.5))
        for _ in range(START_ROUNDS):
            counts = self.counts(batch)
            for site in self.topic_words, self.acts, self.act_words:
                site.start_at(counts[site.name])

    @torch.no_grad()
    def simulate(self, batch: Batch) -> tuple[Tensor, Batch]:
        """Draw each turn's topic, shape (T,), and a batch with as many words in each message as this one."""
        tables = self._tables()
        topic = _chain(batch, tables).sample(tables.initial.new_zeros(batch.turns, self.topics))
        user, *reply = (
            replace(side, word=self._speech(tables, speaker).sample(side, topic))
            for speaker, side in enumerate(batch.sides())
        )
        return topic, replace(user, reply=reply[0] if reply else None)

    def _tables(self) -> _Tables:
        return _Tables(*(site.value for site in self.sites))

    def _speech(self, tables: _Tables, speaker: int) -> WordMixture:
        return WordMixture(
            tables.acts[speaker], tables.topic_words, tables.act_words[speaker], self.topic_share
        )

    def _evidence(self, batch: Batch, tables: _Tables) -> Tensor:
        """Return log p(a message's words | d[t]), shape (speakers, T, D)."""
        sides = enumerate(batch.sides())
        return torch.stack([self._speech(tables, i).evidence(side, spoken(side)[1]) for i, side in sides])

    def _log_likelihood(self, batch: Batch, tables: _Tables) -> Tensor:
        return _chain(batch, tables).filter(self._evidence(batch, tables).sum(0))[2]


def spoken(*sides: Batch) -> tuple[Tensor, Tensor]:
    """Return the turn and the index of each word of these speakers, both of shape (n,)."""
    nothing = sides[0].turn_dialogue[:0]
    said = [(s.word_turn, s.word) for s in sides if s.word_turn is not None and s.word is not None]
    turn, word = map(torch.cat, zip((nothing, nothing), *said, strict=True))
    return turn, word


def _chain(batch: Batch, tables: _Tables) -> Chain:
    return Chain(tables.initial, tables.transitions, batch)
