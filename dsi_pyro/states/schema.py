"""The induced slots, and what a person has decided about them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd

Role = Literal["slot", "request", "junk"]
ROLE_ORDER: dict[str, int] = {"slot": 0, "request": 1, "junk": 2}
Cluster = tuple[int, int]
"""A pair (d, k) of the model's domain and slot. A model without domains has d = 0."""

SHOWN_VALUES = 8


@dataclass(frozen=True)
class Slot:
    """One induced slot.

    Attributes
    ----------
    id : str
        Such as ``d2s17``: its domain, and its largest cluster or its number there. It never changes.
    domain : int
    clusters, reply_clusters : list of (int, int)
        The clusters of the users' candidates, and of the system's offers, that make it up.
    role : {"slot", "request", "junk"}
        Only the first enters states, unless a review says otherwise.
    evidence : float
        The share of its mentions whose values look like a slot's. For DSI-State, the probability that it
        gives values.
    count : int
        Its mentions in the fitted dialogues.
    values : dict of str to int
        Its commonest values, with their counts. Private values are counted under their shapes.
    example : str
        A turn that mentions it, masked.
    suggestion : str
        A name for it, from the words around it.
    cues : list of str
        The words by which people refer to it, as in "which day?".
    left_words : dict of str to float
        The words that often stand before its values, with their shares.
    sources : list of str
        The slots of other domains that share its values, from which "the same" can take one.
    is_flag : bool
        Whether it is nearly always one word, which the user either wants or doesn't.
    question : str
        The agent's usual question for it, masked. It is empty if the agent doesn't ask for it.
    """

    id: str
    domain: int
    clusters: list[Cluster]
    reply_clusters: list[Cluster]
    role: Role
    evidence: float
    count: int
    values: dict[str, int]
    example: str
    suggestion: str = ""
    cues: list[str] = field(default_factory=list)
    left_words: dict[str, float] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    is_flag: bool = False
    question: str = ""


@dataclass(frozen=True)
class Decision:
    """What a review says about one slot.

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
    """

    name: str | None = None
    keep: bool | None = None
    constant: str | None = None
    priority: float = 0.0


@dataclass(frozen=True)
class Schema:
    """All induced slots, the likeliest first.

    Attributes
    ----------
    slots : list of Slot
    domains : list of str
        A suggested name for each domain.
    verdicts : list of dict of str to Role
        For each domain, the role of every value that is common enough to be judged on its own.
    topics : dict of str to int
        The words that belong to one domain, by which a user can refer to the thing chosen there.
    decisions : mapping of str to Decision
        The review in force, by slot id.
    """

    slots: list[Slot]
    domains: list[str]
    verdicts: list[dict[str, Role]]
    topics: dict[str, int] = field(default_factory=dict)
    decisions: Mapping[str, Decision] = field(default_factory=dict)

    @cached_property
    def by_id(self) -> dict[str, Slot]:
        """The slots, by id."""
        return {slot.id: slot for slot in self.slots}

    @cached_property
    def kept(self) -> list[list[Slot]]:
        """For each domain, the slots that enter states."""
        return [[s for s in self.slots if s.domain == d and self.keeps(s)] for d in range(len(self.domains))]

    @property
    def dropped(self) -> list[Slot]:
        """The slots that would enter states, but for the review."""
        return [slot for slot in self.slots if slot.role == "slot" and not self.keeps(slot)]

    def decision(self, slot: Slot) -> Decision:
        """Return what the review says about a slot."""
        return self.decisions.get(slot.id, _UNDECIDED)

    def key(self, slot: Slot) -> str:
        """Return a slot's name, or its id if it has none."""
        return self.decision(slot).name or slot.id

    def keeps(self, slot: Slot) -> bool:
        """Tell whether a slot enters states."""
        keep = self.decision(slot).keep
        return slot.role == "slot" if keep is None else keep

    def reviewed(self, decisions: Mapping[str, Decision]) -> Schema:
        """Return this schema under another review."""
        return replace(self, decisions=dict(decisions))

    def table(self) -> pd.DataFrame:
        """Return one row for each slot, but for junk that no user says, which only the system has."""
        rows = [
            (
                slot.id,
                self.decision(slot).name or "",
                self.keeps(slot),
                self.decision(slot).constant or "",
                slot.suggestion,
                slot.role,
                slot.evidence,
                slot.count,
                "; ".join(list(slot.values)[:SHOWN_VALUES]),
                slot.question,
                slot.example,
            )
            for slot in self.slots
            if slot.count or slot.role != "junk" or slot.id in self.decisions
        ]
        columns = "slot name keep constant suggestion role evidence count values question example"
        # The type is for a fit with no slots, in whose table ``keep`` must still select rows.
        return pd.DataFrame(rows, columns=columns.split()).astype({"keep": bool})

    def to_json(self) -> dict[str, Any]:
        """Return what `from_json` needs."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        """Rebuild a schema from `to_json`."""
        slots = [
            Slot(
                **slot | {key: [tuple(pair) for pair in slot[key]] for key in ("clusters", "reply_clusters")}
            )
            for slot in stored["slots"]
        ]
        decisions = {slot: Decision(**decision) for slot, decision in stored["decisions"].items()}
        return cls(slots, stored["domains"], stored["verdicts"], stored["topics"], decisions)


_UNDECIDED = Decision()
