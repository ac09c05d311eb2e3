"""What reaches the terminal. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import functools
import logging
import re
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from dsi_pyro.commands.outputs import holding_outputs
from dsi_pyro.core.errors import DSIError

if TYPE_CHECKING:
    from dsi_pyro.states.predictions import DialoguePrediction
    from dsi_pyro.states.schema import Schema, Slot

INTERRUPTED = 130
PIPED_WIDTH = 200

# Control codes, and the marks that reverse the direction of what follows them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Return text as one line that a terminal shows, and doesn't obey."""
    return _CONTROLS.sub("\ufffd", " ".join(text.split()))


def say(message: str) -> None:
    """Tell the user how the work is going."""
    print(plain(message), file=sys.stderr)


def stop(message: str, status: int = 1) -> NoReturn:
    """End the command with one line."""
    say(message)
    raise typer.Exit(status)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def reported(command: Callable[..., None]) -> Callable[..., None]:
    """Show the library's log while a command runs, and end in one line on a fault that a user can mend."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        log, handler = logging.getLogger("dsi_pyro"), _Messages()
        level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            for name, given in arguments.items():
                if given == "":  # as from a shell variable that isn't set; it would pass for no option at all
                    raise DSIError(f"the value given for {name.replace('_', '-')} is empty")
            with holding_outputs():
                command(**arguments)
        except BrokenPipeError:
            raise  # as in `| head`, on which typer ends quietly
        except (DSIError, OSError) as error:
            stop(f"Error: {error}")
        except MemoryError:
            stop("Error: out of memory: try fewer dialogues at a time")
        except KeyboardInterrupt:
            stop("Interrupted.", INTERRUPTED)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)

    return run


def summary(schema: Schema) -> str:
    """Count the slots that enter states."""
    kept = list(filter(schema.keeps, schema.rows))
    names = [name for slot in kept if (name := schema.decision(slot).name)]
    distinct = len(set(names))
    named = f", {len(names)} of them under {distinct} name{'s' * (distinct > 1)}" if names else ""
    return f"{len(kept):,} slots are kept{named}, and {len(schema.rows) - len(kept):,} are left out."


def print_slots(schema: Schema, slots: Iterable[Slot]) -> None:
    """Print a table of these slots, with two lines for each. A suggested name is in brackets."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from dsi_pyro.states.schema import SHOWN_VALUES

    table = Table(
        Column("slot", no_wrap=True),
        Column("name (suggestion)", overflow="fold", max_width=32),
        Column("count", justify="right", no_wrap=True),
        Column("top values, and an example", no_wrap=True, ratio=1),
        box=None,
        pad_edge=False,
        expand=True,
    )
    for slot in slots:
        decision = schema.decision(slot)
        name = plain(decision.name or (slot.suggestion and f"({slot.suggestion})"))
        name += f" = {plain(decision.constant)}" if decision.constant else ""
        if not schema.keeps(slot):
            name += f" [{'dropped' if slot.role == 'slot' else slot.role}]"
        values = plain("; ".join(list(slot.values)[:SHOWN_VALUES]))
        shown = Text.assemble(values, (slot.example and f'\n"{plain(slot.example)}"', "dim"))
        table.add_row(slot.id, Text(name.strip()), f"{slot.count:,}", shown)
    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def print_dialogue(predicted: DialoguePrediction) -> None:
    """Print a dialogue, with each update under its user turn and the final state at the end."""
    turns = iter(predicted.turns)
    for turn in predicted.dialogue.turns if predicted.dialogue else ():
        print(f"{turn.speaker:>8}: {plain(turn.text)}")
        if turn.speaker == "user":
            heard = next(turns)
            if given := heard.update | {slot: " + ".join(values) for slot, values in heard.lists.items()}:
                print(f"{'->':>9} {_pairs(given.items())}")
    print(f"{'state':>8}: {_pairs(predicted.turns[-1].state.items())}")


def _pairs(pairs: Iterable[tuple[str, str | None]]) -> str:
    return plain(", ".join(f"{slot} = {value or '(cleared)'}" for slot, value in pairs))
