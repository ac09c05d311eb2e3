"""The options for reading dialogues."""

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from dsi_pyro.core.errors import DSIError

FORMATS = ("jsonl", "json", "csv", "xlsx", "parquet", "transcript")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read an input. On the command line, ``text_column`` is ``--text-column``, and so on.

    Attributes
    ----------
    split : str, optional
        ``train``, ``dev``, ``test``, several with commas, or ``all``. ``PATH:SPLIT`` sets it for one input.
    format : {"jsonl", "json", "csv", "xlsx", "parquet", "transcript"}, optional
        The kind of file, where its extension doesn't tell. ``csv`` covers every delimiter, and
        ``transcript`` covers subtitles.
    encoding : str
        The encoding of text files.
    sheet : str, optional
        The one worksheet to read. By default, each one that holds messages.
    conversation_column : str, optional
        The column or key of conversation ids, or ``none`` if each table, list or transcript is one
        conversation.
    speaker_column, text_column : str, optional
        The columns or keys that say who wrote, and what.
    time_column : str, optional
        The column or key of times or turn numbers that orders messages, or ``none`` to keep their order.
    time_format : str, optional
        How times are written, such as ``%d/%m/%Y %H:%M``.
    user, agent : str or sequence of str
        The speakers on each side. If only one side is named, unknown speakers are on the other.
    ignore : str or sequence of str
        Speakers whose messages are left out.
    prefix_ids : bool
        Put the file's path before each id, which keeps apart files that use the same ids.
    """

    split: str | None = None
    format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    conversation_column: str | None = None
    speaker_column: str | None = None
    text_column: str | None = None
    time_column: str | None = None
    time_format: str | None = None
    user: Sequence[str] = ()
    agent: Sequence[str] = ()
    ignore: Sequence[str] = ()
    prefix_ids: bool = False

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise DSIError(f"--format must be one of {', '.join(FORMATS)}, not {self.format!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise DSIError(f"--encoding {self.encoding!r} is unknown: try cp1252 or utf-16") from None
        taken: set[str] = set()
        for option in ("user", "agent", "ignore"):
            given = getattr(self, option)
            given = [given] if isinstance(given, str | int) else () if given is None else given
            names = tuple(fold(str(name)) for name in given)
            if twice := taken.intersection(names):
                raise DSIError(f"{min(twice)!r} is given to more than one of --user, --agent and --ignore")
            taken.update(names)
            object.__setattr__(self, option, names)

    @property
    def speakers(self) -> tuple[str, ...]:
        """The names in `user`, `agent` and `ignore`."""
        return (*self.user, *self.agent, *self.ignore)


@functools.lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """Return a name without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
