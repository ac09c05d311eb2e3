"""How many topics the dialogues have, and where each turn stands among them.

The likelihood can't choose the number: it gains from a topic for each frequent value, and for each phase of
a task. So the search starts with too many topics, and merges them while this score rises:

    N Σ_d (L[d, d] - γ π[d]²) + D log_prior

L[c, d] is the chance that a turn has topic c, and that a word of a turn next to it belongs to d, going by
the other dialogues. π is its margin, N counts the dialogues and γ is a resolution. The sum is L's modularity:
two topics are one if a turn of either predicts the other's words more than chance does.

Modularity cuts up even a corpus of one topic, so there are two conditions. Each topic must be able to open
and to close a dialogue, which a phase can't. And the topics' words must differ enough, which values' don't.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.settings import Natural, Number, Share, Spec
from dsi_pyro.models.clustering import factorize
from dsi_pyro.models.hmm.chain import Chain
from dsi_pyro.models.priors import Count
from dsi_pyro.models.priors.chains import ChainPrior
from dsi_pyro.models.state.topics import TopicChain, TopicPriors, spoken

START_TOPICS = 30
"""The search starts with this many topics, or with the most that are allowed if those are more."""
_TINY = 1e-9


@dataclass(frozen=True)
class TopicSearch(Spec, stored_as="TopicSearch"):
    """The settings of `find_topics`.

    Attributes
    ----------
    log_prior : float
        What each topic adds to the score, to which a dialogue adds 1 at most. More gives more topics.
    resolution : float
        γ is this share of Σ_d L[d, d] / π[d], and at least 1. Among many topics, related ones share more
        words than chance would have it, and this keeps them apart.
    min_standalone : float
        A topic must open this share of the dialogues that have it, and close this share.
    min_contrast : float
        Below this there is one topic. The contrast is how well a word tells its turn's topic, as Cohen's κ,
        plus how much worse it tells the next turns': users move between topics more than between values.
    common_words : int
        How many words the search reads. Rarer ones are mostly values.
    piece_turns : int
        The start factorises pieces of dialogues of this length, which seldom hold two topics.
    """

    log_prior: Number = -1.0
    resolution: Share = 0.33
    min_standalone: Share = 0.1
    min_contrast: Share = 0.38
    common_words: Natural = 300
    piece_turns: Natural = 3


@torch.no_grad()
def find_topics(
    batch: Batch,
    words: int,
    count: Count,
    settings: TopicSearch | None = None,
    priors: TopicPriors | None = None,
) -> Tensor:
    """Return each turn's smoothed topic probabilities, shape (T, D), with the largest topic first.

    Parameters
    ----------
    batch : Batch
        On the CPU. Only its words and its replies' are read.
    words : int
        The size of the vocabulary.
    count : Count
        Bounds on D. They overrule the score and the conditions.
    settings : TopicSearch, optional
    priors : TopicPriors, optional
        Those of the chains that the search fits.
    """
    settings, priors = settings or TopicSearch(), priors or TopicPriors()
    common, kept = _common_words(batch, words, settings.common_words)
    if count.most == 1 or not kept:
        return torch.full((batch.turns, count.least), 1 / count.least)
    links = _Links(common, kept)
    fewer = _factorised(common, kept, max(START_TOPICS, count.most), settings.piece_turns)
    while True:
        posterior = fewer = _refined(common, kept, fewer, priors)
        while (step := _one_topic_less(links, fewer, count, settings, priors.transitions)) is not None:
            fewer = step
        if fewer is posterior:
            break
    gain = batch.dialogues * (links.contrast(posterior) - settings.min_contrast)
    if count.least == 1 and gain + (posterior.shape[1] - 1) * settings.log_prior <= 0:
        return torch.ones(batch.turns, 1)
    posterior = _refined(batch, words, posterior, priors)
    return posterior[:, posterior.sum(0).argsort(descending=True)]


class _Links:
    """Measures how turns' topics go with words. Each word is judged by the other dialogues that use it."""

    def __init__(self, batch: Batch, words: int) -> None:
        turn, word = spoken(*batch.sides())
        pairs, pair = (batch.turn_dialogue[turn] * words + word).unique(return_inverse=True)
        self.batch, self._words, self._word = batch, words, pairs % words
        self._uses = _count_matrix(pair, turn, (len(pairs), batch.turns))

    def of_neighbours(self, posterior: Tensor) -> Tensor:
        """Return L, shape (D, D), from each turn's topic probabilities, shape (T, D)."""
        later = (self.batch.positions() > 0)[:, None]
        return self._with(posterior.roll(1, 0) * later + (posterior * later).roll(-1, 0), posterior)

    def contrast(self, posterior: Tensor) -> float:
        """Return the contrast that `TopicSearch.min_contrast` describes."""
        own, neighbours = _kappa(self._with(posterior, posterior)), _kappa(self.of_neighbours(posterior))
        return own + (own - neighbours)

    def _with(self, weights: Tensor, posterior: Tensor) -> Tensor:
        here = torch.from_numpy(self._uses @ posterior.numpy())
        everywhere = here.new_zeros(self._words, here.shape[1]).index_add(0, self._word, here)
        topic_of_word = normalize((everywhere[self._word] - here).clamp(min=0), p=1)
        links = torch.from_numpy(self._uses @ weights.numpy()).T @ topic_of_word
        return (links + links.T) / (2 * links.sum()).clamp(min=_TINY)


def _one_topic_less(
    links: _Links, posterior: Tensor, count: Count, settings: TopicSearch, sticky: ChainPrior
) -> Tensor | None:
    """Return the posterior with a phase dropped or two topics merged, or ``None`` if all topics stand."""
    batch, topics = links.batch, posterior.shape[1]
    if topics <= count.least:
        return None
    other = ~torch.eye(topics, dtype=torch.bool)
    standalone, phase = _standalone(batch, posterior).min(0)
    if standalone < settings.min_standalone:  # its turns go to the topics around them
        rest, freed = posterior[:, other[phase]], posterior[:, phase, None]
        chain = Chain(torch.full((topics - 1,), 1 / (topics - 1)), sticky.site("", topics - 1).value, batch)
        return rest + freed * chain.smooth((rest + freed + _TINY).log())
    joint = links.of_neighbours(posterior)
    size = joint.sum(0).clamp(min=_TINY)
    chance = size * size[:, None] * (settings.resolution * (joint.diag() / size).sum()).clamp(min=1)
    gains = other & (2 * batch.dialogues * (joint - chance) > settings.log_prior)
    if not gains.any() and topics <= count.most:
        return None
    lift = (joint / chance).masked_fill(~(gains if gains.any() else other), -1)
    kept, gone = divmod(int(lift.argmax()), topics)
    return posterior.index_add(1, torch.tensor([kept]), posterior[:, gone, None])[:, other[gone]]


def _standalone(batch: Batch, posterior: Tensor) -> Tensor:
    """Return the share of each topic's dialogues that it opens, or closes if that is less, shape (D,)."""
    # The likeliest topic alone counts, or a turn with no telling words would lend a little to every phase.
    topic, first = one_hot(posterior.argmax(-1), posterior.shape[1]), batch.positions() == 0
    turns = topic.new_zeros(batch.dialogues, topic.shape[1]).index_add(0, batch.turn_dialogue, topic)
    return torch.minimum(topic[first].sum(0), topic[first.roll(-1)].sum(0)) / turns.count_nonzero(0).clamp(
        min=1
    )


def _kappa(joint: Tensor) -> float:
    chance = joint.sum(0).square().sum()
    return float((joint.trace() - chance) / (1 - chance).clamp(min=_TINY))


def _common_words(batch: Batch, words: int, most: int) -> tuple[Batch, int]:
    """Keep the words that most dialogues use, numbered from 0. Returns the batch, and how many they are."""
    turn, word = spoken(*batch.sides())
    used, dialogues = ((batch.turn_dialogue[turn] * words + word).unique() % words).unique(return_counts=True)
    common = used[dialogues.argsort(descending=True, stable=True)[:most]]
    index = torch.full((words,), -1).index_put((common,), torch.arange(len(common)))

    def cut(side: Batch) -> Batch:
        turn, word = spoken(side)
        kept, reply = index[word] >= 0, side.reply and cut(side.reply)
        return replace(side, word_turn=turn[kept], word=index[word[kept]], reply=reply)

    return cut(batch), len(common)


def _factorised(batch: Batch, words: int, topics: int, piece_turns: int) -> Tensor:
    """Give each turn its piece's shares in an NMF of the pieces' words, shape (T, D)."""
    turn, word = spoken(*batch.sides())
    pieces = batch.in_pieces(piece_turns)
    uses = _count_matrix(pieces.turn_dialogue[turn], word, (pieces.dialogues, words))
    loadings, components = factorize(uses.sign(), topics)
    return normalize(loadings * components.sum(1) + _TINY, p=1)[pieces.turn_dialogue]


def _refined(batch: Batch, words: int, posterior: Tensor, priors: TopicPriors) -> Tensor:
    chain = TopicChain(posterior.shape[1], words, priors)
    chain.start(batch, posterior)
    return chain.smoothed(batch)


def _count_matrix(row: Tensor, column: Tensor, shape: tuple[int, int]) -> csr_array:
    return csr_array((torch.ones(len(row)).numpy(), (row.numpy(), column.numpy())), shape=shape)
