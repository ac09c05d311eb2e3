"""JSON and JSON Lines files, whose layout is told from their keys."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import benchmarks, limits, tables
from dsi_pyro.corpus.dialogue import Dialogue
from dsi_pyro.corpus.jsonl import expect, parse_turn
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import Conversation

_ID_KEYS = ("conversation_id", "dialogue_id", "chat_id", "session_id", "thread_id", "id", "dialogue_idx")
_TURN_KEYS = ("turns", "messages", "conversations", "conversation", "dialogue", "log")
_WRAPPER_KEYS = ("dialogues", "conversations", "chats", "data")
_PROMPTS = ("system", "developer")
_VALUE = re.compile(r"\S")


def read_json(source: Source) -> Iterator[Dialogue | Conversation]:
    """Read dialogues in any of the JSON layouts, or a table with an object for each message."""
    listed: dict[str, str] | None = None
    rows: list[tuple[str, Any]] = []
    number = 0
    for number, (place, record) in enumerate(_records(source), 1):
        try:
            if not _is_dialogue(record):
                rows.append((place, record))
                continue
            split = record.get("data_split")
            if "log" in record and "goal" in record:
                listed = benchmarks.multiwoz_splits(source) if number == 1 else listed
                split = listed and listed.get(record["id"].removesuffix(".json"), "train")
            if not source.splits.admits(split or source.split):
                source.report.skipped["dialogues of other splits"] += 1
            elif benchmarks.is_unscored(record):
                source.report.skipped["police and hospital dialogues"] += 1
            else:
                yield _dialogue(record, f"{source.stem}-{number}", source)
        except KeyError as error:
            raise DSIError(f"{place}: {error} is missing") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise DSIError(f"{place}: {error}") from error
    if 0 < len(rows) < number:
        raise DSIError(f"{rows[0][0]}: not a dialogue, for it has no 'turns' or 'messages'")
    if rows and source.splits.admits(source.split):
        yield from _message_table(rows, source)


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, with the line on which it starts."""
    decoder = json.JSONDecoder()
    with source.text() as file:
        for line, text in enumerate(file if source.format == "jsonl" else [file.read()], 1):
            first, counted, end = line, 0, 0
            while found := _VALUE.search(text, end):
                line += text.count("\n", counted, found.start())
                counted = found.start()
                try:
                    value, end = decoder.raw_decode(text, counted)
                    if limits.too_deep(text[counted:end]):
                        raise RecursionError
                except json.JSONDecodeError as error:
                    line = first + text.count("\n", 0, min(error.pos, len(text.rstrip())))
                    raise DSIError(f"{source}, line {line}: not valid JSON ({_cause(error)})") from None
                except RecursionError:
                    raise DSIError(
                        f"{source}, line {line}: JSON is nested over the limit of {limits.JSON_DEPTH} levels"
                    ) from None
                except ValueError:
                    raise DSIError(f"{source}, line {line}: a number has too many digits") from None
                yield line, value


def _cause(error: json.JSONDecodeError) -> str:
    if "\0" in error.doc:
        return "NUL characters: check --encoding"
    if error.doc.strip() in ("[", "{"):
        return "if values run over several lines, give --format json"
    return error.msg.removesuffix(" at")


def _records(source: Source) -> Iterator[tuple[str, Any]]:
    """Yield what may be dialogues, out of the lists and objects that hold them, with their places."""
    for line, value in _values(source):
        place = f"{source}, line {line}"
        if isinstance(value, dict):
            lists = [value[key] for key in _WRAPPER_KEYS if isinstance(value.get(key), list)]
            value = next((held for held in lists if held and _is_dialogue(held[0])), value)
        if isinstance(value, list) and not _is_message_list(value):
            for number, item in enumerate(value, 1):
                yield f"{source}, item {number}", {"messages": item} if _is_message_list(item) else item
        elif isinstance(value, list):
            yield place, {"messages": value}
        elif isinstance(value, dict) and not _is_dialogue(value) and any(map(_is_dialogue, value.values())):
            for key, item in value.items():
                yield f"{source}, dialogue {key!r:.60}", {"id": key} | item if _is_dialogue(item) else item
        else:
            yield place, value


def _is_dialogue(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), list) for key in _TURN_KEYS)


def _is_message_list(value: Any) -> bool:
    """Tell one chat's bare messages from a table's rows, which would name their conversations."""
    match value:
        case [{"role": _} | {"from": _} as first, *_]:
            return first.keys() <= {"role", "content", "parts", "name", "from", "value"}
    return False


def _dialogue(record: dict[str, Any], default_id: str, source: Source) -> Dialogue | Conversation:
    id_ = next((record[key] for key in _ID_KEYS if record.get(key) not in (None, "")), default_id)
    id_ = str(id_).removesuffix(".0") if type(id_) in (int, float) else expect(id_, str, "the id")
    in_split = f"{source.split}/{id_}" if source.split else id_
    match record:
        case {"log": [{"metadata": _}, *_]}:
            id_, turns = id_.removesuffix(".json"), benchmarks.multiwoz_turns(record)
        case {"turns": [{"frames": _}, *_]}:
            # SGD starts its ids afresh in each split. MultiWOZ's are file names, and unique.
            id_ = id_.removesuffix(".json") if id_.endswith(".json") else in_split
            turns = benchmarks.sgd_turns(record)
        case {"turns": [{"utterance": _}, *_]}:
            turns = benchmarks.convlab_turns(record)
        case {"turns": list()}:
            turns = record["turns"]
        case {"dialogue": [{"belief_state": _}, *_]}:
            id_, turns = in_split, benchmarks.woz_turns(record)
        case _:
            messages = next(record[key] for key in _TURN_KEYS if isinstance(record.get(key), list))
            return Conversation(id_, list(_chat_messages(messages, source)))
    return Dialogue(id_, tuple(map(parse_turn, turns)))


def _chat_messages(messages: list[Any], source: Source) -> Iterator[tuple[str, str]]:
    options = source.options
    for message in messages:
        expect(message, dict, "a message")
        role_keys = [options.speaker_column] if options.speaker_column else ["role", "from", "speaker"]
        text_keys = [options.text_column] if options.text_column else ["content", "value", "text", "parts"]
        role = next((message[key] for key in role_keys if key in message), None)
        if role is None:
            raise ValueError(f"a message has no {role_keys[0]!r}: name its key with --speaker-column")
        role = expect(role, str, "a message's role")
        if not any(key in message for key in [*text_keys, "tool_calls", "function_call"]):
            raise ValueError(f"a message has no {text_keys[0]!r}: name its key with --text-column")
        if fold(role) in _PROMPTS and fold(role) not in (*options.user, *options.agent):
            source.report.skipped["system prompts"] += 1
        else:
            yield role, _chat_text(next((message[key] for key in text_keys if key in message), None), source)


def _chat_text(content: Any, source: Source) -> str:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"text": str(text)} | {"text": {"value": str(text)}}:
                texts.append(text)
            case {"text": _} | bool() | list():
                raise ValueError(f"a message's content must be text, not {json.dumps(part):.60}")
            case dict():
                source.report.skipped["message parts that are not text"] += 1
            case int() | float():
                texts.append(str(part))
    return "\n".join(texts)


def _message_table(rows: list[tuple[str, Any]], source: Source) -> Iterator[Conversation]:
    header = list(dict.fromkeys(key for _, row in rows if isinstance(row, dict) for key in row))
    if not tables.is_header(header, source.options):
        if len(source.parts) == 1:
            raise DSIError(f"{rows[0][0]}: not a dialogue, for it has no 'turns' or 'messages'")
        source.report.skipped_files.append("/".join(source.parts[1:]))
        return
    for place, row in rows:
        if not isinstance(row, dict):
            raise DSIError(f"{place}: a message must be an object")
    cells = ([row.get(key) for key in header] for _, row in rows)
    table = tables.Table(str(source), source.stem, header, enumerate(cells, 1))
    yield from tables.conversations(table, source.options, source.report)
