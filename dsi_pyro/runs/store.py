"""A run on disk: a folder of parts, and the manifest that lists them. ``docs/runs.md`` has the format.

A part's file is named after its content and never changes. So replacing the manifest, which is one rename,
is all that it takes to review a run or to write another over it.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike, atomic_file, probe, real_path, seal, writing
from dsi_pyro.states.schema import Decision, Schema

FORMAT, VERSION = "dsi-pyro run", 1
MANIFEST = "run.json"
FIT = "fit"

Review = Mapping[str, Decision]

_PART_FILE = re.compile(r"(fit|model|featurizer|slots)-[0-9a-f]{12}\.(json|safetensors)")


@dataclass(frozen=True, repr=False)
class Run:
    """A run that has been read and found whole. Reading one needs neither torch nor the encoder.

    Attributes
    ----------
    path : pathlib.Path
    parts : mapping of str to bytes
        The content of each part, by a name such as ``model.safetensors``.
    reviews : sequence of mapping of str to Decision
        The slots' decisions as fitted, and after each review. The last are in force.
    kind : str
        What the run holds: a fit, or a model that is trained downstream of one, such as a tracker.
    """

    path: Path
    parts: Mapping[str, bytes]
    reviews: Sequence[Review] = ()
    kind: str = FIT

    @classmethod
    def read(cls, path: PathLike, kinds: Collection[str] = (FIT,)) -> Run:
        """Read a run of one of these kinds, and check every file against its checksum."""
        folder = Path(os.path.expanduser(path))
        try:
            if not folder.is_dir():
                raise DSIError(
                    f"{path} is not a run: {'it is a file' if folder.exists() else 'no such folder'}"
                )
            with _locked(folder):
                manifest = _read_manifest(folder)
                if (kind := manifest.get("kind", FIT)) not in kinds:
                    raise DSIError(
                        f"{path} holds {_one(kind)}, and this needs {' or '.join(map(_one, kinds))}"
                    )
                parts = {part: _read_part(folder, part, sha) for part, sha in manifest["parts"].items()}
        except OSError as error:
            raise DSIError(f"cannot read {error.filename or path}: {error.strerror}") from error
        reviews = [{slot: Decision(**d) for slot, d in review.items()} for review in manifest["reviews"]]
        return cls(folder, parts, reviews, kind)

    @property
    def schema(self) -> Schema:
        """The slots, under the review in force."""
        return Schema.from_json(json.loads(self.parts["slots.json"])).reviewed(self.reviews[-1])

    @property
    def files(self) -> list[Path]:
        """The files that make up the run."""
        return [self.path / name for name in self._contents()]

    def write(self, overwrite: bool = False) -> None:
        """Write the run, whole or not at all. Of what a folder holds, only an earlier run's files go."""
        check_destination(self.path, overwrite)
        folder, contents = real_path(self.path), self._contents()
        with writing(self.path):
            if not folder.exists():
                with _staged(contents, folder.parent, prefix=f".partial-{folder.name}.run-") as staged:
                    staged.rename(folder)
                return
            with _locked(folder), _staged(contents, folder, prefix=".partial-run-") as staged:
                check_destination(self.path, overwrite)
                with suppress(PermissionError):  # it may be another's folder; the files are private anyway
                    folder.chmod(0o700)
                for name in contents:
                    (staged / name).replace(folder / name)
                for file in folder.iterdir():
                    if _PART_FILE.fullmatch(file.name) and file.name not in contents:
                        file.unlink()

    def set_reviews(self, reviews: Sequence[Review]) -> Run:
        """Store other reviews, in one step, and return the run that results."""
        reviewed = replace(self, reviews=reviews)
        with _locked(self.path):
            if _read_manifest(self.path)["checksum"] != self._manifest()["checksum"]:
                raise DSIError(f"{self.path} was changed by another process meanwhile: try again")
            with atomic_file(self.path / MANIFEST) as partial:
                partial.write_bytes(encode(reviewed._manifest()))
        return reviewed

    def _manifest(self) -> dict[str, Any]:
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            **({} if self.kind == FIT else {"kind": self.kind}),
            "parts": {part: _sha256(content) for part, content in self.parts.items()},
            "reviews": [{slot: asdict(d) for slot, d in review.items()} for review in self.reviews],
        }
        return manifest | {"checksum": _checksum(manifest)}

    def _contents(self) -> dict[str, bytes]:
        """Return each file's content, with the manifest last."""
        manifest = self._manifest()
        parts = {_file_name(part, checksum): self.parts[part] for part, checksum in manifest["parts"].items()}
        return parts | {MANIFEST: encode(manifest)}


def encode(data: Any) -> bytes:
    """Return plain data as the content of a JSON file."""
    return json.dumps(data, indent=1).encode()


def check_destination(path: PathLike, overwrite: bool) -> None:
    """Refuse a place where a run can't be written, or would replace something. Nothing is created."""
    with writing(path):
        folder = real_path(path)
        if folder.is_file():
            raise DSIError(f"{path} is a file, and a run is a folder: choose another name")
        names = {file.name for file in folder.iterdir()} if folder.exists() else set()
        parts = set(filter(_PART_FILE.fullmatch, names))
        if MANIFEST in names and (parts or FORMAT.encode() in (folder / MANIFEST).read_bytes()):
            if not overwrite:
                raise DSIError(
                    f"{path} already holds a run: choose another folder, or replace it with --overwrite "
                    "(in Python, overwrite=True)"
                )
        elif any(not name.startswith(".partial-") for name in names - parts):
            raise DSIError(f"{path} holds other files and is not a run: choose a new or empty folder")
        probe(folder)


def checkpoint_folder(path: PathLike) -> Path:
    """Return the folder for the checkpoints of a fit that is to be saved at `path`."""
    folder = real_path(path)
    return folder / ".partial-fit" if folder.is_dir() else folder.with_name(f".partial-{folder.name}.fit")


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError:
        raise DSIError(f"{folder} is not a run, or is damaged: it has no {MANIFEST}") from None
    except (ValueError, RecursionError):
        raise _damaged(folder, f"{MANIFEST} is not JSON") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise DSIError(f"{folder} is not a run, or is damaged: its {MANIFEST} is not a run's manifest")
    if isinstance(found := manifest.get("version"), int) and found > VERSION:
        raise DSIError(
            f"{folder} is a run of format version {found}, and dsi-pyro {version('dsi-pyro')} reads version "
            f"{VERSION}: upgrade dsi-pyro"
        )
    if manifest.get("checksum") != _checksum(manifest):
        raise _damaged(folder, f"{MANIFEST} doesn't match its checksum")
    return manifest


def _read_part(folder: Path, part: str, checksum: str) -> bytes:
    file = folder / _file_name(part, checksum)
    if file.parent != folder or not file.is_file():
        raise _damaged(folder, f"{file.name} is missing")
    content = file.read_bytes()
    if _sha256(content) != checksum:
        raise _damaged(folder, f"{file.name} doesn't match its checksum")
    return content


def _one(kind: str) -> str:
    return f"{'an' if kind.startswith(tuple('aeiou')) else 'a'} {kind}"


def _damaged(folder: Path, cause: str) -> DSIError:
    return DSIError(f"the run {folder} is damaged: {cause}")


def _file_name(part: str, checksum: str) -> str:
    return part.replace(".", f"-{checksum[:12]}.")


def _checksum(manifest: dict[str, Any]) -> str:
    return _sha256(json.dumps(manifest | {"checksum": None}, sort_keys=True).encode())


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _staged(contents: Mapping[str, bytes], parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a private folder of these files. After a success, remove those that killed writers left."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        for name, content in contents.items():
            (folder / name).write_bytes(content)
            seal(folder / name)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    for stale in parent.glob(f"{glob.escape(prefix)}*"):
        shutil.rmtree(stale, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of a run, where the system can lock a folder."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
