"""The induced slots, and what a person has decided about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from dsi_pyro.states.decisions import Decision as Decision
from dsi_pyro.states.decisions import Fate, fates

Role = Literal["slot", "request", "junk"]
ROLE_ORDER: dict[str, int] = {"slot": 0, "request": 1, "junk": 2}
Cluster = tuple[int, int]
"""A pair (d, k) of the model's domain and slot. A model without domains has d = 0."""

SHOWN_VALUES = 8
DROPPED = "(dropped)"
"""Ends the id of the part that has a slot's dropped values."""


@dataclass(frozen=True)
class Tally:
    """How some dialogues use a slot.

    Attributes
    ----------
    dialogues : int
        How many were counted.
    in_topic : int
        Those of them that fill any slot of its topic. The other counts are among these.
    filled, asked, corrected : int
        Those that give it a value, in which the agent asks for it, and in which its value is later changed.
        Asking is counted only for the slots that enter states, in logs that have an agent.
    steps : list of int
        How many fill it in the user turn that gives the topic its first value, in the next turn, and so on.
    capitalised : float
        The share of its values that users type with a capital inside a sentence.
    """

    dialogues: int
    in_topic: int
    filled: int
    asked: int | None
    corrected: int
    steps: list[int]
    capitalised: float


@dataclass(frozen=True)
class Slot:
    """One induced slot.

    Attributes
    ----------
    id : str
        Such as ``d2s17``: its domain, and its largest cluster or its number there. It never changes, and
        a later fit that has the slot can take it over.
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
        A name for it, of four words at most, from what both speakers call it.
    cues : list of str
        The words by which people refer to it, as in "which day?". DSI-State keeps its own in the model.
    left_words : dict of str to float
        The words that often stand before its values, with their shares.
    sources : list of str
        The slots of other domains that share its values, from which "the same" can take one.
    is_flag : bool
        Whether it is nearly always one word, which the user either wants or doesn't.
    question : str
        The agent's usual question for it, masked. It is empty if the agent doesn't ask for it.
    synonyms : dict of str to str
        Values that were inferred to be other ways to say a value, with that value. `values` has them apart.
    possible_synonyms : dict of str to str
        Those that are only shown to a person: names, forms of one word, and values with lesser odds.
    transacted : float
        The share of the dialogues that give it in which the agent says, within its topic, that something has
        been booked, bought or changed.
    tally : Tally, optional
        How the fitted dialogues use it. A slot that they never fill has none, nor does a version 1 run's.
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
    synonyms: dict[str, str] = field(default_factory=dict)
    possible_synonyms: dict[str, str] = field(default_factory=dict)
    tally: Tally | None = None
    transacted: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Part(Slot):
    """The values that a review has taken out of a slot, to one place. It has no clusters of its own.

    Attributes
    ----------
    source : str
        The id of that slot.
    destination : str or None
        The name or id of the slot that they go to. ``None`` if they are dropped.
    """

    source: str
    destination: str | None


@dataclass(frozen=True)
class Schema:
    """All induced slots, the likeliest first.

    Attributes
    ----------
    slots : list of Slot
        As fitted. `rows` has them as the review leaves them.
    domains : list of str
        A suggested name for each domain.
    verdicts : list of dict of str to Role
        For each domain, the role of every value that is common enough to be judged on its own.
    topics : dict of str to int
        The words that belong to one domain, by which a user can refer to the thing chosen there.
    decisions : mapping of str to Decision
        The review in force, by slot id. It also has the parts' descriptions, and the slots that it adds.
    retired : list of str
        The ids of earlier fits' slots that are gone, which no later slot gets.
    """

    slots: list[Slot]
    domains: list[str]
    verdicts: list[dict[str, Role]]
    topics: dict[str, int] = field(default_factory=dict)
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    retired: list[str] = field(default_factory=list)

    @cached_property
    def by_id(self) -> dict[str, Slot]:
        """The slots as fitted, and then each `Part`, by id."""
        return {slot.id: slot for slot in self.slots} | {r.id: r for r in self.rows if isinstance(r, Part)}

    @cached_property
    def rows(self) -> list[Slot]:
        """The slots with their values and counts as the review has them, each followed by its parts."""
        return [row for slot in self.slots for row in self._rows_of(slot)]

    @cached_property
    def kept(self) -> list[list[Slot]]:
        """For each domain, the `rows` that enter states."""
        return [[s for s in self.rows if s.domain == d and self.keeps(s)] for d in range(len(self.domains))]

    @property
    def dropped(self) -> list[Slot]:
        """The `rows` that would enter states, but for the review."""
        return [slot for slot in self.rows if slot.role == "slot" and not self.keeps(slot)]

    def kept_by_name(self) -> dict[str, Slot]:
        """Return the slots that enter states, by their keys in predictions, the likeliest first.

        Each has the ``values`` and ``count`` that the whole review gives it: rows with one name are added up,
        and constants, aliases, moves and drops are applied. ``count`` also has the mentions of values too
        rare to be listed. The other fields are those of its first row.
        """
        merged: dict[str, list[Slot]] = {}
        for row in filter(self.keeps, self.rows):
            merged.setdefault(self.key(row), []).append(row)
        found = {}
        for key, rows in merged.items():
            values = Counter[str]()
            for row in rows:
                constant = self.decision(row).constant
                values.update({constant: row.count} if constant else row.values)
            found[key] = replace(
                next((row for row in rows if not isinstance(row, Part)), rows[0]),
                values=dict(values.most_common()),
                count=sum(row.count for row in rows),
                question=next((row.question for row in rows if row.question), ""),
            )
        return found

    def decision(self, slot: Slot) -> Decision:
        """Return what the review says about a slot. A part does as the slot that it goes to."""
        if not isinstance(slot, Part):
            return self.decisions.get(slot.id, _UNDECIDED)
        if slot.destination is None:
            return Decision(keep=False)
        priority = self.decisions[slot.source].priority
        if (target := self._target(slot.destination)) is None:
            return Decision(slot.destination, True, priority=priority)
        return Decision(
            self.decision(target).name, self.keeps(target), self.decision(target).constant, priority
        )

    def key(self, slot: Slot) -> str:
        """Return a slot's name, or its id if it has none."""
        return self.decision(slot).name or (isinstance(slot, Part) and slot.destination) or slot.id

    def suggestion(self, slot: Slot) -> str:
        """Return a slot's suggested name, unless that spells a value which the review has taken out of it."""
        topic = f"{self.domains[slot.domain]} " if len(self.domains) > 1 else ""
        name, fates = slot.suggestion.removeprefix(topic), self._fates.get(slot.id, {})
        gone = (value for value, fate in fates.items() if fate.dropped or fate.destination)
        # A name has four words at most, so it may have only the end of a value.
        spelled = (word for value in gone for word in value.split()[-1:])
        return "" if any(_spells(name, word) for word in spelled) else slot.suggestion

    def keeps(self, slot: Slot) -> bool:
        """Tell whether a slot enters states."""
        keep = self.decision(slot).keep
        return slot.role == "slot" if keep is None else keep

    def place(self, slot: Slot, value: str) -> tuple[Slot, str]:
        """Return the slot or the part that a mention of this value sets, and the spelling that it sets."""
        if (fate := self._fates.get(slot.id, {}).get(value)) is None:
            return slot, value
        if fate.dropped or fate.destination:
            return self.by_id[_part_id(slot, fate)], fate.spelling
        return slot, fate.spelling

    def reviewed(self, decisions: Mapping[str, Decision]) -> Schema:
        """Return this schema under another review."""
        return replace(self, decisions=dict(decisions))

    def table(self) -> pd.DataFrame:
        """Return the `rows`, but for junk that no user says, which only the system has.

        Once values have left a slot, ``fitted_count`` has the earlier counts, which tie a sheet to its run.
        """
        rows = [
            (
                slot.id,
                (slot.destination if isinstance(slot, Part) else self.decision(slot).name) or "",
                self.keeps(slot),
                self.decision(slot).constant or "",
                self.decisions.get(slot.id, _UNDECIDED).description or "",
                slot.suggestion,
                slot.role,
                slot.evidence,
                slot.count,
                "; ".join(list(slot.values)[:SHOWN_VALUES]),
                slot.question,
                slot.example,
            )
            for slot in self.rows
            if slot.count or slot.role != "junk" or slot.id in self.decisions
        ]
        columns = "slot name keep constant description suggestion role evidence count values question example"
        # The type is for a fit with no slots, in whose table ``keep`` must still select rows.
        table = pd.DataFrame(rows, columns=columns.split()).astype({"keep": bool})
        fitted = [self.by_id[slot].count for slot in table.slot]
        return table if fitted == table["count"].tolist() else table.assign(fitted_count=fitted)

    @cached_property
    def _fates(self) -> dict[str, dict[str, Fate]]:
        return {slot.id: fates(slot.synonyms, self.decision(slot)) for slot in self.slots}

    @cached_property
    def _targets(self) -> dict[str, Slot]:
        named = {self.key(slot): slot for slot in reversed(self.slots) if self.keeps(slot)}
        return named | {slot.id: slot for slot in self.slots}

    def _target(self, destination: str | None) -> Slot | None:
        """Return the slot with this id, or the first that is kept under this name."""
        return self._targets.get(destination or "")

    def _rows_of(self, slot: Slot) -> list[Slot]:
        if not (own := self._fates[slot.id]):
            return [slot]
        taken = {_part_id(slot, fate): fate for fate in own.values() if fate.dropped or fate.destination}
        values = {row: Counter[str]() for row in (slot.id, *sorted(taken))}
        for value, n in (dict.fromkeys(own, 0) | slot.values).items():
            fate = own.get(value, Fate(value, None, False))
            leaves = fate.dropped or fate.destination
            # What stays out of the states keeps each spelling, so that each is masked.
            enters = not fate.dropped and (leaves or self.keeps(slot))
            if n or fate.dropped:
                values[_part_id(slot, fate) if leaves else slot.id][fate.spelling if enters else value] += n
        staying, parts = values.pop(slot.id), []
        for part_id, counts in values.items():
            destination = None if taken[part_id].dropped else taken[part_id].destination
            target = self._target(destination)
            parts.append(
                Part(
                    id=part_id,
                    domain=(target or slot).domain,
                    clusters=[],
                    reply_clusters=[],
                    role="slot",
                    evidence=slot.evidence,
                    count=counts.total(),
                    values=dict(counts.most_common()),
                    example="",
                    suggestion=self.suggestion(target) if target else "",
                    is_flag=slot.is_flag,
                    source=slot.id,
                    destination=destination,
                )
            )
        count = slot.count - sum(part.count for part in parts)
        rest = replace(
            slot, values=dict(staying.most_common()), count=count, suggestion=self.suggestion(slot)
        )
        return [rest, *parts]

    def to_json(self) -> dict[str, Any]:
        """Return what `from_json` needs."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        """Rebuild a schema from `to_json`."""
        slots = [
            Slot(
                **slot
                | {key: [tuple(pair) for pair in slot[key]] for key in ("clusters", "reply_clusters")}
                | {"tally": slot.get("tally") and Tally(**slot["tally"])}
            )
            for slot in stored["slots"]
        ]
        decisions = {slot: Decision(**decision) for slot, decision in stored["decisions"].items()}
        retired = stored.get("retired", [])
        return cls(slots, stored["domains"], stored["verdicts"], stored["topics"], decisions, retired)


def _spells(name: str, word: str) -> bool:
    return word in name.split() or (not word.isascii() and word in name)  # a Chinese name has no spaces


def _part_id(slot: Slot, fate: Fate) -> str:
    return f"{slot.id}/{DROPPED if fate.dropped else fate.destination}"


_UNDECIDED = Decision()
