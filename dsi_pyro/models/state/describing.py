"""Describing a lattice's mentions for the moves: as points to split, traits to merge, and signs to judge."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot, pad

from dsi_pyro.core.lattice import (
    CAPITALS,
    ECHOED,
    NO_WORD,
    WHOLE,
    Form,
    Lattice,
    Meaning,
    SpanSizes,
    Stance,
    Turns,
    Words,
)
from dsi_pyro.models.state.background import VIEWS, Background, content_share, context_bags, shares, tally
from dsi_pyro.models.state.merging import Bag, Traits
from dsi_pyro.models.state.roles import Signs
from dsi_pyro.models.state.slots import NEW_STRING
from dsi_pyro.models.state.statistics import find_rows

CODE_WIDTH = 128
"""The width of the random codes in which contexts are clustered."""
LENGTHS = 6
"""Longer values have one form."""
ORDINARY = 0
"""The form of a known word."""


class Description:
    """M of the user's spans, taken as mentions.

    Parameters
    ----------
    turns : Turns
    span : Tensor, shape (M,)
        In order.
    background : Background
    sizes : SpanSizes

    Attributes
    ----------
    string, left : Tensor, shape (M,)
        Its string, and the word before it.
    is_word : Tensor, shape (M,)
        Whether it is a recurring string that is no number, time or date: one that tells its own kind.
    numeric : Tensor, shape (M,)
        Whether it is a number, a time or a date.
    bare : Tensor, shape (M,)
        Whether it begins its message, and has all its content words.
    context_point, question_point, value_point : Tensor, shape (M, ...)
        Points that lie close for like contexts, for like questions, and for values of one kind.
    """

    def __init__(self, turns: Turns, span: Tensor, background: Background, sizes: SpanSizes) -> None:
        said = turns.user.take(span)
        spans, self._turns = said.spans, turns
        first, last = (_forms(background.word_class[said.words.word[edge]], sizes) for edge in said.edges())
        length = spans.length.long().clamp(max=LENGTHS - 1) * (spans.meaning == Meaning.ITSELF)
        answers = spans.meaning == Meaning.YES_OR_NO
        self.string, self._spans = spans.string.long(), spans
        self.is_word = (self.string != NEW_STRING) & ((first == ORDINARY) | (length > 1)) & ~answers
        self.numeric = (first > Form.RARE) & (spans.length == 1)
        rare_form = sizes.values + (first * len(Form) + last) * LENGTHS + length
        self._value = torch.where(self.string == NEW_STRING, rare_form, self.string)
        self._form = torch.stack([first, len(Form) + last, 2 * len(Form) + length], 1)
        bags = context_bags(said, turns)
        # What comes well after a value is mostly about the next one.
        self._contexts = {view: bag for view, bag in bags.items() if view != "after"}
        self.left = self._contexts["left"][1]
        self.bare = (self.left == NO_WORD) & (
            content_share(said, background.is_content, turns.batch.turns) >= 1
        )
        # In "and 2 lattes", the conjunction stands before the count.
        counted = torch.where(
            self.left == Form.SHORT_NUMBER, said.words.before[said.edges()[0], 0], self.left
        )
        self._listed = background.is_conjunction[counted]
        width = max(CODE_WIDTH, sizes.embedding)
        usual = dict(zip(VIEWS, background.contexts, strict=True))
        codes = {view: _coded(bag, usual[view], len(span), width) for view, bag in self._contexts.items()}
        # A yes or a no means what was asked, and repeats no earlier one.
        self._vector = normalize(said.sums(said.words.vector.float()))
        self._vector[answers] = normalize(codes["question"][answers, : self._vector.shape[1]])
        self._key = torch.where(answers, int(spans.key.max()) + 1 + spans.turn, spans.key)
        self._echoes = _echoes(turns, span)
        self._cues = _cues([*bags.values(), *self._echoes], background)
        self.context_point = normalize(torch.stack(list(codes.values())).sum(0))
        self.question_point = codes["question"]
        # A value is known by the company that it keeps in all its mentions.
        _, value = self._value.unique(return_inverse=True)
        profile = normalize(torch.zeros_like(self.context_point).index_add(0, value, self.context_point))[
            value
        ]
        form = normalize(one_hot(self._form, 2 * len(Form) + LENGTHS).sum(1).float())
        self.value_point = torch.cat([self._vector, form, profile, self.context_point], 1)

    def traits(self, kept: Tensor) -> Traits:
        """Return what `merge_groups` compares, of the mentions in a mask of shape (M,)."""
        turn, number = self._spans.turn[kept], kept.cumsum(0) - 1
        mention = torch.arange(len(self._form)).repeat_interleave(3)

        def taken(bag: Bag) -> Bag:
            rows = kept[bag[0]]
            return number[bag[0][rows]], bag[1][rows], bag[2][rows]

        return Traits(
            self._turns.batch.turn_dialogue[turn],
            turn,
            self._key[kept],
            self._value[kept],
            self._vector[kept],
            taken((mention, self._form.flatten(), torch.ones(len(mention)))),
            list(map(taken, self._contexts.values())),
            taken(self._cues),
            list(map(taken, self._echoes)),
            self.numeric[kept],
            self._listed[kept],
        )


def closing_turns(turns: Turns) -> Tensor:
    """Tell whether each turn is its dialogue's last, and not its first, shape (T,)."""
    position = turns.batch.positions()
    return (position > 0) & (position.roll(-1) == 0)


def signs_of(
    turns: Turns, topic: Tensor, span: Tensor, background: Background, sizes: SpanSizes, opening: int
) -> Signs:
    """Return what `judge_groups` needs of some of the user's spans, shape (M,), which are in order."""
    said, replies = turns.user.take(span), turns.system.spans
    spans, string = said.spans, said.spans.string.long()
    heard = (replies.turn * sizes.values + replies.string).unique()
    shape = len(background.words), sizes.values
    counts = tally(topic[heard // sizes.values], heard % sizes.values, torch.ones(len(heard)), shape)
    in_a_reply = (counts / torch.bincount(topic, minlength=shape[0]).clamp(min=1)[:, None])[
        topic[spans.turn], string
    ]
    (first, last), words = said.edges(), said.words
    share = content_share(said, background.is_content, turns.batch.turns)
    vector, gap = normalize(said.sums(words.vector.float())), first.roll(-1) - last - 1
    return Signs(
        dialogue=turns.batch.turn_dialogue[spans.turn],
        topic=topic[spans.turn],
        key=spans.key,
        value=string - 1,
        frame=frames(said, sizes),
        vector=vector,
        entity=is_entity(said, background, sizes),
        forward=_opening_turns(turns, topic, opening)[spans.turn]
        | ((share >= 1) & (spans.meaning == Meaning.ITSELF)),
        share=share,
        topical=(shares(background.words.T) - shares(background.words.sum(1)) / 2)[
            words.word[first], topic[spans.turn]
        ],
        echoed=spans.marks[:, ECHOED] > 0,
        # An echo may be in either of two replies.
        chance=(1 - (1 - in_a_reply) ** 2) * (string != NEW_STRING),
        denied=spans.denied,
        gap=torch.where((spans.turn == spans.turn.roll(-1)) & (gap >= 0), gap, torch.inf),
        functional=(vector @ _function_words(words, background).T).amax(1),
        requested=spans.stance == Stance.REQUESTS,
        closing=closing_turns(turns)[spans.turn],
    )


def frames(said: Lattice, sizes: SpanSizes) -> Tensor:
    """Return a number for each span that is equal for those between the same two words, shape (C,)."""
    first, last = said.edges()
    return said.words.left[first].long() * sizes.context_words + said.words.right[last]


def is_entity(said: Lattice, background: Background, sizes: SpanSizes) -> Tensor:
    """Tell whether each span is numeric, or a run of capitalised words, shape (C,)."""
    return is_numeric(said, background, sizes) | (said.spans.marks[:, CAPITALS] == WHOLE)


def is_numeric(said: Lattice, background: Background, sizes: SpanSizes) -> Tensor:
    """Tell whether each span begins or ends in a number, a time or a date, shape (C,)."""
    first, last = (_forms(background.word_class[said.words.word[edge]], sizes) for edge in said.edges())
    return torch.maximum(first, last) > Form.RARE


def _function_words(words: Words, background: Background) -> Tensor:
    """Return the vectors of the function words that are said, and one of zeros, shape (n, E)."""
    rows = (~background.is_content[words.word]).nonzero()[:, 0]
    each = (words.word[rows].long(),)
    return pad(words.vector[rows[find_rows(each, each).unique()]].float(), (0, 0, 0, 1))


def _opening_turns(turns: Turns, topic: Tensor, count: int) -> Tensor:
    """Tell whether each turn is among so many from its dialogue's first in its topic, shape (T,)."""
    each = turns.batch.turn_dialogue, topic
    return torch.arange(len(topic)) < find_rows(each, each) + count


def _forms(word_class: Tensor, sizes: SpanSizes) -> Tensor:
    rare_or_not = torch.where(word_class < sizes.first_known, Form.RARE, ORDINARY)
    return torch.where(word_class < len(Form), word_class, rare_or_not)


def _echoes(turns: Turns, span: Tensor) -> list[Bag]:
    """List the left, right and governing word of the system's repeats in its next two messages."""
    spans, system, dialogue = turns.user.spans.take(span), turns.system, turns.batch.turn_dialogue
    replies = dialogue[system.spans.turn], system.spans.turn, system.spans.key
    soon, later = (find_rows(replies, (dialogue[spans.turn], spans.turn + n, spans.key)) for n in (1, 2))
    echo = torch.where(soon >= 0, soon, later)
    (first, last), words = system.take(echo[echo >= 0]).edges(), system.words
    mention = (echo >= 0).nonzero()[:, 0]
    around = words.left[first], words.right[last], words.before[first, 2]
    return [(mention, word.long(), torch.ones(len(mention))) for word in around]


def _cues(bags: list[Bag], background: Background) -> Bag:
    """Pool the content words of all parts of a context, so that a question can match a neighbour."""
    mention, word, weight = map(torch.cat, zip(*bags, strict=True))
    kept = background.is_ordinary[word]
    # A word in a larger bag has less weight, but not in proportion.
    return mention[kept], word[kept], weight[kept].sqrt()


def _coded(bag: Bag, usual: Tensor, mentions: int, width: int) -> Tensor:
    """Add up a random code for each word, to a unit vector for each mention. Rarer words count more.

    `usual` has the words' frequencies in each topic, shape (D, V′).
    """
    mention, word, _ = bag
    codes = torch.randn(usual.shape[1], width) * -usual.mean(0).log()[:, None]
    return normalize(
        embedding_bag(word, codes, torch.searchsorted(mention, torch.arange(mentions)), mode="sum")
    )
