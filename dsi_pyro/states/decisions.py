"""What a person has decided about one slot and its values."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class Decision:
    """What a review says about one slot.

    Values are spelled as in predictions before the review. An alias goes where the value that it stands for
    goes, unless it is moved or dropped itself.

    Attributes
    ----------
    name : str, optional
        Its key in predictions. Slots with one name are merged.
    keep : bool, optional
        Whether it enters states. ``None`` leaves that to its role.
    constant : str, optional
        The value that any mention sets, as in ``insurance = yes``.
    priority : float
        Of two slots with one name that one turn sets, the higher wins.
    aliases : mapping of str to str
        Values, and what each is written as. One that stands for itself undoes an inferred synonym.
    moved : mapping of str to str
        Values, and the name or id of the slot that each goes to. A new name splits the slot.
    dropped : collection of str
        Values that enter no state.
    description : str, optional
        A sentence on what it means, for the exported schema and so for a schema-guided tracker.
    choices : collection of str
        Of a slot that the review adds, all its values, if it is categorical.
    """

    name: str | None = None
    keep: bool | None = None
    constant: str | None = None
    priority: float = 0.0
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    moved: Mapping[str, str] = field(default_factory=dict, hash=False)
    dropped: Collection[str] = ()
    description: str | None = None
    choices: Collection[str] = ()

    def __post_init__(self) -> None:
        dropped = [self.dropped] if isinstance(self.dropped, str) else self.dropped
        object.__setattr__(self, "aliases", dict(self.aliases))
        object.__setattr__(self, "moved", dict(self.moved))
        object.__setattr__(self, "dropped", tuple(sorted(set(dropped), key=str)))
        choices = [self.choices] if isinstance(self.choices, str) else self.choices
        object.__setattr__(self, "choices", tuple(map(str, choices)))

    @property
    def decided_values(self) -> list[str]:
        """The values that it says something about."""
        return list(dict.fromkeys([*self.aliases, *self.moved, *self.dropped]))


@dataclass(frozen=True)
class Alias:
    """In a review's mapping, says that a value is another way to say this one.

    Attributes
    ----------
    value : str
    """

    value: str


class Fate(NamedTuple):
    """What becomes of a value: its spelling, where it is moved if anywhere, and whether it is dropped."""

    spelling: str
    destination: str | None
    dropped: bool


def aliases_in_force(synonyms: Mapping[str, str], decision: Decision) -> dict[str, str]:
    """Return a slot's inferred synonyms under a person's aliases, which may also turn one round."""
    standing = {
        word: usual for word, usual in synonyms.items() if word not in spellings(usual, decision.aliases)
    }
    return {value: other for value, other in (standing | dict(decision.aliases)).items() if other != value}


def spellings(value: str, aliases: Mapping[str, str]) -> list[str]:
    """Return a value, what it stands for, what that stands for, and so on. None comes twice."""
    chain = [value]
    while (value := aliases.get(value, value)) not in chain:
        chain.append(value)
    return chain


def fates(synonyms: Mapping[str, str], decision: Decision) -> dict[str, Fate]:
    """Return what becomes of each value that doesn't simply stay in its slot."""
    aliases, found = aliases_in_force(synonyms, decision), {}
    placed = {*decision.moved, *decision.dropped}
    for value in [*aliases, *decision.moved, *decision.dropped]:
        chain = spellings(value, aliases)
        ruling = next((link for link in chain if link in placed), value)
        found[value] = Fate(chain[-1], decision.moved.get(ruling), ruling in decision.dropped)
    return found
