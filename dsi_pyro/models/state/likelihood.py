"""DSI-State's composite likelihood of each dialogue, with each turn's mentions summed out.

A turn is scored given the state that the guide's mode has reached, and given its likeliest topic, so nothing
is random. Its mentions have the rates of the state at its start.
"""

from __future__ import annotations

import torch
from torch import Tensor

from dsi_pyro.core.batch import Batch
from dsi_pyro.core.lattice import Turns
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.state.distributions import Tracking, states_of
from dsi_pyro.models.state.evidence import Evidence, Options
from dsi_pyro.models.state.filtering import EMPTY, Mentions
from dsi_pyro.models.state.segmentation import Forward, Intervals
from dsi_pyro.models.state.slots import Law
from dsi_pyro.models.state.statistics import first_mentions
from dsi_pyro.models.state.topics import TopicChain


@torch.no_grad()
def composite_log_likelihood(evidence: Evidence, topics: TopicChain, batch: Batch) -> Tensor:
    """Return each dialogue's score at the globals' values, shape (N,). It has the model's terms."""
    scores = [torch.zeros(0, dtype=torch.float64)]
    for chunk in batch.chunks():
        total = torch.zeros(chunk.dialogues, dtype=torch.float64)
        if chunk.turns:
            by_turn = _by_turn(evidence, Turns.of(chunk), topics.smoothed(chunk).argmax(-1))
            total = total.index_add(0, chunk.turn_dialogue, by_turn) + topics.log_likelihood(chunk)
        scores.append(total)
    return torch.cat(scores)


def held_before(turns: Turns, mentions: Mentions, slots: int) -> Tensor:
    """Return the key of each slot's value at the start of each turn, or `EMPTY`, shape (T, K)."""
    after = states_of(turns, mentions.take(mentions.chosen), slots)
    return after.roll(1, 0).masked_fill(turns.batch.positions()[:, None] == 0, EMPTY)


def log_rate_and_value(
    law: Law, slot: Tensor, held: Tensor, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the log rate at which mentions of some slots begin, and log p(their words). All are (R,).

    `held` and `key` are the keys of the slot's value and of the span, and `value` is log p(words | a draw).
    """
    fresh = torch.where(held == EMPTY, law.fill[slot], law.revise[slot])
    again = (held != EMPTY) * law.repeat[slot]
    rate = logs(fresh + again)
    return rate, torch.logaddexp(logs(fresh) + value, (again * (held == key)).log()) - rate


def _by_turn(evidence: Evidence, turns: Turns, topic: Tensor) -> Tensor:
    law, words, tracking = evidence.law, turns.user.words, Tracking(evidence, turns, topic)
    mentions = tracking.mentions()
    held = held_before(turns, mentions, len(law.fill))
    rates = torch.where(held == EMPTY, law.fill, law.revise + law.repeat)
    rate = (rates * (topic[:, None] == evidence.inventory.slot_topic)).sum(1)
    background = logs(evidence.tables["background_words"][topic[words.turn], words.word]) + words.link[:, 0]
    unmentioned = (background - rate[words.turn]).double()
    total = _over_labellings(law, turns, tracking.options, held).index_add(0, words.turn, unmentioned)
    # A slot that the turn fills is full for the rest of its words.
    first, rest = first_mentions(turns, mentions.take(mentions.chosen))
    return total.index_add(0, first.turn, (rest * (law.fill - law.revise - law.repeat)[first.slot]).double())


def _over_labellings(law: Law, turns: Turns, options: Options, held: Tensor) -> Tensor:
    """Return the log of the summed odds of each message's labellings against having no mention: (T,)."""
    total = torch.zeros(turns.batch.turns, dtype=torch.float64)
    if len(options):
        spans, slot = turns.user.spans.take(options.span), options.slot
        rate, value = log_rate_and_value(law, slot, held[options.turn, slot], spans.key, options.value)
        # A span's options overlap each other, so the forward pass sums over its slots too.
        bounds = (x.long().numpy() for x in (spans.turn, spans.first, spans.first + spans.length))
        forward = Forward(Intervals(*bounds), (rate + value + options.rest).double().numpy())
        total[options.turn] = torch.from_numpy(forward.total)
    return total
