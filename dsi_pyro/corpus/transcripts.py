"""Plain transcripts: "Customer: ..."."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.headings import Line, find_headings
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import Conversation, is_usual, known_sides

_ASIDE = r"[\[(][^\])]{0,40}[\])]"
_TIME = r"(?:\d[\d/.\-, T]{0,14})?\d:\d\d(?::\d\d)?(?: ?[AP]M)?[ -]{1,3}"
_NAME = r"[^\s:：\[(*][^:：\[(]{0,39}?"
_MESSAGE = re.compile(
    rf"(?:{_ASIDE} ?|{_TIME})?(\*\*)?({_NAME})(?: ?{_ASIDE})?(?:\*\*)?\s?[:：](?(1)\**)(.*)"
)
# Usual speakers that are also usual labels in a message, as in "Model: X200".
_ALSO_LABELS = ("model", "function", "tool", "observation")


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
    lines: list[Line] = []
    for number, written in enumerate(map(str.rstrip, text.split("\n")), 1):
        if written:
            lines.append(Line(number, written, number - 1 - (lines[-1].number if lines else 0)))
    _find_speakers(lines, source)
    if lines and not any(line.speaker for line in lines):
        raise DSIError(f"{source} has no line like 'Customer: ...': check --format and --encoding")
    headings = find_headings(lines, source)
    messages: list[_Message] = []
    heading = None
    for line in lines:
        if line.number in headings:
            if heading and line.title:
                source.report.skipped["lines outside any message"] += 1
            heading = line.title or heading or ""
        elif line.speaker:
            messages.append(_Message(line.speaker, [line.said], line.blank_lines_above, heading))
            heading = None
        elif messages and heading is None:
            messages[-1].lines += [""] * line.blank_lines_above + [line.text]
        else:
            source.report.skipped["lines outside any message"] += 1
    return messages


def _find_speakers(lines: list[Line], source: Source) -> None:
    """Give each line that starts a message its speaker and text."""
    options, sides = source.options, known_sides(source.options)
    named = (*options.user, *options.agent, *options.ignore)
    both_named = options.user and options.agent
    labelled = []
    for line in lines:
        if line.title is None and (found := _MESSAGE.fullmatch(line.text.lstrip())):
            _, label, text = found.groups()
            sentence = len(label.split()) > 3 and not label.istitle()
            time_or_link = re.match(r"\d|//", text)
            if is_usual(label) or fold(label) in named or not (both_named or sentence or time_or_link):
                labelled.append((line, label, text))
    margin = min((line.indent for line, _, _ in labelled), default=0)
    flush = {fold(label) for line, label, _ in labelled if line.indent == margin}
    flush_sides = {sides.get(name, "unknown") for name in flush}
    other_agent = options.agent or any(sides.get(name) == "system" for name in flush - {"model"})
    for line, label, text in labelled:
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
            line.speaker, line.said = label, text
        elif is_usual(label) or name in named:
            source.report.note(f"Some lines that begin with {name!r} were kept as text, not as a speaker's.")
