"""The commands that show and review a run's slots. Only naming from gold dialogues imports torch."""

from dataclasses import replace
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
    load_for_text,
    reads_dialogues,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import reserved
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
    values: Annotated[
        bool,
        typer.Option("--values", help="With --out FILE.csv: a row for each value, to move, drop or merge."),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Show a run's slots, the likeliest first, or write them to a file."""
    from dsi_pyro.fitting.run_format import FIT, stored_schema
    from dsi_pyro.runs.store import read_run
    from dsi_pyro.states.export import write_slots

    if values and not (out or "").lower().endswith((".csv", ".xlsx")):
        raise DSIError("--values writes a sheet: give --out FILE.csv or FILE.xlsx")
    schema = stored_schema(read_run(run, FIT))
    if out is not None:
        reserve_file(out, overwrite, [run])
        write_slots(schema, out, values)
        say(f"Wrote {out}. {summary(schema)}")
        if out.lower().endswith(".csv") and not values:
            say("To split a slot, or to move, drop or merge its values, write a second sheet with --values.")
        return
    left_out = [slot for slot in schema.rows if not schema.keeps(slot)]
    print_slots(schema, [*filter(schema.keeps, schema.rows), *(left_out if everything else ())])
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
    """Name, merge, split and drop a run's slots, and correct their values. A faulty sheet changes nothing."""
    if sum(map(bool, (file, name_on, suggested, undo, reset))) != 1:
        raise DSIError("give one of: a sheet, --name-on, --suggested, --undo or --reset")
    if file and (reading.get("sheet") or reading.get("format")):
        raise DSIError("--sheet and --format are for --name-on: a review reads every tab of slots or values")
    from dsi_pyro.fitting.run_format import FIT, reviews_to_json, stored_reviews, stored_schema
    from dsi_pyro.fitting.version_1_text import without_stored_identifiers
    from dsi_pyro.runs.store import read_run, write_run
    from dsi_pyro.states import review as reviewing
    from dsi_pyro.states.decisions import Decision

    with reserved(run):  # from reading to writing, or another's review in between would be lost
        stored = without_stored_identifiers(read_run(run, FIT))
        before, reviews = stored_schema(stored), stored_reviews(stored)
        if undo:
            if len(reviews) == 1:
                raise DSIError(f"{run} has no review to undo")
            write_run(replace(stored, reviews=stored.reviews[:-1]), run, overwrite=True)
            say(f"Undid the last review. {summary(before.reviewed(reviews[-2]))}")
            return
        if file:
            after = reviewing.review(before, file, reading["encoding"])
        elif name_on:
            from dsi_pyro.evaluation.gold_review import name_from_gold

            gold = read(*name_on, **reading)
            after = name_from_gold(load_for_text(run, encoder, device), gold).schema
        else:
            after = reviewing.accept_suggestions(before) if suggested else before.reviewed(reviews[0])
        old, new = before.decisions, after.decisions
        changed = sum(old.get(id_, Decision()) != new.get(id_, Decision()) for id_ in {*old, *new})
        if changed:
            reviewed = replace(stored, reviews=reviews_to_json([*reviews, after.decisions]))
            write_run(reviewed, run, overwrite=True)
    say(f"Changed {changed:,} of the slots. {summary(after)}")
