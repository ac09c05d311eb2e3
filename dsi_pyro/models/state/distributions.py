"""The prior and the guide of a batch's mentions. An outcome is each span's slot, or `BACKGROUND`."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions import constraints
from torch import Size, Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.lattice import Turns
from dsi_pyro.models.distributions import NO_SHAPE
from dsi_pyro.models.state.evidence import Evidence
from dsi_pyro.models.state.filtering import BACKGROUND, EMPTY, Filter, Mentions
from dsi_pyro.models.state.statistics import exposures


class _Labels(dist.TorchDistribution):
    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.integer, 1)

    def __init__(self, evidence: Evidence, turns: Turns, topic: Tensor) -> None:
        self.evidence, self.turns, self.topic = evidence, turns, topic
        super().__init__(NO_SHAPE, Size([len(turns.user.spans)]), validate_args=False)


class StateProcess(_Labels):
    """Mentions begin at the words of a message, as a Poisson process whose rates depend on the state.

    Parameters
    ----------
    evidence : Evidence
    turns : Turns
    topic : Tensor, shape (T,)
    """

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log density of where mentions begin, and of their slots. Their words are not in it."""
        law, mentions = self.evidence.law, mentions_of(self.turns, value)
        empty, full = exposures(self.turns, self.topic, self.evidence.inventory, mentions)
        rate = torch.where(mentions.fills, law.fill[mentions.slot], (law.revise + law.repeat)[mentions.slot])
        return rate.log().sum() - empty @ law.fill - full @ (law.revise + law.repeat)

    def sample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Refuse, since a mention's length is drawn with its words."""
        raise DSIError("DSI-State draws mentions together with their words: use its simulate method")


class Tracking(_Labels):
    """The guide: each turn's mentions given its words, the state so far, and the system's echo.

    It is computed from the globals, and has no parameters of its own.
    """

    def __init__(self, evidence: Evidence, turns: Turns, topic: Tensor) -> None:
        super().__init__(evidence, turns, topic)
        with torch.no_grad():
            self.options = evidence.user(turns, topic, hindsight=True)

    def mentions(self, draw: bool = False) -> Mentions:
        """Return the posterior along the path of its mode, or of a draw."""
        return self._filter()(self.turns, self.options, draw)

    def sample(self, sample_shape: Any = NO_SHAPE) -> Tensor:
        """Draw every span's label, shape (C,)."""
        if sample_shape:
            raise DSIError("DSI-State's guide draws one particle at a time")
        return self.mentions(draw=True).labels(self.event_shape[0])

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the log probability of labels of spans that don't overlap."""
        run = self._filter()
        run(self.turns, self.options, given=value)
        return torch.tensor(run.log_probability, dtype=torch.get_default_dtype())

    def _filter(self) -> Filter:
        shape = self.turns.batch.dialogues, len(self.evidence.inventory.slot_topic)
        return Filter(self.evidence.law, np.full(shape, EMPTY))


def mentions_of(turns: Turns, label: Tensor) -> Mentions:
    """Return the mentions that labels, shape (C,), stand for. They have no style."""
    span = (label != BACKGROUND).nonzero()[:, 0]
    return Mentions.certain(turns, span, label[span], torch.full_like(span, -1))


def states_of(turns: Turns, mentions: Mentions, slots: int) -> Tensor:
    """Return the key of each slot's value after each turn, or `EMPTY`, shape (T, K)."""
    batch, count = turns.batch, len(mentions)
    latest = torch.full((batch.turns * slots,), -1)
    latest = latest.scatter_reduce(0, mentions.turn * slots + mentions.slot, torch.arange(count), "amax")
    latest = latest.view(batch.turns, slots).cummax(0).values
    key = torch.cat([turns.user.spans.key[mentions.span].long(), torch.tensor([EMPTY])])
    owner = torch.cat([batch.turn_dialogue[mentions.turn], torch.tensor([-1])])
    return key[latest].masked_fill(owner[latest] != batch.turn_dialogue[:, None], EMPTY)


def mention_terms(evidence: Evidence, turns: Turns, mentions: Mentions) -> Tensor:
    """Return the mentions' log terms for their value, context, marks and displaced background: (4, M)."""
    terms = torch.zeros(4, len(mentions))
    for own in evidence.topics:
        rows, slot = (mentions.slot[:, None] == own.slots).nonzero().T
        if len(rows):
            found, each = own.user(turns, turns.user.take(mentions.span[rows]), True), torch.arange(len(rows))
            columns = found.value[each, slot], found.context[each, slot], found.marks[each, slot]
            terms = terms.index_copy(1, rows, torch.stack([*columns, found.displaced[:, 0]]))
    return terms
