"""The synthetic sample's help desk, with tables of its services and an FAQ that its agents keep to."""

from __future__ import annotations

import random
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

from dsi_pyro.corpus import script
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.synthetic import Conversation
from dsi_pyro.downstream.knowledge.documents import Document
from dsi_pyro.downstream.knowledge.labelling import LABEL

_CHOSEN_BY = {"ferry": "to", "courier": "item", "vet": "animal", "bicycle": "town"}
"""The slot that decides which row the agent offers."""

# For each domain and topic: the FAQ's question, the two answers, and the users' ways to ask.
_TOPICS = {
    "ferry": [
        "Are pets allowed on board?|Pets are welcome on the {}.|Pets are not allowed on the {}."
        "|Can I bring my dog?|May my cat come along?|Do they take pets?",
        "Is food sold on board?|The {} has a cafe with hot food.|No food is sold on the {}."
        "|Can we get something to eat?|Is there a cafe?|Do they serve food?",
        "Is there wheelchair access?|The {} has a ramp for wheelchairs.|The {} has no wheelchair access."
        "|Can a wheelchair get on?|Is it accessible for disabled people?|Is there a ramp?",
    ],
    "courier": [
        "Are parcels insured?|{} insures every parcel.|{} does not insure parcels."
        "|Is my parcel insured?|Does that include insurance?|Am I covered if it breaks?",
        "Can parcels be tracked?|{} sends a tracking link by text.|{} has no parcel tracking."
        "|Can I track it?|Will I get a tracking link?|Can I follow where my parcel is?",
    ],
    "vet": [
        "Are home visits offered?|Doctor {} makes home visits.|Doctor {} does not make home visits."
        "|Can the doctor come to my home?|Do they do house calls?|Is a home visit possible?",
        "Is there parking?|Doctor {} has free parking.|Doctor {} has no parking."
        "|Can I park there?|Do they have a car park?|Where do I leave my car?",
    ],
    "bicycle": [
        "Are helmets provided?|{} lends helmets for free.|{} does not provide helmets."
        "|Do I get a helmet?|Is a helmet included?|Should I bring my own helmet?",
        "Are child seats available?|{} fits child seats on request.|{} has no child seats."
        "|Do they have a child seat?|Can I get a seat for my toddler?|Is there a seat for a baby?",
    ],
}
_GENERAL = [
    "How do I cancel a booking?|A booking can be cancelled for free until the day before."
    "|Can I cancel later?|What if I need to cancel?|Is cancellation free?",
    "Which payments are accepted?|You can pay by card or in cash."
    "|Can I pay by card?|Do you take cash?|How do I pay?",
]
_UNANSWERED = ["Is there a student discount?", "Do students get a discount?", "Is it cheaper for students?"]
_APOLOGY = "Sorry, I don't know that."
_OFFER_AGAIN = ["Shall I book it?", "Would you like me to go ahead?"]


class KnowledgeSample(NamedTuple):
    """What `knowledge_sample` returns, in the order that `train_knowledge` takes it."""

    corpus: Corpus
    documents: list[Document]
    tables: dict[str, list[dict[str, str]]]


def knowledge_sample(dialogues: int = 400, seed: int = 0) -> KnowledgeSample:
    """Generate dialogues like those of `dsi_pyro.sample`, with the FAQ and the tables that their agents use.

    The dialogues have gold states, and a reply that draws on a document has its id as ``knowledge``. Some
    users ask about a student discount, which no document covers. The FAQ and the tables are always the same.
    """
    tables = {name: _table(name, domain) for name, domain in script.DOMAINS.items()}
    asked = _documents()
    ids = (f"synthetic-knowledge-{seed}-{number:04}" for number in range(dialogues))
    corpus = Corpus(Dialogue(id_, _Informed(random.Random(id_), tables, asked).play()) for id_ in ids)
    return KnowledgeSample(corpus, list(asked), tables)


def _table(name: str, domain: script.Domain) -> list[dict[str, str]]:
    """Return a row for each value of the deciding slot."""
    columns = {"name": domain.offer[1].values} | {
        f: script.FACTS[f][2] for f in domain.facts if f != "reference"
    }
    values = domain.slots[_CHOSEN_BY[name]].values
    rows = zip(values, *map(cycle, columns.values()), strict=False)
    return [dict(zip([_CHOSEN_BY[name], *columns], row, strict=True)) for row in rows]


def _documents() -> dict[Document, list[str]]:
    """Return the FAQ, with the ways in which users ask each of its questions."""
    rows = [("", "", *text.split("|")) for text in _GENERAL]
    for domain, topics in _TOPICS.items():
        for number, entity in enumerate(script.DOMAINS[domain].offer[1].values):
            for place, (question, yes, no, *ways) in enumerate(text.split("|") for text in topics):
                rows.append(
                    (domain, entity, question, (no if (number + place) % 2 else yes).format(entity), *ways)
                )
    return {
        Document(f"faq-{number}", question, answer, domain, entity): ways
        for number, (domain, entity, question, answer, *ways) in enumerate(rows, 1)
    }


class _Informed(Conversation):
    """A dialogue whose agent offers the row that fits, and answers from it and from the FAQ."""

    def __init__(
        self, rng: random.Random, tables: dict[str, list[dict[str, str]]], asked: dict[Document, list[str]]
    ) -> None:
        super().__init__(rng)
        self.tables, self.asked, self.drawn_on = tables, asked, ""

    def book(self) -> None:
        domain, deciding = script.DOMAINS[self.domain], _CHOSEN_BY[self.domain]
        row = next(row for row in self.tables[self.domain] if row[deciding] == self.value(deciding))
        slot, offered = domain.offer
        offer = self.pick(script.OFFERS).format(self.pick(offered.phrases).format(row["name"]))
        self.agent(offer, "offer", slot, row["name"])
        self.questions(row, _OFFER_AGAIN)
        self.state[f"{self.domain}-{slot}"] = (row["name"],)
        self.user(self.pick(script.ACCEPTS))
        self.agent(self.pick(script.BOOKED).format(self.pick(domain.things)), "book")
        self.agent(self.pick(script.MORE), "more")
        self.questions(row, script.MORE)

    def agent(self, text: str, act: str = "", name: str = "", value: str = "") -> None:
        if not (act == "more" and self.reply.endswith("?")):  # `play` asks after each booking too
            super().agent(text, act, name, value)

    def questions(self, row: dict[str, str], follow_ups: list[str]) -> None:
        own = [d for d in self.asked if not d.entity or (d.domain, d.entity) == (self.domain, row["name"])]
        facts = [column for column in row if column in script.FACTS]
        while self.chance(0.5):
            if self.chance(0.25):
                ways, answer, _ = script.FACTS[fact := self.pick(facts)]
                self.user(self.pick(ways), [fact])
                self.agent(answer.format(row[fact]), "inform", fact, row[fact])
            elif self.chance(0.1):
                self.user(self.pick(_UNANSWERED))
                self.agent(_APOLOGY, "sorry")
            else:
                document = self.pick(own)
                self.user(self.pick(self.asked[document]))
                self.agent(document.answer, "answer")
                self.drawn_on = document.id
            self.agent(self.pick(follow_ups), "ask")

    def send_reply(self) -> None:
        super().send_reply()
        if self.drawn_on:
            self.turns[-1] = replace(self.turns[-1], metadata={LABEL: self.drawn_on})
        self.drawn_on = ""
