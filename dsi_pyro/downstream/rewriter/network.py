"""A two-layer BiLSTM encoder, a decoder that copies, and a head that picks the entities of the rewrite.

Shapes: B queries of S words, rewrites of T tokens, a width W, and V tokens in the vocabulary.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.common.copying import END, PAD, CopyingDecoder, Memory, embed
from dsi_pyro.downstream.common.sequences import both_ways, mean_of
from dsi_pyro.downstream.common.storage import Parts, StoredNetwork
from dsi_pyro.downstream.rewriter.data import FORMS, PLACEHOLDER, Batch
from dsi_pyro.downstream.rewriter.settings import RewriterSettings

LAYERS = 2


class RewriterNetwork(StoredNetwork):
    """The pointer-generator, for a vocabulary of `tokens`."""

    def __init__(self, tokens: int, settings: RewriterSettings) -> None:
        super().__init__()
        width, embedded = settings.width, settings.width // 2
        self.settings, self.dropout = settings, nn.Dropout(settings.dropout)
        self.words = nn.Embedding(tokens, embedded)
        self.features = nn.ModuleList(
            nn.Embedding(n, embedded) for n in (settings.history + 1, len(FORMS), 2)
        )
        for embedding in (self.words, *self.features):
            nn.init.normal_(embedding.weight, std=0.3)
        self.rightwards, self.leftwards = (
            nn.ModuleList(
                nn.LSTM(width if layer else embedded, width // 2, batch_first=True) for layer in range(LAYERS)
            )
            for _ in range(2)
        )
        self.entity = nn.Linear(width, 1)
        self.decoder = CopyingDecoder(
            self.words, width, width, dropout=settings.dropout, copying=settings.copying
        )

    def parts(self) -> Parts:
        """Return the layers under their names in a run. The decoder holds the words' embeddings."""
        return {
            "feature_embeddings": self.features,
            "encoder_rightwards": self.rightwards,
            "encoder_leftwards": self.leftwards,
            "entity_head": self.entity,
            "decoder": self.decoder,
        }

    def encode(self, batch: Batch) -> tuple[Memory, Tensor]:
        """Return the words' states, and their mean over the turn that is to be rewritten, shape (B, W)."""
        features, real = batch.features.long().unbind(2), batch.tokens != PAD
        x = embed(self.words, batch.tokens) + sum(e(f) for e, f in zip(self.features, features, strict=True))
        for rightwards, leftwards in zip(self.rightwards, self.leftwards, strict=True):
            x = both_ways(rightwards, leftwards, self.dropout(x), real)
        return Memory(x, batch.tokens), mean_of(x, real & (features[0] == 0))

    def losses(self, batch: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rewrites' negative log-likelihood, and the entity loss, each as a mean over queries.

        An entity's logit is the mean over its mentions, and its label is whether the rewrite (B, T) has it.
        """
        memory, summary = self.encode(batch)
        log_likelihood = self.decoder(memory, summary, targets)[0].sum()
        same = (batch.tokens[..., None] == batch.tokens[:, None]).float()
        mentions = same.sum(2)
        logits = (same @ self.entity(memory.states))[..., 0] / mentions
        kept = (batch.tokens[..., None] == targets[:, None]).any(2).float()
        weights = (batch.features[..., 1] == PLACEHOLDER) / mentions
        entity_loss = functional.binary_cross_entropy_with_logits(logits, kept, weights, reduction="sum")
        return -log_likelihood / len(targets), entity_loss / len(targets)

    def with_words_hidden(self, batch: Batch, targets: Tensor) -> tuple[Batch, Tensor]:
        """Move a random share of each source's words out of the vocabulary, as a new name would be."""
        tokens, size = batch.tokens, self.words.num_embeddings
        first = (tokens[..., None] == tokens[:, None]).byte().argmax(2)  # where each word first occurs
        drawn = torch.rand(tokens.shape, device=tokens.device).gather(1, first) < self.settings.word_dropout
        hidden = torch.where((tokens >= size) | drawn & (tokens > END), size + first, tokens)
        found, place = (targets[..., None] == tokens[:, None]).max(2)
        return batch._replace(tokens=hidden), torch.where(found, hidden.gather(1, place), targets)
