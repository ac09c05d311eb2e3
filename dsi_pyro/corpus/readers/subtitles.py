"""WebVTT and SubRip files, in which calls are transcribed."""

import html
import re

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import is_known

_TIMING = re.compile(r"^[ \t]*((?:\d+:)?\d\d?:\d\d[.,]\d+)[ \t]*-->.*$", re.MULTILINE)
_OPENING = re.compile(r"-->.*\n(.*)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_LABEL = re.compile(r"(?:-|>>)?\s*(?:\[([^\]]{1,40})\]:?|([^\s:：][^:：]{0,39}?)\s?[:：](?!\d|//))\s*(.*)")
_TAG = re.compile(r"</?(?:[biucv]|lang|ruby|rt|font)(?:[.\s][^>]*)?>|<[\d:.]+>|\{\\an\d\}")
_SOUND = re.compile(r"\[[^\]]*\]|\([^)]*\)")


def is_subtitles(text: str) -> bool:
    """Tell whether a text begins as a file of cues does."""
    top = text[:200].split(maxsplit=1)
    return top[:1] == ["WEBVTT"] or any(map(_TIMING.match, text[:200].lstrip().split("\n")[:2]))


def read_subtitles(text: str, source: Source, table: MessageTable) -> None:
    """Add a file's one conversation to the table. The cues of one speaker in a row are one message."""
    voiced = bool(_VOICE.search(text))
    openings = [_LABEL.fullmatch(_clean(line)) for line in _OPENING.findall(text)]
    mostly_named = sum(bool(found and found[2]) for found in openings) > 0.8 * len(openings)
    messages: list[Message] = []
    start, opening = None, 0
    for number, line in enumerate(text.split("\n"), 1):
        if timing := _TIMING.match(line):
            start, opening = timing[1], number + 1
        elif not line.strip():
            start = None
        elif start:  # Anything else is a cue's name, a note or a style.
            expected = mostly_named and number == opening
            for speaker, said in _voices(line) if voiced else [_label(_clean(line), expected, source)]:
                if _SOUND.fullmatch(said):
                    source.report.skipped["events"] += 1
                    said = ""
                if speaker and not (messages and fold(speaker) == fold(messages[-1].speaker)):
                    messages.append(Message(number, speaker, said, metadata={"start": start}))
                elif said and not messages:
                    raise DSIError(f"{source}, line {number} has no speaker, as in 'Customer: ...'")
                elif said:
                    messages[-1].text = f"{messages[-1].text} {said}"
    table.conversations.append(Conversation(source.stem, "transcript", table.with_text(messages)))


def _voices(line: str) -> list[tuple[str, str]]:
    pieces = ["", *_VOICE.split(line)]
    return [(_clean(speaker), _clean(said)) for speaker, said in zip(pieces[::2], pieces[1::2], strict=True)]


def _label(line: str, expected: bool, source: Source) -> tuple[str, str]:
    """Split a line into its speaker, if it has one, and its words."""
    if found := _LABEL.fullmatch(line):
        name, options = found[1] or found[2], source.options
        # A cue that goes on with a sentence may hold a colon too.
        like_a_name = all(not word[0].islower() for word in name.split()) or re.fullmatch(
            r"\w+[_ ]?\d+", name
        )
        if (
            is_known(name, options)
            or (expected and found[2])
            or (found[3] and like_a_name and not (options.user and options.agent))
        ):
            return name, found[3]
    return "", line


def _clean(text: str) -> str:
    return html.unescape(_TAG.sub("", text)).strip()
