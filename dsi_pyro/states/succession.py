"""Handing an earlier fit's ids and decisions to the slots of a later one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

from dsi_pyro.corpus.options import fold
from dsi_pyro.states.schema import Decision, Schema, Slot

LEAST_OVERLAP = 0.25
"""Two slots can be the same one if the mentions that they share are this part of their mean number."""


class Overlap(NamedTuple):
    """The mentions that two fits find in the same dialogues: by slot id, and by pair of old and new id."""

    old: Counter[str]
    new: Counter[str]
    shared: Counter[tuple[str, str]]


@dataclass(frozen=True)
class Succession:
    """Which slots of a new schema stand for which of an old one.

    Attributes
    ----------
    old, new : Schema
    overlap : Overlap
    given : collection of str
        The names among `new`'s decisions that win over `old`'s, such as those of labels.
    """

    old: Schema
    new: Schema
    overlap: Overlap
    given: Collection[str] = ()

    @cached_property
    def forebears(self) -> dict[str, Slot]:
        """The old slot that each new one is, by the new one's own id. No two have the same."""
        sizes, old = self.overlap, self.old.by_id
        by_mentions = [
            pair
            for pair, shared in sizes.shared.most_common()
            if shared >= LEAST_OVERLAP * (sizes.old[pair[0]] + sizes.new[pair[1]]) / 2
        ]
        # Labels may call a slot by its old name or id, and then that is what it is.
        by_name = [
            (before.id, slot.id)
            for slot in self.new.slots
            if (name := self._given_name(slot))
            for before in self.old.slots
            if fold(name) in (before.id, fold(self.old.key(before)))
        ]
        by_name.sort(key=lambda pair: -sizes.shared[pair])
        # The same fit, made again, also keeps the slots that nobody mentions.
        one, other = ([replace(s, id="", sources=[]) for s in each.slots] for each in (self.old, self.new))
        pairs = zip(self.old.slots, self.new.slots, strict=True) if one == other else ()
        unchanged = [(before.id, after.id) for before, after in pairs]
        heirs: dict[str, str] = {}
        for before, after in (*unchanged, *by_name, *by_mentions):
            if before not in heirs and after not in heirs.values():
                heirs[before] = after
        return {after: old[before] for before, after in heirs.items()}

    @cached_property
    def parents(self) -> dict[str, Slot]:
        """For a new slot that is mostly a piece of an old one, that slot. It shares its decisions."""
        found = {}
        for (before, after), shared in self.overlap.shared.items():
            if after not in self.forebears and shared > self.overlap.new[after] / 2:
                found[after] = self.old.by_id[before]
        return found

    @cached_property
    def ids(self) -> dict[str, str]:
        """The id that each new slot gets. A new id has the prefix of the other slots of its topic."""
        ids = {after: before.id for after, before in self.forebears.items()}
        used = {*self.old.by_id, *self.old.retired, *self._names()}
        for domain in range(len(self.new.domains)):
            own = [slot for slot in self.new.slots if slot.domain == domain]
            prefixes = Counter(_prefix(ids[slot.id]) for slot in own if slot.id in ids)
            unused = (f"d{number}" for number in count() if f"d{number}" not in map(_prefix, used))
            prefix = prefixes.most_common(1)[0][0] if prefixes else next(unused)
            for slot in own:
                if slot.id not in ids:
                    ids[slot.id] = next(id_ for n in count() if (id_ := f"{prefix}s{n}") not in used)
                    used.add(ids[slot.id])
        return ids

    @cached_property
    def gone(self) -> list[Slot]:
        """The old slots that no new one is."""
        staying = {slot.id for slot in self.forebears.values()}
        return [slot for slot in self.old.slots if slot.id not in staying]

    @cached_property
    def schema(self) -> Schema:
        """The new schema, under the old ids and decisions."""
        ids = self.ids
        slots = [
            replace(s, id=ids[s.id], sources=[ids[other] for other in s.sources]) for s in self.new.slots
        ]
        decisions = {ids[slot.id]: self._decision(slot) for slot in self.new.slots}
        names = {decision.name for decision in decisions.values()}
        # A value that was moved follows its destination to another name, or into another slot.
        renamed = {self.old.key(b): decisions[b.id].name or b.id for b in self.forebears.values()}
        renamed |= {slot.id: ids[heir] for slot in self.gone if (heir := self._absorber(slot))}
        for id_, decision in decisions.items():
            moved = {v: to if to in names else renamed.get(to, to) for v, to in decision.moved.items()}
            own = (id_, decision.name)
            decisions[id_] = replace(decision, moved={v: to for v, to in moved.items() if to not in own})
        # Added slots and the descriptions of parts belong to no fitted slot.
        fitted = {slot.id for slot in self.old.slots}
        decisions |= {id_: decision for id_, decision in self.old.decisions.items() if id_ not in fitted}
        return replace(
            self.new,
            slots=slots,
            decisions={id_: decision for id_, decision in decisions.items() if decision != Decision()},
            retired=[*self.old.retired, *(slot.id for slot in self.gone)],
        )

    def news(self) -> Iterator[str]:
        """Say which of the slots that enter states, or that a review decided on, are new, renamed or gone."""
        after = self.schema
        heirs = {before.id: after.by_id[before.id] for before in self.forebears.values()}
        staying = sum(map(after.keeps, heirs.values()))
        yield f"{staying:,} of the kept slots were in the earlier fit, and have their ids and decisions."
        added, renamed = [], []
        for fitted, slot in zip(self.new.slots, after.slots, strict=True):
            before, parent = self.forebears.get(fitted.id), self.parents.get(fitted.id)
            if before and self.old.decision(before).name not in (None, after.key(slot)):
                renamed.append(f"{_title(self.old, before)} is now {after.key(slot)}")
            was_junk = before and not self.old.keeps(before)
            if after.keeps(slot) and (not before or was_junk):
                added.append(_title(after, slot) + (f", split from {parent.id}" if parent else ""))
        lost = [slot for slot in self.old.slots if self.old.keeps(slot) or slot.id in self.old.decisions]
        lost.sort(key=lambda slot: slot.id not in self.old.decisions)
        gone = []
        for slot in lost:
            if slot.id not in heirs:
                heir = self._absorber(slot)
                gone.append(_title(self.old, slot) + (f", merged into {self.ids[heir]}" if heir else ""))
            elif self.old.keeps(slot) and not after.keeps(heirs[slot.id]):
                gone.append(f"{_title(self.old, slot)}, now {heirs[slot.id].role}")
        for heading, titles in (("New", added), ("Renamed", renamed), ("Gone", gone)):
            if titles:
                yield f"{heading} ({len(titles):,}): {'; '.join(titles)}."

    def _given_name(self, slot: Slot) -> str | None:
        name = self.new.decision(slot).name
        return name if name in self.given else None

    def _names(self) -> set[str]:
        """Return all names in use. A slot whose id was one of them would be merged with its bearer."""
        decisions = [*self.old.decisions.values(), *self.new.decisions.values()]
        return {name for each in decisions for name in (each.name, *each.moved.values()) if name}

    def _absorber(self, gone: Slot) -> str | None:
        """Return the new slot that has most of the mentions of an old one, if any has."""
        most = self.overlap.old[gone.id] / 2
        return next((s.id for s in self.new.slots if self.overlap.shared[gone.id, s.id] > most), None)

    def _decision(self, slot: Slot) -> Decision:
        fitted = self.new.decision(slot)
        before = self.forebears.get(slot.id) or self.parents.get(slot.id)
        decision = self.old.decisions.get(before.id) if before else None
        if before and decision and decision.keep is None and (decision.name or decision.constant):
            decision = replace(decision, keep=None if slot.role == "slot" else True)
        if decision and (name := self._given_name(slot)):
            # A label that says only the id has no better name than the review's.
            name = decision.name or name if before and fold(name) == before.id else name
            constant = fitted.constant or (decision.constant if name == decision.name else None)
            decision = replace(decision, name=name, keep=fitted.keep, constant=constant)
        decision = decision or fitted
        for other in self.gone:
            if (theirs := self.old.decisions.get(other.id)) and self._absorber(other) == slot.id:
                decision = _with_values_of(decision, theirs)
                is_undecided = (decision.name, decision.keep, decision.constant) == (None, None, None)
                if is_undecided and slot.role == "slot" and self.old.keeps(other):
                    description = decision.description or theirs.description
                    decision = replace(decision, name=theirs.name, description=description)
        return decision


def _with_values_of(decision: Decision, other: Decision) -> Decision:
    """Add what was decided on the values of a slot that has been merged into this one."""
    decided = decision.decided_values

    def rest(values: Mapping[str, str]) -> dict[str, str]:
        return {value: to for value, to in values.items() if value not in decided}

    return replace(
        decision,
        aliases=rest(other.aliases) | dict(decision.aliases),
        moved=rest(other.moved) | dict(decision.moved),
        dropped=[*decision.dropped, *(value for value in other.dropped if value not in decided)],
    )


def _prefix(slot_id: str) -> str:
    """Return the part of an id that names its topic: ``d2`` of ``d2s17``, and nothing of ``s17``."""
    return slot_id.rstrip("0123456789")[:-1]


def _title(schema: Schema, slot: Slot) -> str:
    name = schema.decision(slot).name or slot.suggestion
    notes = [name] * bool(name) + ["dropped"] * (schema.decision(slot).keep is False)
    return f"{slot.id} ({', '.join(notes)})" if notes else slot.id
