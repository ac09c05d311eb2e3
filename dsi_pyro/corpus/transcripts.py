"""Plain transcripts: "Customer: ..."."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import Conversation, is_usual
from dsi_pyro.errors import DSIError

_ASIDE = r"[\[(][^\])]{0,40}[\])]"
_TIME = r"(?:\d[\d/.\-, T]{0,14})?\d:\d\d(?::\d\d)?(?: ?[AP]M)?[ -]{1,3}"
_NAME = r"[^\s:：\[(*][^:：\[(]{0,39}?"
_MESSAGE = re.compile(
    rf"(?:{_ASIDE} ?|{_TIME})?(\*\*)?({_NAME})(?: ?{_ASIDE})?(?:\*\*)?\s?[:：](?(1)\**)(.*)"
)
_HEADINGS = re.compile(
    r"#+\s+(\S.*)|[-=*_]{3,}(.*)|(?:conversation|dialogue|dialog|chat)(?: id)?(?::\s*|\s#?(?=\d))(\S+?):?",
    re.IGNORECASE,
)


@dataclass
class _Message:
    speaker: str
    lines: list[str]
    blank_lines_above: int
    heading: str | None


def read_transcript(source: Source) -> Iterator[Conversation]:
    """Read a transcript. Headings or rules part its dialogues, or else extra blank lines do."""
    messages = _messages(source)
    headed = any(message.heading is not None for message in messages[1:])
    spacing = min((message.blank_lines_above for message in messages[1:]), default=0)
    groups: list[list[_Message]] = []
    for message in messages:
        if not groups or (message.heading is not None if headed else message.blank_lines_above > spacing):
            groups.append([])
        groups[-1].append(message)
    for number, group in enumerate(groups, 1):
        # A lone heading is the file's title, which other files may share.
        default = f"{source.stem}-{number}" if len(groups) > 1 else source.stem
        id_ = (headed and group[0].heading) or default
        yield Conversation(id_, [(message.speaker, "\n".join(message.lines)) for message in group])


def _messages(source: Source) -> list[_Message]:
    with source.text() as file:
        text = textwrap.dedent(file.read())
    messages: list[_Message] = []
    blank, heading = 0, None
    for line in map(str.rstrip, text.split("\n")):
        if not line:
            blank += 1
            continue
        if found := _HEADINGS.fullmatch(line):
            heading = (found[1] or found[2] or found[3] or "").strip("-=*_# ") or heading or ""
        elif said := _speaker_and_text(line, source):
            messages.append(_Message(said[0], [said[1]], blank, heading))
            heading = None
        elif messages and heading is None:
            messages[-1].lines += [""] * blank + [line]
        else:
            source.report.skipped["lines outside any message"] += 1
        blank = 0
    if text.strip() and not messages:
        raise DSIError(f"{source} has no line like 'Customer: ...': check --format and --encoding")
    return messages


def _speaker_and_text(line: str, source: Source) -> tuple[str, str] | None:
    if not (found := _MESSAGE.fullmatch(line.lstrip())):
        return None
    _, speaker, text = found.groups()
    options = source.options
    if is_usual(speaker) or fold(speaker) in (*options.user, *options.agent, *options.ignore):
        return speaker, text
    # "Address: ..." is part of a message if it is indented, or if both sides have been named.
    if line[0].isspace() or (options.user and options.agent):
        return None
    sentence = len(speaker.split()) > 3 and not speaker.istitle()
    time_or_link = re.match(r"\d|//", text)
    return None if sentence or time_or_link else (speaker, text)
