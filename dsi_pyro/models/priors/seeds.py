"""Knowledge as a prior: values that are known to belong to one slot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import AfterValidator, Field

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Positive, Spec, must_be
from dsi_pyro.models.priors.parameters import SimplexGlobal

SEED_SHARE = 0.2
"""A cluster can be a seed's if at least this share of its mentions have the seed's values."""

Text = Annotated[str, Field(pattern=r"\S"), must_be("a string")]


@dataclass(frozen=True)
class Seed(Spec, stored_as="Seed"):
    """A slot that is named beforehand, and pulled towards some values.

    In DSI-base, DSI-GM and DSI-HMM, the i-th seed is slot i.

    Attributes
    ----------
    name : str
    values : tuple of str
    strength : float
        How many observations the belief is worth. Each value adds this to the slot's Dirichlet prior.

    Examples
    --------
    >>> Seed("day", ("monday", "friday"))
    Seed(name='day', values=('monday', 'friday'), strength=20.0)
    """

    name: Text
    values: Annotated[tuple[Text, ...], Field(min_length=1), must_be("a list of strings")]
    strength: Positive = 20.0


def _named_apart(seeds: tuple[Seed, ...]) -> tuple[Seed, ...]:
    if len({seed.name for seed in seeds}) < len(seeds):
        raise ValueError("two seeds have one name")
    return seeds


Seeds = Annotated[
    tuple[Seed, ...], AfterValidator(_named_apart), must_be("a list of Seed objects with different names")
]


def add_pseudo_counts(table: SimplexGlobal, seeds: Sequence[Seed], values: Sequence[Sequence[int]]) -> None:
    """Add the i-th seed's strength to row i of the prior on the slots' values, at its values' indices."""
    counts = torch.zeros(table.loc.shape)
    for slot, (seed, indices) in enumerate(zip(seeds, values, strict=True)):
        if not indices:
            raise DSIError(f"none of the seed values for {seed.name!r} is a candidate in the corpus")
        counts[slot, list(indices)] = seed.strength
    table.add_pseudo_counts(counts)
