"""The text of a cell or of a message's content, and what in an export was never said."""

import ast
import json
import math
import re
import unicodedata
from collections import Counter
from typing import Any

from dsi_pyro.corpus.columns import key_of

REASONING, TOOL_CALLS, EVENTS, PRIVATE_NOTES = "hidden reasoning", "tool calls", "events", "private notes"

SAID = re.compile(
    r"mess|msg|text|chat|comment|reply|utter|speech|^(in|out)(coming|going|bound)?$"
    r"|^([01tfyn]|true|false|yes|no|all|everyone|public|external)$",
    re.I,
)
"""Matches the types that an ordinary message has, and the values of a flag or of its visibility."""

# What the type of a message or of a part says, without case or punctuation.
_UNSAID = {
    REASONING: ".*(reasoning|thinking).*|thoughts?|analysis",
    TOOL_CALLS: "(server|mcp|dynamic|custom)?tool.*|function.*|.+(search|computer|interpreter|shell)call.*"
    "|executablecode|codeexecutionresult|executionoutput",
    PRIVATE_NOTES: "(private|internal|agent)?note|whisper|internal|internalcomment",
    EVENTS: "(system|chat|status)?(event|activity|notification|notice)|service|systemmessage|action|typing.*"
    "|(chat|channel|group|member|user|agent|visitor|participant)*(join|joined|leave|left)|assignment"
    "|conversationupdate|endofconversation|trace|(chat|session|conversation)(start|end|close)e?d?"
    "|channel(topic|purpose|name|archive)|(read|delivery)receipt",
}
_TEXT_KEYS = (
    "text",
    "value",
    "content",
    "parts",
    "body",
    "message",
    "refusal",
    "transcript",
    "children",
    "elements",
)
_THOUGHTS = re.compile(r"\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)
_CALLS = re.compile(r"<(tool_call|tool_use|function_calls?)>.*?(?:</\1>|\Z)", re.DOTALL)
_RESULTS = re.compile(r"<(tool_response|tool_result|function_results?)>.*</\1>", re.DOTALL)
_PARTS_AS_TEXT = re.compile(
    r"""(?:\[\s*)?\{\s*(["'])(?:type|text|content_type)\1\s*:.*\}(?:\s*\])?""", re.DOTALL
)


class Shown(str):
    """A worksheet's cell as it is displayed, with the number or time behind it as ``value``."""

    value: Any


def cell_text(cell: Any) -> str:
    """Return a cell as it was typed, so that the id 7 is not "7.0"."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode()
    return "" if cell is None else str(cell)


def exact_text(cell: Any) -> str:
    """Return a time or an id in full, however a worksheet rounds it. Leading zeros that it shows stay."""
    if type(cell) is Shown and not (cell.isdigit() and cell.lstrip("0") == str(cell.value)):
        cell = cell.value
    return cell_text(cell).strip()


def unsaid(kind: str) -> str | None:
    """Return what a message or part of this type is, unless it may be something that was said."""
    key = key_of(kind)
    return next((what for what, pattern in _UNSAID.items() if re.fullmatch(pattern, key)), None)


def message_text(content: Any, skipped: Counter[str]) -> str:
    """Return the text of a message's content, which may be a list or an object of parts."""
    if isinstance(content, str):
        if not (content.startswith(("[", "{")) and (parts := _parts_in_text(content))):
            return cell_text(content)
        content = parts
    if isinstance(content, list):
        texts = [part if isinstance(part, str) else message_text(part, skipped) for part in content]
        # Plain strings among objects are one line, in which the objects are links or bold words.
        inline = {str, dict} <= set(map(type, content))
        return ("" if inline else "\n").join(filter(None, texts))
    if not isinstance(content, dict):
        return cell_text(content)
    kind = content.get("type") or content.get("content_type") or content.get("kind")
    what = REASONING if content.get("thought") else None
    if kind != "text":
        kinds = [kind] if isinstance(kind, str) else [key for key, value in content.items() if value]
        what = what or next(filter(None, map(unsaid, kinds)), None)
    keys = (*_TEXT_KEYS, "data", "payload") if kind == "text" else _TEXT_KEYS
    inner = next((content[key] for key in keys if content.get(key) is not None), None)
    if (
        what
        or inner is None
        or (
            re.search("image|audio|video|file|document", str(kind))
            and content.keys().isdisjoint(("text", "transcript"))
        )
    ):
        skipped[what or "message parts that are not text"] += 1
        return ""
    return message_text(inner, skipped)


def _parts_in_text(text: str) -> list[Any] | None:
    """Return the parts that a table's cell holds as JSON, or as pandas writes a list or an object."""
    if not (found := _PARTS_AS_TEXT.fullmatch(text)):
        return None
    try:
        parts = ast.literal_eval(text) if found[1] == "'" else json.loads(text)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return None
    parts = parts if isinstance(parts, list) else [parts]
    typed = all(
        isinstance(part, dict) and ("type" in part or "content_type" in part or part.keys() == {"text"})
        for part in parts
    )
    return parts if typed and any("text" in part or "parts" in part for part in parts) else None


def without_tagged(text: str, by_user: bool, skipped: Counter[str]) -> str:
    """Return a message without the reasoning and the tool calls that some models write in tags.

    Their logs give a tool's answer as a whole message of the user's. Anything else that a user sends stays.
    """
    if "<" not in text:
        return text
    if by_user:
        if not _RESULTS.fullmatch(text):
            return text
        skipped[TOOL_CALLS] += 1
        return ""
    if found := _THOUGHTS.match(text):
        skipped[REASONING] += 1
        text = text[found.end() :]
    text, calls = _CALLS.subn("", text)
    skipped.update([TOOL_CALLS] * calls)
    return text.strip()


def plain(text: str) -> str:
    """Undo what depends on the program that saved a message, not on who typed it."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\xa0", " "))
    return text.strip()
