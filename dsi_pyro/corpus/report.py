"""What a read found, and what it left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class ReadReport:
    """The account of one read. Printing it gives one line.

    Attributes
    ----------
    dialogues, turns, user_turns : int
        What the corpus holds. `turns` counts both speakers.
    skipped : Counter of str
        How much was left out, by kind.
    skipped_files : list of str
        The files and worksheets that hold no dialogues.
    notes : list of str
        Choices that the reader made and that are worth a look.
    """

    dialogues: int = 0
    turns: int = 0
    user_turns: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    skipped_files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, note: str) -> None:
        """Add a note, once."""
        if note not in self.notes:
            self.notes.append(note)

    def __str__(self) -> str:
        skipped = [f"{kind} ({count:,})" for kind, count in self.skipped.items() if count]
        if self.skipped_files:
            skipped.append(f"files without dialogues ({listing(self.skipped_files)})")
        found = f"{_count(self.dialogues, 'dialogue')} with {_count(self.turns, 'turn')}"
        left_out = ", ".join(skipped) or "nothing"
        return " ".join([f"Read {found} ({self.user_turns:,} by users). Skipped {left_out}.", *self.notes])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listing(names: Iterable[str], most: int = 12) -> str:
    """Quote names from a file on one short line, whatever they hold."""
    names = list(names)
    shown = ", ".join(repr(name if len(name) <= 60 else f"…{name[-59:]}") for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
