"""Where DSI-HMM's chain starts: how many domains the dialogues have, and the words of each.

The likelihood can't choose the number. It always gains from a domain for each frequent value, and for each
phase of a task. So the number comes from what defines a domain: words that go together across turns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from dsi_pyro.core.batch import Batch
from dsi_pyro.models.clustering import factorize
from dsi_pyro.models.hmm.chain import Chain
from dsi_pyro.models.hmm.emissions import WordMixture
from dsi_pyro.models.priors import Count

WORD_SHARES = (0.005, 0.05, 0.12)
"""The rarest words to count, by their share of dialogues. Rare ones show small domains, but add noise."""
ABOVE_CHANCE = 1.15
"""An eigenvalue counts if it is this many times the largest of the shuffled dialogues."""
SAME_WORDS = 0.5
"""Two domains are one if the Bhattacharyya coefficient of their words passes this."""
RELATED_WORDS = 0.3
"""Above this coefficient, one domain may be a phase of the other, and then they are one too."""
DEPENDENT = 0.6
"""It is a phase if this share of its dialogues also have the other."""
MIN_DIALOGUE_SHARE = 0.01
MIN_PERSISTENCE = 0.33
"""A domain that is less correlated from turn to turn is a dialogue act, or a manner of speaking."""
FIRST_ROUNDS, LATER_ROUNDS = 8, 2
"""Rounds of EM at the start, and after each domain that is merged or dropped."""


@dataclass(frozen=True)
class Topics:
    """A chain that emits words alone.

    Attributes
    ----------
    batch : Batch
    stay : float
    speakers : list of WordMixture
        The user's and, if there is one, the system's. They share their domains' words.
    """

    batch: Batch
    stay: float
    speakers: list[WordMixture]

    @property
    def domain_words(self) -> Tensor:
        """φ, shape (D, W)."""
        return self.speakers[0].domain_words

    def with_domains(self, domain_words: Tensor) -> Topics:
        """Return these topics with another φ."""
        return replace(self, speakers=[replace(s, domain_words=domain_words) for s in self.speakers])

    def posterior(self) -> Tensor:
        """Return p(d[t] | the whole dialogue), shape (T, D)."""
        return self._chain().smooth(self._evidence())

    def persistence(self) -> Tensor:
        """Return each domain's correlation between successive turns, by their words alone, shape (D,)."""
        alone, later = self._evidence().softmax(-1), self.batch.positions() > 0
        before, after = alone.roll(1, 0)[later], alone[later]
        return cosine_similarity(before - before.mean(0), after - after.mean(0), dim=0)

    def counts(self) -> list[Tensor]:
        """Return the expected counts behind φ, and then behind each speaker's acts and their words.

        The expected count of an outcome with probability p is p ∂log L/∂p.
        """
        tables = [self.domain_words, *(table for s in self.speakers for table in (s.acts, s.act_words))]
        with torch.enable_grad():
            tables = [table.detach().requires_grad_() for table in tables]
            total = self._chain().filter(self._with_tables(tables)._evidence())[2].sum()
            total = total + 0 * tables[0].sum()  # a corpus may have no words at all
            slopes = torch.autograd.grad(total, tables, materialize_grads=True)
        return [(table.detach() * slope).clamp(min=0) for table, slope in zip(tables, slopes, strict=True)]

    def refined(self, rounds: int) -> Topics:
        """Return the topics after some rounds of EM."""
        for _ in range(rounds):
            self = self._with_tables([normalize(counts + 0.01, p=1, dim=-1) for counts in self.counts()])
        return self

    def _with_tables(self, tables: list[Tensor]) -> Topics:
        own = zip(self.speakers, tables[1::2], tables[2::2], strict=True)
        return replace(self, speakers=[WordMixture(a, tables[0], w, s.domain_share) for s, a, w in own])

    def _chain(self) -> Chain:
        domains = len(self.domain_words)
        uniform = torch.full((domains,), 1 / domains)
        return Chain(uniform, self.stay * torch.eye(domains) + (1 - self.stay) * uniform, self.batch)

    def _evidence(self) -> Tensor:
        pairs = zip(self.speakers, self.batch.sides(), strict=True)
        return torch.stack([speaker.evidence(side, _words(side)[1]) for speaker, side in pairs]).sum(0)


def find_topics(batch: Batch, words: int, domains: Count, acts: int, share: float, stay: float) -> Topics:
    """Start with too many domains, from an NMF of whole dialogues, and merge or drop them one at a time."""
    turn, word = (torch.cat(column) for column in zip(*map(_words, batch.sides()), strict=True))
    overall = normalize(torch.bincount(word, minlength=words) + 0.1, p=1, dim=0)
    turn, word, common = _first_uses(batch, turn, word, words)
    rank = max(_rank(batch, turn, word, least) for least in WORD_SHARES)
    start = torch.zeros(domains.clip(1 if rank == 1 else 2 * rank + 2), words)
    if len(start) > 1 and len(common):
        start[:, common] = factorize(_matrix(batch.turn_dialogue[turn], word, len(common)), len(start))[1]
    domain_words = normalize(torch.lerp(normalize(start, p=1), overall, 0.1), p=1)
    act_words = (normalize(overall * (torch.rand(acts, words) + 0.5), p=1) for _ in batch.sides())
    speakers = [WordMixture(torch.full((acts,), 1 / acts), domain_words, table, share) for table in act_words]
    topics = Topics(batch, stay, speakers).refined(FIRST_ROUNDS)
    while len(topics.domain_words) > domains.least and (fewer := _one_domain_less(topics)) is not None:
        topics = topics.with_domains(fewer).refined(LATER_ROUNDS)
    return topics


def _one_domain_less(topics: Topics) -> Tensor | None:
    """Return φ with two domains merged or a spurious one dropped, or ``None`` if all stand."""
    batch, words, posterior = topics.batch, topics.domain_words.clone(), topics.posterior()
    turns = posterior.sum(0)
    present = (
        torch.zeros(batch.dialogues, len(words)).index_add(0, batch.turn_dialogue, posterior) > 0.5
    ).float()
    dialogues = present.sum(0).clamp(min=1)
    overlap = (words.sqrt() @ words.sqrt().T).fill_diagonal_(0)
    phase = (overlap > RELATED_WORDS) & (present.T @ present / dialogues[:, None] > DEPENDENT)
    mergeable = overlap * ((overlap > SAME_WORDS) | phase)
    persistence = topics.persistence()
    spurious = (dialogues < max(5, MIN_DIALOGUE_SHARE * batch.dialogues)) | (persistence < MIN_PERSISTENCE)
    if mergeable.any():
        gone, kept = divmod(int(mergeable.argmax()), len(words))
        words[kept] = torch.lerp(words[kept], words[gone], turns[gone] / (turns[gone] + turns[kept] + 1e-9))
    elif spurious.any():
        gone = int(persistence.masked_fill(~spurious, torch.inf).argmin())
    else:
        return None
    return words[torch.arange(len(words)) != gone]


def _words(side: Batch) -> tuple[Tensor, Tensor]:
    if side.word_turn is None or side.word is None:
        return side.turn_dialogue[:0], side.turn_dialogue[:0]
    return side.word_turn, side.word


def _first_uses(batch: Batch, turn: Tensor, word: Tensor, words: int) -> tuple[Tensor, Tensor, Tensor]:
    """Keep each common word's first use in a dialogue, so that repeating a value makes no topic.

    Returns their turns, their positions among the common words, and the common words.
    """
    pairs, index = (batch.turn_dialogue[turn] * words + word).unique(return_inverse=True)
    turn, word = (
        torch.zeros_like(pairs).scatter_reduce(0, index, turn, "amin", include_self=False),
        pairs % words,
    )
    kept = torch.bincount(word, minlength=words)[word] >= max(5, WORD_SHARES[0] * batch.dialogues)
    common, position = word[kept].unique(return_inverse=True)
    return turn[kept], position, common


def _rank(batch: Batch, turn: Tensor, word: Tensor, least: float) -> int:
    """Count the dimensions in which words of different turns go together more than by chance.

    Chance is the same turns dealt out to other dialogues, each keeping its position.
    """
    kept = torch.bincount(word)[word] >= least * batch.dialogues
    turn, (common, word) = turn[kept], word[kept].unique(return_inverse=True)
    dialogue, position, words = batch.turn_dialogue, batch.positions(), len(common)
    if words < 3:
        return 1
    shuffled = dialogue.clone()
    shuffled[position.argsort(stable=True)] = dialogue[
        (position + torch.rand(len(position)).double()).argsort()
    ]

    def spectrum(owner: Tensor) -> Tensor:
        by_dialogue, by_turn = _matrix(owner[turn], word, words), _matrix(turn, word, words)
        together = torch.tensor((by_dialogue.T @ by_dialogue - by_turn.T @ by_turn).toarray()).fill_diagonal_(
            0
        )
        scale = together.sum(1).clamp(min=1).rsqrt()
        return torch.linalg.eigvalsh(together * scale * scale[:, None]).flip(0)

    return 1 + int((spectrum(dialogue)[1:] > ABOVE_CHANCE * spectrum(shuffled)[1].abs()).sum())


def _matrix(row: Tensor, column: Tensor, columns: int) -> csr_array:
    ones = torch.ones(len(row)).double().numpy()
    return csr_array((ones, (row.numpy(), column.numpy())), shape=(int(row.max()) + 1, columns))
