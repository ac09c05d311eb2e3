"""Telling the user from the agent in an export."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.content import without_tagged
from dsi_pyro.corpus.dialogue import Dialogue, Speaker, Turn
from dsi_pyro.corpus.grouping import Block, Conversations
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.report import ReadReport, listing

Sides = dict[str, Speaker | None]
"""The side of each speaker. ``None`` is one who is skipped."""

_USERS = ("user", "customer", "client", "visitor", "caller", "end user", "end-user", "end_user")
_MODELS = ("assistant", "gpt", "chatgpt", "model", "ai")
_AGENTS = ("agent", "bot", "chatbot", *_MODELS)
_TOOLS = ("tool", "function", "function_call", "observation")
_PROMPTS = ("system", "developer")
# Beside an agent, "system" may be a notice; beside a customer, "human" may be the agent.
_IF_ALONE: dict[str, Speaker] = {"system": "system", "human": "user"}
_USUAL = frozenset((*_USERS, *_AGENTS, *_TOOLS, *_IF_ALONE))


def is_usual(speaker: str) -> bool:
    """Tell whether a speaker's name is one that needs no option."""
    return fold(speaker) in _USUAL


def is_known(speaker: str, options: ReadOptions) -> bool:
    """Tell whether a speaker's name is usual, or is given in an option."""
    return is_usual(speaker) or fold(speaker) in options.speakers


def known_sides(options: ReadOptions) -> Sides:
    """Return the side of each name that has one in any file."""
    groups: list[tuple[Sequence[str], Speaker | None]] = [
        (_USERS, "user"),
        (_AGENTS, "system"),
        (_TOOLS, None),
        (options.user, "user"),
        (options.agent, "system"),
        (options.ignore, None),
    ]
    return {name: side for names, side in groups for name in names}


def own_sides(options: ReadOptions) -> Sides:
    """Return the sides of our own format's two speakers.

    Naming just one of them for the other side is meant for another input, in which agents are "User".
    """
    swapped = "system" in options.user and "user" in options.agent
    sides: Sides = {"user": "system", "system": "user"} if swapped else {"user": "user", "system": "system"}
    return {name: None if name in options.ignore else side for name, side in sides.items()}


class Speakers:
    """Sorts the speakers of one read into sides, and never guesses."""

    def __init__(self, options: ReadOptions, report: ReadReport) -> None:
        self.options, self.report = options, report
        self.known, self.own = known_sides(options), own_sides(options)
        self.met: dict[str, None] = {}
        self.others: dict[str, None] = {}

    def sides(self, conversations: Conversations, met: Counter[str], where: Callable[[int], str]) -> Sides:
        """Return the side of each speaker in one file, and drop the prompts from these conversations of it.

        `met` counts the file's speakers so far, and `where` gives a row's place.
        """
        self.met.update(dict.fromkeys(met))
        names = [name for name, _ in met.most_common()]
        sides = {name: self.known[fold(name)] for name in names if fold(name) in self.known}
        prompts = {name for name in names if name not in sides and fold(name) in _PROMPTS}
        if bool(self.options.user) != bool(self.options.agent):
            prompting = prompts - _IF_ALONE.keys() and any(talk.shape == "chat" for talk in conversations)
            others = [name for name in names if name not in sides and fold(name) not in _IF_ALONE]
            others = [name for name in others if not (prompting and name in prompts)]
            sides.update(dict.fromkeys(others, "system" if self.options.user else "user"))
            self.others.update(dict.fromkeys(others))
        if prompts := prompts - sides.keys():
            left = self._drop_prompts(conversations, prompts, sides)
            names = [name for name in names if name in left or name not in prompts]
        taken = set(sides.values())
        for name in names:
            if name not in sides and (side := _IF_ALONE.get(fold(name))) and side not in taken:
                sides[name] = side
        unknown = {name for name in names if name not in sides} or self._doubtful(conversations, sides)
        if not unknown:
            return sides

        def rows() -> Iterator[tuple[int, str]]:
            return ((m.row, m.speaker) for t in conversations for m in t.messages if not self._is_own(t, m))

        earlier = [
            (row, name) for row, _ in islice(rows(), 1) for name in unknown if fold(name) not in self.own
        ]
        for row, name in chain(rows(), earlier):
            if name in unknown:
                raise DSIError(
                    f"{where(row)}: the speakers are {listing(names)}; say who {listing([name])} is with "
                    "--user, --agent or --ignore"
                )
        return sides

    def _drop_prompts(self, conversations: Conversations, prompts: set[str], sides: Sides) -> set[str]:
        """Drop what instructs a language model, and return those of these speakers who say anything else."""
        model = any(fold(name) in _MODELS and side == "system" for name, side in sides.items())
        # In a chat with no other agent, a "system" that answers is the agent.
        answers = "system" not in sides.values() and any(
            fold(message.speaker) == "system" and before.speaker not in prompts
            for talk in conversations
            for before, message in zip(talk.messages, talk.messages[1:], strict=False)
        )

        def drop(block: Block) -> tuple[int, set[str]]:
            dropped, left = 0, set[str]()
            for talk in block:
                if talk.shape != "dialogue" and (model or (talk.shape == "chat" and not answers)):
                    kept = [message for message in talk.messages if message.speaker not in prompts]
                    dropped += len(talk.messages) - len(kept)
                    talk.messages = kept
                else:
                    left.update([message.speaker for message in talk.messages])
            return dropped, left

        counts, left = zip(*conversations.prune(drop), strict=True)
        if any(counts):
            self.report.skipped["system prompts"] += sum(counts)
        return set().union(*left)

    def _doubtful(self, conversations: Conversations, sides: Sides) -> set[str]:
        """Return the usual names for a user that stand beside one whom --user names, and may be agents."""
        named = {name for name in sides if fold(name) in self.options.user}
        usual = {name for name, side in sides.items() if side == "user" and fold(name) in _USERS} - named
        if "system" in sides.values():  # Help desks call their staff users.
            usual = {name for name in usual if fold(name) == "user"}
        for talk in conversations if named and usual else ():
            present = {message.speaker for message in talk.messages}
            if present & named and present & usual:
                return present & usual
        return set()

    def _is_own(self, talk: Conversation, message: Message) -> bool:
        return talk.shape == "dialogue" and fold(message.speaker) in self.own

    def dialogues(
        self, conversations: Iterable[Conversation], sides: Sides, skipped: Counter[str]
    ) -> Iterator[Dialogue]:
        """Turn conversations into dialogues, and count what is left out."""
        for talk in conversations:
            turns, has_user = [], False
            for message in talk.messages:
                name, text = message.speaker, message.text
                side = (
                    self.own[fold(name)] if message.labelled and self._is_own(talk, message) else sides[name]
                )
                if side is None:
                    skipped[f"messages by {fold(name)!r}"] += 1
                elif message.labelled:
                    turns.append(dataclasses.replace(message.labelled, speaker=side))
                elif text := without_tagged(text, side == "user", skipped):
                    turns.append(Turn(side, text, None, None, None, None, message.metadata))
                has_user = has_user or side == "user"
            if has_user or (turns and talk.shape == "dialogue"):
                yield Dialogue(talk.id, tuple(turns), talk.metadata)
            else:
                skipped["conversations without a user"] += 1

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
