"""A reply's acts as a graph with three levels: domain, act and slot."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.core.errors import DSIError


class Acts(NamedTuple):
    """Nodes of the act graph, in sorted order: those that one reply switches on, or all that a model has."""

    domains: tuple[str, ...] = ()
    acts: tuple[str, ...] = ()
    slots: tuple[str, ...] = ()

    @classmethod
    def parse(cls, labels: Iterable[str]) -> Acts:
        """Return the nodes on these paths, each written ``domain-act-slot``."""
        paths = [label.split("-", 2) for label in labels]
        for path in paths:
            if len(path) < 3 or not all(path):
                raise DSIError(
                    f"an act must be domain-act-slot, such as general-bye-none, not {'-'.join(path)!r:.60}"
                )
        return cls.union(cls((domain,), (act,), (slot,)) for domain, act, slot in paths)

    @classmethod
    def union(cls, graphs: Iterable[Acts]) -> Acts:
        """Return the nodes that are in any of these."""
        return cls(*(tuple(sorted(set().union(*level))) for level in zip(*graphs, strict=True)))

    @property
    def sizes(self) -> list[int]:
        """The number of nodes at each level. N is their sum."""
        return [len(level) for level in self]

    @property
    def nodes(self) -> list[tuple[int, str]]:
        """Each node's level and name."""
        return [(depth, name) for depth, level in enumerate(self) for name in level]

    def switches(self, replies: Sequence[Acts]) -> Tensor:
        """Return which of these nodes each of T replies has on, as booleans of shape (T, N)."""
        column = {node: i for i, node in enumerate(self.nodes)}
        on = [(t, column[node]) for t, acts in enumerate(replies) for node in acts.nodes if node in column]
        switches = torch.zeros(len(replies), len(column), dtype=torch.bool)
        switches[torch.tensor(on, dtype=torch.long).view(-1, 2).unbind(1)] = True
        return switches

    def switched_on(self, switches: Tensor) -> list[Acts]:
        """Return the acts of T replies, from booleans of shape (T, N) as `switches` gives them."""
        nodes = self.nodes
        replies: list[list[list[str]]] = [[[] for _ in self] for _ in range(len(switches))]
        for t, column in switches.nonzero().tolist():
            depth, name = nodes[column]
            replies[t][depth].append(name)
        return [Acts(*map(tuple, levels)) for levels in replies]
