"""One Transformer that reads four segments: context, understanding prompt, policy prompt and reply.

Shapes: B contexts have at most n pieces, and their replies m. The width is H, and a prompt has K vectors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dsi_pyro.downstream.common.decoder import require_bert
from dsi_pyro.downstream.common.pieces import to_pieces
from dsi_pyro.downstream.common.sequences import mean_of, padded

EARLIER_USER, EARLIER_SYSTEM, LAST_USER, LAST_SYSTEM, WRITTEN = range(5)
"""The roles of pieces: who said them, and whether in the context's last message or in the reply."""


class Segment(NamedTuple):
    """Pieces that are padded on the right: their ids, their roles and which are real, each (B, n)."""

    ids: Tensor
    roles: Tensor
    real: Tensor

    @classmethod
    def of(
        cls, ids: Sequence[Sequence[int]], roles: Sequence[Sequence[int]], device: torch.device
    ) -> Segment:
        """Pad B rows."""
        pieces, real = padded(ids, device)
        return cls(pieces, padded(roles, device)[0], real)


class Hidden(NamedTuple):
    """The last layer's states.

    Attributes
    ----------
    context : Tensor, shape (B, n, H)
    understanding, policy : Tensor, shape (B, H)
        u and p: the context's mean, which MiniLM was trained to make a text's vector, plus the last
        position of each prompt that is read.
    reply : Tensor, shape (B, m, H)
    """

    context: Tensor
    understanding: Tensor
    policy: Tensor
    reply: Tensor


class Backbone(nn.Module):
    """A pretrained BERT with two prompts and an embedding of roles. Its word embeddings stay frozen.

    Parameters
    ----------
    tokenizer : transformers.PreTrainedTokenizerFast
    bert : transformers.BertModel
        It is trained in place.
    prompt : int
        K. With 0, u and p are both the mean of the context.
    """

    def __init__(self, tokenizer: Any, bert: Any, prompt: int) -> None:
        super().__init__()
        require_bert(bert)
        self.tokenizer, self.bert, bert.pooler = tokenizer, bert.requires_grad_(True), None
        words = bert.get_input_embeddings().requires_grad_(False).weight
        # In MiniLM a final full stop sums a text up, far better than [CLS] or a random vector does.
        noise = 0.01 * torch.randn(2, prompt, words.shape[1])
        self.prompts = nn.Parameter(words[to_pieces(tokenizer, ["."])[0][-1]].cpu() + noise)
        self.roles = nn.Embedding.from_pretrained(torch.zeros(WRITTEN + 1, words.shape[1]), freeze=False)

    @property
    def device(self) -> torch.device:
        """Where it runs."""
        return self.prompts.device

    def forward(
        self, context: Segment, prompts: int = 1, reply: Segment | None = None, cache: Any = None
    ) -> Hidden:
        """Read the context, so many of the two prompts, and any reply. `cache` keeps the keys for `step`."""
        (size, n), length = context.ids.shape, self.prompts.shape[1]
        prompted = self.prompts[:prompts].flatten(0, 1).expand(size, -1, -1)
        vectors, real = [self._embedded(context), prompted], [context.real]
        real.append(context.real.new_ones(prompted.shape[:2]))
        if reply is not None:
            vectors.append(self._embedded(reply))
            real.append(reply.real)
        keys = torch.cat(real, 1)
        hidden = self._layers(torch.cat(vectors, 1), keys.cumsum(1) - 1, attention_mask(keys, n), cache)
        mean = mean_of(hidden[:, :n], context.real)
        u, p = (mean + hidden[:, n + i * length - 1] if length and i <= prompts else mean for i in (1, 2))
        return Hidden(hidden[:, :n], u, p, hidden[:, n + prompts * length :])

    def step(self, context: Segment, written: Tensor, cache: Any) -> Tensor:
        """Return the state (B, H) of the last piece of `written`, shape (B, m). `cache` has all before it."""
        later = context.real.new_ones(len(written), 2 * self.prompts.shape[1] + written.shape[1])
        keys, last = torch.cat([context.real, later], 1), written[:, -1:]
        vectors = self._embedded(Segment(last, torch.full_like(last, WRITTEN), later))
        return self._layers(vectors, keys.sum(1, keepdim=True) - 1, keys[:, None], cache)[:, 0]

    def _embedded(self, segment: Segment) -> Tensor:
        return self.bert.get_input_embeddings()(segment.ids) + self.roles(segment.roles)

    def _layers(self, vectors: Tensor, positions: Tensor, allowed: Tensor, cache: Any) -> Tensor:
        bias = torch.where(allowed, 0.0, torch.finfo(vectors.dtype).min)[:, None]
        embedded = self.bert.embeddings(inputs_embeds=vectors, position_ids=positions)
        return self.bert.encoder(embedded, bias, None, None, cache).last_hidden_state


def attention_mask(real: Tensor, context: int) -> Tensor:
    """Tell which of L positions each may attend to, shape (B, L, L), given the real ones, shape (B, L).

    The first `context` positions attend to each other both ways, and all later ones only leftwards.
    """
    places = torch.arange(real.shape[1], device=real.device)
    return ((places <= places[:, None]) | (places < context)) & real[:, None]
