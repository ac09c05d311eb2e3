"""The move that joins the mentions of a reply into one value.

A first name and a surname each explain their neighbour, so no natural step would join them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.core.lattice import Form, Meaning, Turns
from dsi_pyro.models.state.background import Background, content_share
from dsi_pyro.models.state.filtering import BACKGROUND
from dsi_pyro.models.state.settings import Search


class _Reply(NamedTuple):
    """A span that is a whole reply, and the spans and slots of the mentions in it."""

    span: int
    parts: tuple[int, ...]
    slots: tuple[int, ...]


def whole_replies(turns: Turns, background: Background) -> Tensor:
    """Tell whether each span has all the content words of a message after the first, shape (C,)."""
    spans, batch = turns.user.spans, turns.batch
    whole = content_share(turns.user, background.is_content, batch.turns) >= 1
    return whole & (spans.meaning == Meaning.ITSELF) & (batch.positions() > 0)[spans.turn]


def join_replies(turns: Turns, background: Background, label: Tensor, search: Search) -> Tensor:
    """Return the spans' labels, shape (C,), with a reply's mentions joined where they are parts of one value.

    They are if they touch, and one of their slots has the share ``search.bound`` of its mentions in that
    very sequence. They are free text if all their slots have at most half of the rest outside such sentences.
    """
    sizes, label = torch.bincount(label[label != BACKGROUND]).tolist(), label.clone()
    (phrases, sentences), bound = _replies(turns, background, label, search.prose), search.bound
    counts = Counter(reply.slots for reply in phrases)
    joined = [r for r in phrases if counts[r.slots] >= bound * min(sizes[slot] for slot in r.slots)]
    in_prose = Counter(slot for reply in sentences for slot in reply.slots)
    prose = {slot for slot, n in in_prose.items() if n >= (1 + bound) / 2 * sizes[slot]}
    for reply in joined + [reply for reply in sentences if prose.issuperset(reply.slots)]:
        label[list(reply.parts)] = BACKGROUND
        label[reply.span] = min(reply.slots) if prose.issuperset(reply.slots) else reply.slots[0]
    return label


def _replies(
    turns: Turns, background: Background, label: Tensor, prose: int
) -> tuple[list[_Reply], list[_Reply]]:
    """List the replies whose mentions touch, and those that may be prose.

    A time or a date stays apart, and so does a number from the word that carries it.
    """
    user, spans = turns.user, turns.user.spans
    form = background.word_class[user.words.word[user.edges()[0]]]
    span, by_turn = (label != BACKGROUND).nonzero()[:, 0], defaultdict(list)
    columns = spans.turn[span], span, label[span], spans.length[span], form[span]
    for turn, *mention in zip(*(column.tolist() for column in columns), strict=True):
        by_turn[turn].append(mention)
    phrases, sentences = [], []
    whole = whole_replies(turns, background).nonzero()[:, 0]
    for reply, turn, length in zip(
        *(x.tolist() for x in (whole, spans.turn[whole], spans.length[whole])), strict=True
    ):
        if len(by_turn[turn]) < 2:
            continue
        parts, slots, lengths, forms = zip(*by_turn[turn], strict=True)
        if Form.TIME in forms or Form.DATE in forms:
            continue
        if sum(lengths) == length and (forms[0], length) != (Form.SHORT_NUMBER, 2):
            phrases.append(_Reply(reply, parts, slots))
        elif len(parts) >= prose and Form.SHORT_NUMBER not in forms:
            sentences.append(_Reply(reply, parts, slots))
    return phrases, sentences
