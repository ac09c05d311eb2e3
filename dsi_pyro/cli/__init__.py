"""The command line: a thin layer over the library.

A command imports what it needs when it runs, so that ``--help`` answers at once.
"""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from dsi_pyro.cli import ask, data, demo, fit, prevalence, respond, results, slots
from dsi_pyro.commands.console import reported
from dsi_pyro.downstream.systems import SYSTEMS

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Induction": [
        demo.demo,
        fit.fit,
        slots.slots,
        slots.review,
        ask.ask,
        results.predict,
        results.evaluate,
        results.report,
        results.export_rasa,
        prevalence.prevalence,
    ],
    "Data": [data.convert, data.download, data.cache],
    "Downstream systems": [*(command for system in SYSTEMS for command in system.commands), respond.respond],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(reported(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"dsi-pyro {version('dsi-pyro')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the slots, and each turn's state, in dialogue logs that have no labels."""


def main() -> None:
    """Run ``dsi-pyro``."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack a user's characters
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # or a failed download logs each retry
    # With torch loaded, a full collection takes half a second, and so do those at the exit.
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)
    app(prog_name="dsi-pyro")
