"""Three ways to encode a (description, passage) pair as a summary vector and token vectors."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dsi_pyro.downstream.common.sequences import mean_of
from dsi_pyro.downstream.common.storage import Parts
from dsi_pyro.downstream.schema_guided.inputs import Batch, Description, Segment

FUSION_WIDTH, FUSION_HEADS = 256, 8
NEIGHBOURS = 2


class Encoded(NamedTuple):
    """B pairs' summaries, shape (B, W), and the vectors of their passages' tokens, shape (B, N, W)."""

    summary: Tensor
    tokens: Tensor


class PairEncoder(nn.Module):
    """Trains a copy of a pretrained encoder's layers, to which it tells each token's `Segment`.

    Attributes
    ----------
    width : int
        W.
    """

    def __init__(self, pretrained: Any) -> None:
        super().__init__()
        self.width: int = pretrained.config.hidden_size
        self.tuned = deepcopy(pretrained).requires_grad_(True)
        self.tuned.get_input_embeddings().requires_grad_(False)
        self.segment = nn.Embedding(len(Segment), self.width)
        nn.init.zeros_(self.segment.weight)

    def parts(self) -> Parts:
        """Return its weights, as `StoredNetwork.parts` does."""
        return {"encoder": self.tuned, "segment": self.segment}

    def train(self, mode: bool = True) -> PairEncoder:
        """Leave dropout off: a training sees few examples twice, and on a CPU the masks are slow to draw."""
        return super().train(False)

    def read(self, embeddings: Tensor, segments: Tensor) -> Tensor:
        """Run the tuned layers on token embeddings, shape (B, L, H), and their segments, shape (B, L)."""
        inputs, real = embeddings + self.segment(segments), segments != Segment.PADDING
        return self.tuned(inputs_embeds=inputs, attention_mask=real.long()).last_hidden_state


class CrossEncoder(PairEncoder):
    """The description and the passage are one input, so every layer relates them.

    Each token is also told how like it and its `NEIGHBOURS` on each side are to the nearest token of each
    other segment. Attention is slow to learn that a value, or a description's word, is in the passage.
    """

    def __init__(self, pretrained: Any) -> None:
        super().__init__(pretrained)
        self.likeness = nn.Conv1d(len(Segment), self.width, 2 * NEIGHBOURS + 1, padding="same", bias=False)
        nn.init.normal_(self.likeness.weight, std=0.01)

    def parts(self) -> Parts:
        """Return its weights."""
        return super().parts() | {"likeness": self.likeness}

    def forward(self, batch: Batch) -> Encoded:
        """Encode the pairs. The summary is the mean of the description's tokens."""
        left, right = batch.description_of, batch.passage_of
        ids = torch.cat([batch.description_ids[left], batch.passage_ids[right]], 1)
        segments = torch.cat([batch.description_segments[left], batch.passage_segments[right]], 1)
        # Moving the padding to the end closes the gap between the two texts.
        order = (segments == Segment.PADDING).long().argsort(dim=1, stable=True)
        packed = order[:, : batch.longest]
        embeddings, own = self.tuned.get_input_embeddings()(ids.gather(1, packed)), segments.gather(1, packed)
        hidden = self.read(embeddings + self.likeness(_likeness(embeddings, own).mT).mT, own)
        described = (own == Segment.DESCRIPTION) | (own == Segment.VALUE)
        places = order.argsort(dim=1)[:, batch.description_ids.shape[1] :].clamp(max=batch.longest - 1)
        return Encoded(mean_of(hidden, described), hidden.take_along_dim(places[..., None], 1))


class SeparateEncoder(PairEncoder):
    """Encodes a passage once for all descriptions. Those go through the frozen layers, and are cached."""

    def __init__(self, pretrained: Any) -> None:
        super().__init__(pretrained)
        self.frozen = deepcopy(pretrained)
        self._cache: dict[Description, Tensor] = {}

    def descriptions(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the D descriptions' tokens, shape (D, M, H), and where they are real, shape (D, M)."""
        for row, description in enumerate(batch.descriptions):
            if description not in self._cache:  # one by one, so that its vectors don't depend on a batch
                ids = batch.description_ids[row : row + 1, : len(description.ids)]
                self._cache[description] = self.frozen(input_ids=ids).last_hidden_state[0]
        tokens = pad_sequence([self._cache[description] for description in batch.descriptions], True)
        return tokens, batch.description_segments != Segment.PADDING

    def passages(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the P passages' tokens, shape (P, N, H), and where they are real, shape (P, N)."""
        embeddings, segments = self.tuned.get_input_embeddings()(batch.passage_ids), batch.passage_segments
        return self.read(embeddings, segments), segments != Segment.PADDING


class DualEncoder(SeparateEncoder):
    """The description's summary is joined to the passage's summary, and to each of its tokens."""

    def __init__(self, pretrained: Any) -> None:
        super().__init__(pretrained)
        self.join = nn.Linear(3 * self.width, self.width)

    def parts(self) -> Parts:
        """Return its weights."""
        return super().parts() | {"join": self.join}

    def forward(self, batch: Batch) -> Encoded:
        """Encode the pairs. Both summaries are means of tokens."""
        description = mean_of(*self.descriptions(batch))[batch.description_of, None]
        tokens, real = self.passages(batch)
        own = torch.cat([mean_of(tokens, real)[:, None], tokens], 1)[batch.passage_of]
        joined = functional.gelu(
            self.join(torch.cat([own, description.expand_as(own), own * description], 2))
        )
        return Encoded(joined[:, 0], joined[:, 1:])


class FusionEncoder(SeparateEncoder):
    """The description's tokens meet the passage's in two further Transformer layers."""

    def __init__(self, pretrained: Any) -> None:
        super().__init__(pretrained)
        self.narrow, self.width = nn.Linear(self.width, FUSION_WIDTH), FUSION_WIDTH
        self.side = nn.Embedding(len(Segment), FUSION_WIDTH)
        nn.init.normal_(self.side.weight, std=0.1)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                FUSION_WIDTH, FUSION_HEADS, 2 * FUSION_WIDTH, 0, "gelu", batch_first=True
            )
            for _ in range(2)
        )

    def parts(self) -> Parts:
        """Return its weights."""
        return super().parts() | {"narrow": self.narrow, "side": self.side, "fusion": self.layers}

    def forward(self, batch: Batch) -> Encoded:
        """Encode the pairs. The summary is the mean of the description's tokens."""
        (description, described), (passage, said) = self.descriptions(batch), self.passages(batch)
        left = (self.narrow(description) + self.side(batch.description_segments))[batch.description_of]
        right = (self.narrow(passage) + self.side(batch.passage_segments))[batch.passage_of]
        hidden, described = torch.cat([left, right], 1), described[batch.description_of]
        padding = ~torch.cat([described, said[batch.passage_of]], 1)
        for layer in self.layers:
            hidden = layer(hidden, src_key_padding_mask=padding)
        return Encoded(mean_of(hidden[:, : left.shape[1]], described), hidden[:, left.shape[1] :])


ARCHITECTURES: dict[str, type[PairEncoder]] = {
    "dual": DualEncoder,
    "fusion": FusionEncoder,
    "cross": CrossEncoder,
}


def _likeness(embeddings: Tensor, segments: Tensor) -> Tensor:
    """Return each token's highest squared cosine with a token of each other segment, shape (B, L, S)."""
    unit = functional.normalize(embeddings, dim=2)
    cosines = (unit @ unit.mT).clamp(min=0).square() * (segments[:, :, None] != segments[:, None])
    real = segments != Segment.PADDING
    cosines = cosines * (real[:, None] & real[:, :, None])
    nearest = cosines.new_zeros(*segments.shape, len(Segment))
    return nearest.scatter_reduce(2, segments[:, None].expand_as(cosines), cosines, "amax")
