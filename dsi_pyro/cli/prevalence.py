"""The command that estimates shares of dialogues."""

from typing import Annotated, Any

import typer

from dsi_pyro.commands.console import plain, say
from dsi_pyro.commands.options import (
    Inputs,
    MovedEncoder,
    OnDevice,
    Overwrite,
    Reading,
    RunPath,
    Seed,
    load_for_text,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import atomic_file
from dsi_pyro.corpus import read

_ENDINGS = {"--plot": (".png", ".svg", ".pdf"), "--netcdf": (".nc",)}


@reads_dialogues
def prevalence(
    run: RunPath,
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.csv", help="A row for each slot, or slot and group.")],
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare the groups of this column.")
    ] = None,
    period: Annotated[
        str | None, typer.Option(metavar="NAME", help="day, week, month, quarter or year, if --by has times.")
    ] = None,
    labelled: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT", help="A random sample with gold states, which corrects the model's bias."
        ),
    ] = None,
    also: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="A fit with another seed. Repeatable.")
    ] = None,
    values: Annotated[bool, typer.Option("--values", help="A row for each value of each slot.")] = False,
    slot: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this slot. Repeatable.")
    ] = None,
    level: Annotated[float, typer.Option(metavar="P", help="Of the intervals.")] = 0.9,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="Or .svg or .pdf.")] = None,
    netcdf: Annotated[str | None, typer.Option(metavar="FILE.nc", help="The draws, for ArviZ.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    encoder: MovedEncoder = None,
    device: OnDevice = None,
    cache: Annotated[bool, typer.Option(help="Keep these dialogues' features on disk.")] = True,
    reading: Reading,
) -> None:
    """Estimate the share of dialogues that set each slot, with an interval."""
    require_ending(out, ".csv")
    for (option, endings), path in zip(_ENDINGS.items(), (plot, netcdf), strict=True):
        if path and not path.lower().endswith(endings):
            raise DSIError(f"{option} {path} must end in {' or '.join(endings)}")
    for path in filter(None, (out, plot, netcdf)):
        reserve_file(path, overwrite, [*inputs, *(labelled or ()), run, *(also or ())])
    from dsi_pyro import estimates
    from dsi_pyro.states.labels import read_labels

    fit, *others = (load_for_text(path, encoder, device) for path in (run, *(also or ())))
    result = estimates.prevalence(
        fit,
        read(*inputs, **reading),
        values=values,
        slots=slot or None,
        by=by,
        period=period,
        time_format=reading["time_format"],
        labelled=read_labels(*labelled, **reading) if labelled else None,
        also=others,
        level=level,
        seed=seed,
        cache=cache,
    )
    result.write(out)
    if netcdf:
        result.to_arviz(netcdf)
    if plot:
        from matplotlib import pyplot

        pyplot.switch_backend("agg")
        figure: Any = result.plot().figure
        with atomic_file(plot) as partial:
            figure.savefig(partial, dpi=150)
        pyplot.close(figure)
    print("\n".join(line if line.isprintable() else plain(line) for line in str(result).splitlines()))
    say(f"Wrote {', '.join(filter(None, (out, plot, netcdf)))}.")
