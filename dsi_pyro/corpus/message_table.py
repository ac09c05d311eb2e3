"""The one table of messages that every format is read into."""

import functools
import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import content, limits
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import cell_text, exact_text
from dsi_pyro.corpus.dialogue import NO_METADATA
from dsi_pyro.corpus.grouping import Conversations, Filing, Piece
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.speakers import is_known
from dsi_pyro.corpus.times import load_parser, with_date
from dsi_pyro.corpus.whole_table import WholeTable

HELD_ROWS = 20_000
"""A table with more loose rows is grouped on disk."""

_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_NO_ID = ("", "0", "-", "null", "none", "nan", "na", "n/a", "\\n")
_YES, _NO = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_STAFF_ONLY = ("private", "internal", "agents", "staff", "team")
_unsaid = functools.lru_cache(maxsize=1024)(content.unsaid)


class Part(NamedTuple):
    """Some rows of a table, read apart from the rest."""

    pieces: list[Piece]
    speakers: set[str]
    skipped: Counter[str]
    doubts: Counter[tuple[str, str]]


class MessageTable:
    """The messages of one file or worksheet.

    Parameters
    ----------
    place : str
        The file, for errors.
    name : str
        The id of a conversation that has no other.
    unit : str
        What the messages' numbers count, such as rows or lines.

    Attributes
    ----------
    conversations : list of Conversation
        Those in memory. Of a long table, they have only the latest rows.
    by_id : dict of str to Conversation
        Those of them that are made of loose rows.
    speakers : set of str
        Those of all its rows.
    """

    def __init__(
        self, place: str, name: str, options: ReadOptions, report: ReadReport, unit: str = "row"
    ) -> None:
        self.place, self.name, self.options, self.report, self.unit = place, name, options, report, unit
        self._headers: dict[Columns, None] = {}
        self._start()

    def _start(self) -> None:
        self.conversations: list[Conversation] = []
        self.by_id: dict[str, Conversation] = {}
        self.speakers: set[str] = set()
        self._rows, self._filing = 0, Filing()
        self._doubts: Counter[tuple[str, str]] = Counter()

    def where(self, row: int) -> str:
        """Return a message's place, for an error."""
        return f"{self.place}, {self.unit} {row}"

    def add_row(self, row: int, columns: Columns, cells: Sequence[Any]) -> Conversation | None:
        """Add a loose row to the conversation that it names, and return that, unless the row is skipped."""
        message = self.message(row, columns, cells, columns.conversation)
        if message is None:
            return None
        if self._rows == HELD_ROWS:
            self._file()
        self._rows += 1
        id_ = exact_text(cells[columns.conversation[0]]) if columns.conversation else self.name
        if (conversation := self.by_id.get(id_)) is None:
            if not id_:
                raise DSIError(f"{self.where(row)} has no conversation: fill it in, or delete the row")
            if _ROUNDED_ID.fullmatch(id_):
                raise DSIError(
                    f"{self.where(row)}: a spreadsheet has rounded the id to {id_}; export the ids as text"
                )
            if not self.by_id:
                load_parser(message.time)
            self.conversations.append(conversation := Conversation(id_, "rows", []))
            self.by_id[id_] = conversation
        conversation.messages.append(message)
        if (size := len(conversation.messages) + self._filing.size(id_)) > limits.DIALOGUE_TURNS:
            limits.check_turns(size, self.where(row))
        return conversation

    def has_id(self, id_: str) -> bool:
        """Tell whether a loose row has named this conversation."""
        return id_ in self.by_id or self._filing.size(id_) > 0

    def as_part(self) -> Part:
        """Return what `add_part` needs of a table that has some rows of another."""
        return Part(list(map(Piece.of, self.conversations)), self.speakers, self.report.skipped, self._doubts)

    def add_part(self, part: Part, columns: Columns) -> bool:
        """Add the next rows, unless they take a conversation over the limit, and tell whether they were."""
        self._file()
        if any(size + self._filing.size(id_ or "") > limits.DIALOGUE_TURNS for id_, size, _ in part.pieces):
            return False
        self._filing.add(part.pieces)
        self.report.skipped.update(part.skipped)
        self.speakers |= part.speakers
        self._doubts.update(part.doubts)
        if part.pieces:
            self._headers[columns] = None
        return True

    def _file(self) -> None:
        """Move the conversations out of memory."""
        self._filing.add(list(map(Piece.of, self.conversations)))
        self.conversations, self.by_id, self._rows = [], {}, 0

    def message(
        self, row: int, columns: Columns, cells: Sequence[Any], used: Sequence[int] = ()
    ) -> Message | None:
        """Return a row's message, or count why it has none. `used` columns stay out of its metadata."""
        skipped = self.report.skipped
        speaker = cell_text(cells[columns.speaker[0]]).strip() if columns.speaker else ""
        unsaid, by = (
            self._unsaid(columns, cells, speaker) if columns.kinds or columns.private else (None, None)
        )
        if unsaid and by is None:
            skipped[unsaid] += 1
            return None
        text = cells[columns.text[0]] if columns.text else None
        counted = False
        if type(text) is not str or not text or text[0] in "[{" or columns.hidden or columns.spare_texts:
            before = skipped.total()
            text = self._text(columns, cells)
            counted = skipped.total() > before
        if not (text := content.plain(text)):
            if not counted:
                skipped[unsaid or "messages without text"] += 1
            return None
        if not speaker:
            raise DSIError(f"{self.where(row)} has no speaker: fill it in, or delete the row")
        if len(text) > limits.MESSAGE_CHARACTERS:
            limits.check_message(text, self.where(row))
        message = Message(row, sys.intern(speaker), text)
        if len(columns.others) > len(used):
            self._describe(message, columns, cells, used)
        self._headers[columns] = None
        self.speakers.add(speaker)
        if unsaid and by is not None:
            message.doubt = unsaid, columns.header[by].removeprefix("metadata.")
            self._doubts[message.doubt] += 1
        return message

    def with_text(self, messages: list[Message]) -> list[Message]:
        """Return those of a transcript's messages that have text, and count the rest."""
        for message in messages:
            message.text = content.plain(message.text)
        self.report.skipped.update("messages without text" for message in messages if not message.text)
        return [message for message in messages if message.text]

    def _text(self, columns: Columns, cells: Sequence[Any]) -> str:
        skipped = self.report.skipped
        hidden = {columns.keys[i] for i in columns.hidden if cells[i]}
        skipped.update(
            {content.TOOL_CALLS if re.search("tool|function", key) else content.REASONING for key in hidden}
        )
        # Parts come first, since a copy of them as one string may hold the reasoning too.
        contents = [cells[i] for i in (*columns.text, *columns.spare_texts)]
        contents.sort(key=lambda cell: not isinstance(cell, list))
        texts = (content.message_text(cell, skipped) for cell in contents)
        return next(filter(None, texts), "")

    def _unsaid(self, columns: Columns, cells: Sequence[Any], speaker: str) -> tuple[str | None, int | None]:
        """Return what a row is, if it is no message. If that is in doubt, add the column that says so."""
        for index in columns.private:
            key = columns.keys[index]
            marks = _STAFF_ONLY if key == "visibility" else _NO if "public" in key else _YES
            if fold(cell_text(cells[index])) in marks:
                return content.PRIVATE_NOTES, index if speaker else None
        for index in columns.kinds:
            key, kind = columns.keys[index], cell_text(cells[index])
            if key == "channel":
                if kind == "analysis" and fold(speaker) == "assistant":
                    return content.REASONING, None
            elif key == "recipient":
                if kind.startswith("functions.") or (
                    kind not in ("", "all") and "authorrole" in columns.keys
                ):
                    return content.TOOL_CALLS, None
            elif index in columns.speaker:
                said = is_known(kind, self.options) or content.SAID.search(kind) or not columns.speaks_by_type
                if not said or (columns.speaks_by_type and _unsaid(kind) == content.TOOL_CALLS):
                    return _unsaid(kind) or content.EVENTS, None
            elif unsaid := _unsaid(kind):
                # A bare "type" may be the ticket's, such as "service".
                bare = key in ("type", "kind", "event") and (unsaid == content.EVENTS or not columns.in_json)
                return unsaid, index if speaker and bare else None
            elif kind and not (speaker or content.SAID.search(kind)) and (columns.in_json or key != "type"):
                return content.EVENTS, None
        return None, None

    def _describe(
        self, message: Message, columns: Columns, cells: Sequence[Any], used: Sequence[int]
    ) -> None:
        """Give a message its metadata, its time, its turn number and its id."""
        metadata = {}
        for index, name in columns.others:
            if (value := cells[index]) is not None and index not in used:
                if type(value) not in (int, bool, list):
                    value = self._value(value, columns, name)
                if value != "":
                    metadata[name] = value
        message.metadata = metadata or NO_METADATA
        if columns.time:
            time = exact_text(cells[columns.time[0]])
            if columns.dates or columns.clock is not None:
                clock = "" if columns.clock is None else exact_text(cells[columns.clock])
                time = with_date(time, [exact_text(cells[index]) for index in columns.dates], clock)
            message.time = time
        if columns.turn is not None and (turn := exact_text(cells[columns.turn])).isdecimal():
            message.turn = int(turn[:18])
        if columns.id is not None and columns.id not in used:
            id_ = exact_text(cells[columns.id])
            message.id = "" if id_.lower() in _NO_ID or _ROUNDED_ID.fullmatch(id_) else id_

    @staticmethod
    def _value(cell: Any, columns: Columns, name: str) -> Any:
        """Return a cell as a value that JSON can hold."""
        if isinstance(cell, float) and cell == cell:
            return int(cell) if cell.is_integer() else float(cell)
        text = exact_text(cell) if name in columns.timing else cell_text(cell).strip()
        return sys.intern(text) if len(text) < 16 else text  # Short values recur, as a channel's name does.

    def take(self) -> WholeTable:
        """Give up the conversations, and start again with none."""
        if self._filing:
            self._file()
        conversations = self._filing.grouped() if self._filing else Conversations(self.conversations)
        whole = WholeTable(conversations, [*self._headers], self._doubts, self)
        self._start()
        return whole
