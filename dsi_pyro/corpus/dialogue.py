"""Turns, dialogues and corpora."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, overload

from dsi_pyro.corpus.report import ReadReport

Speaker = Literal["user", "system"]
GoldState = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Turn:
    """One message.

    Attributes
    ----------
    speaker : {"user", "system"}
    text : str
        The message as typed.
    state : mapping of str to tuple of str, optional
        The cumulative gold state, with each slot's accepted spellings. ``None`` is unlabelled, not empty.
    requests : tuple of str, optional
        The gold slots that the user asks to be told in this turn.
    acts : tuple of str, optional
        A system turn's gold acts, as ``domain-act-slot``.
    spans : tuple of (int, int, str), optional
        Start, end and gold slot of each value in a system turn.
    """

    speaker: Speaker
    text: str
    state: GoldState | None = None
    requests: tuple[str, ...] | None = None
    acts: tuple[str, ...] | None = None
    spans: tuple[tuple[int, int, str], ...] | None = None


class Exchange(NamedTuple):
    """A user turn's text, with all that the system said since the user's last turn."""

    system: str
    user: str


@dataclass(frozen=True, slots=True)
class Dialogue:
    """One conversation. Its speakers need not alternate."""

    id: str
    turns: tuple[Turn, ...]

    @property
    def user_turns(self) -> list[Turn]:
        """The user's turns, each of which gets one prediction."""
        return [turn for turn in self.turns if turn.speaker == "user"]

    def exchanges(self) -> list[Exchange]:
        """Return one exchange for each user turn. They hold text alone, so no label can pass through."""
        exchanges: list[Exchange] = []
        said: list[str] = []
        for turn in self.turns:
            if turn.speaker == "system":
                said.append(turn.text)
            else:
                exchanges.append(Exchange("\n".join(said), turn.text))
                said = []
        return exchanges

    def replies(self) -> list[str]:
        """Return, for each user turn, all that the system said before the user's next one."""
        said: list[list[str]] = [[]]
        for turn in self.turns:
            if turn.speaker == "user":
                said.append([])
            else:
                said[-1].append(turn.text)
        return ["\n".join(reply) for reply in said[1:]]


class Corpus(Sequence[Dialogue]):
    """An immutable sequence of dialogues.

    Parameters
    ----------
    dialogues : iterable of Dialogue
    report : ReadReport, optional
        What `read` found and skipped, kept as the attribute ``report``. It plays no part in equality.
    """

    def __init__(self, dialogues: Iterable[Dialogue], report: ReadReport | None = None) -> None:
        self._dialogues = tuple(dialogues)
        self.report = report

    @overload
    def __getitem__(self, index: int) -> Dialogue: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Dialogue | Corpus:
        return Corpus(self._dialogues[index]) if isinstance(index, slice) else self._dialogues[index]

    def __iter__(self) -> Iterator[Dialogue]:
        return iter(self._dialogues)

    def __len__(self) -> int:
        return len(self._dialogues)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Corpus) and self._dialogues == other._dialogues

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} dialogues, {sum(len(d.user_turns) for d in self):,} user turns)"
