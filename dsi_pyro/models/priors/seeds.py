"""Knowledge as a prior: values that are known to belong to one slot."""

from collections.abc import Sequence
from dataclasses import dataclass

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import POSITIVE, Rule, Spec
from dsi_pyro.models.priors.parameters import SimplexGlobal


def _is_text(x: object) -> bool:
    return isinstance(x, str) and bool(x.strip())


@dataclass(frozen=True)
class Seed(Spec):
    """A slot that is named beforehand, and pulled towards some values.

    A model's i-th seed is its slot i.

    Attributes
    ----------
    name : str
    values : tuple of str
    strength : float
        The pseudo-count that each value adds to the slot's Dirichlet prior.

    Examples
    --------
    >>> Seed("day", ("monday", "friday"))
    Seed(name='day', values=('monday', 'friday'), strength=20.0)
    """

    name: str
    values: tuple[str, ...]
    strength: float = 20.0

    def rules(self) -> dict[str, Rule]:
        """Return the rule for each field."""
        texts = Rule(
            lambda x: isinstance(x, tuple) and bool(x) and all(map(_is_text, x)), "a list of strings"
        )
        return {"name": Rule(_is_text, "a string"), "values": texts, "strength": POSITIVE}


SEEDS = Rule(
    lambda x: (
        isinstance(x, tuple) and all(isinstance(s, Seed) for s in x) and len({s.name for s in x}) == len(x)
    ),
    "a list of Seed objects with different names",
)


def add_pseudo_counts(table: SimplexGlobal, seeds: Sequence[Seed], values: Sequence[Sequence[int]]) -> None:
    """Add the i-th seed's strength to row i of the prior on the slots' values, at its values' indices."""
    for slot, (seed, indices) in enumerate(zip(seeds, values, strict=True)):
        if not indices:
            raise DSIError(f"none of the seed values for {seed.name!r} is a candidate in the corpus")
        table.concentration[slot, list(indices)] += seed.strength
