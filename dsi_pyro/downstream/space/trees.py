"""A turn's meaning as a tree of domain, act, slot and value, and how alike two trees are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor

from dsi_pyro.corpus.dialogue import Turn

NULL = ""
"""The label of a node that the annotation lacks, such as the value of a requested slot."""


class Node(NamedTuple):
    """A label and the nodes below it. `size` counts them all, and this one."""

    label: str
    children: Tree
    size: int


Tree = tuple[Node, ...]
"""The nodes below a root, sorted by label. The root itself is in every tree, and is never counted."""


def tree_of(turns: Iterable[Turn], update: Mapping[str, str]) -> Tree:
    """Return the tree of a message, or of several in a row. It is empty if they have no labels.

    The paths come from a turn's acts. Without acts, it informs of `update`, the values that it sets, and
    requests its requests. A slot's domain is what stands before the first hyphen of its name.
    """
    paths: set[tuple[str, ...]] = set()
    for turn in turns:
        values = {slot: turn.text[start:end] for start, end, slot in turn.spans or ()} | dict(update)
        for label in turn.acts or ():
            domain, act, slot = (*label.split("-", 2), NULL, NULL)[:3]
            value = values.get(f"{domain}-{slot}", values.get(slot, NULL))
            paths.add((domain, act, NULL if slot == "none" else slot, value))
        if not turn.acts:
            paths.update(_path("inform", slot, value) for slot, value in update.items())
            paths.update(_path("request", slot, NULL) for slot in turn.requests or ())
    return _nested(sorted({tuple(map(str.casefold, path)) for path in paths}))


def similarities(trees: Sequence[Tree]) -> Tensor:
    """Return 1 - distance / the larger size for each two of B trees, shape (B, B). An empty one has zeros."""
    rows = [[0.0] * len(trees) for _ in trees]
    for i, one in enumerate(trees):
        for j, other in enumerate(trees[: i + 1]):
            if one and other:
                rows[i][j] = rows[j][i] = max(0.0, 1 - distance(one, other) / max(size(one), size(other)))
    return torch.tensor(rows)


def size(tree: Tree) -> int:
    """Return the number of nodes."""
    return sum(node.size for node in tree)


@lru_cache(maxsize=2**16)
def distance(one: Tree, other: Tree) -> int:
    """Return the top-down edit distance: the fewest nodes to relabel, or to add or remove as whole subtrees.

    It keeps each node at its level, so that a slot is never matched with a domain.
    """
    costs = [size(other[:j]) for j in range(len(other) + 1)]
    for node in one:
        above, costs = costs, [costs[0] + node.size]
        for j, rival in enumerate(other):
            matched = above[j] + (node.label != rival.label) + distance(node.children, rival.children)
            costs.append(min(matched, above[j + 1] + node.size, costs[j] + rival.size))
    return costs[-1]


def _path(act: str, name: str, value: str) -> tuple[str, ...]:
    domain, _, slot = name.partition("-") if "-" in name else (NULL, "", name)
    return domain, act, slot, value


def _nested(paths: Iterable[tuple[str, ...]]) -> Tree:
    nodes = []
    for label, below in groupby(filter(None, paths), itemgetter(0)):
        children = _nested(path[1:] for path in below)
        nodes.append(Node(label, children, 1 + size(children)))
    return tuple(nodes)
