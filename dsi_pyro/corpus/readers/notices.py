"""The stamps on a transcript's lines, and the lines that a chat program wrote itself."""

import re

MARKS = "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069\ufeff"
"""Invisible marks of the direction of writing, which chat programs put around names and notices."""

_HALF = r"(?:\s?[APap]\.?\s?[Mm]\.?)?"
_DATE = r"\d{1,4}[/.-]\s?\d\d?[/.-]\s?\d{1,4}\.?,?(?:\s[^\W\d]{1,3})?[\sT]"
ASIDE = r"[\[(][^\])]{0,40}[\])]"
STAMP = (
    rf"{ASIDE}\s?|{_DATE}\d\d?[:.]\d\d(?:[:.]\d+){{0,2}}{_HALF}(?:Z|[+-]\d\d:\d\d|\sUTC|\sGMT)?[\s|–-]{{1,3}}"
    rf"|(?:\d[\d/.\-, T]{{0,14}})?\d:\d\d(?::\d\d)?{_HALF}[\s–-]{{1,3}}"
)

_ELAPSED = re.compile(r"[\[(] ?(?:(\d\d?)h )?(?:(\d\d?)m )?(\d\d?)s ?[\])]\s?")
_STAMPED = re.compile(f"({STAMP})(.*)")
_COMING_OR_GOING = re.compile(
    r"\*{2,3} ?(?!(?i:chat|conversation|session) )[^*]+ "
    r"(joined|left|ended|rated|transferred|closed|commented)\b[^*]*\*{2,3}"
    r"|(?!(I|We|You|He|She|They|It) )([^\Wa-z][\w.'-]* ){1,4}(has )?(joined|left|ended|entered) "
    r"the (chat|conversation|session|room)\.?"
)
_START_OR_END = re.compile(
    r"(?:chat|conversation|session) (?:(started)|ended|closed)(?::.*| (?:on|at) .*\d:\d\d.{0,12})?", re.I
)
_ATTACHMENT = re.compile(
    r"<(media|[a-z]+ (note|message)) omitted>|<attached: .*>|\S+\.\w+ \(file attached\)"
    r"|(image|video|audio|sticker|gif|document|contact card) omitted"
    r"|(this message was deleted|you deleted this message)\.?"
    r"|<(medien ausgeschlossen|médias omis|multimedia omitido|media omessi|mídia oculta)>",
    re.IGNORECASE,
)
_EDITED = re.compile(r"\s*\u200e?<This message was edited>$")


def split_stamp(line: str) -> tuple[str, str]:
    """Return the time at the start of a line, if it has one, and the rest."""
    found = _STAMPED.fullmatch(line)
    return (time, found[2]) if found and (time := time_in(found[1])) else ("", line)


def time_in(aside: str) -> str:
    """Return the time in a stamp or in brackets, or nothing if they hold something else."""
    if elapsed := _ELAPSED.fullmatch(aside):  # since the chat began, as in "( 1m 3s )"
        return ":".join(part.zfill(2) for part in elapsed.groups(""))
    return " ".join(aside.split()).strip("[]()|–- ") if re.search(r"\d[:.]\d\d", aside) else ""


def layout(time: str) -> str:
    """Return what the stamps of one file have in common."""
    return re.sub(r"\w+", "0", time)


def is_notice(text: str) -> bool:
    """Tell whether a line says that somebody came or went, or that the chat began or ended."""
    return bool(_COMING_OR_GOING.fullmatch(text) or _START_OR_END.fullmatch(text))


def is_start(text: str) -> bool:
    """Tell whether a line says that a chat began."""
    found = _START_OR_END.fullmatch(text)
    return bool(found and found[1])


def typed(said: str, marked: bool) -> str | None:
    """Return what a person typed of a message's first line, or ``None`` if it only stands for something else.

    WhatsApp puts U+200E before its own words, in any language, and before an attachment's line (`marked`).
    """
    said = _EDITED.sub("", said)
    before, mark, after = said.partition("\u200e")
    if mark and (marked or not before.strip()) and (after[:1].isalpha() or after[:1] == "<"):
        return before if before.strip() and " • " not in before else None
    return None if _ATTACHMENT.fullmatch(said.strip()) else said
