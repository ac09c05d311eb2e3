"""SPACE's backbone with the heads of its losses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dsi_pyro.downstream.common.decoder import TiedOutput
from dsi_pyro.downstream.common.decoding import decode
from dsi_pyro.downstream.common.storage import Parts, StoredNetwork
from dsi_pyro.downstream.space.backbone import Backbone, Segment


class SpaceNetwork(StoredNetwork):
    """The backbone and its heads.

    Parameters
    ----------
    backbone : Backbone
    counts : mapping of int to int
        The corpus's vocabulary, as for `TiedOutput`.

    Attributes
    ----------
    words, bag : TiedOutput
        They predict a masked or next piece from its position, and any piece of a turn from u or r.
    projection : torch.nn.Linear
        It leads to the space in which u and r are contrasted.
    """

    def __init__(self, backbone: Backbone, counts: Mapping[int, int]) -> None:
        super().__init__()
        embeddings: Any = backbone.bert.get_input_embeddings()
        self.backbone, self.counts = backbone, dict(counts)
        self.words, self.bag = TiedOutput(embeddings, counts), TiedOutput(embeddings, counts)
        self.projection = nn.Linear(embeddings.embedding_dim, embeddings.embedding_dim, bias=False)
        nn.init.eye_(self.projection.weight)

    @torch.no_grad()
    def write(self, context: Segment, max_pieces: int, top_p: float | None) -> list[list[int]]:
        """Write a reply to each of B contexts. `top_p` is as for `next_tokens`."""
        from transformers import DynamicCache

        tokenizer, cache = self.backbone.tokenizer, DynamicCache()
        self.backbone(context, 2, cache=cache)

        def logits(written: Tensor) -> Tensor:
            return self.words(self.backbone.step(context, written, cache))

        start = torch.full_like(context.ids[:, 0], tokenizer.cls_token_id)
        return decode(logits, start, tokenizer.sep_token_id, max_pieces, top_p)

    def parts(self) -> Parts:
        """Return the layers under their names in a run."""
        return {
            "prompts": self.backbone.prompts,
            "roles": self.backbone.roles,
            "word_output": self.words,
            "bag_output": self.bag,
            "projection": self.projection,
        }

    def stored_apart(self) -> nn.Module:
        """Return the pretrained layers, which a run holds as its adapted encoder."""
        return self.backbone.bert
