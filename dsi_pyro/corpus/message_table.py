"""The one table of messages that every format is read into."""

import functools
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import content, limits
from dsi_pyro.corpus.columns import Columns
from dsi_pyro.corpus.content import cell_text, exact_text
from dsi_pyro.corpus.dialogue import NO_METADATA
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import ReadOptions, fold
from dsi_pyro.corpus.order import put_in_order
from dsi_pyro.corpus.repeats import without_repeats
from dsi_pyro.corpus.report import ReadReport, listing
from dsi_pyro.corpus.speakers import is_known
from dsi_pyro.corpus.times import load_parser, with_date

_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_NO_ID = ("", "0", "-", "null", "none", "nan", "na", "n/a", "\\n")
_UNSURE_IDS = ("id", "uuid", "sid", "eventid")
_YES, _NO = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_STAFF_ONLY = ("private", "internal", "agents", "staff", "team")
# Types that an ordinary message has, and the values of a flag or of its visibility.
_SAID = re.compile(
    r"mess|msg|text|chat|comment|reply|utter|speech|^(in|out)(coming|going|bound)?$"
    r"|^([01tfyn]|true|false|yes|no|all|everyone|public|external)$",
    re.I,
)
_unsaid = functools.lru_cache(maxsize=1024)(content.unsaid)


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
    """

    def __init__(
        self, place: str, name: str, options: ReadOptions, report: ReadReport, unit: str = "row"
    ) -> None:
        self.place, self.name, self.options, self.report, self.unit = place, name, options, report, unit
        self.conversations: list[Conversation] = []
        self.by_id: dict[str, Conversation] = {}
        self._headers: dict[Columns, None] = {}
        self._doubtful: list[tuple[Message, str, str]] = []

    def where(self, row: int) -> str:
        """Return a message's place, for an error."""
        return f"{self.place}, {self.unit} {row}"

    def add_row(self, row: int, columns: Columns, cells: Sequence[Any]) -> Conversation | None:
        """Add a loose row to the conversation that it names, and return that, unless the row is skipped."""
        message = self.message(row, columns, cells, columns.conversation)
        if message is None:
            return None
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
        if len(conversation.messages) > limits.DIALOGUE_TURNS:
            limits.check_turns(len(conversation.messages), self.where(row))
        return conversation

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
        if unsaid and by is not None:
            self._doubtful.append((message, unsaid, columns.header[by].removeprefix("metadata.")))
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
                said = is_known(kind, self.options) or _SAID.search(kind) or not columns.speaks_by_type
                if not said or (columns.speaks_by_type and _unsaid(kind) == content.TOOL_CALLS):
                    return _unsaid(kind) or content.EVENTS, None
            elif unsaid := _unsaid(kind):
                # A bare "type" may be the ticket's, such as "service".
                bare = key in ("type", "kind", "event") and (unsaid == content.EVENTS or not columns.in_json)
                return unsaid, index if speaker and bare else None
            elif kind and not (speaker or _SAID.search(kind)) and (columns.in_json or key != "type"):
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

    def drop_unsaid(self) -> None:
        """Drop the events and the repeated rows that only the whole table shows to be such."""
        self._drop_events()
        loose = list(self.by_id.values())
        alone = len(loose) > 1 and all(len(conversation.messages) == 1 for conversation in loose)
        if alone and any(columns.bare_id for columns in self._headers):
            raise DSIError(
                f"{self.place}: each row has its own id, so it may number messages, not conversations: "
                "name the right column with --conversation-column"
            )
        ids = {columns.keys[columns.id] for columns in self._headers if columns.id is not None}
        for conversation in self.conversations:
            if conversation.shape != "dialogue":
                kept = without_repeats(conversation.messages, sure_ids=ids.isdisjoint(_UNSURE_IDS))
                if len(kept) < len(conversation.messages):
                    self.report.skipped["repeated messages"] += len(conversation.messages) - len(kept)
                    conversation.messages = kept

    def in_order(self) -> Iterator[Conversation]:
        """Give up the conversations, each in the order of time and with the metadata that is its own."""
        loose = list(self.by_id.values())
        self._order(bool(loose))
        self._share_metadata(loose)
        self.by_id.clear()
        return _drained(self.conversations)

    def _drop_events(self) -> None:
        """Drop the rows that a column marks as unsaid, if it tells a conversation's rows apart at all."""
        marked = {message for message, _, _ in self._doubtful}
        mixed = [c.messages for c in self.conversations if marked and not marked.isdisjoint(c.messages)]
        others = [message for messages in mixed for message in messages if message not in marked]
        telling = {
            name
            for name in {name for _, _, name in self._doubtful}
            if any(_SAID.search(str(message.metadata.get(name, "text"))) for message in others)
        }
        events = {message: what for message, what, name in self._doubtful if name in telling}
        self.report.skipped.update(events.values())
        for conversation in self.conversations if events else ():
            conversation.messages = [message for message in conversation.messages if message not in events]
        self._doubtful.clear()

    def _order(self, loose: bool) -> None:
        if self.options.time_column == "none":
            return
        timed = [columns for columns in self._headers if columns.time]
        if loose and not timed:
            self.report.note("With no --time-column found, messages keep the order of the rows.")
        by_turn = any(columns.counts_turns for columns in timed)
        if put_in_order(self.conversations, by_turn, self.options, self.where, self.report):
            names = dict.fromkeys(name for c in timed for name in c.header if name in c.timing)
            self.report.note(f"Messages were put in the order of {listing(names) or 'their times'}.")

    def _share_metadata(self, conversations: list[Conversation]) -> None:
        """Give the dialogues each column that never has two values in one conversation."""
        names = {name for columns in self._headers for _, name in columns.others}
        names -= {name for columns in self._headers for name in columns.timing}
        names -= {c.header[c.id] for c in self._headers if c.id is not None}
        shared: list[dict[str, Any]] = []
        for conversation in conversations if names else ():
            values: dict[str, Any] = {}
            shared.append(values)
            for message in conversation.messages:
                for name, value in message.metadata.items():
                    if name in names and values.setdefault(name, value) != value:
                        names.remove(name)
        for conversation, values in zip(conversations, shared, strict=False):
            values = {name: value for name, value in values.items() if name in names}
            conversation.metadata = {**conversation.metadata, **values} or NO_METADATA
            # A value that only some rows have stays on those turns too.
            everywhere = {name for name in values if all(name in m.metadata for m in conversation.messages)}
            for message in conversation.messages if everywhere else ():
                rest = {name: value for name, value in message.metadata.items() if name not in everywhere}
                message.metadata = rest or NO_METADATA


def _drained(conversations: list[Conversation]) -> Iterator[Conversation]:
    """Yield a list's items and let go of each, so that a file isn't in memory twice."""
    conversations.reverse()
    while conversations:
        yield conversations.pop()
