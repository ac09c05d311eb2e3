"""The corpus's own frequencies: what slots' priors are centred on, and their evidence is measured against."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dsi_pyro.core.batch import members
from dsi_pyro.core.lattice import Lattice, Spans, SpanSizes, Turns

AROUND = ("left", "right", "before", "after")
VIEWS = (*AROUND, "question")
"""The parts of a mention's context."""
MARKS, LEVELS = 5, 4
"""A span's marks and its stance, and the most levels that one of them has."""
JEFFREYS = 0.5
"""The count that an outcome has before it is seen."""


def tally(row: Tensor, column: Tensor, weight: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Add up weights in a table of this shape. All three have shape (n,)."""
    return weight.new_zeros(shape[0] * shape[1]).index_add(0, row * shape[1] + column, weight).view(shape)


def shares(counts: Tensor) -> Tensor:
    """Scale each row to sum to 1. A row of zeros stays."""
    return normalize(counts, p=1, dim=-1)


def marks_of(spans: Spans) -> Tensor:
    """Return the spans' marks and stances, shape (C, 5)."""
    return torch.cat([spans.marks, spans.stance[:, None]], 1).long()


def words_around(lattice: Lattice) -> dict[str, Tensor]:
    """Return each span's words in each part of `AROUND`, shape (C, n)."""
    (first, last), words = lattice.edges(), lattice.words
    columns = words.left[first, None], words.right[last, None], words.before[first], words.after[last]
    return {view: column.long() for view, column in zip(AROUND, columns, strict=True)}


def context_bags(lattice: Lattice, turns: Turns | None = None) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
    """List each view's words as (span, word, weight), where a span's weights add up to 1.

    With `turns`, the spans are the user's, and the question is among the views.
    """
    bags = {}
    for view, words in words_around(lattice).items():
        span = torch.arange(len(words)).repeat_interleave(words.shape[1])
        bags[view] = span, words.flatten(), torch.full(span.shape, 1 / words.shape[1])
    if turns:
        row, span = members(turns.question.turn, lattice.spans.turn)
        bags["question"] = span, turns.question.word[row].long(), 1 / torch.bincount(span)[span]
    return bags


def content_share(lattice: Lattice, is_content: Tensor, turns: int) -> Tensor:
    """Return each span's share of its message's content words, shape (C,). `is_content` is (V,)."""
    content = is_content[lattice.words.word].float()
    in_message = torch.zeros(turns).index_add(0, lattice.words.turn, content)[lattice.spans.turn]
    return lattice.sums(content).clamp(min=1) / in_message.clamp(min=1)


class Background(nn.Module):
    """Frequencies in the sample that a model was started on. They are fixed from then on.

    Attributes
    ----------
    word_class, is_content, is_ordinary : Tensor, shape (V,)
        Each word's class, whether it is a content word, and whether it is a known one with no special form.
    is_conjunction : Tensor, shape (V,)
    contexts : Tensor, shape (5, D, V′)
        The words in each of `VIEWS`, around any word of a user in each topic.
    words : Tensor, shape (D, V)
        The users' words in each topic, as counts.
    marks : Tensor, shape (5, 4)
        Among all the users' spans.
    system_contexts, system_words, system_marks : Tensor, shapes (4, V′), (V,) and (5, 4)
        The same for the system, in any topic.
    """

    word_class: Tensor
    is_content: Tensor
    is_ordinary: Tensor
    is_conjunction: Tensor
    contexts: Tensor
    words: Tensor
    marks: Tensor
    system_contexts: Tensor
    system_words: Tensor
    system_marks: Tensor

    def __init__(self, sizes: SpanSizes, topics: int) -> None:
        super().__init__()
        word_class, width = torch.tensor(sizes.word_class), sizes.context_words
        content = word_class < sizes.first_function
        self.register_buffer("word_class", word_class, persistent=False)
        self.register_buffer("is_content", content, persistent=False)
        self.register_buffer("is_ordinary", content & (word_class >= sizes.first_known), persistent=False)
        joins = torch.isin(torch.arange(len(word_class)), torch.tensor(sizes.conjunctions, dtype=torch.long))
        self.register_buffer("is_conjunction", joins, persistent=False)
        shapes = {
            "contexts": (len(VIEWS), topics, width),
            "words": (topics, len(word_class)),
            "marks": (MARKS, LEVELS),
            "system_contexts": (len(AROUND), width),
            "system_words": (len(word_class),),
            "system_marks": (MARKS, LEVELS),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, shares(torch.ones(shape)))

    def learn(self, turns: Turns, topic: Tensor, borrowed: float) -> None:
        """Count in some turns, whose topics have shape (T,). A topic borrows some counts from all."""
        user, system, question = turns.user.words, turns.system.words, turns.question
        topics, width = self.contexts.shape[1:]
        counts = []
        for view in AROUND:
            words = getattr(user, view)
            words = words if words.dim() == 2 else words[:, None]
            rows = topic[user.turn].repeat_interleave(words.shape[1])
            counts.append(tally(rows, words.flatten(), torch.ones(len(rows)), (topics, width)))
        exposure = torch.bincount(user.turn, minlength=turns.batch.turns) / torch.bincount(question.turn)
        counts.append(tally(topic[question.turn], question.word, exposure[question.turn], (topics, width)))
        self.contexts = shares(_smoothed(torch.stack(counts), borrowed))
        said = tally(topic[user.turn], user.word, torch.ones(len(user)), (topics, len(self.word_class)))
        self.words = _smoothed(said, borrowed)
        self.system_contexts = torch.stack([_frequencies(getattr(system, view), width) for view in AROUND])
        self.system_words = _frequencies(system.word, len(self.word_class))
        self.marks, self.system_marks = (
            torch.stack([_frequencies(mark, LEVELS) for mark in marks_of(side.spans).T])
            for side in (turns.user, turns.system)
        )

    def classes(self) -> Tensor:
        """Return the users' frequencies of the classes of words."""
        return shares(torch.bincount(self.word_class, self.words.sum(0)) + JEFFREYS)

    def within_class(self) -> Tensor:
        """Return log p(word | its class), shape (V,)."""
        counts = self.words.sum(0) + JEFFREYS
        return (counts / torch.bincount(self.word_class, counts)[self.word_class]).log()


def _smoothed(counts: Tensor, borrowed: float) -> Tensor:
    """Add to each topic's counts, shape (..., D, V), a few words from all topics."""
    return counts + borrowed * shares(counts.sum(-2, keepdim=True) + JEFFREYS)


def _frequencies(outcomes: Tensor, size: int) -> Tensor:
    return shares(torch.bincount(outcomes.flatten(), minlength=size) + JEFFREYS)
