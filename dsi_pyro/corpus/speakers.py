"""Telling the user from the agent in an export."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import Dialogue, Speaker, Turn
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.report import ReadReport, listing

_USERS = ("user", "customer", "client", "visitor", "caller", "end user", "end-user", "end_user")
_AGENTS = ("agent", "bot", "assistant", "chatbot", "gpt", "chatgpt", "model")
_TOOLS = ("tool", "function", "function_call", "observation")
# Beside an agent, "system" may be a notice; beside a customer, "human" may be the agent.
_IF_ALONE: dict[str, Speaker] = {"system": "system", "human": "user"}


class Conversation(NamedTuple):
    """A dialogue as exported: its messages are (speaker, text), under any speakers' names."""

    id: str
    messages: list[tuple[str, str]]


def is_usual(speaker: str) -> bool:
    """Tell whether a speaker's name is one that needs no option."""
    return fold(speaker) in (*_USERS, *_AGENTS, *_TOOLS, *_IF_ALONE)


def known_sides(options: ReadOptions) -> dict[str, Speaker | None]:
    """Return the side of each name that has one in any file. ``None`` is a speaker who is skipped."""
    groups: list[tuple[Sequence[str], Speaker | None]] = [
        (_USERS, "user"),
        (_AGENTS, "system"),
        (_TOOLS, None),
        (options.user, "user"),
        (options.agent, "system"),
        (options.ignore, None),
    ]
    return {name: side for names, side in groups for name in names}


class Speakers:
    """Sorts the speakers of one read into sides, and never guesses."""

    def __init__(self, options: ReadOptions, report: ReadReport) -> None:
        self.options, self.report = options, report
        self.known = known_sides(options)
        self.met: Counter[str] = Counter()
        self.others: dict[str, None] = {}

    def dialogues(self, conversations: list[Conversation], place: str) -> Iterator[Dialogue]:
        """Turn one file's conversations into dialogues."""
        met = Counter(name for _, messages in conversations for name, text in messages if text.strip())
        self.met.update(met)
        sides = self._sides([name for name, _ in met.most_common()], place)
        for id_, messages in conversations:
            turns = []
            for name, text in messages:
                if not text.strip():
                    self.report.skipped["messages without text"] += 1
                elif side := sides[name]:
                    turns.append(Turn(side, _plain(text)))
                else:
                    self.report.skipped[f"messages by {fold(name)!r}"] += 1
            if any(turn.speaker == "user" for turn in turns):
                yield Dialogue(id_, tuple(turns))
            else:
                self.report.skipped["conversations without a user"] += 1

    def _sides(self, names: list[str], place: str) -> dict[str, Speaker | None]:
        sides = {name: self.known[fold(name)] for name in names if fold(name) in self.known}
        if bool(self.options.user) != bool(self.options.agent):
            others = [name for name in names if name not in sides and fold(name) not in _IF_ALONE]
            sides.update(dict.fromkeys(others, "system" if self.options.user else "user"))
            self.others.update(dict.fromkeys(others))
        taken = set(sides.values())
        for name in names:
            if name not in sides and (side := _IF_ALONE.get(fold(name))) and side not in taken:
                sides[name] = side
        if unknown := [name for name in names if name not in sides]:
            raise DSIError(
                f"{place}: the speakers are {listing(names)}; say who {listing(unknown[:1])} is with "
                "--user, --agent or --ignore"
            )
        return sides

    def finish(self) -> None:
        """Report the speakers whose side followed from the other side's names, if those names are real."""
        if not self.others:
            return
        named, option = (
            (self.options.user, "--user") if self.options.user else (self.options.agent, "--agent")
        )
        if not set(named).intersection(map(fold, self.met)):
            raise DSIError(f"{option} {listing(named)} matches none of the speakers: {listing(self.met)}")
        self.report.note(f"Taken as {'agents' if self.options.user else 'users'}: {listing(self.others)}.")


def _plain(text: str) -> str:
    """Undo what depends on the program that saved a message, not on who typed it."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return unicodedata.normalize("NFC", text).strip()
