"""A command's ``--out``: checked before any work is done, and the command's alone until it ends."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, check_file, real_path, reserved, writing
from dsi_pyro.runs.kinds import Kind

Inputs = Iterable[PathLike | None]

_NEVER_DIALOGUES = (".html", ".htm", ".png", ".svg", ".pdf")
_reservations: ContextVar[ExitStack] = ContextVar("reservations")


@contextmanager
def holding_outputs() -> Iterator[None]:
    """Run a command. What it reserves is released when the block ends."""
    with ExitStack() as held:
        held.callback(_reservations.reset, _reservations.set(held))
        yield


def reserve_file(out: PathLike, overwrite: bool, inputs: Inputs = ()) -> None:
    """Take a file for this command to write.

    Parameters
    ----------
    out : path-like
    overwrite : bool
        Whether a file that is there may be replaced.
    inputs : iterable of path-like or None
        All that the command reads: dialogues, with or without ``:SPLIT``, and runs. None is skipped.

    Raises
    ------
    DSIError
        If the file can't be written, exists unasked, is being written, or would change an input or a run.
    """
    from dsi_pyro.runs.store import run_files

    _refuse_inputs(out, inputs)
    with writing(out):
        if (target := real_path(out)).is_file() and target in run_files(target.parent):
            raise DSIError(f"--out {out} is a file of a run: choose another name")
    check_file(out, overwrite)
    _reservations.get().enter_context(reserved(out))
    check_file(out, overwrite)  # again, since the last holder may have just written it


def reserve_run(out: PathLike, kind: Kind, overwrite: bool, inputs: Inputs = ()) -> None:
    """Take a folder for this command to save a run of this kind in. The rest is as for `reserve_file`."""
    from dsi_pyro.runs.store import check_destination

    _refuse_inputs(out, inputs)
    _reservations.get().enter_context(reserved(out))
    check_destination(out, kind, overwrite)


def _refuse_inputs(out: PathLike, inputs: Inputs) -> None:
    """Refuse to replace an input, or to add to a folder what its next reading would take for dialogues."""
    from dsi_pyro.runs.store import is_run

    target = real_path(out)
    with writing(out):
        for given in map(str, filter(None, inputs)):
            source = real_path(given if real_path(given).exists() else given.rpartition(":")[0] or given)
            if _same(source, target):
                raise DSIError(f"--out {out} is the input {given}: choose another name")
            if not is_run(source) and _is_read_with(source, target):
                raise DSIError(f"--out {out} is in the input {given}: choose a place outside it")


def _is_read_with(folder: Path, target: Path) -> bool:
    for parent in target.parents:
        if _same(folder, parent):
            hidden = any(name.startswith(".") for name in target.relative_to(parent).parts)
            return not hidden and not target.name.lower().endswith(_NEVER_DIALOGUES)
    links = filter(Path.is_symlink, folder.rglob("*"))
    return any(real_path(link) in (target, *target.parents) for link in links)


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
