"""Reading and writing a run's folder.

A part's file is named after its content and never changes. So one rename, the manifest's, turns a folder from
one whole run into another, and a reader needs no lock and no permission to write.
"""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, probe, real_path, reserved, seal, writing
from dsi_pyro.runs.kinds import Kind, kind_of, migrate
from dsi_pyro.runs.layout import FORMAT, MANIFEST, PART_FILE, from_files, kind_in, sha256, to_files
from dsi_pyro.runs.run import Run


def read_run(path: PathLike, *kinds: Kind) -> Run:
    """Read a run of one of these kinds, check every file, and migrate the data to the current version.

    The folder isn't changed. `load_run` builds the object that the run holds.

    Raises
    ------
    DSIError
        If the run is missing, damaged, of a newer format or of another kind.
    """
    run = read_as_stored(path)
    if run.kind not in (names := [kind.name for kind in kinds]):
        wanted = " or ".join(map(_with_article, names))
        raise DSIError(f"{path} holds {_with_article(run.kind)}, and this needs {wanted}")
    return migrate(run)


def read_as_stored(path: PathLike) -> Run:
    """Read and check a run of any kind, and leave it in the format version that it was written in."""
    folder = Path(os.path.expanduser(path))
    try:
        if not folder.is_dir():
            raise DSIError(f"{path} is not a run: {'it is a file' if folder.exists() else 'no such folder'}")
        return from_files(_read_files(folder), os.fspath(path))
    except OSError as error:
        raise DSIError(f"cannot read {error.filename or path}: {error.strerror}") from error


def write_run(run: Run, path: PathLike, overwrite: bool = False) -> None:
    """Write a run, whole or not at all, as a folder that only its owner can read.

    Parameters
    ----------
    run : Run
    path : path-like
        A new or empty folder.
    overwrite : bool
        Replace a run of the same kind that is there. Nothing else is ever deleted.
    """
    folder, files = real_path(path), to_files(run)
    with reserved(path), writing(path):
        check_destination(path, kind_of(run), overwrite)
        if not folder.exists():
            with _staged(files, folder.parent, prefix=f".partial-{folder.name}.run-") as staged:
                staged.rename(folder)
            return
        with _staged(files, folder, prefix=".partial-run-") as staged:
            outdated = [file for file in run_files(folder) if file.name not in files]
            with suppress(PermissionError):  # it may be another's folder; the files are private anyway
                folder.chmod(0o700)
            for name in files:
                (staged / name).replace(folder / name)
            for file in outdated:
                file.unlink()


def check_destination(path: PathLike, kind: Kind, overwrite: bool) -> None:
    """Refuse a place where a run of this kind can't be written, or would replace what it may not."""
    with writing(path):
        folder = real_path(path)
        if folder.is_file():
            raise DSIError(f"{path} is a file, and a run is a folder: choose another name")
        own = run_files(folder)
        if folder / MANIFEST in own:
            if (held := _stored_kind(folder)) not in (None, kind.name):
                raise DSIError(
                    f"{path} holds {_with_article(str(held))}, which {_with_article(kind.name)} never "
                    "replaces: choose another folder"
                )
            if not overwrite:
                raise DSIError(
                    f"{path} already holds a run: choose another folder, or replace it with --overwrite "
                    "(in Python, overwrite=True)"
                )
        elif any(file not in own and not file.name.startswith(".partial-") for file in folder.glob("*")):
            raise DSIError(f"{path} holds other files and is not a run: choose a new or empty folder")
        probe(folder)


def is_run(folder: Path) -> bool:
    """Tell whether a folder holds a run, whole or damaged."""
    return folder / MANIFEST in run_files(folder)


def run_files(folder: Path) -> list[Path]:
    """Return the files in a folder that belong to a run, even to a damaged or half-written one.

    A user's file may be named like a part, so a part must also be in the manifest, or match its own checksum.
    """
    manifest = _content(folder / MANIFEST) or b""
    parts = []
    for file in folder.glob("*-*"):
        if match := PART_FILE.fullmatch(file.name):
            checksum = match["checksum"]
            if checksum.encode() in manifest or sha256(_content(file) or b"").startswith(checksum):
                parts.append(file)
    has_manifest = (folder / MANIFEST).is_file() and (parts or FORMAT.encode() in manifest)
    return [*parts, folder / MANIFEST] if has_manifest else parts


def checkpoint_folder(path: PathLike) -> Path:
    """Return the folder for the checkpoints of training whose result is to be saved at `path`."""
    folder = real_path(path)
    if folder.is_dir() and not (folder.parent / f".partial-{folder.name}.fit").exists():
        return folder / ".partial-fit"
    return folder.parent / f".partial-{folder.name}.fit"


def _read_files(folder: Path) -> dict[str, bytes]:
    """Read the manifest and the parts that it lists. Start again if a writer replaces the run meanwhile."""
    while (manifest := _content(folder / MANIFEST)) is not None:
        matches = filter(None, map(PART_FILE.fullmatch, os.listdir(folder)))
        parts = {m[0]: _content(folder / m[0]) for m in matches if m["checksum"].encode() in manifest}
        if _content(folder / MANIFEST) == manifest:
            return {name: part for name, part in parts.items() if part is not None} | {MANIFEST: manifest}
    return {}


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() else None
    except FileNotFoundError:
        return None


def _stored_kind(folder: Path) -> str | None:
    """Return the kind of the run in a folder, or None if its manifest is too damaged to tell."""
    try:
        return kind_in(json.loads((folder / MANIFEST).read_bytes()))
    except (ValueError, RecursionError, AttributeError):
        return None


def _with_article(kind: str) -> str:
    return f"{'an' if kind.startswith(tuple('aeiou')) else 'a'} {kind}"


@contextmanager
def _staged(files: Mapping[str, bytes], parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a private folder of these files. After a success, remove those that killed writers left."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        for name, content in files.items():
            (folder / name).write_bytes(content)
            seal(folder / name)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    for stale in parent.glob(f"{glob.escape(prefix)}*"):
        shutil.rmtree(stale, ignore_errors=True)
