"""Turns, dialogues and corpora."""

from __future__ import annotations

import operator
import pickle
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn, overload

from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.spool import Spool

Speaker = Literal["user", "system"]
GoldState = Mapping[str, tuple[str, ...]]

HELD_MESSAGES = 140_000
"""A corpus holds this many messages, or half if they have metadata. The rest are in a temporary file."""


class _NoMetadata(dict[str, Any]):
    """An empty mapping that stays empty, so that every turn without metadata can share it."""

    def __setitem__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("metadata can't be changed in place: use dataclasses.replace")

    update = setdefault = __ior__ = __setitem__

    def __hash__(self) -> int:  # type: ignore[override]
        return 0

    def __reduce__(self) -> str:
        return "NO_METADATA"


NO_METADATA: Mapping[str, Any] = _NoMetadata()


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
    metadata : mapping of str to any
        The export's other columns or keys for this message, such as its time. It plays no part in equality.
    """

    speaker: Speaker
    text: str
    state: GoldState | None = None
    requests: tuple[str, ...] | None = None
    acts: tuple[str, ...] | None = None
    spans: tuple[tuple[int, int, str], ...] | None = None
    metadata: Mapping[str, Any] = field(default=NO_METADATA, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:  # several times faster than a frozen dataclass's own
        return Turn, (
            self.speaker,
            self.text,
            self.state,
            self.requests,
            self.acts,
            self.spans,
            self.metadata,
        )


class Exchange(NamedTuple):
    """A user turn's text, with all that the system said since the user's last turn."""

    system: str
    user: str


@dataclass(frozen=True, slots=True)
class Dialogue:
    """One conversation. Its speakers need not alternate.

    Attributes
    ----------
    id : str
    turns : tuple of Turn
    metadata : mapping of str to any
        The export's other columns or keys for the whole conversation. It plays no part in equality.
    """

    id: str
    turns: tuple[Turn, ...]
    metadata: Mapping[str, Any] = field(default=NO_METADATA, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dialogue, (self.id, self.turns, self.metadata)

    @property
    def user_turns(self) -> list[Turn]:
        """The user's turns, each of which gets one prediction."""
        return [turn for turn in self.turns if turn.speaker == "user"]

    def has_states(self) -> bool:
        """Tell whether any user turn has a state."""
        return any(turn.state is not None for turn in self.user_turns)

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

    def reply_turns(self) -> list[list[Turn]]:
        """Return, for each user turn, the system's turns before the user's next one."""
        said: list[list[Turn]] = [[]]
        for turn in self.turns:
            if turn.speaker == "user":
                said.append([])
            else:
                said[-1].append(turn)
        return said[1:]

    def replies(self) -> list[str]:
        """Return the text of each of `reply_turns`."""
        return ["\n".join([turn.text for turn in reply]) for reply in self.reply_turns()]


class Pickled(NamedTuple):
    """A dialogue that another process has read, with its counts, so that a corpus needn't unpickle it."""

    id: str
    turns: int
    user_turns: int
    has_metadata: bool
    dialogue: bytes

    @classmethod
    def of(cls, dialogue: Dialogue) -> Pickled:
        """Pickle a dialogue."""
        return cls(dialogue.id, *_counts(dialogue), pickle.dumps(dialogue))


def _counts(dialogue: Dialogue) -> tuple[int, int, bool]:
    turns = dialogue.turns
    return len(turns), len(dialogue.user_turns), bool(turns and turns[0].metadata)


class Corpus(Sequence[Dialogue]):
    """An immutable sequence of dialogues, which may be larger than memory.

    Parameters
    ----------
    dialogues : iterable of Dialogue
    report : ReadReport, optional
        What `read` found and skipped, kept as the attribute ``report``. It plays no part in equality.

    Attributes
    ----------
    lengths : sequence of int
        The number of user turns in each dialogue.
    """

    def __init__(self, dialogues: Iterable[Dialogue], report: ReadReport | None = None) -> None:
        self.report, self.lengths = report, array("q")
        self._held: list[Dialogue] = []
        self._spool = Spool()
        self._fill(dialogues)

    def _fill(self, dialogues: Iterable[Dialogue | Pickled]) -> None:
        messages = 0
        for each in dialogues:
            turns, user_turns, has_metadata = each[1:4] if isinstance(each, Pickled) else _counts(each)
            messages += turns * (1 + has_metadata)
            if messages <= HELD_MESSAGES:
                self._held.append(pickle.loads(each.dialogue) if isinstance(each, Pickled) else each)
            else:
                self._spool.append_pickled(each.dialogue if isinstance(each, Pickled) else pickle.dumps(each))
            self.lengths.append(user_turns)

    @classmethod
    def of(cls, dialogues: Iterable[Dialogue]) -> Corpus:
        """Return the dialogues as a corpus, unless they are one."""
        return dialogues if isinstance(dialogues, Corpus) else cls(dialogues)

    @overload
    def __getitem__(self, index: int) -> Dialogue: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Dialogue | Corpus:
        places = range(len(self))
        return Corpus(map(self._at, places[index])) if isinstance(index, slice) else self._at(places[index])

    def choose(self, turns: int, among: Sequence[int] | None = None) -> list[int]:
        """Return the sorted places of a fixed random choice of dialogues with about so many user turns."""
        import numpy as np

        places = np.arange(len(self)) if among is None else np.asarray(among)
        places = places[np.random.default_rng(0).permutation(len(places))]
        enough = np.searchsorted(np.cumsum(np.asarray(self.lengths)[places]), turns) + 1
        return np.sort(places[:enough]).tolist()

    def sample(self, turns: int, among: Sequence[int] | None = None) -> Corpus:
        """Return the dialogues that `choose` picks."""
        return Corpus(map(self._at, self.choose(turns, among)))

    def _at(self, place: int) -> Dialogue:
        return self._held[place] if place < len(self._held) else self._spool[place - len(self._held)]

    def __iter__(self) -> Iterator[Dialogue]:
        return map(self._at, range(len(self)))

    def __len__(self) -> int:
        return len(self.lengths)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Corpus) and len(self) == len(other) and all(map(operator.eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return Corpus, (list(self), self.report)

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} dialogues, {sum(self.lengths):,} user turns)"


def corpus_of(dialogues: Iterable[Dialogue | Pickled], report: ReadReport) -> Corpus:
    """Return the corpus of dialogues that may be pickled."""
    corpus = Corpus((), report)
    corpus._fill(dialogues)
    return corpus
