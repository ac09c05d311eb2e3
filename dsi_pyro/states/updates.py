"""From one turn's assigned candidates to its update of the state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dsi_pyro.corpus.dialogue import Exchange
from dsi_pyro.features.candidates import Candidate, Kind
from dsi_pyro.states.assignment import Assigned
from dsi_pyro.states.predictions import Mention, TurnPrediction, Update, accumulate
from dsi_pyro.states.schema import Schema, Slot
from dsi_pyro.states.settings import ReadOut
from dsi_pyro.text.clauses import before, clause, follows, in_question
from dsi_pyro.text.languages import tidy
from dsi_pyro.text.languages.knowledge import Knowledge

ANY, NO = "dontcare", "no"
OFFERED = (Kind.NAME, Kind.TIME)
OFFER_LIFE = 4
"""How many turns an offer waits for an answer."""
REFERENCE_REACH = 20
"""Characters from "same" to the word that names the slot."""


class UpdateRules:
    """Keeps one dialogue's state. It is given the reply to a turn only after it has predicted that turn."""

    def __init__(self, schema: Schema, readout: ReadOut, knowledge: Knowledge) -> None:
        self.schema, self.readout, self.knowledge = schema, readout, knowledge
        self.state: dict[str, str] = {}  # in the order of their last updates
        self._said: set[str] = set()
        self._question: list[str] = []
        self._offers: dict[str, tuple[str, int]] = {}  # by slot id: the value, and turns since it was offered

    def user_turn(self, exchange: Exchange, domain: int, assigned: list[Assigned]) -> TurnPrediction:
        """Return the prediction for a user turn, which is in this domain."""
        text, schema = exchange.user, self.schema
        sure = _joined([a for a in assigned if a.probability > self.readout.threshold], text)
        sure = list(map(self._placed, sure))
        stated = dict(self._stated(text, sure))
        implied: dict[str, str] = {}
        if self.readout.negation:
            implied |= self._indifferent(exchange, domain, assigned, stated)
        if self.readout.references:
            implied |= self._referred(text, domain, assigned, stated)
        implied = self._accepted(text, assigned, stated | implied) | implied
        update: Update = {}
        found = [
            *(schema.place(schema.by_id[slot_id], value) for slot_id, value in implied.items()),
            *((schema.by_id[slot_id], value) for slot_id, value in stated.items()),
        ]
        for slot, value in sorted(found, key=lambda pair: schema.decision(pair[0]).priority):
            if schema.keeps(slot):
                constant = schema.decision(slot).constant
                update[schema.key(slot)] = constant if constant and value not in (None, ANY, NO) else value
        update = {key: value for key, value in update.items() if self.state.get(key) != value}
        self.state = accumulate(
            {key: value for key, value in self.state.items() if key not in update}, update
        )
        self._said |= {a.candidate.value for a in assigned}
        mentions = [
            Mention(text[c.start : c.end], c.start, c.end, schema.key(slot), p, c.value)
            for c, slot, p in map(self._placed, assigned)
        ]
        return TurnPrediction(update, dict(self.state), mentions, self._requests(text, domain, sure))

    def system_turn(self, text: str, candidates: list[Candidate], offers: list[Assigned]) -> None:
        """Note what the system's reply asks, and what it offers."""
        self._question = [c.value for c in candidates if in_question(text, c.start)]
        values: dict[str, set[str]] = {}
        for candidate, slot, probability in offers:
            likely = probability > 0.5 and candidate.kind in OFFERED
            if likely and not follows(self.knowledge.negator, tidy(text), candidate.start):
                values.setdefault(slot.id, set()).add(candidate.value)
        for slot_id, offered in values.items():
            if len(offered) > 1:  # the user must pick from a list by name
                self._offers.pop(slot_id, None)
            elif not offered <= self._said:
                self._offers[slot_id] = offered.pop(), 0
        self._said |= {c.value for c in candidates}

    def _placed(self, assigned: Assigned) -> Assigned:
        """Apply the review's decisions on values."""
        candidate, slot, probability = assigned
        slot, value = self.schema.place(slot, candidate.value)
        return Assigned(candidate._replace(value=value), slot, probability)

    def _stated(self, text: str, sure: list[Assigned]) -> Iterator[tuple[str, str | None]]:
        """Yield slots and values, the most probable last, so that it wins its slot."""
        known = self.knowledge
        for candidate, slot, _ in sorted(sure, key=lambda a: a.probability):
            lead = before(text, candidate.start)
            if not self.readout.negation:
                yield slot.id, candidate.value
            elif slot.is_flag and known.absence.search(lead):
                yield slot.id, NO
            elif not self._rules_out(lead):
                yield slot.id, candidate.value
            elif self.state.get(self.schema.key(slot)) == candidate.value and all(
                other.slot is not slot or other.candidate == candidate for other in sure
            ):
                yield slot.id, None

    def _rules_out(self, lead: str) -> bool:
        """Tell whether these words, before a value, refuse it. A bare "no" must stand right before it."""
        known, last_word = self.knowledge, lead[lead.rfind(" ", 0, -1) + 1 :]
        return bool(
            known.negation.search(lead) or known.withdrawal.search(lead) or known.absence.match(last_word)
        )

    def _indifferent(
        self, exchange: Exchange, domain: int, assigned: list[Assigned], stated: Update
    ) -> dict[str, str]:
        """Find the slots for which any value will do: those that the user names, or else was asked about."""
        known, text = self.knowledge, tidy(exchange.user)
        named: list[Slot] = []
        found = list(known.indifference.finditer(text))
        for match in found:
            start, end = clause(text, match.start())
            named += self._cued(domain, [c.value for c, _, _ in assigned if start <= c.start < end])
        declined = known.refusal.search(text) and known.preference.search(exchange.system) and not stated
        if not named and (found or declined):
            asked = self._cued(domain, self._question)
            named = [slot for slot in asked if self.schema.key(slot) not in self.state]
        return {slot.id: ANY for slot in named}

    def _referred(self, text: str, domain: int, assigned: list[Assigned], stated: Update) -> dict[str, str]:
        """Resolve "the same day", and a domain's name where it stands for the thing chosen in that domain."""
        found = {}
        for match in self.knowledge.reference.finditer(text):
            words = [c.value for c, _, _ in assigned if 0 <= c.start - match.end() <= REFERENCE_REACH]
            for slot in self._cued(domain, words)[:1]:
                sources = [self.schema.by_id[source] for source in slot.sources]
                if value := self._newest([s for s in sources if set(s.cues) & set(slot.cues)]):
                    found[slot.id] = value
        for candidate, _, _ in assigned:
            if (source := self.schema.topics.get(candidate.value, domain)) == domain:
                continue
            *_, left, article = "", "", *before(text, candidate.start).lower().split()
            slots = [slot for slot in self.schema.kept[domain] if left in slot.left_words and slot.sources]
            if slots and article in self.knowledge.articles:
                slot = max(slots, key=lambda slot: slot.count * slot.left_words[left])
                sources = [s for s in map(self.schema.by_id.__getitem__, slot.sources) if s.domain == source]
                if value := self._newest([s for s in sources if s.reply_clusters]):
                    found[slot.id] = value
                    if stated.get(slot.id) == candidate.value:
                        del stated[slot.id]
        return found

    def _accepted(self, text: str, assigned: list[Assigned], constraints: Update) -> dict[str, str]:
        """Return the offers that this turn takes up, and drop those that it turns down."""
        known, offers = self.knowledge, self._offers
        changed = {
            slot.domain
            for slot_id, value in constraints.items()
            if self.state.get(self.schema.key(slot := self.schema.by_id[slot_id]), value) != value
        }
        self._offers = {}
        if not offers or known.alternative.search(text) or known.refusal.search(text):
            return {}
        offered = {value for value, _ in offers.values()}
        named = (c for c, _, _ in assigned if c.value in offered)
        refused = {c.value for c in named if self._rules_out(before(text, c.start))}
        offers = {
            slot_id: (value, age)
            for slot_id, (value, age) in offers.items()
            if self.schema.by_id[slot_id].domain not in changed and value not in refused
        }
        if any(self._assents(text, match.start()) for match in known.acceptance.finditer(text)):
            return {slot_id: value for slot_id, (value, _) in offers.items()}
        self._offers = {s: (value, age + 1) for s, (value, age) in offers.items() if age + 1 < OFFER_LIFE}
        return {}

    def _assents(self, text: str, place: int) -> bool:
        """Tell whether a word of assent is meant: it is not negated, and its clause is no question."""
        asks = text.endswith("?", 0, clause(text, place)[1])
        return not (asks or self.knowledge.negator.search(before(text, place)))

    def _requests(self, text: str, domain: int, sure: list[Assigned]) -> list[str]:
        """List the requested words, and the slots' cues that follow a request. Neighbours are joined."""
        asked: list[Candidate] = []
        for candidate, slot, _ in sure:
            cued = slot.role == "junk" and self._cued(domain, [candidate.value])
            if slot.role == "request" or (cued and follows(self.knowledge.request, text, candidate.start)):
                if asked and candidate.start - asked[-1].end <= 1:
                    candidate = _extended(asked.pop(), candidate)
                asked.append(candidate)
        return list(dict.fromkeys(candidate.value for candidate in asked))

    def _cued(self, domain: int, words: Sequence[str]) -> list[Slot]:
        return [slot for word in words for slot in self.schema.kept[domain] if word in slot.cues]

    def _newest(self, slots: list[Slot]) -> str | None:
        keys = {self.schema.key(slot) for slot in slots}
        return next(
            (value for key, value in reversed(self.state.items()) if key in keys and value != ANY), None
        )


def _joined(assigned: list[Assigned], text: str) -> list[Assigned]:
    """Of overlapping candidates keep the more probable, and join neighbours that are parts of one value."""
    kept: list[Assigned] = []
    for current in assigned:
        candidate, slot, probability = current
        last = kept[-1] if kept else None
        if last and candidate.start < last.candidate.end:
            kept[-1] = max(last, current, key=lambda a: a.probability)
        elif (
            last
            and last.slot is slot
            and slot.role == "slot"
            and text[last.candidate.end : candidate.start] == " "
            and max(candidate.kind, last.candidate.kind) <= Kind.NAME
        ):
            kept[-1] = Assigned(
                _extended(last.candidate, candidate), slot, max(probability, last.probability)
            )
        else:
            kept.append(current)
    return kept


def _extended(first: Candidate, second: Candidate) -> Candidate:
    return first._replace(end=second.end, value=f"{first.value} {second.value}")
