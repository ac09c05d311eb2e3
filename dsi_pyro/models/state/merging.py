"""Merging groups of mentions into slots, by the one-value law and by their likeness.

It knows nothing of where the groups came from, and serves the clusters of the other models too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import betaln
from torch import Tensor

from dsi_pyro.models.state.settings import MergeWeights

Bag = tuple[Tensor, Tensor, Tensor]
"""Some words of each mention, as (mention, word, weight). All have shape (n,)."""
Reals = NDArray[np.float64]


@dataclass(frozen=True)
class Traits:
    """What is compared of M mentions in one topic.

    Attributes
    ----------
    dialogue, turn : Tensor, shape (M,)
    key : Tensor, shape (M,)
        Equal for the mentions of one value in one dialogue.
    value : Tensor, shape (M,)
        Equal for the mentions of one common value, and for rare values of one form.
    vector : Tensor, shape (M, E)
        The value's meaning, as a unit vector.
    form : Bag
        What the value looks like.
    contexts : sequence of Bag
        The parts of its context, the word on its left first.
    cues : Bag
        The content words anywhere near it.
    echoes : sequence of Bag
        The parts of the context of the system's repeat of it. Each has a weight of 1 if there is a repeat.
    numeric : Tensor, shape (M,)
        Whether it is a number, a time or a date, which says little of its slot.
    listed : Tensor, shape (M,), optional
        Whether it follows a conjunction, as a further item of a list does.
    """

    dialogue: Tensor
    turn: Tensor
    key: Tensor
    value: Tensor
    vector: Tensor
    form: Bag
    contexts: Sequence[Bag]
    cues: Bag
    echoes: Sequence[Bag]
    numeric: Tensor
    listed: Tensor | None = None


def log_law(filled: Any, values: Any, dialogues: int, revisions: tuple[float, float]) -> Any:
    """Approximate the log Bayes factor for "a dialogue gives this group one value, seldom revised".

    Under the law, a dialogue fills the slot at a rate with Jeffreys' prior, and goes on to further values at
    a rate with a Beta prior. Under the alternative, distinct values come as a Poisson process, which stays
    one when groups are pooled, and so favours no merge. The orderings of a dialogue's values are taken to
    add log 2 for each further one, which is exact up to two values.

    Parameters
    ----------
    filled : int or ndarray
        The dialogues that have a mention.
    values : int or ndarray
        Their distinct values, added up.
    dialogues : int
    revisions : (float, float)
        The prior counts of keeping a value, and of revising it.
    """
    (keep, revise), further = revisions, values - filled
    fills = betaln(filled + 0.5, dialogues - filled + 0.5) - betaln(0.5, 0.5)
    revised = betaln(further + revise, filled + keep) - betaln(revise, keep) + further * np.log(2)
    poisson = values * np.log(values / dialogues) - values - 0.5 * np.log(values + 1)
    return fills + revised - poisson


def merge_groups(
    traits: Traits,
    group: Tensor,
    weights: MergeWeights,
    revisions: tuple[float, float],
    log_odds: float = 0.0,
    apart: int = 0,
    by_context: bool = True,
) -> Tensor:
    """Merge groups while any two are likelier than not to be one slot. Returns each group's slot, shape (G,).

    Parameters
    ----------
    traits : Traits
    group : Tensor, shape (M,)
        Each mention's group. All of 0 to G - 1 must be used.
    weights : MergeWeights
    revisions : (float, float)
        As for `log_law`.
    log_odds : float
        The prior's, for one slot more.
    apart : int
        The first so many groups never merge with each other, and keep their numbers.
    by_context : bool
        Take the pair whose contexts are most alike, and not the surest. A role then has all its values,
        and shows its clashes, before it meets another role of the same values.
    """
    groups = _Groups(traits, group, revisions)
    slot, alive = np.arange(len(groups.size)), np.ones(len(groups.size), dtype=bool)

    def priorities(own: int) -> Reals:
        terms, context = groups.compare(own)
        odds = sum(getattr(weights, name) * term for name, term in terms.items())
        allowed = alive & (odds > log_odds)
        allowed[own], allowed[: apart if own < apart else 0] = False, False
        return np.where(allowed, context + odds / 20 if by_context else odds, -np.inf)

    priority = np.stack([priorities(own) for own in range(len(slot))])
    while np.isfinite(priority.flat[best := priority.argmax()]):
        kept, gone = sorted(divmod(int(best), len(slot)))
        groups.merge(kept, gone)
        slot[slot == gone], alive[gone] = kept, False
        priority[gone] = priority[:, gone] = -np.inf
        priority[kept] = priority[:, kept] = priorities(kept)
    return torch.from_numpy(slot)


class _Groups:
    """The sufficient statistics of G groups. Tables are stored by column, which is how they are read."""

    def __init__(self, traits: Traits, group: Tensor, revisions: tuple[float, float]) -> None:
        self._revisions = revisions
        count, each, ones = int(group.max()) + 1, torch.arange(len(group)), torch.ones(len(group))

        def table(mention: Tensor, word: Tensor, weight: Tensor) -> NDArray[np.float32]:
            used, column = word.unique(return_inverse=True)
            cells = torch.zeros(len(used) * count).index_add(0, column * count + group[mention], weight)
            return cells.view(len(used), count).numpy().T

        said = traits.dialogue * (int(traits.key.max()) + 1) + traits.key
        # A list's further items are no revisions.
        unlisted = ones if traits.listed is None else 1 - traits.listed.float()
        units = (traits.dialogue, ones), (said, unlisted), (traits.turn, ones), (traits.turn, unlisted)
        self._presence = [np.sign(table(each, unit, weight)) for unit, weight in units]
        bags = (each, traits.value, ones), traits.form, traits.cues, *traits.echoes, *traits.contexts
        self._echo_parts = len(traits.echoes)
        self._counts = [table(*bag) for bag in bags]
        self._roots = [np.sqrt(counts) for counts in self._counts]
        self._present = np.stack([presence.sum(1, dtype=np.float64) for presence in self._presence])
        self._totals = np.stack([counts.sum(1, dtype=np.float64) for counts in self._counts]) + 1e-6
        self._vector = torch.zeros(count, traits.vector.shape[1]).index_add(0, group, traits.vector).numpy()
        self._numeric = np.bincount(group.numpy(), traits.numeric.numpy())
        self.size = np.bincount(group.numpy()).astype(np.float64)

    def compare(self, own: int) -> tuple[dict[str, Any], Reals]:
        """Compare each group with this one. Returns `MergeWeights`' terms, and the contexts' likeness."""

        def shared(table: NDArray[np.float32]) -> Any:
            columns = table[own].nonzero()[0]
            return table[:, columns] @ table[own, columns]

        filled, values, turns, _ = self._present
        both, agreed, clashes, unlisted = map(shared, self._presence)
        size = self.size[own] * self.size / (self.size[own] + self.size)
        prior = self._presence[0].shape[1], self._revisions
        merged = filled[own] + filled - both
        alone = log_law(filled, np.maximum(values, filled), *prior)
        law = log_law(merged, np.maximum(values[own] + values - agreed, merged), *prior) - alone - alone[own]
        # Bhattacharyya coefficients
        same, form, cues, *around = (
            shared(roots) / np.sqrt(total[own] * total)
            for roots, total in zip(self._roots, self._totals, strict=True)
        )
        echoes, contexts = np.array(around[: self._echo_parts]), around[self._echo_parts :]
        # Row 3 of the totals is the first part of the echoes, which counts the system's repeats.
        length, echoed = (
            np.linalg.norm(self._vector, axis=1) + 1e-9,
            np.minimum(self._totals[3, own], self._totals[3]),
        )
        # The few mentions that are added to each denominator keep tiny groups from looking certain.
        numeric = same * np.minimum(self._numeric[own] / self.size[own], self._numeric / self.size)
        clashes = clashes + same.clip(max=1) * (unlisted - clashes)  # a list of like values is one slot's
        terms = {
            "bias": 1.0,
            "law": (law / (size + 5)).clip(
                -1.5, 1.5 - 0.75 * numeric
            ),  # two roles can exclude each other too
            "clash": np.sqrt(clashes / (np.minimum(turns[own], turns) + 3)),
            "values": same,
            "kind": form * (self._vector @ self._vector[own]) / (length * length[own]),
            "context": np.prod(np.add(contexts, 0.02), 0) ** (1 / len(contexts)),
            "cues": cues,
            "echoes": (echoes.mean(0) - 0.5) * echoed / (echoed + 8),
            "contrast": -numeric
            * np.log(np.minimum(echoes.min(0) + 0.8 / np.sqrt(echoed + 1), 1))
            * echoed
            / (echoed + 25),
            "doubt": size**-0.5,
        }
        return terms, np.mean(contexts, 0) + contexts[0] / 2

    def merge(self, kept: int, gone: int) -> None:
        """Add one group to another."""
        for number, presence in enumerate(self._presence):
            presence[kept] = np.maximum(presence[kept], presence[gone])
            self._present[number, kept] = presence[kept].sum()
        for counts, roots in zip(self._counts, self._roots, strict=True):
            counts[kept] += counts[gone]
            roots[kept] = np.sqrt(counts[kept])
        self._totals[:, kept] += self._totals[:, gone]
        self._vector[kept] += self._vector[gone]
        self._numeric[kept] += self._numeric[gone]
        self.size[kept] += self.size[gone]
