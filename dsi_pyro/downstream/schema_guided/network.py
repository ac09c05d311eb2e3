"""The four heads, which serve every slot and intent. No weight belongs to one of them."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.storage import Parts, StoredNetwork
from dsi_pyro.downstream.schema_guided.encoders import ARCHITECTURES
from dsi_pyro.downstream.schema_guided.inputs import Batch, Segment

HIDDEN = 128
LONGEST_VALUE = 24
"""In tokens."""


class Status(IntEnum):
    """What a turn does to a slot."""

    UNCHANGED = 0
    DONTCARE = 1
    ACTIVE = 2


class Phase(IntEnum):
    """Where a turn is in the talk about a service. On entering, values come over from other services."""

    ENTERING = 0
    CONTINUING = 1
    LEAVING = 2


class Logits(NamedTuple):
    """What the heads say of B pairs. Each pair uses those that suit its description.

    The tracker's own last decisions select among a head's outputs, so that all turns are encoded at once.

    Attributes
    ----------
    intent : Tensor, shape (B, 2)
        That the intent is active, if it was not and if it was after the last turn.
    request : Tensor, shape (B,)
    status : Tensor, shape (B, 3, 2, 3)
        For each `Phase`, and if the slot is empty and if it is filled, each `Status`.
    value : Tensor, shape (B,)
        That the value in the description is the categorical slot's.
    start, end : Tensor, shape (B, N)
        Of a free slot's value. Both point at the closing separator if it is not in the passage.
    """

    intent: Tensor
    request: Tensor
    status: Tensor
    value: Tensor
    start: Tensor
    end: Tensor


class Head(nn.Module):
    """Two layers, whose hidden units have a bias for each of C conditions. Gives shape (..., C, outputs)."""

    def __init__(self, width: int, conditions: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(width, HIDDEN), nn.Linear(HIDDEN, outputs)
        self.condition = nn.Parameter(0.3 * torch.randn(conditions, HIDDEN))

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the logits."""
        return self.output(functional.gelu(self.hidden(vectors)[..., None, :] + self.condition))

    def parts(self, name: str) -> Parts:
        """Return its weights, under names that start with `name`."""
        return {f"{name}_hidden": self.hidden, f"{name}_condition": self.condition, name: self.output}


class SchemaNetwork(StoredNetwork):
    """An encoder of pairs, and the heads for intents, requests, categorical slots and free slots.

    Parameters
    ----------
    architecture : {"dual", "fusion", "cross"}
    pretrained : transformers model
        It is copied, and not changed.
    """

    def __init__(self, architecture: str, pretrained: Any) -> None:
        super().__init__()
        self.encoder = ARCHITECTURES[architecture](pretrained)
        width = self.encoder.width
        self.token_input, self.summary_input = nn.Linear(2 * width, HIDDEN), nn.Linear(width, HIDDEN)
        self.span = nn.Linear(HIDDEN, 2)
        self.intent, self.request = Head(width + HIDDEN, 2, 1), Head(width + HIDDEN, 1, 1)
        self.status = Head(width + HIDDEN, 2 * len(Phase), len(Status))
        self.value = Head(width + HIDDEN, 1, 1)

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return self.span.weight.device

    def parts(self) -> Parts:
        """Return the weights by their names in a run."""
        slots = self.status.parts("status") | self.value.parts("value")
        slots |= {"token_input": self.token_input, "summary_input": self.summary_input, "span": self.span}
        return self.encoder.parts() | self.intent.parts("intent") | self.request.parts("request") | slots

    def forward(self, batch: Batch) -> Logits:
        """Return every head's logits."""
        summary, tokens = self.encoder(batch)
        padding = batch.passage_segments[batch.passage_of, :, None] == Segment.PADDING
        # The product with the summary, and the strongest token, relate the two texts from the first step on.
        hidden = self.token_input(torch.cat([tokens, tokens * summary[:, None]], 2))
        hidden = functional.gelu(hidden + self.summary_input(summary)[:, None])
        start, end = self.span(hidden).masked_fill(padding, -1e4).unbind(2)
        summary = torch.cat([summary, hidden.masked_fill(padding, -1e4).amax(1)], 1)
        status = self.status(summary).unflatten(1, (len(Phase), 2))
        request, value = self.request(summary).flatten(), self.value(summary).flatten()
        return Logits(self.intent(summary)[..., 0], request, status, value, start, end)


def best_spans(logits: Logits, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Find the whole words, within one message, that have the highest start plus end score.

    Returns
    -------
    spans : Tensor, shape (B, 2)
        The first and last token, or -1 for a passage with no word.
    log_probs, elsewhere : Tensor, shape (B,)
        The log probability of that span, and of the closing separator.
    """
    start, end = logits.start.log_softmax(1), logits.end.log_softmax(1)
    rows, places = batch.passage_of, torch.arange(logits.start.shape[1], device=logits.start.device)
    message = (batch.passage_ids == batch.passage_ids.gather(1, batch.last[:, None])).cumsum(1)
    length = places - places[:, None]
    allowed = batch.can_start[:, :, None] & batch.can_end[:, None] & (message[:, :, None] == message[:, None])
    allowed = allowed & (length >= 0) & (length < LONGEST_VALUE)
    scores = (start[:, :, None] + end[:, None]).masked_fill(~allowed[rows], -torch.inf)
    best, cell = scores.flatten(1).max(1)
    spans = torch.stack([cell // len(places), cell % len(places)], 1).masked_fill(best.isinf()[:, None], -1)
    return spans, best, (start + end).gather(1, batch.last[rows, None])[:, 0]
