"""A seeded generator of synthetic dialogues with gold labels."""

import random

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import script
from dsi_pyro.corpus.dialogue import Corpus, Dialogue, Turn


def sample(dialogues: int = 400, seed: int = 0) -> Corpus:
    """Generate synthetic help-desk dialogues, with gold states, requests, acts and spans.

    Four domains (ferry, courier, vet and bicycle) share days, times and places. The text comes from
    templates, so it is for trying the library out: scores on it say little about real logs.

    Parameters
    ----------
    dialogues : int
        How many to make. With one seed, a smaller sample is the start of a larger one.
    seed : int
        Samples of different seeds share no id.
    """
    if dialogues < 1:
        raise DSIError(f"the synthetic sample needs at least 1 dialogue, not {dialogues}")
    ids = (f"synthetic-{seed}-{number:04}" for number in range(dialogues))
    return Corpus(Dialogue(id_, Conversation(random.Random(id_)).play()) for id_ in ids)


class Conversation:
    """One dialogue in the making. The agent's reply is drafted piece by piece, then sent."""

    def __init__(self, rng: random.Random) -> None:
        self.pick, self.rng = rng.choice, rng
        self.turns: list[Turn] = []
        self.state: dict[str, tuple[str, ...]] = {}
        self.domain = ""
        self.slots: dict[str, script.Slot] = {}
        self.reply = ""
        self.acts: set[str] = set()
        self.spans: list[tuple[int, int, str]] = []

    def play(self) -> tuple[Turn, ...]:
        """Return the whole dialogue's turns."""
        if self.chance(0.2):
            self.user(self.pick(script.HELLOS))
            self.agent(self.pick(script.WELCOMES), "greet")
        for number, domain in enumerate(self.rng.sample(list(script.DOMAINS), self.pick([1, 1, 2, 2, 3]))):
            self.domain = domain
            self.collect_slots(script.FOLLOW_UPS if number else script.OPENINGS)
            self.book()
            self.agent(self.pick(script.MORE), "more")
        self.user(self.pick(script.THANKS))
        self.agent(self.pick(script.FAREWELLS), "bye")
        self.send_reply()
        return tuple(self.turns)

    def collect_slots(self, openings: list[str]) -> None:
        """Open a domain, and ask for each slot that the user left out."""
        domain = script.DOMAINS[self.domain]
        self.slots = dict([*domain.slots.items(), domain.offer])
        told = [name for name in domain.slots if self.chance(0.4)]
        wish = " ".join([self.pick(domain.things), *map(self.choose, told)])
        self.user(self.pick(openings).format(wish))
        self.acknowledge(told)
        missing = [name for name in domain.slots if name not in told]
        while missing:
            name = missing.pop(0)
            self.agent(self.pick(self.slots[name].questions), "request", name)
            if self.chance(0.06):
                self.user(self.pick(script.CHATTER))
                self.agent(self.pick(script.PATIENCE), "wait")
            self.answer(name, missing)
        if self.chance(0.25):
            self.agent("Is all of that right?", "check")
            name = self.pick(list(domain.slots))
            self.user(self.pick(script.CHANGES).format(self.choose(name)))
            self.acknowledge([name])

    def answer(self, name: str, missing: list[str]) -> None:
        """Have the user give the slot that was asked for, and perhaps the next."""
        if self.slots[name].optional and self.chance(0.2):
            self.state[f"{self.domain}-{name}"] = ("dontcare",)
            self.user(self.pick(script.ANY))
            self.acknowledge([])
        elif self.chance(0.25):
            self.choose(name)
            self.user(self.value(name) + self.pick(["", ".", " please"]))
            self.acknowledge([name])
        else:
            told = [name, missing.pop(0)] if missing and self.chance(0.4) else [name]
            self.user(self.pick(script.ANSWERS).format(" ".join(map(self.choose, told))))
            self.acknowledge(told)

    def book(self) -> None:
        """Perhaps make an offer, then book, and tell any facts that the user asks for."""
        domain = script.DOMAINS[self.domain]
        name = domain.offer[0]
        if self.chance(0.6):
            offer = self.pick(script.OFFERS).format(self.choose(name))
            self.agent(offer, "offer", name, self.value(name))
            accepted = self.chance(0.6)
            self.user(
                self.pick(script.ACCEPTS)
                if accepted
                else self.pick(script.DECLINES).format(self.choose(name))
            )
            if not accepted:
                self.acknowledge([name])
        self.agent(self.pick(script.BOOKED).format(self.pick(domain.things)), "book")
        if self.chance(0.5):
            facts = sorted(self.rng.sample(domain.facts, self.pick([1, 1, 2])))
            self.user(" ".join(self.pick(script.FACTS[fact][0]) for fact in facts), facts)
            for fact in facts:
                _, answer, values = script.FACTS[fact]
                self.agent(answer.format(value := self.pick(values)), "inform", fact, value)

    def choose(self, name: str) -> str:
        """Give a slot a value that the domain's state doesn't hold yet, and return a phrase for it."""
        taken = {self.value(other) for other in self.slots}
        value = self.pick([value for value in self.slots[name].values if value not in taken])
        self.state[f"{self.domain}-{name}"] = (value,)
        return self.pick(self.slots[name].phrases).format(value)

    def value(self, name: str) -> str:
        """Return what the state holds for a slot of the domain."""
        return self.state.get(f"{self.domain}-{name}", ("",))[0]

    def acknowledge(self, names: list[str]) -> None:
        """Have the agent nod, or repeat these slots' values."""
        if not names or self.chance(0.3):
            self.agent(self.pick(script.NODS), "acknowledge")
            return
        phrases = [self.pick(self.slots[name].phrases).format(self.value(name)) for name in names]
        self.agent(self.pick(script.ECHOES).format(" ".join(phrases)))
        for name in names:
            self.label("confirm", name, self.value(name))

    def agent(self, text: str, act: str = "", name: str = "", value: str = "") -> None:
        """Add a piece to the agent's reply."""
        self.reply = f"{self.reply} {text}".lstrip()
        if act:
            self.label(act, name, value)

    def label(self, act: str, name: str, value: str) -> None:
        """Record an act of the reply, and the span of its value."""
        self.acts.add(f"{self.domain}-{act}-{name}" if name else f"general-{act}-none")
        if value:
            start = self.reply.rindex(value)
            self.spans.append((start, start + len(value), f"{self.domain}-{name}"))

    def send_reply(self) -> None:
        """End the agent's turn."""
        if self.reply:
            acts, spans = tuple(sorted(self.acts)), tuple(sorted(self.spans))
            self.turns.append(Turn("system", self.reply, acts=acts, spans=spans))
        self.reply, self.acts, self.spans = "", set(), []

    def user(self, text: str, facts: list[str] | None = None) -> None:
        """Add a user's turn, with the state as it is now."""
        self.send_reply()
        text = text.lower() if self.chance(0.15) else text[0].upper() + text[1:]
        requests = tuple(f"{self.domain}-{fact}" for fact in facts or ())
        state = {slot: (value.lower(),) for slot, (value,) in self.state.items()}
        self.turns.append(Turn("user", text, state, requests))

    def chance(self, probability: float) -> bool:
        """Toss a coin."""
        return self.rng.random() < probability
