"""Finding the lists of messages in nested JSON, under whatever keys they are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dsi_pyro.corpus.columns import Columns, key_of
from dsi_pyro.corpus.options import ReadOptions
from dsi_pyro.corpus.readers import benchmarks
from dsi_pyro.corpus.report import listing
from dsi_pyro.corpus.speakers import is_known, is_usual
from dsi_pyro.corpus.splits import split_named

Record = dict[str, Any]

# A list under one of these keys is a dialogue's, even if no message is recognised in it.
_SURE_KEYS = ("turns", "messages", "conversations", "conversation", "dialogue", "log")
# Where a record has several lists of messages, the first of these is the dialogue.
_USUAL_KEYS = (*_SURE_KEYS, "utterances", "transcript", "events", "comments", "replies", "history")
_HALVES = (("input", "output"), ("prompt", "completion"))
_WRAPPER_KEYS = ("data", "result", "payload", "body", "chat", *_USUAL_KEYS)
_INSIDE_A_MESSAGE = ("attachments", "content", "parts", "embeds", "files", "blocks", "reactions", "words")
_ID_KEYS = (
    *("conversationid", "dialogueid", "chatid", "sessionid", "threadid", "id", "dialogueidx"),
    *(
        "dialogid",
        "convid",
        "convoid",
        "ticketid",
        "caseid",
        "callid",
        "interactionid",
        "contactid",
        "uuid",
        "senderid",
    ),
)
_FLAT_DEPTH = 3
_MOST_HEADERS = 4096


@dataclass(slots=True)
class Chat:
    """A list of messages, and the record that holds it.

    Attributes
    ----------
    path : str
        Where it is in its JSON value, for errors.
    labelled : bool
        Whether the record is in our own format or a public corpus's, which `benchmarks` translates.
    """

    path: str
    record: Record
    messages: list[Any]
    labelled: bool = False
    id: Any = None
    id_key: str = ""
    split: str | None = None
    metadata: Record = field(default_factory=dict)


class Loose(NamedTuple):
    """A value that holds no list of messages. It may be one message, as a row of a table is."""

    path: str
    value: Any


def flattened(record: Record, depth: int = _FLAT_DEPTH) -> Record:
    """Return an object with the keys of inner objects brought up, as in ``author.role``."""
    if dict not in map(type, record.values()) or not depth:
        return record
    flat = {}
    for key, value in record.items():
        if type(value) is dict:
            flat.update({f"{key}.{inner}": item for inner, item in flattened(value, depth - 1).items()})
        else:
            flat[key] = value
    return flat


class Finder:
    """Walks the JSON values of one file. With `whole`, one value is the whole file."""

    def __init__(self, options: ReadOptions, whole: bool) -> None:
        self.options, self.whole = options, whole
        self._columns: dict[tuple[str, ...], Columns] = {}
        self._id_keys: dict[tuple[str, ...], list[str]] = {}

    def columns(self, flat: Record) -> Columns:
        """Return what each key of a flattened message holds."""
        header = tuple(flat)
        if (columns := self._columns.get(header)) is None:
            if len(self._columns) >= _MOST_HEADERS:
                self._columns.clear()
            columns = self._columns[header] = Columns(header, self.options, in_json=True)
        return columns

    def plain_row(self, value: Any) -> Columns | None:
        """Return the columns of an object whose keys were met before, if it can't hold other messages."""
        columns = self._columns.get(tuple(value)) if type(value) is dict else None
        if columns is None or columns.speaks_by_type or dict in (types := list(map(type, value.values()))):
            return None
        lists = (key for key, kind in zip(value, types, strict=True) if kind is list) if list in types else ()
        return columns if all(key in _INSIDE_A_MESSAGE for key in lists) else None

    def find(self, value: Any, path: str = "") -> Iterator[Chat | Loose]:
        """Yield the chats in a value, and the items that stand where a chat would."""
        if isinstance(value, list) and (messages := self._messages(value)):
            yield Chat(path, {}, messages)
        elif isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield from self.find(item, f"{path}, item {number}")
        elif isinstance(value, dict):
            record = (
                value if {"0", "1"}.intersection(self.options.speakers) else benchmarks.from_the_hub(value)
            )
            yield from self._in_record(record, path) or [Loose(path, value)]
        else:
            yield Loose(path, value)

    def _in_record(self, record: Record, path: str) -> list[Chat | Loose]:
        if key := benchmarks.labelled_key(record):
            return [self._chat(path, record, record[key], key, labelled=True)]
        if not {list, dict}.intersection(map(type, record.values())):
            return []
        for key in _USUAL_KEYS:
            if key in record and (messages := self._messages(record[key])):
                opening = (
                    [_without(record, key)]
                    if key == "replies" and self.is_message(_without(record, key))
                    else []
                )
                return [self._chat(path, record, opening + messages, key)]
        for keys in _HALVES:
            if all(self._messages(record.get(key)) for key in keys):
                return [self._chat(path, record, record[keys[0]] + record[keys[1]], *keys)]
        if isinstance(nodes := record.get("mapping"), dict) and (messages := _branch(nodes, record)):
            return [self._chat(path, record, messages, "mapping", "current_node")]
        if self.is_message(record, plainly=True):
            return []
        if found := self._in_children(record, path):
            return found
        if len(record) > 1 and (messages := self._messages(record)):
            return [
                self._chat(
                    path, record, messages, *(k for k, v in record.items() if isinstance(v, list | dict))
                )
            ]
        sure = [key for key in _SURE_KEYS if isinstance(record.get(key), list)]
        return [self._chat(path, record, record[sure[0]], sure[0])] if sure else []

    def _in_children(self, record: Record, path: str) -> list[Chat | Loose]:
        """Return the chats further down, with what the record says of them."""
        held: dict[str, list[Chat | Loose]] = {}
        for key, child in record.items():
            if isinstance(child, list | dict):
                found = list(self.find(child, f"{path}, {key!r:.60}"))
                if any(isinstance(item, Chat) for item in found):
                    held[key] = found
        if not held:
            return []
        outer = self._chat(path, record, [], *held)
        chats = [(key, chat) for key, found in held.items() for chat in found if isinstance(chat, Chat)]
        if (
            outer.id is not None
            and len(lists := [key for key, chat in chats if not chat.record]) > 1
            and len(held) > 1
        ):
            raise ValueError(
                f"the dialogue may be any of {listing(dict.fromkeys(lists))}: call it 'messages'"
            )
        if len(chats) > 1:
            outer.metadata = {
                k: v for k, v in record.items() if k != "id" and not isinstance(v, list | dict | None)
            }
        for key, chat in chats:
            chat.split = chat.split or split_named(key) or outer.split
            chat.metadata = outer.metadata | chat.metadata
            if chat.id is None and len(chats) == 1 and outer.id is not None:
                chat.id, chat.id_key = outer.id, outer.id_key
            elif chat.id is None and len(held[key]) == 1 and self._is_id(key, record[key], chat, len(held)):
                chat.id, chat.id_key = key, "id"
        if len(chats) == 1 and not chats[0][1].record:
            chats[0][1].record = record
        if len(chats) == 1 and self.is_message(record.get("source")):  # Intercom keeps the first apart.
            chats[0][1].messages = [record["source"], *chats[0][1].messages]
            chats[0][1].metadata = {
                k: v for k, v in chats[0][1].metadata.items() if not k.startswith("source.")
            }
        return [item for found in held.values() for item in found]

    def _is_id(self, key: str, child: Any, chat: Chat, siblings: int) -> bool:
        """Tell whether the key above one chat names it."""
        if (child is not chat.record and child is not chat.messages) or split_named(key):
            return False
        lone_name = self.whole and child is chat.record and key not in _WRAPPER_KEYS
        return siblings > 1 or lone_name or bool(re.search(r"\d", key))

    def _chat(
        self, path: str, record: Record, messages: list[Any], *keys: str, labelled: bool = False
    ) -> Chat:
        rest = _without(record, *keys)
        split = rest.pop("data_split", None)
        rest = rest if labelled else flattened(rest)
        ours = labelled and "id" in rest and self.options.conversation_column is None
        id_key = next(
            (key for key in ["id"] * ours + self._ids_among(rest) if rest[key] not in (None, "")), ""
        )
        id_ = rest.pop(id_key) if id_key else None
        if not labelled:
            rest = {key.removeprefix("metadata."): v for key, v in rest.items() if v is not None and v != ""}
        return Chat(path, record, messages, labelled, id_, id_key, split, rest)

    def _ids_among(self, record: Record) -> list[str]:
        """Return the keys that may hold a record's id, the best first."""
        header = tuple(record)
        if (found := self._id_keys.get(header)) is None:
            named = self.options.conversation_column
            wanted = _ID_KEYS if named is None else (key_of(str(named)), *_ID_KEYS)
            found = sorted((k for k in header if key_of(k) in wanted), key=lambda k: wanted.index(key_of(k)))
            if len(self._id_keys) < _MOST_HEADERS:
                self._id_keys[header] = found
        return found

    def _messages(self, value: Any) -> list[Any]:
        """Return a value's messages, if it is a list of them, or holds them by id or as columns."""
        if isinstance(value, dict):
            if all(isinstance(item, dict) and self.is_message(item, plainly=True) for item in value.values()):
                return list(value.values())
            return self._from_columns(value)
        for item in value if isinstance(value, list) else ():
            if isinstance(item, list):
                pairs = all(type(pair) is list and [*map(type, pair)] == [str, str] for pair in value)
                return (
                    [{"role": who, "text": text} for who, text in value]
                    if pairs and is_usual(item[0])
                    else []
                )
            if self.is_message(item):
                return value
            if isinstance(item, dict) and any(isinstance(item.get(key), list) for key in _SURE_KEYS):
                break
        return []

    def _from_columns(self, record: Record) -> list[Record]:
        columns = {
            key: list(value.values()) if isinstance(value, dict) else value
            for key, value in record.items()
            if isinstance(value, list) or (isinstance(value, dict) and all(map(str.isdigit, value)))
        }
        found = self.columns(columns) if len(columns) > 1 else None
        if not (found and found.speaker and found.text):
            return []
        size = len(columns[found.header[found.text[0]]])
        columns = {key: column for key, column in columns.items() if len(column) == size}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return rows if any(map(self.is_message, rows)) else []

    def is_message(self, value: Any, plainly: bool = False) -> bool:
        """Tell whether a value is one message. With `plainly`, its own keys name a text and a speaker."""
        if not isinstance(value, dict) or (plainly and not self._may_be_message(value)):
            return False
        columns = self.columns(flat := flattened(value))
        if not (columns.speaker and columns.text):
            return False
        if len(columns.speaker) > 1 and "." in columns.header[columns.speaker[0]]:
            return False  # It holds messages by their ids.
        speaker = flat[columns.header[columns.speaker[0]]]
        if isinstance(speaker, list | dict) or (
            columns.speaks_by_type and not is_known(str(speaker), self.options)
        ):
            return False
        lists = (item for key, item in flat.items() if type(item) is list and key not in _INSIDE_A_MESSAGE)
        return not any(map(self._messages, lists))

    def _may_be_message(self, record: Record) -> bool:
        columns = self.columns(record) if len(record) < 200 else None
        return bool(columns and columns.speaker and columns.text)


def _without(record: Record, *keys: str) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


def _branch(nodes: Record, record: Record) -> list[Any]:
    """Return the messages that lead to the last one shown, where edits have made a tree of a chat."""
    messages, unseen = [], dict(nodes)
    name = record.get("current_node") or next(reversed(nodes), None)
    while isinstance(name, str) and isinstance(node := unseen.pop(name, None), dict):
        if node.get("message"):
            messages.append(node["message"])
        name = node.get("parent")
    return messages[::-1]
