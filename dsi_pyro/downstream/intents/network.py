"""SPACE's backbone with a unit vector for each of K intents."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.storage import Parts, StoredNetwork
from dsi_pyro.downstream.space.backbone import Backbone, Segment
from dsi_pyro.downstream.space.data import Message
from dsi_pyro.downstream.space.model import unit_vectors


class IntentNetwork(StoredNetwork):
    """Compares a text's u with each intent's centroid. Without prompts, u is the mean of its pieces."""

    def __init__(self, backbone: Backbone, intents: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.centroids = nn.Parameter(torch.zeros(intents, backbone.prompts.shape[2]))

    def forward(self, texts: Segment) -> Tensor:
        """Return the cosines (B, K) of a batch, with gradients."""
        vectors = self.backbone(texts).understanding
        return functional.normalize(vectors) @ functional.normalize(self.centroids).T

    def cosines(self, messages: Sequence[Message]) -> Tensor:
        """Return the cosines (N, K) of any number of texts, on the CPU."""
        return self._vectors(messages) @ functional.normalize(self.centroids.detach().cpu()).T

    @torch.no_grad()
    def set_centroids(self, messages: Sequence[Message], labels: Tensor) -> None:
        """Put each intent's vector at the mean of its examples'. `labels` has shape (N,)."""
        sums = torch.zeros(self.centroids.shape).index_add(0, labels, self._vectors(messages))
        self.centroids.copy_(functional.normalize(sums))

    def parts(self) -> Parts:
        """Return the layers under their names in a run."""
        return {"prompts": self.backbone.prompts, "roles": self.backbone.roles, "centroids": self.centroids}

    def stored_apart(self) -> nn.Module:
        """Return the pretrained layers, which a run holds as its adapted encoder."""
        return self.backbone.bert

    def _vectors(self, messages: Sequence[Message]) -> Tensor:
        return unit_vectors(self.backbone, [[message] for message in messages], 0)
