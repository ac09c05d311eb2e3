"""The commands that handle dialogues and the cache, and need no run."""

import shutil
from typing import Annotated

import typer

from dsi_pyro import corpus
from dsi_pyro.commands.console import say
from dsi_pyro.commands.options import (
    Inputs,
    Overwrite,
    Reading,
    reads_dialogues,
    require_ending,
)
from dsi_pyro.commands.outputs import reserve_file
from dsi_pyro.corpus.downloads import CORPORA


@reads_dialogues
def convert(
    inputs: Inputs,
    *,
    out: Annotated[str, typer.Option(metavar="FILE.jsonl", help="Gzipped if it ends in .gz.")],
    overwrite: Overwrite = False,
    reading: Reading,
) -> None:
    """Write dialogues in any known format as JSON Lines."""
    reserve_file(out, overwrite, inputs)
    require_ending(out, ".jsonl", ".jsonl.gz")
    corpus.write(corpus.read(*inputs, **reading), out)
    say(f"Wrote {out}.")


def download(
    name: Annotated[str, typer.Argument(metavar="CORPUS", help=f"One of {', '.join(CORPORA)}.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The corpus goes into DIR/CORPUS.")] = "data",
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="A mirror of the publisher.")] = None,
) -> None:
    """Fetch a public corpus from its publisher, and print its folder."""
    print(corpus.download(name, out, base_url=base_url))


def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete them.")] = False) -> None:
    """Show or clear the cached features, which can reveal the words of your logs."""
    from dsi_pyro.features.cache import cache_folder

    folder = cache_folder()
    # Only our own files, since DSI_PYRO_CACHE may name a folder that holds others.
    entries = list(folder.glob(f"{'[0-9a-f]' * 64}.safetensors"))
    size = f"{len(entries):,} files, {sum(entry.stat().st_size for entry in entries) / 1e6:,.1f} MB"
    if clear:
        for entry in entries:
            entry.unlink(missing_ok=True)
        for unfinished in folder.glob(".partial-*"):
            shutil.rmtree(unfinished)
    print(f"{folder}: {'deleted ' * clear}{size}")
