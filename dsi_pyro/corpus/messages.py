"""Messages and conversations as an export has them, before their speakers have sides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dsi_pyro.corpus.dialogue import NO_METADATA, Turn

Shape = Literal["rows", "chat", "transcript", "dialogue"]
"""How a conversation was stored. ``dialogue`` is our own format or a public corpus's."""


@dataclass(slots=True, eq=False)
class Message:
    """One message, with its speaker and its time as written. `turn` is its number, if it has one.

    `doubt` has what it may be instead of a message, and the column that says so.
    """

    row: int
    speaker: str
    text: str
    time: str = ""
    turn: int | None = None
    id: str = ""
    metadata: Mapping[str, Any] = NO_METADATA
    labelled: Turn | None = None
    doubt: tuple[str, str] | None = None


@dataclass(slots=True)
class Conversation:
    """The messages that share an id. Their order means something, unless they were loose rows."""

    id: str
    shape: Shape
    messages: list[Message]
    metadata: Mapping[str, Any] = NO_METADATA
