"""Writing that leaves either the whole result or no trace."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsi_pyro.errors import DSIError


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has written it.

    The file is readable by its owner alone, since nearly all that we write quotes private logs.

    Raises
    ------
    DSIError
        If the file can't be written, as on a full disk. What was at `path` is then untouched.
    """
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            partial = Path(folder, path.name)
            yield partial
            partial.chmod(0o600)
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(path)
    except OSError as error:
        raise DSIError(f"cannot write {path}: {error.strerror or error}") from error
