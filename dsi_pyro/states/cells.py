"""What a person types in a review: ids, names, counts and yes or no."""

from __future__ import annotations

import re
import unicodedata

from dsi_pyro.core.errors import DSIError
from dsi_pyro.states.schema import Part, Schema, Slot

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]+")

# Excel writes its TRUE and FALSE in the language of its menus.
_TRUTH: dict[str, bool | None] = {
    "": None,
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["wahr", "vrai", "vero", "verdadero", "verdadeiro", "waar"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
    **dict.fromkeys(["falsch", "faux", "falso", "onwaar"], False),
}
_TRUTH_BY_COLUMN = {
    "keep": _TRUTH | {"keep": True, "drop": False},
    "drop": _TRUTH | {"keep": False, "drop": True, "x": True},
    "checked": _TRUTH | dict.fromkeys(["x", "ok", "✓", "✔"], True),
}
_EXPONENT = re.compile(r"\d(?:[.,]\d+)?[eE]\+?\d+")
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


def slot_of(schema: Schema, slot_id: str, place: str) -> Slot:
    """Return the fitted slot with this id."""
    if not slot_id:
        raise DSIError(f"{place} has no slot id: fill it in, or delete the row")
    if (slot := schema.by_id.get(str(slot_id).casefold())) is None or isinstance(slot, Part):
        raise DSIError(f"{place}: this run has no slot with the id {slot_id!r:.60}")
    return slot


def truth(cell: str, column: str, place: str) -> bool | None:
    """Read a cell of the column ``keep``, ``drop`` or ``checked``. An empty one is ``None``."""
    if cell.casefold() not in _TRUTH_BY_COLUMN[column]:
        raise DSIError(f"{place}: {column} must be TRUE, FALSE or empty, not {cell!r:.60}")
    return _TRUTH_BY_COLUMN[column][cell.casefold()]


def is_truth(cell: str) -> bool:
    """Tell whether a spreadsheet may have written this for "true" or "false"."""
    return cell.isupper() and cell.casefold() in _TRUTH


def is_count(cell: str, count: int) -> bool:
    """Tell whether a cell has this whole number, in any country's format."""
    cell = unicodedata.normalize("NFKC", cell)
    if _EXPONENT.fullmatch(cell):
        return float(cell.replace(",", ".")) == count
    return (re.sub(r"[.,]00?$|\D", "", cell).lstrip("0") or "0") == str(count)


def tidy_text(text: str | None) -> str | None:
    """Return text without invisible characters and odd spaces, or ``None`` if nothing is left."""
    visible = re.sub("[\u200b\ufeff]", "", text or "")
    return " ".join(unicodedata.normalize("NFC", visible).split()) or None


def refuse_formula_errors(cells: dict[str, str], columns: tuple[str, ...], place: str) -> None:
    """Refuse cells such as ``#NAME?``, which a spreadsheet leaves of text that it took for a formula."""
    for column in columns:
        if _FORMULA_ERROR.fullmatch(cells.get(column, "")):
            raise DSIError(f"{place}: the {column} is the spreadsheet error {cells[column]}")
