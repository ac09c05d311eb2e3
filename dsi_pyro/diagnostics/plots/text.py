"""Users' text in plots: shortened to fit, never read as mathematics, and in a font that has its letters."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import accumulate

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def shorten(text: str, width: int = 32) -> str:
    """Return one line of at most `width` columns. A Chinese character takes two."""
    line = " ".join("".join(" " if unicodedata.category(c) == "Cc" else c for c in text).split())
    ends = list(accumulate(1 + (unicodedata.east_asian_width(c) in "WF") for c in line))
    if not ends or ends[-1] <= width:
        return line
    return line[: sum(end < width for end in ends)].rstrip() + "…"


def shorten_name(name: str, width: int) -> str:
    """Shorten a slot's name in the middle, since the slots of a domain all begin alike."""
    if (whole := shorten(name, width)) == shorten(name, 2 * len(name)):
        return whole
    return shorten(name, width // 3) + shorten(name[::-1], width - width // 3 + 1)[-2::-1]


def keep_literal(texts: Iterable[Text]) -> None:
    """Make each text draw as it is written, whatever the user's settings."""
    written = [text for text in texts if text.get_text()]
    unusual = frozenset(c for text in written for c in text.get_text() if not c.isascii())
    for text in written:
        text.set(parse_math=False, usetex=False)
        if not text.get_text().isascii():
            first = font_manager.findfont(text.get_fontproperties())
            if _lacking(font_manager.get_font(first), frozenset(text.get_text())):
                families = [*text.get_fontfamily(), *_fallbacks(first, unusual)]
                text.set(fontfamily=families, fontweight="normal")  # many such fonts have no bold


@cache
def _fallbacks(first: str, characters: frozenset[str]) -> tuple[str, ...]:
    """Return the installed families that have the characters which the first font lacks."""
    missing = _lacking(font_manager.get_font(first), characters)
    families, known = [], font_manager.fontManager
    # Matplotlib's own list is cached on disk, and so misses a font that was installed after it.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("sans" not in path.lower(), path)):
        with suppress(OSError, RuntimeError):  # such as a font of colour bitmaps
            font = FT2Font(path)
            if (left := _lacking(font, missing)) != missing:
                if font.family_name not in known.get_font_names():
                    known.addfont(path)
                families.append(font.family_name)
                missing = left
        if not missing:
            break
    return tuple(families)


def _lacking(font: FT2Font, characters: frozenset[str]) -> frozenset[str]:
    drawn = font.get_charmap()
    return frozenset(c for c in characters if ord(c) not in drawn)
