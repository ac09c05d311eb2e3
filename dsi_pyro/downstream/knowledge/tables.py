"""The tables of entities: reading them, and the slots that constrain them."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.corpus.content import cell_text
from dsi_pyro.downstream.knowledge.entities import Entity
from dsi_pyro.downstream.knowledge.sheets import read_sheets
from dsi_pyro.downstream.knowledge.times import minute_of
from dsi_pyro.downstream.knowledge.words import has_digit, key_of
from dsi_pyro.states.sheet import Row, tidy_name

Tables = Mapping[str, Sequence[Mapping[str, str]]]
"""For each domain, its rows: each cell's text by its column."""
Links = Mapping[str, Sequence[tuple[str, str]]]
"""For each slot, the tables and columns that it constrains."""

NAME = "name"
"""The column that names a row."""
LINKED_SHARE = 0.7
"""A slot that isn't named after a column constrains the one that has this share of its values."""

_TOTAL = re.compile("(grand|sub)?totals?|sum")
_FILES = re.compile(r"(?![.~]|schema\.json$).*\.(csv|tsv|xlsx|xlsm|json|jsonl)(\.gz)?", re.IGNORECASE)
_log = logging.getLogger("dsi_pyro")


def read_tables(path: PathLike, encoding: str = "utf-8") -> dict[str, list[dict[str, str]]]:
    """Read tables of entities from a CSV, xlsx or JSON file, or from a folder of them.

    A table's domain is the name of its file, less any ``_db``, or that of its worksheet if there are several.

    Raises
    ------
    DSIError
        If there is no table, or two have one name.
    """
    place = Path(os.path.expanduser(path))
    files = sorted(f for f in place.iterdir() if _FILES.fullmatch(f.name)) if place.is_dir() else [place]
    tables: dict[str, list[dict[str, str]]] = {}
    for sheet in (sheet for file in files for sheet in read_sheets(file, _is_header, encoding, whole=True)):
        if (domain := tidy_name(sheet.name).removesuffix("_db")) in tables:
            raise DSIError(f"{sheet.place} is a second table called {domain!r:.60}: rename or remove one")
        if rows := [row.cells for row in sheet.rows if not _is_total(row)]:
            tables[domain] = rows
        else:
            _log.warning("Left out %s, which has no rows of text or numbers.", sheet.place)
    if not tables:
        raise DSIError(f"{path} has no tables: it needs a .csv, .xlsx or .json file with a header and rows")
    return tidy_tables(tables)


def tidy_tables(tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> dict[str, list[dict[str, str]]]:
    """Return tables with lower-case names and cells of text. ``Hotel name`` may stand for `NAME`."""
    tidy = {}
    for domain, rows in tables.items():
        columns = {column: tidy_name(column) for row in rows for column in row}
        names = [column for column, name in columns.items() if re.search(rf"(^|[ _-]){NAME}$|^entity$", name)]
        names = [c for c in names if key_of(c) in (NAME, key_of(domain) + NAME)] or names
        if len(names) == 1:
            columns[names[0]] = NAME
        tidy[tidy_name(domain)] = [{columns[c]: cell_text(cell) for c, cell in row.items()} for row in rows]
    return tidy


def entities_of(tables: Tables) -> list[Entity]:
    """Return the rows that have names."""
    return [
        Entity(domain, row[NAME])
        for domain, rows in tables.items()
        for row in rows
        if key_of(row.get(NAME, ""))
    ]


def link_slots(tables: Tables, values: Mapping[str, Counter[str]]) -> dict[str, list[tuple[str, str]]]:
    """Decide which columns each slot constrains, from its name or else from the values that it took.

    ``hotel-area`` constrains the column ``area`` of the table ``hotel``, and ``area`` that of every table.
    Any other slot may take a free column by its values: one of its own table, or else a column of names.
    """
    cells: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for domain, rows in tables.items():
        for column, cell in (pair for row in rows for pair in row.items()):
            cells[domain, column].add(key_of(cell))
    links = {
        slot: [pair for pair in cells if key_of(slot) in (key_of(pair[1]), key_of("".join(pair)))]
        for slot in values
    }
    free = [pair for pair in cells if not any(pair in own for own in links.values())]
    for slot, counts in values.items():
        own = [domain for domain in tables if key_of(slot).startswith(key_of(domain))]
        wanted = Counter({value: count for value, count in counts.items() if value != "dontcare"})
        holding = [
            pair
            for pair in free
            if (pair[0] in own if own else pair[1] == NAME)
            and sum(n for value, n in wanted.items() if key_of(value) in cells[pair] and not has_digit(value))
            > LINKED_SHARE * wanted.total()
        ]
        if not links[slot] and len(holding) == 1:
            links[slot] = holding
    return {slot: own for slot, own in links.items() if own}


def _is_total(row: Row) -> bool:
    """Tell a row of sums, which would be counted and offered as an entity called Total."""
    label, *others = [cell for cell in row.cells.values() if cell]
    sums = others and all(has_digit(cell) and minute_of(cell) is None for cell in others)
    if total := bool(sums and _TOTAL.fullmatch(key_of(label))):
        _log.warning("Left out %s, which has totals.", row.place)
    return total


def _is_header(row: Sequence[Any]) -> bool:
    return sum(bool(tidy_name(cell)) for cell in row) > 1
