"""Telling the headings that part a transcript's dialogues from lines of a message that look like them."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import fold
from dsi_pyro.corpus.readers.notices import is_notice
from dsi_pyro.corpus.sources import Source
from dsi_pyro.corpus.speakers import is_usual

_HEADING = re.compile(
    r"#+\s+(\S.*)|[-=*_]{3,}(.*)|(?:conversation|dialogue|dialog|chat)(?: id)?(?::\s*|\s#?(?=\d))(\S+?):?",
    re.IGNORECASE,
)


@dataclass
class Line:
    """A line that is not blank. It has a speaker if it starts a message."""

    number: int
    text: str
    blank_lines_above: int
    speaker: str = ""
    said: str = ""
    time: str = ""

    @property
    def indent(self) -> int:
        """The width of its leading space."""
        return len(self.text.expandtabs()) - len(self.text.expandtabs().lstrip())

    @property
    def title(self) -> str | None:
        """Its title if it looks like a heading, which is empty for a plain rule."""
        found = _HEADING.fullmatch(self.text)
        return (
            (found[1] or found[2] or found[3] or "").strip("-=*_# ")
            if found and not is_notice(self.text)
            else None
        )


class _Mark(NamedTuple):
    """A line that looks like a heading, and what surrounds it."""

    line: Line
    style: str
    apart: bool  # A blank line or a rule is above it.
    over_text: bool  # Plain text is below it, as under a signature's rule.
    opening: bool  # The next speaker is one who may open a dialogue.


def find_headings(lines: list[Line], source: Source) -> set[int]:
    """Return the numbers of the lines that are headings. The top of the file shows what they look like."""
    starts = [line for line in lines if line.speaker]
    if not starts:
        return set()
    first, last = starts[0], starts[-1]
    marks = _marks(lines, first)
    top = [mark for mark in marks if mark.line.number < first.number]
    inner = [mark for mark in marks if first.number < mark.line.number < last.number]
    styles = {mark.style for mark in top}
    gapped = _has_gaps(lines, first)
    spaced = any(mark.apart for mark in inner if mark.style in styles)
    proven = {mark.style for mark in inner if mark.opening}
    preamble = any(line.title is None for line in lines if line.number < first.number)

    def like_the_top(mark: _Mark) -> bool | None:
        if mark.apart:
            return True if mark.style in proven or not gapped else None
        if spaced or gapped:
            return None if mark.opening else False
        return mark.style in proven or None

    def unlike_the_top(mark: _Mark) -> bool | None:
        if mark.over_text:
            return None if preamble and mark.opening and not gapped else False
        if mark.line.title and not mark.apart:
            return False
        if gapped:
            return None if mark.opening or mark.apart else False
        return mark.apart or mark.style in proven or None

    # None is a doubt.
    verdicts = {mark.line.number: like_the_top(mark) for mark in inner if mark.style in styles}
    headed = any(verdicts.values())
    for mark in marks[len(top) :]:
        if mark.line.number > last.number:
            verdicts[mark.line.number] = headed and mark.apart and mark.style in styles
        elif mark.style not in styles:
            plainly = mark.apart and mark.opening and not mark.over_text
            verdicts[mark.line.number] = plainly if headed else unlike_the_top(mark)
    headings = {mark.line.number for mark in top} | {number for number, yes in verdicts.items() if yes}
    # A plain rule next to a heading, or at the end of the file, is an ornament.
    below = [line.number for line in lines[1:]]
    for line, following in zip(reversed(lines), reversed([*below, None]), strict=True):
        if line.title == "" and (following is None or following in headings):
            headings.add(line.number)
    for above, line in pairwise(lines):
        if line.title is not None and above.number in headings:
            headings.add(line.number)
    for line in (mark.line for mark in marks if mark.line.number not in headings):
        if verdicts.get(line.number, False) is None:
            raise DSIError(
                f"{source}, line {line.number}: {line.text!r:.60} may start a dialogue or be part of a "
                "message: indent it, or start every dialogue with such a line, after a blank one"
            )
        source.report.note("Lines inside a message that look like headings were kept as text.")
    return headings


def _marks(lines: list[Line], first: Line) -> list[_Mark]:
    marks, opening = [], False
    for index, line in reversed(list(enumerate(lines))):
        if line.speaker:
            opening = _may_open(line, first)
        elif (title := line.title) is not None:
            over_text = any(
                not below.speaker and below.title is None for below in lines[index + 1 : index + 2]
            )
            apart = line.blank_lines_above > 0 or (index > 0 and lines[index - 1].title == "")
            sign = line.text.split()[0] if line.text[0] == "#" else re.sub(r"\w", "label", line.text[0])
            style = sign if title else f"{sign} {'over text' if over_text else 'alone'}"
            marks.append(_Mark(line, style, apart, over_text, opening))
            opening &= not title
    return marks[::-1]


def _has_gaps(lines: list[Line], first: Line) -> bool:
    """Tell whether blank lines seem to part dialogues where no heading does."""
    starts, marked = [], True
    for line in lines:
        if line.speaker and not marked:
            starts.append(line)
        marked = not line.speaker and (marked or line.title is not None)
    spacing = min((line.blank_lines_above for line in starts), default=0)
    return any(line.blank_lines_above > spacing and _may_open(line, first) for line in starts)


def _may_open(line: Line, first: Line) -> bool:
    return fold(line.speaker) == fold(first.speaker) or not is_usual(line.speaker)
