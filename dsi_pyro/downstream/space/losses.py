"""SPACE's losses on a batch of B user turns, of which R have a reply.

The backbone reads each turn in four ways. Each pair is a turn and its twin, which dropout sets apart too.

1. The context, both prompts and the reply give u, p and the reply's likelihood.
2. The context with spans masked gives u's twin, and the likelihood of those spans.
3. The context with the reply appended gives r.
4. The reply alone gives r's twin. This is how a candidate is read when replies are ranked.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional

from dsi_pyro.downstream.common.sequences import padded
from dsi_pyro.downstream.space.backbone import Hidden, Segment
from dsi_pyro.downstream.space.data import (
    Example,
    Message,
    Piece,
    context_of,
    context_segment,
    reply_segment,
    written,
)
from dsi_pyro.downstream.space.network import SpaceNetwork
from dsi_pyro.downstream.space.trees import Tree, similarities

Loss = Literal["spans", "contrast", "bag", "policy", "ranking", "generation"]
LOSSES: tuple[Loss, ...] = get_args(Loss)
OF_REPLIES = ("policy", "ranking", "generation")
TEMPERATURE = 0.07
MASKED_VALUES, MASKED_PIECES = 0.5, 0.15
"""The share of known values that are masked, and of the pieces of a context that has none."""


class Losses:
    """A method for each loss. A way of reading is computed once, and only if a loss needs it.

    Parameters
    ----------
    network : SpaceNetwork
    batch : sequence of Example
    limit : int
        As for `context_of`.
    """

    def __init__(self, network: SpaceNetwork, batch: Sequence[Example], limit: int) -> None:
        self.network, self.backbone, self.limit = network, network.backbone, limit
        self.batch = sorted(batch, key=lambda example: example.reply is None)  # the first R have replies
        self.turns = [history[-1] for history, _ in self.batch]
        self.replies = [reply for _, reply in self.batch if reply]
        self.pieces = [context_of(self.backbone.tokenizer, history, limit) for history, _ in self.batch]
        self.context = context_segment(self.pieces, self.backbone.device)

    def total(self, names: Collection[Loss]) -> Tensor:
        """Return the sum of these losses. Those of replies are left out if the batch has none."""
        terms = [getattr(self, name)() for name in names if self.replies or name not in OF_REPLIES]
        return torch.stack(terms).sum()

    def spans(self) -> Tensor:
        """Recover the masked pieces of the context."""
        hidden, masked = self._masked
        targets = self.context.ids[masked]
        return self.network.words.loss(hidden.context[masked], targets, torch.ones_like(targets).bool())

    def contrast(self) -> Tensor:
        """Draw u towards its twin and towards turns with like trees, and likewise r."""
        loss = self._contrast(self._whole.understanding, self._masked[0].understanding, self.turns)
        return loss + self._contrast(self._r, self._r_alone, self.replies) if self.replies else loss

    def bag(self) -> Tensor:
        """Predict the user turn's pieces from u, and the reply's from r, in any order."""
        loss = self._bag(self._whole.understanding, self.turns)
        return loss + self._bag(self._r, self.replies) if self.replies else loss

    def policy(self) -> Tensor:
        """Return the mean of ‖p - r‖², for unit vectors."""
        return (self._p - functional.normalize(self._r)).square().sum(1).mean()

    def ranking(self) -> Tensor:
        """Pick each turn's reply among the batch's, by their distance from p."""
        logits = self._p @ functional.normalize(self._r_alone).T / TEMPERATURE
        return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().mean() / 2

    def generation(self) -> Tensor:
        """Predict each piece of the reply from those before it."""
        ids, _, real = self._written
        return self.network.words.loss(self._whole.reply[:, :-1], ids[:, 1:], real[:, 1:])

    @cached_property
    def _written(self) -> Segment:
        rows = [written(self.backbone.tokenizer, reply) if reply else [] for _, reply in self.batch]
        return reply_segment(rows, self.backbone.device)

    @cached_property
    def _whole(self) -> Hidden:
        return self.backbone(self.context, 2, self._written) if self.replies else self.backbone(self.context)

    @cached_property
    def _masked(self) -> tuple[Hidden, Tensor]:
        masked = choose_spans(self.pieces).to(self.backbone.device)
        ids = self.context.ids.masked_fill(masked, self.backbone.tokenizer.mask_token_id)
        return self.backbone(self.context._replace(ids=ids)), masked

    @cached_property
    def _p(self) -> Tensor:
        return functional.normalize(self._whole.policy[: len(self.replies)])

    @cached_property
    def _r(self) -> Tensor:
        return self._understood([[*history, reply] for history, reply in self.batch if reply])

    @cached_property
    def _r_alone(self) -> Tensor:
        return self._understood([[reply] for reply in self.replies])

    def _understood(self, histories: Sequence[Sequence[Message]]) -> Tensor:
        contexts = [context_of(self.backbone.tokenizer, history, self.limit) for history in histories]
        return self.backbone(context_segment(contexts, self.backbone.device)).understanding

    def _contrast(self, vectors: Tensor, twins: Tensor, messages: Sequence[Message]) -> Tensor:
        projected = self.network.projection(torch.cat([vectors, twins]))
        return contrastive_loss(projected, [message.tree for message in messages])

    def _bag(self, vectors: Tensor, messages: Sequence[Message]) -> Tensor:
        rows = ([piece.id for piece in message.pieces if piece.public] for message in messages)
        ids, real = padded(rows, self.backbone.device)
        log_probs = self.network.bag.logits(vectors).log_softmax(1)
        chosen = log_probs.gather(1, self.network.bag.columns[ids].clamp(min=0))
        return -(chosen * real).sum() / real.sum().clamp(min=1)


def contrastive_loss(vectors: Tensor, trees: Sequence[Tree]) -> Tensor:
    """Return the cross-entropy of each vector's positives among all the others.

    `vectors`, shape (2 B, H), are those of B turns and then of their twins. A twin has weight 1, and another
    turn has the similarity of the two trees, which is 0 unless both are labelled. The weights are normalised.
    """
    unit = functional.normalize(vectors)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    weights = similarities(trees).fill_diagonal_(1).repeat(2, 2).to(unit.device).masked_fill(itself, 0)
    logits = (unit @ unit.T / TEMPERATURE).masked_fill(itself, -1e4)
    return functional.cross_entropy(logits, functional.normalize(weights, p=1))


def choose_spans(contexts: Sequence[Sequence[Piece]]) -> Tensor:
    """Draw the pieces to mask, shape (B, n): whole values if a context has any, and else random pairs."""
    cpu = torch.device("cpu")
    values = padded(([piece.value for piece in context] for context in contexts), cpu)[0]
    public = padded(([piece.public for piece in context] for context in contexts), cpu)[0].bool()
    spans = (values != values.roll(1, 1)).cumsum(1)
    of_values = (values > 0) & (torch.rand(len(values), values.shape[1] + 1).gather(1, spans) < MASKED_VALUES)
    starts = torch.rand(values.shape) < MASKED_PIECES / 2
    return public & torch.where(values.any(1, keepdim=True), of_values, starts | starts.roll(1, 1))
