"""The commands that show and review a run's slots. Only naming from gold dialogues imports torch."""

from typing import Annotated

import typer

from dsi_pyro.commands.console import print_slots, say, summary
from dsi_pyro.commands.options import (
    MovedEncoder,
    NameOn,
    OnDevice,
    Overwrite,
    Reading,
    RunPath,
    check_output,
    load_for_text,
    reads_dialogues,
)
from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus import read


def slots(
    run: RunPath,
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE.csv", help="A sheet to review (.csv, .xlsx), or SGD's schema (.json)."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also show the junk, the requests and the dropped slots.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Show a run's slots, the likeliest first, or write them to a file."""
    from dsi_pyro.runs.store import Run
    from dsi_pyro.states.export import write_slots

    stored = Run.read(run)
    schema = stored.schema
    if out is not None:
        check_output(out, overwrite, stored.files)
        write_slots(schema, out)
        say(f"Wrote {out}. {summary(schema)}")
        return
    left_out = [slot for slot in schema.slots if not schema.keeps(slot)]
    print_slots(schema, [*filter(schema.keeps, schema.slots), *(left_out if everything else ())])
    say(summary(schema) + (" --all shows those too." if left_out and not everything else ""))


@reads_dialogues
def review(
    run: RunPath,
    file: Annotated[
        str | None, typer.Argument(metavar="FILE.csv", help="The edited sheet from slots --out.")
    ] = None,
    *,
    name_on: NameOn = None,
    suggested: Annotated[
        bool, typer.Option("--suggested", help="Give the kept slots that have no name their suggested ones.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last review.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the slots as fitted.")] = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    reading: Reading,
) -> None:
    """Name, merge and drop a run's slots. A faulty sheet changes nothing."""
    if sum(map(bool, (file, name_on, suggested, undo, reset))) != 1:
        raise DSIError("give one of: a sheet, --name-on, --suggested, --undo or --reset")
    if file and (reading.get("sheet") or reading.get("format")):
        raise DSIError("--sheet and --format are for --name-on: a review needs one tab of slots")
    from dsi_pyro.runs.store import Run
    from dsi_pyro.states import review as reviewing

    stored = Run.read(run)
    before = stored.schema
    if undo:
        if len(stored.reviews) == 1:
            raise DSIError(f"{run} has no review to undo")
        say(f"Undid the last review. {summary(stored.set_reviews(stored.reviews[:-1]).schema)}")
        return
    if file:
        after = reviewing.review(before, file, reading["encoding"])
    elif name_on:
        from dsi_pyro.evaluation.gold_review import name_from_gold

        gold = read(*name_on, **reading)
        after = name_from_gold(load_for_text(run, encoder, device), gold).schema
    else:
        after = reviewing.accept_suggestions(before) if suggested else before.reviewed(stored.reviews[0])
    changed = sum(before.decision(slot) != after.decision(slot) for slot in before.slots)
    if changed:
        stored.set_reviews([*stored.reviews, after.decisions])
    say(f"Changed {changed:,} of the slots. {summary(after)}")
