"""The act predictor's network: from the last exchange and a state vector to the reply's act graph.

Shapes: B turns, K slots in a state vector, N nodes in the act graph, and a width W.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dsi_pyro.downstream.acts.data import NUMBERS_PER_SLOT
from dsi_pyro.downstream.common.act_graph import Acts
from dsi_pyro.downstream.common.bags import BagEmbedding
from dsi_pyro.downstream.common.reply_training import Settings
from dsi_pyro.downstream.common.storage import Parts, StoredNetwork


class ActNetwork(StoredNetwork):
    """Two hidden layers, then a head for each level of the graph, which also reads the levels above it."""

    def __init__(self, graph: Acts, terms: Sequence[str], slots: int, settings: Settings) -> None:
        super().__init__()
        width, sizes = settings.width, graph.sizes
        self.exchange = BagEmbedding(terms, width, settings.dropout)
        self.state = nn.Parameter(0.1 * torch.randn(NUMBERS_PER_SLOT * slots, width))
        self.text = nn.Linear(width, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.mix = nn.Linear(width, width)
        self.levels = nn.ModuleList(nn.Linear(width + sum(sizes[:i]), n) for i, n in enumerate(sizes))

    def forward(self, exchanges: Tensor, states: Tensor) -> Tensor:
        """Take encoded exchanges (B, W) and state vectors (B, 3 K), and return the nodes' logits (B, N)."""
        hidden = functional.gelu(self.text(exchanges) + states.to(exchanges.device) @ self.state)
        hidden = hidden + functional.gelu(self.mix(self.dropout(hidden)))
        hidden, logits = self.dropout(hidden), []
        for level in self.levels:
            logits.append(level(hidden))
            hidden = torch.cat([hidden, logits[-1].sigmoid()], 1)
        return torch.cat(logits, 1)

    def parts(self) -> Parts:
        """Return the layers under their names in a run."""
        return {
            "term_embeddings": self.exchange.embeddings,
            "state_input": self.state,
            "text_input": self.text,
            "hidden": self.mix,
            **dict(zip(("domain_output", "act_output", "slot_output"), self.levels, strict=True)),
        }
