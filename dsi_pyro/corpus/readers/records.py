"""Reading JSON values: chats, rows of messages, and labelled dialogues."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import times
from dsi_pyro.corpus.columns import Columns, key_of
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.corpus.dialogue import NO_METADATA, Dialogue
from dsi_pyro.corpus.jsonl import expect, parse_metadata, parse_turn
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.readers import benchmarks
from dsi_pyro.corpus.readers.layouts import Chat, Finder, Loose, Record, flattened
from dsi_pyro.corpus.report import ReadReport
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import is_known, known_sides, own_sides

Row = tuple[Columns, list[Any]]

# Keys that a question and its answer share, within one conversation.
_OF_AN_EXCHANGE = re.compile("turn|round|request|run|trace|exchange|message|parent|model|date|day")
_HELD_MESSAGES = 2000


class RecordReader:
    """Reads the JSON values of one file into a table of messages.

    Labelled dialogues already have their sides and their order. Unless an option changes those, they pass
    the table by, and whole chats are given up a few at a time, so that a long file takes little memory.
    """

    def __init__(self, table: MessageTable, source: Source | None = None) -> None:
        self.table, self.source, self.options = table, source, table.options
        self.split = source.split if source else None
        self.whole = table.unit == "message"
        self.finder = Finder(self.options, self.whole)
        self.resided = own_sides(self.options) != {"user": "user", "system": "system"}
        self.columns = [self.options.speaker_column, self.options.text_column, self.options.time_column]
        self.chats = self.messages = 0
        self.next_release = _HELD_MESSAGES
        self.has_rows = self.has_text = False
        self.self_contained = True
        self.strays: list[tuple[int, str, Any]] = []
        self.textless: tuple[str, Columns] | None = None
        self.checked: set[tuple[Columns, bool]] = set()
        self.listed_splits: dict[str, str] | None = None

    def read(self, values: Iterable[tuple[int, Any]]) -> Iterator[Dialogue | MessageTable]:
        """Yield the labelled dialogues in numbered values, and the table whenever it is to be emptied."""
        yield from self.add(values)
        self.finish()
        yield self.table

    def by_themselves(self, values: Iterable[tuple[int, Any]]) -> list[Dialogue] | None:
        """Return the values as dialogues, if each is one that has its id, and no split or notes of its own.

        Those mean the same wherever they are in a file, as long as it `passes_dialogues`.
        """
        table, dialogues = self.table, []
        own = RecordReader(MessageTable(table.place, table.name, self.options, ReadReport(), table.unit))
        own.split = self.split
        with suppress(DSIError):  # The file's own reader will say so in its turn.
            for number, value in values:
                match list(own.add([(number, value)])):
                    case [Dialogue() as dialogue] if own.self_contained and not own.table.report.skipped:
                        dialogues.append(dialogue)
                    case _:
                        return None
            return dialogues
        return None

    @property
    def passes_dialogues(self) -> bool:
        """Whether labelled dialogues pass the table by."""
        return not (self.has_rows or self.table.conversations) and self._admits(None)

    def add(self, values: Iterable[tuple[int, Any]]) -> Iterator[Dialogue | MessageTable]:
        """Yield what `read` does for some of a file's values."""
        for number, value in values:
            if self.has_rows and (columns := self.finder.plain_row(value), True) in self.checked:
                self.table.add_row(self._number(number), cast(Columns, columns), list(value.values()))
                continue
            path = ""
            try:
                for found in self.finder.find(value):
                    path = found.path
                    if isinstance(found, Loose):
                        self._add_loose(number, found)
                    elif dialogue := self._add_chat(number, found):
                        yield dialogue
            except KeyError as error:
                raise DSIError(f"{self._place(number, path)}: {error} is missing") from error
            except (ValueError, TypeError, AttributeError) as error:
                raise DSIError(f"{self._place(number, path)}: {error}") from error
            if self.messages >= self.next_release:
                self.next_release += _HELD_MESSAGES
                if self._is_settled():
                    yield self.table

    def _is_settled(self) -> bool:
        """Tell whether the chats so far will be read the same, whatever the rest of the file holds."""
        sides, latest = known_sides(self.options), self.table.conversations[-100:]
        messages = [message for conversation in latest for message in conversation.messages]
        # Until an agent has spoken, "system" may be the agent. And a later date may show where the day is.
        has_agent = any(sides.get(fold(message.speaker)) == "system" for message in messages)
        return has_agent and not self.table.by_id and all(times.PLAIN.match(m.time) for m in messages)

    def _place(self, number: int, path: str) -> str:
        if self.whole:
            return self.table.place + (path or f", line {number}")
        return self.table.where(number) + path

    def _admits(self, split: str | None) -> bool:
        return not self.source or self.source.splits.admits(split or self.split)

    def _row(self, message: Any) -> Row:
        flat = flattened(message if type(message) is dict else expect(message, dict, "a message"))
        return self.finder.columns(flat), list(flat.values())

    def _number(self, number: int) -> int:
        """Return the next message's number: its line's, unless the file is one value."""
        self.messages += 1
        return self.messages if self.whole else number

    def _add_loose(self, number: int, loose: Loose) -> None:
        if not self.finder.is_message(loose.value):
            self.strays.append((number, loose.path, loose.value))
        elif self._admits(None):
            self.has_rows = True
            self._add_row(number, self._row(loose.value), loose.path)

    def _add_row(self, number: int, row: Row, path: str) -> Conversation | None:
        self._check(row, number, path, loose=True)
        return self.table.add_row(self._number(number), *row)

    def _check(self, row: Row, number: int, path: str, loose: bool) -> None:
        """Refuse a message whose keys leave in doubt who said what. An event needs neither."""
        columns, cells = row
        if (columns, loose) in self.checked:
            return
        place = self._place(number, path)
        if columns.speaks_by_type and not is_known(str(cells[columns.speaker[0]]), self.options):
            return
        if columns.speaker and columns.text:
            timed = loose or self.options.time_column is not None
            columns.require(place, *["conversation"] * loose, "speaker", "text", *["time"] * timed)
            if loose and any(other.bare_id != columns.bare_id for other, row in self.checked if row):
                raise DSIError(f"{place}: only some messages name their conversation: fill it in for all")
            self.checked.add((columns, loose))
            self.has_text = True
        elif columns.speaker:
            self.textless = self.textless or (place, columns)
            others = (cells[index] for index, name in columns.others if name not in columns.timing)
            prose = any(isinstance(cell, str) and " " in cell for cell in others)
            if prose and not (columns.kinds or columns.hidden or "name" in columns.keys):
                columns.require(place, "text")
        elif not columns.kinds:
            columns.require(place, "speaker")

    def _add_chat(self, number: int, chat: Chat) -> Dialogue | None:
        self.chats += 1
        self.self_contained &= chat.labelled and not (
            chat.id is None or chat.split or chat.path or "log" in chat.record
        )
        record, skipped = chat.record, self.table.report.skipped
        id_ = f"{self.table.name}-{self.chats}" if chat.id is None else chat.id
        id_ = cell_text(id_) if type(id_) in (int, float) else expect(id_, str, "the id")
        if chat.labelled and self.source and "log" in record and "goal" in record:
            if self.chats == 1:
                self.listed_splits = benchmarks.multiwoz_splits(self.source)
            if self.listed_splits:
                chat.split = self.listed_splits.get(id_.removesuffix(".json"), "train")
        if not self._admits(chat.split):
            skipped["dialogues of other splits"] += 1
        elif not chat.labelled:
            self._add_messages(number, chat, id_)
        elif benchmarks.is_unscored(record):
            skipped["police and hospital dialogues"] += 1
        else:
            id_, turns = benchmarks.translated(record, id_, self.split, skipped)
            if "log" in record:  # MultiWOZ's instructions to its speakers outweigh their words.
                chat.metadata.pop("goal", None)
            return self._labelled(number, id_, turns, parse_metadata(chat.metadata))
        return None

    def _labelled(self, number: int, id_: str, turns: list[Record], metadata: Any) -> Dialogue | None:
        """Return a labelled dialogue, or add it to the table if its speakers or order are still open."""
        named = any(self.columns) and any(key in turn for turn in turns for key in self.columns)
        if not (named or self.resided or self.table.conversations) and benchmarks.has_our_speakers(turns):
            return Dialogue(id_, tuple(map(parse_turn, turns)), metadata)
        speaker_key, text_key, time_key = self.columns
        messages = []
        for turn in turns:
            speaker = cell_text(turn[speaker_key if speaker_key in turn else "speaker"])
            other_text = (
                {"text": turn[text_key], "spans": None} if text_key != "text" and text_key in turn else {}
            )
            parsed = parse_turn(turn | other_text | {"speaker": "user"})
            time = cell_text(turn.get(time_key or ""))
            messages.append(Message(self._number(number), speaker, parsed.text, time, labelled=parsed))
        self.table.conversations.append(Conversation(id_, "dialogue", messages, metadata))
        return None

    def _add_messages(self, number: int, chat: Chat, id_: str) -> None:
        rows = list(map(self._row, chat.messages))
        metadata = chat.metadata or NO_METADATA
        if self._are_loose(chat, rows, number):
            for row in rows:
                if conversation := self._add_row(number, row, chat.path):
                    conversation.metadata = chat.metadata
            return
        if self.options.conversation_column == "none":
            id_ = f"{self.table.name}-{self.chats}"
        messages = []
        for row in rows:
            self._check(row, number, chat.path, loose=False)
            if message := self.table.message(self._number(number), *row):
                messages.append(message)
        self.table.conversations.append(Conversation(id_, "chat", messages, metadata))

    def _are_loose(self, chat: Chat, rows: list[Row], number: int) -> bool:
        """Tell whether a list's messages name their own conversations, as the rows of a table do."""
        named = self.options.conversation_column
        spoken = [row for row in rows if row[0].speaker and row[0].text]
        if named == "none" or not spoken or (named and key_of(chat.id_key) == key_of(str(named))):
            return False
        first = spoken[0][0]
        if named:
            first.require(self._place(number, chat.path), "conversation")
            return True
        naming = [row for row in spoken if row[0].conversation and not row[0].bare_id]
        if 2 * len(naming) >= len(spoken):
            first = naming[0][0]
            ids = {cell_text(cells[columns.conversation[0]]) for columns, cells in naming}
            # Within a conversation that has an id, a session or a thread is only a part.
            several = (
                len(ids) > 1
                and chat.id_key == "id"
                and re.search("conv|dialog|chat|ticket", first.key(first.conversation))
            )
            if (chat.id is None and ids != {""}) or several:
                return True
        key = _grouping_key(spoken) if chat.id is None and self.whole and "item" not in chat.path else None
        if key not in (None, "id"):
            raise ValueError(
                f"{key!r:.60} may tell conversations apart: name it with --conversation-column, or give "
                "none if the messages are one conversation"
            )
        return key == "id"

    def finish(self) -> None:
        """Account for the values that are neither chats nor messages."""
        table = self.table
        for number, path, value in self.strays:
            if self.has_rows and not self.chats and isinstance(value, dict):
                self._add_row(number, self._row(value), path)
            elif self.chats and isinstance(value, dict) and [] in value.values():
                table.report.skipped["conversations without a user"] += 1
            elif not (self.has_rows or self.chats) and self.source and len(self.source.parts) > 1:
                table.report.skipped_files.append("/".join(self.source.parts[1:]))
                return
            elif self._admits(None):
                place = self._place(number, path)
                if (
                    not self.chats
                    and isinstance(value, dict)
                    and (columns := self._row(value)[0]).is_header()
                ):
                    columns.require(place, "speaker", "text")
                raise DSIError(
                    f"{place}: not a dialogue, for it has no list of messages with a speaker and a text "
                    "(--speaker-column and --text-column name their keys)"
                )
        if self.textless and not self.has_text:
            self.textless[1].require(self.textless[0], "text")


def _grouping_key(rows: list[Row]) -> str | None:
    """Return a key that parts the messages into groups, most of which have several speakers."""
    speakers: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for columns, cells in rows:
        for index, name in columns.others:
            unrelated = name in columns.timing or _OF_AN_EXCHANGE.search(columns.keys[index])
            if not unrelated and type(cells[index]) in (str, int):
                speakers[name][str(cells[index])].add(str(cells[columns.speaker[0]]))
    for name, groups in speakers.items():
        shared = sum(len(group) > 1 for group in groups.values())
        if (len(groups) > 1 or name == "id") and 2 * shared > len(groups):
            return name
    return None
