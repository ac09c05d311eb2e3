"""Writing that leaves either the whole result or no trace, and has one writer at a time."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
def reserved(path: PathLike) -> Iterator[None]:
    """Keep other processes and threads from reserving a file or folder, which need not exist yet.

    The operating system holds the lock, so it ends with its process, even one that is killed. The thread
    that has a path may reserve it again.

    Raises
    ------
    DSIError
        If another has it, or nothing can be written there.
    """
    from filelock import FileLock, Timeout

    target = real_path(path)
    if target.is_dir() and not os.access(target.parent, os.W_OK):
        lock_file = target / ".partial-lock"
    else:
        lock_file = target.parent / f".partial-{target.name}.lock"
    with writing(path):
        new_folders = [folder for folder in lock_file.parents if not folder.exists()]
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise DSIError(
                f"another process is writing {path}: wait for it, or choose another name"
            ) from None
    try:
        yield
    finally:
        outermost = lock.lock_counter == 1
        if outermost:
            # Removed while it is held, or it might be the next holder's. Windows removes it on release.
            with suppress(OSError):
                lock_file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()  # unless something was written there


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
