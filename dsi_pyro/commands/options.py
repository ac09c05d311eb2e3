"""The arguments that several commands share, and their checks."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dsi_pyro.core.errors import DSIError
from dsi_pyro.corpus.options import FORMATS, ReadOptions
from dsi_pyro.features.settings import require_encoder_folder

if TYPE_CHECKING:
    from dsi_pyro.fitting.fit import Fit

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders or zips. PATH:SPLIT picks a split.")
]
RunPath = Annotated[str, typer.Argument(metavar="RUN", help="The folder that fit wrote.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")]
MovedEncoder = Annotated[
    str | None, typer.Option(metavar="FOLDER", help="Where the run's encoder is, if it has moved.")
]
NameOn = Annotated[
    list[str] | None, typer.Option(metavar="INPUT", help="Dialogues whose gold states name the slots.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="One seed gives one result.")]
OnDevice = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="cpu, cuda or cuda:N.", show_default="a GPU if there is one"),
]
OnScheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers are sent the dialogues."),
]
Reading = dict[str, Any]

_READING = {
    "split": ("NAME", "train, dev, test, several with commas, or all."),
    "format": ("KIND", f"{', '.join(FORMATS)}: for files whose extension doesn't tell."),
    "encoding": ("NAME", "Of text files, such as cp1252 or utf-16."),
    "sheet": ("NAME", "The one worksheet to read."),
    "conversation_column": ("NAME", "The conversation ids, or 'none' if a file is one conversation."),
    "speaker_column": ("NAME", "Who wrote each message."),
    "text_column": ("NAME", "What they wrote."),
    "time_column": ("NAME", "What orders the messages, or 'none' to keep their order."),
    "time_format": ("FORMAT", "How times are written, such as '%d/%m/%Y %H:%M'."),
    "user": ("SPEAKER", "A speaker on the users' side. Repeatable."),
    "agent": ("SPEAKER", "A speaker on the agents' side. Repeatable."),
    "ignore": ("SPEAKER", "A speaker to leave out. Repeatable."),
    "prefix_ids": (None, "Put the file's path before each id, for files that use the same ids."),
}


def reads_dialogues(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of `ReadOptions`. It gets them together, as ``reading``."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        reading = {field.name: arguments.pop(field.name) for field in fields(ReadOptions)}
        command(**arguments, reading=reading)

    signature = inspect.signature(command)
    parameters = [parameter for name, parameter in signature.parameters.items() if name != "reading"]
    for field in fields(ReadOptions):
        metavar, text = _READING[field.name]
        flag = f"--{field.name.replace('_', '-')}"
        option = typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading dialogues")
        kind, default = (list[str] | None, None) if field.default == () else (field.type, field.default)
        parameters.append(
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=default,
                annotation=Annotated[kind, option],
            )
        )
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def require_ending(out: str, *endings: str) -> None:
    """Refuse an ``--out`` whose name promises another format."""
    if not out.lower().endswith(endings):
        raise DSIError(f"--out {out} must end in {' or '.join(endings)}")


def load_for_text(run: str, encoder: str | None, device: str | None = None) -> "Fit":
    """Load a run that is to read dialogues."""
    from dsi_pyro.fitting.loading import load

    return with_its_encoder(load(run, encoder=encoder, device=device), encoder)


def with_its_encoder(fit: "Fit", encoder: str | None) -> "Fit":
    """Return a fit, once an encoder that is in a folder is known to be there, with the same weights."""
    place = str(fit.featurizer.settings.encoder)
    require_encoder_folder(place)
    if encoder or os.path.isabs(place):
        # Cached features would hide other weights until the first new dialogue.
        _ = fit.featurizer.encoder
    return fit
