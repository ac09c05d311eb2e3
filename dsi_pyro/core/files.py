"""Writing that leaves either the whole result or no trace."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsi_pyro.core.errors import DSIError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has written it.

    The file is readable by its owner alone, since nearly all that we write quotes private logs.

    Raises
    ------
    DSIError
        If the file can't be written, as on a full disk. What was at `path` is then untouched.
    """
    with writing(path):
        target = real_path(path)
        _refuse_special(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            yield partial
            seal(partial)
            partial.replace(target)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn the block's failure to write into a `DSIError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise DSIError(f"cannot write {path}: {error.strerror or error}") from error


def seal(file: Path) -> None:
    """Make a file private, and wait until it is on the disk."""
    file.chmod(0o600)
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def real_path(path: PathLike) -> Path:
    """Return an absolute path with no ``~`` and no links, so that writing goes through a link."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def check_file(path: PathLike, overwrite: bool) -> None:
    """Refuse a file that can't be written, or whose content would be lost unasked. Nothing is created."""
    with writing(path):
        target = real_path(path)
        _refuse_special(path)
        if not overwrite and target.exists() and target.stat().st_size:
            raise DSIError(f"{path} exists: choose another name, or use --overwrite (overwrite=True)")
        probe(target.parent)


def probe(folder: Path) -> None:
    """Raise `OSError` unless a byte can be written in this folder, or where it would be made."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    with tempfile.TemporaryFile(buffering=0, dir=nearest) as file:
        file.write(b"\0")


def _refuse_special(path: PathLike) -> None:
    given = Path(os.path.expanduser(path))
    if given.exists() and not given.is_file():
        raise DSIError(f"cannot write {path}: it is {'a folder' if given.is_dir() else 'not a plain file'}")
