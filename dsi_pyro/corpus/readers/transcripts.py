"""Plain transcripts: "Customer: ..."."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.dialogue import NO_METADATA
from dsi_pyro.corpus.message_table import MessageTable
from dsi_pyro.corpus.messages import Conversation, Message
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.readers import notices
from dsi_pyro.corpus.readers.headings import Line, find_headings
from dsi_pyro.corpus.readers.notices import ASIDE, MARKS, STAMP
from dsi_pyro.corpus.readers.subtitles import is_subtitles, read_subtitles
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import is_known, is_usual, known_sides

_NAME = r"[^\s:：\[(*][^:：\[(]{0,39}?"
_MESSAGE = re.compile(rf"({STAMP})?(\*\*)?({_NAME})(?: ?({ASIDE}))?(?:\*\*)?\s?[:：](?(2)\**)(.*)")
_MESSENGER_DATE = re.compile(r"\d+[/.]\d+[/.]\d+, ")
# Usual speakers that are also usual labels in a message, as in "Model: X200".
_ALSO_LABELS = ("model", "function", "tool", "observation")


@dataclass
class _Message:
    first: Line
    lines: list[str]
    blank_lines_above: int
    heading: str | None


class _Label(NamedTuple):
    """A line that may start a message."""

    line: Line
    name: str
    said: str
    time: str


def read_transcript(source: Source) -> list[MessageTable]:
    """Read a transcript. Headings or rules part its dialogues, or else extra blank lines do."""
    table = MessageTable(str(source), source.stem, source.options, source.report, "line")
    with source.text() as file:
        text = file.read()
    if is_subtitles(text):
        read_subtitles(text, source, table)
        return [table]
    messages = _messages(text, source)
    headed = any(message.heading is not None for message in messages[1:])
    spacing = min((message.blank_lines_above for message in messages[1:]), default=0)
    whole = source.options.conversation_column == "none"
    groups: list[list[_Message]] = []
    for message in messages:
        opens = message.heading is not None if headed else message.blank_lines_above > spacing
        if opens and groups and not headed and _goes_on(groups[-1], message, source):
            opens = False
        if not groups or (opens and not whole):
            groups.append([])
        groups[-1].append(message)
    for number, group in enumerate(groups, 1):
        # A lone heading is the file's title, which other files may share.
        default = f"{source.stem}-{number}" if len(groups) > 1 else source.stem
        id_ = (headed and not whole and group[0].heading) or default
        table.conversations.append(Conversation(id_, "transcript", table.with_text(_typed(group, source))))
    return [table]


def _goes_on(group: list[_Message], message: _Message, source: Source) -> bool:
    """Tell whether a messenger's chat goes on after a blank line, with someone who didn't open it."""
    opener, *others = (fold(earlier.first.speaker) for earlier in group)
    name = fold(message.first.speaker)
    answers = name != opener and (name in others or is_known(name, source.options))
    return answers and bool(_MESSENGER_DATE.match(message.first.time))


def _typed(group: list[_Message], source: Source) -> list[Message]:
    """Return a dialogue's messages, less the words that stand for attachments."""
    messages = []
    for message in group:
        line, time = message.first, message.first.time
        said = notices.typed(line.said, marked=line.text[0] == "\u200e") if time else line.said
        if said is None:
            source.report.skipped["attachments and notices"] += 1
        if said is not None or message.lines:
            text = "\n".join([said or "", *message.lines])
            metadata = {"time": time} if time else NO_METADATA
            messages.append(Message(line.number, line.speaker, text, time, metadata=metadata))
    return messages


def _messages(text: str, source: Source) -> list[_Message]:
    lines: list[Line] = []
    for number, written in enumerate(map(str.rstrip, textwrap.dedent(text).split("\n")), 1):
        if written.strip(MARKS):
            lines.append(Line(number, written, number - 1 - (lines[-1].number if lines else 0)))
    _find_speakers(lines, source)
    if lines and not any(line.speaker for line in lines):
        raise DSIError(f"{source} has no line like 'Customer: ...': check --format and --encoding")
    headings = find_headings(lines, source)
    layouts = {notices.layout(line.time) for line in lines if line.time}
    always_stamped = all(line.time for line in lines if line.speaker)
    messages: list[_Message] = []
    heading, ended, gap = None, True, 0
    for line in lines:
        if line.number in headings:
            if heading and line.title:
                source.report.skipped["lines outside any message"] += 1
            heading, ended = line.title or heading or "", True
        elif line.speaker:
            messages.append(_Message(line, [], max(gap, line.blank_lines_above), heading))
            heading, ended, gap = None, False, 0
        elif notice := _notice(line, layouts if always_stamped else set()):
            source.report.skipped["events"] += 1
            heading = heading or "" if notices.is_start(notice) else heading
            ended, gap = True, max(gap, line.blank_lines_above)
        elif not ended:
            messages[-1].lines += [""] * line.blank_lines_above + [line.text]
        else:
            source.report.skipped["lines outside any message"] += 1
            gap = max(gap, line.blank_lines_above)
    return messages


def _notice(line: Line, layouts: set[str]) -> str | None:
    """Return a line's words if the chat program wrote them. It has no speaker, and may have a stamp."""
    time, rest = notices.split_stamp(line.text.lstrip(MARKS))
    # A bare clock may start a line of a message, as in a list of sailings.
    stamped = notices.layout(time) in layouts and (line.text.lstrip(MARKS)[0] in "[(" or len(time) > 11)
    return rest if stamped or (not line.indent and notices.is_notice(rest)) else None


def _labels(lines: list[Line], source: Source) -> list[_Label]:
    """Return the lines that begin with what may be a speaker's name."""
    options, labels = source.options, []
    for line in lines:
        if line.title is None and (found := _MESSAGE.fullmatch(line.text.lstrip().lstrip(MARKS))):
            stamp, _, name, aside, said = found.groups()
            if not notices.is_notice(f"{name}:"):
                time = notices.time_in(stamp or "") or notices.time_in(aside or "")
                labels.append(_Label(line, name.strip(f"{MARKS} "), said, time))
    stamped = Counter(fold(label.name) for label in labels if label.time)
    known = [label for label in labels if is_known(label.name, options) and not label.line.indent]
    # Where every speaker's line has a stamp, a line like "Gate: B" is part of a message.
    by_stamp = stamped.total() > 1 and all(label.time or fold(label.name) in _ALSO_LABELS for label in known)
    by_stamp = by_stamp and (bool(known) or 2 * stamped.total() >= len(labels))

    def speaks(label: _Label) -> bool:
        sentence = len(label.name.split()) > 3 and not label.name.istitle()
        if by_stamp:
            sure = is_known(label.name, options) or stamped[fold(label.name)] > 1
            return bool(label.time) and (sure or not (sentence or re.match(r"\d|//", label.said)))
        unlikely = (options.user and options.agent) or sentence or re.match(r"\d|//", label.said)
        return is_known(label.name, options) or not unlikely

    return list(filter(speaks, labels))


def _find_speakers(lines: list[Line], source: Source) -> None:
    """Give each line that starts a message its speaker, text and time."""
    options, sides = source.options, known_sides(source.options)
    named, both_named = options.speakers, options.user and options.agent
    labelled = _labels(lines, source)
    margin = min((line.indent for line, *_ in labelled), default=0)
    flush = {fold(label) for line, label, *_ in labelled if line.indent == margin}
    flush_sides = {sides.get(name, "unknown") for name in flush}
    other_agent = options.agent or any(sides.get(name) == "system" for name in flush - {"model"})
    for line, label, text, time in labelled:
        name = fold(label)
        doubtful = name in _ALSO_LABELS and name not in named
        if line.indent == margin:
            speaks = not (doubtful and both_named)
        elif doubtful or name not in sides:
            speaks = False
        else:
            # Some transcripts indent all of one side, and a single space is a slip.
            whole_side = len(flush_sides) < 2 and sides[name] not in flush_sides
            speaks = whole_side or (name in named and name not in flush) or line.indent == margin + 1
        if speaks and doubtful and name == "model" and other_agent:
            raise DSIError(
                f"{source}, line {line.number}: {label!r} may be an agent or part of a message: indent the "
                "line, or name all the speakers with --user and --agent"
            )
        if speaks:
            line.speaker, line.said, line.time = label, text, time
        elif is_usual(label) or name in named:
            source.report.note(f"Some lines that begin with {name!r} were kept as text, not as a speaker's.")
