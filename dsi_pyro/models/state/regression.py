"""The regression of labels on the features of their choices, as a Pyro model, and its posterior mode.

shared[family], own[group] ~ Normal
a choice's score = (shared[its column's family] + Σ own[the groups that its column is in]) · its features
label[t, n] ~ Categorical(softmax(0 for keeping n's value, and the scores of its choices in turn t))

Several choices may lead to the labelled value, so the likelihood is their sum.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from scipy.sparse import csr_array
from torch import Tensor

from dsi_pyro.models.state.choices import Design
from dsi_pyro.models.state.settings import Labelling


class Regressors(NamedTuple):
    """A `Design`, with its words as a sparse matrix of shape (I, V″). Its weights have shape (P, columns).

    Their rows are for the F signs, for a name's being full, for the words, and for the vectors.
    """

    item: Tensor
    column: Tensor
    signs: Tensor
    words: csr_array
    vectors: Tensor

    @classmethod
    def of(cls, design: Design, known: Tensor) -> Regressors:
        """Keep the items that are in a choice, and the words that are `known`: sorted, of shape (V″,)."""
        used, item = design.item.unique(return_inverse=True)
        own, word, weight = design.words
        kept = torch.isin(word, known) & torch.isin(own, used)
        places = torch.searchsorted(used, own[kept]).numpy(), torch.searchsorted(known, word[kept]).numpy()
        words = csr_array((weight[kept].float().numpy(), places), (len(used), len(known)))
        return cls(item, design.column, design.signs, words, design.vectors[used])

    @property
    def blocks(self) -> list[int]:
        """The number of rows of the weights in each of their four parts."""
        return [self.signs.shape[1], 1, self.words.shape[1], self.vectors.shape[1]]

    def scores(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return each choice's score if its name is empty, and what its being full adds. Both are (R,)."""
        signs, full, words, vectors = weights.split(self.blocks)
        by_item = _SparseProduct.apply(self.words, words) + self.vectors @ vectors
        own = by_item.flatten().index_select(0, self.item * weights.shape[1] + self.column)
        by_pair = (self.signs * signs.T.index_select(0, self.column)).sum(1)
        return own + by_pair, full[0].index_select(0, self.column)


class Outcomes(NamedTuple):
    """What the labels say of R choices, each of which is in one of L cells: a name in a turn.

    Attributes
    ----------
    cell : Tensor, shape (R,)
    full, possible, right : Tensor, shape (R,)
        Whether its name had a value, whether it has one to give, and whether that is the label.
    keeps : Tensor, shape (L,)
        Whether the label is the value that the name had.
    """

    cell: Tensor
    full: Tensor
    possible: Tensor
    right: Tensor
    keeps: Tensor


Parts = Mapping[str, tuple[Regressors, Tensor, Tensor]]
"""By the name of each kind of choice: its regressors, and which columns are in each family and in each group.

Those two have shapes (families, columns) and (groups, columns).
"""


def labels_model(parts: Parts, outcomes: Outcomes, priors: Labelling) -> dict[str, Tensor]:
    """Sample the weights of each kind of choice, observe the labels, and return those weights."""
    weights = {name: _weights(name, *part, priors) for name, part in parts.items()}
    scores = [own.scores(weights[name]) for name, (own, *_) in parts.items()]
    empty, full = map(torch.cat, zip(*scores, strict=True))
    odds, keeps = (empty + outcomes.full * full).double().exp() * outcomes.possible, outcomes.keeps.double()
    right = keeps.index_add(0, outcomes.cell, odds * outcomes.right)
    every = torch.ones_like(keeps).index_add(0, outcomes.cell, odds)
    # A label that no choice leads to, or that isn't known, says nothing of the weights.
    told = keeps.index_add(0, outcomes.cell, outcomes.right.double()) > 0
    pyro.factor("labels", (right[told] / every[told]).log().sum())
    return weights


def _weights(name: str, own: Regressors, families: Tensor, groups: Tensor, priors: Labelling) -> Tensor:
    """Sample one kind's weights, shape (P, columns). The sites are standardised, which suits L-BFGS."""
    rows, total = torch.tensor(own.blocks), torch.zeros(sum(own.blocks), 1)
    total[:2, 0] = torch.tensor(priors.centre)
    for site, (signs, words), columns in ("shared", priors.shared, families), ("own", priors.own, groups):
        standard = dist.Normal(0.0, 1.0).expand((len(total), len(columns))).to_event(2)
        scale = torch.tensor([signs, signs, words, words]).repeat_interleave(rows)[:, None]
        total = total + (scale * pyro.sample(f"{name}_{site}", standard)) @ columns
    return total


@torch.enable_grad()
def posterior_mode(parts: Parts, outcomes: Outcomes, priors: Labelling) -> dict[str, Tensor]:
    """Return the weights of `labels_model` at their mode. The search starts from the prior's centre."""
    sites: dict[str, Tensor] = {}

    def run() -> Any:
        return poutine.trace(poutine.condition(labels_model, data=sites)).get_trace(parts, outcomes, priors)

    with torch.random.fork_rng(), torch.no_grad():
        prior = run()
    sites |= {
        name: torch.zeros_like(prior.nodes[name]["value"]).requires_grad_() for name in prior.stochastic_nodes
    }
    optimizer = torch.optim.LBFGS(
        sites.values(), max_iter=priors.iterations, history_size=8, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        value: Tensor = -run().log_prob_sum()
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return {name: weights.detach() for name, weights in run().nodes["_RETURN"]["value"].items()}


class _SparseProduct(torch.autograd.Function):
    """A fixed sparse matrix times weights. SciPy's is several times faster than torch's."""

    @staticmethod
    def forward(context: Any, matrix: csr_array, weights: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ weights.detach().numpy())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ gradient.numpy())
