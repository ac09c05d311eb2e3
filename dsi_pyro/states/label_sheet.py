"""The sheet that a person corrects: dialogues, with a fit's predictions filled in. `labels` reads it."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file, check_file
from dsi_pyro.corpus.dialogue import Corpus, Dialogue
from dsi_pyro.corpus.jsonl import write
from dsi_pyro.corpus.options import fold
from dsi_pyro.states.label_cells import CLEARED, Sets, guarded, sets_text, unguarded
from dsi_pyro.states.label_rows import COLUMNS, WHOLE
from dsi_pyro.states.predictions import DialoguePrediction, TurnPrediction
from dsi_pyro.states.schema import SHOWN_VALUES, Schema
from dsi_pyro.states.sheet import as_typed, inert, write_csv, write_tab, write_text

ENDINGS = (".csv", ".xlsx", ".jsonl")
NOT_MASKED = "Not masked: this file has the messages as they were typed. Keep it as private as the logs."
CELL_CHARACTERS = 32_767
"""The most that a worksheet's cell holds."""

_HOW = (
    "Correct the column 'sets', which has what each of the user's messages adds to the state or changes.",
    "Write slot = value, with ; between two pairs. Copy the value from the message where it is there.",
    f"A new name makes a new slot. slot = {CLEARED} takes a value back. Delete a pair that is wrong.",
    f"Then type x under 'checked' on each row that is right, or {WHOLE} on one row for its whole dialogue.",
    "Only what is checked counts as a label. Leave the rest as it is, and delete no single row.",
)
_NOTES = (NOT_MASKED, *_HOW)
_HOW_IN_JSON = 'To label a user turn, correct its "predicted", the whole state so far, and rename it "state".'
_WIDTHS = dict(zip((*COLUMNS, "note"), (14, 10, 64, 52, 10, 11, 32), strict=True))


@dataclass(frozen=True, repr=False)
class LabelSheet:
    """Dialogues to label, in the order in which to do so. Nothing in it is masked.

    Attributes
    ----------
    predictions : list of DialoguePrediction
        Each has its ``dialogue``.
    schema : Schema
        Of the fit that made them.
    """

    predictions: list[DialoguePrediction]
    schema: Schema

    @property
    def dialogues(self) -> Corpus:
        """The dialogues as they were given."""
        return Corpus(each.dialogue for each in self.predictions if each.dialogue)

    @cached_property
    def names(self) -> dict[str, str]:
        """What the sheet calls each slot: its name, or else its suggested one, which outlasts a refit."""
        slots = self.schema.kept_by_name()
        names, taken = {key: key for key in slots}, set(map(fold, slots))
        for key, slot in slots.items():
            if key == slot.id and slot.suggestion and fold(slot.suggestion) not in taken:
                names[key] = slot.suggestion
                taken.add(fold(slot.suggestion))
        return names

    def table(self) -> pd.DataFrame:
        """Return a row for each message, which `read_labels` takes once ``checked`` is filled in."""
        # Only a cell whose own apostrophe would be taken for a guard needs one.
        return (
            self._table()
            .map(lambda x: x if unguarded(as_typed(x)) == x else inert(guarded(x)))
            .astype(object)
        )

    def _table(self) -> pd.DataFrame:
        rows = [
            row for pair in zip(self.dialogues, self.predictions, strict=True) for row in self._rows(*pair)
        ]
        notes = [*_NOTES, *[""] * len(rows)][: len(rows)]
        return pd.DataFrame(rows, columns=COLUMNS, dtype=object).assign(note=notes)

    def write(self, path: PathLike, overwrite: bool = False) -> None:
        """Write ``.csv``, ``.xlsx`` or ``.jsonl``. A file that exists is replaced only with `overwrite`."""
        check_file(path, overwrite)
        if not (name := str(path).lower()).endswith(ENDINGS):
            raise DSIError(
                f"cannot tell which format {path} is to have: end its name in {', '.join(ENDINGS)}"
            )
        if name.endswith(".jsonl"):
            write(map(self._unchecked, self.dialogues, self.predictions), path)
        elif name.endswith(".csv"):
            table = self._table()
            write_csv([list(table), *table.map(guarded).to_numpy()], path)
        else:
            self._write_workbook(path)

    def _rows(self, dialogue: Dialogue, prediction: DialoguePrediction) -> Iterator[tuple[str, ...]]:
        predicted = iter(prediction.turns)
        for number, turn in enumerate(dialogue.turns, 1):
            by_user, position = turn.speaker == "user", f"{number} of {len(dialogue.turns)}"
            sets = sets_text(self._sets(next(predicted))) if by_user else ""
            yield dialogue.id, "user" if by_user else "agent", turn.text, sets, "", position

    def _sets(self, turn: TurnPrediction) -> Sets:
        return {
            self.names[slot]: () if value is None else tuple(dict.fromkeys(turn.lists.get(slot, [value])))
            for slot, value in turn.update.items()
        }

    def _unchecked(self, dialogue: Dialogue, prediction: DialoguePrediction) -> Dialogue:
        """Keep the predictions out of ``state``, where any command would take them for labels."""
        states = ({self.names[slot]: value for slot, value in t.state.items()} for t in prediction.turns)
        turns = tuple(
            replace(turn, state=None, metadata={**turn.metadata, "predicted": next(states)})
            if turn.speaker == "user"
            else turn
            for turn in dialogue.turns
        )
        about = {"about": f"{NOT_MASKED} {_HOW_IN_JSON}"}  # first, since `read_labels` knows a sheet by it
        return Dialogue(dialogue.id, turns, about | dict(dialogue.metadata) | about)

    def _write_workbook(self, path: PathLike) -> None:
        from xlsxwriter import Workbook

        table = self.table().assign(note="")
        table.loc[0, "note"] = "Not masked. See the tab 'read me'."
        if len(long := table[table.map(len).max(axis=1) > CELL_CHARACTERS]):
            raise DSIError(
                f"dialogue {long.dialogue.iloc[0]!r:.80} has a message too long for a worksheet: write .jsonl"
            )
        slots = [
            [self.names[key], slot.id, slot.question, "; ".join(list(slot.values)[:SHOWN_VALUES])]
            for key, slot in self.schema.kept_by_name().items()
        ]
        with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
            _write_messages(book, table)
            write_tab(book, "slots", [["slot_name", "id", "question", "values"], *slots])
            book.add_worksheet("read me").write_column(0, 0, _NOTES)
        with atomic_file(path) as partial:
            partial.write_bytes(content.getvalue())

    def __repr__(self) -> str:
        turns = sum(len(each.turns) for each in self.predictions)
        return f"LabelSheet({len(self.predictions):,} dialogues, {turns:,} user turns, not masked)"


def _write_messages(book: Any, table: pd.DataFrame) -> None:
    """Add the tab of messages: the cells to edit in yellow, the agent in grey, and dialogues ruled off."""
    sheet, bold = book.add_worksheet("labels"), book.add_format({"bold": True})
    for column, heading in enumerate(table):
        sheet.write_string(0, column, heading, bold)
        sheet.set_column(column, column, _WIDTHS[heading])
    for number, row in enumerate(table.to_dict("records"), 1):
        for column, (heading, cell) in enumerate(row.items()):
            look = {"num_format": "@", "valign": "top", "text_wrap": heading in ("text", "sets")}
            look["top"] = int(row["message"].startswith("1 of"))
            if row["speaker"] != "user":
                look["font_color"] = "#666666"
            elif heading in ("sets", "checked"):
                look["bg_color"] = "#FFF2CC"
            write_text(sheet, number, column, cell, book.add_format(look))
    checked = COLUMNS.index("checked")
    marks = {"validate": "list", "source": ["x", WHOLE], "show_error": False, "input_message": _HOW[3]}
    sheet.data_validation(1, checked, len(table), checked, marks)
    sheet.freeze_panes("A2")
