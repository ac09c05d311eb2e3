"""The cells of a sheet of labels: what a turn sets, and text that a spreadsheet would change."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import fold

CLEARED = "(cleared)"
"""Stands in place of a value where a turn takes the slot out of the state."""

Sets = dict[str, tuple[str, ...]]
"""What a turn does: each slot's values, of which there are none if it is cleared."""

# A Chinese or Japanese keyboard types the wide signs, and autocorrection curls quotes.
_EQUALS, _SEPARATORS, _QUOTES = "=\uff1d", ";\uff1b\r\n", '"\u201c\u201d\u201e'
_QUOTED = f"[{_QUOTES}](?:[^{_QUOTES}]|[{_QUOTES}]{{2}})*[{_QUOTES}]"
_SPACE = r"[^\S\r\n]*+"
_TERM = f"{_QUOTED}{_SPACE}|[^{_EQUALS}{_SEPARATORS}{_QUOTES}][^{_EQUALS}{_SEPARATORS}]*+"
_PAIR = re.compile(f"({_TERM})[{_EQUALS}]{_SPACE}({_TERM})?(?:[{_SEPARATORS}][{_SEPARATORS}\\s]*+|$)")
_CLEARS = re.compile(r"\(clear(ed)?\)", re.IGNORECASE)
# The words that a spreadsheet reads as part of a number, a date or a time, in the commoner languages.
_IN_NUMBERS = re.compile(
    r"[aept]|[ap]m|[年月日时分秒]+|(j[aä]n|ene|gen|f[eé][bv]|m[aä][riyg]|mrz|a[pvb]r|ju[nli]|giu|lug|a[ugo][goû]"
    r"|se[pt]|o[cktu]t|nov|d[eéi][czs])\w*",
    re.IGNORECASE,
)
_TRUTHS = frozenset("true false wahr falsch vrai faux vero falso verdadero verdadeiro waar onwaar".split())  # noqa: SIM905


def sets_text(sets: Mapping[str, Sequence[str]]) -> str:
    """Return ``slot = value; slot = value``. A slot with several values is repeated."""
    pairs = ((slot, value) for slot, values in sets.items() for value in map(_quoted, values))
    cleared = ((slot, CLEARED) for slot, values in sets.items() if not values)
    return "; ".join(f"{_quoted(slot)} = {value}" for slot, value in (*pairs, *cleared))


def parse_sets(cell: str, place: str) -> Sets:
    """Read what `sets_text` wrote, and a person has edited. A line break also parts two pairs."""
    cell, sets, cleared = _visible(cell).lstrip(f"{_SEPARATORS} \t"), Sets(), set[str]()
    position = 0
    while position < len(cell):
        if not (pair := _PAIR.match(cell, position)):
            raise DSIError(
                f"{place}: cannot read {cell[position:]!r:.60}: write slot = value, with ; between two such "
                "pairs, and quotes round a value that has ; or = in it"
            )
        slot, typed, position = " ".join(_unquoted(pair[1]).split()), (pair[2] or "").strip(), pair.end()
        if not (slot and _unquoted(typed).strip()):
            raise DSIError(
                f"{place}: {pair[0].strip()!r:.60} lacks a slot or a value: fill it in, delete the pair, or "
                f"write {CLEARED} if the user takes the value back"
            )
        slot = next((other for other in (*sets, *cleared) if fold(other) == fold(slot)), slot)
        if _CLEARS.fullmatch(typed):
            cleared.add(slot)
        else:
            sets[slot] = tuple(dict.fromkeys([*sets.get(slot, ()), _unquoted(typed).strip()]))
    if both := cleared & sets.keys():
        raise DSIError(
            f"{place}: {min(both)!r:.60} is both set and cleared: a new value replaces the old one"
        )
    return sets | dict.fromkeys(sorted(cleared), ())


def guarded(text: str) -> str:
    """Put an apostrophe before text such as 007 or 7:30, which a spreadsheet would rewrite in a CSV file."""
    return f"'{text}" if _is_at_risk(text.lstrip("'")) else text


def unguarded(cell: str) -> str:
    """Undo `guarded`."""
    return cell.removeprefix("'") if _is_at_risk(cell.lstrip("'")) else cell


def _is_at_risk(text: str) -> bool:
    if text[:1].isspace() or text.strip().casefold() in _TRUTHS:
        return True
    if re.fullmatch(r"0|[1-9]\d{0,10}", text, re.ASCII) or not re.search(r"\d", text):
        return False
    return all(map(_IN_NUMBERS.fullmatch, re.findall(r"[^\W\d]+", text)))


def _quoted(text: str) -> str:
    if re.fullmatch(f"[^{_EQUALS}{_SEPARATORS}{_QUOTES}]+", text) and not _CLEARS.fullmatch(text):
        return text
    return '"' + re.sub(f"([{_QUOTES}])", r"\1\1", text) + '"'


def _unquoted(term: str) -> str:
    term = term.strip()
    return re.sub(f"([{_QUOTES}])[{_QUOTES}]", r"\1", term[1:-1]) if re.fullmatch(_QUOTED, term) else term


def _visible(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text).replace("\xa0", " ")).strip()
