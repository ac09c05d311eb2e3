"""A run as the contents of files: its parts, and the manifest that lists them with their checksums."""

import hashlib
import json
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.numpy

from dsi_pyro.core.errors import DSIError
from dsi_pyro.runs.run import VERSION, Run

FORMAT = "dsi-pyro run"
MANIFEST = "run.json"
PART_FILE = re.compile(r"[a-z_]+-(?P<checksum>[0-9a-f]{12})\.(json|safetensors)")
"""The name of a part's file, which includes the start of its content's SHA-256."""


def to_files(run: Run) -> dict[str, bytes]:
    """Return the content of each of a run's files by its name, with the manifest last."""
    files: dict[str, bytes] = {}

    def entry(run: Run) -> dict[str, Any]:
        checksums = {}
        for part, content in sorted(_parts(run).items()):
            checksums[part] = sha256(content)
            if not PART_FILE.fullmatch(name := _file_name(part, checksums[part])):
                raise ValueError(f"a part's name must be lower-case letters and underscores, not {part!r}")
            files[name] = content
        nested = {role: entry(held) for role, held in run.nested.items()}
        return {"kind": run.kind, "parts": checksums, "reviews": list(run.reviews), "nested": nested}

    manifest = {"format": FORMAT, "version": run.version, **entry(run)}
    return files | {MANIFEST: _encode(manifest | {"checksum": _checksum(manifest)})}


def from_files(files: Mapping[str, bytes], source: str) -> Run:
    """Return the run that these files make up, in the format version that it was written in.

    Parameters
    ----------
    files : mapping of str to bytes
        Each file's content, by its name.
    source : str
        What messages call the run.

    Raises
    ------
    DSIError
        If a file is missing or doesn't match its checksum, or the format is newer than this release.
    """
    manifest = parse_manifest(files.get(MANIFEST), source)

    def content(part: str, checksum: str) -> bytes:
        if (name := _file_name(part, checksum)) not in files:
            raise _damaged(source, f"{name} is missing")
        if sha256(files[name]) != checksum:
            raise _damaged(source, f"{name} doesn't match its checksum")
        return files[name]

    def run(entry: Mapping[str, Any]) -> Run:
        documents, tensors = {}, {}
        for part, checksum in entry["parts"].items():
            name, _, ending = part.partition(".")
            if ending == "json":
                documents[name] = json.loads(content(part, checksum))
            else:
                tensors[name] = dict(sorted(safetensors.numpy.load(content(part, checksum)).items()))
        nested = {role: run(held) for role, held in entry.get("nested", {}).items()}
        return Run(kind_in(entry), documents, tensors, entry["reviews"], nested, manifest["version"], source)

    return run(manifest)


def parse_manifest(content: bytes | None, source: str) -> dict[str, Any]:
    """Return a manifest's data, once it is known to be whole and of a version that this release reads."""
    if content is None:
        raise DSIError(f"{source} is not a run, or is damaged: it has no {MANIFEST}")
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        raise _damaged(source, f"{MANIFEST} is not JSON") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise DSIError(f"{source} is not a run, or is damaged: its {MANIFEST} is not a run's manifest")
    if isinstance(found := manifest.get("version"), int) and found > VERSION:
        raise DSIError(
            f"{source} is a run of format version {found}, and dsi-pyro {version('dsi-pyro')} reads up to "
            f"version {VERSION}: upgrade dsi-pyro"
        )
    if manifest.get("checksum") != _checksum(manifest):
        raise _damaged(source, f"{MANIFEST} doesn't match its checksum")
    return manifest


def kind_in(manifest: Mapping[str, Any]) -> str:
    """Return the name of the kind that a manifest describes. Version 1 leaves it out for a fit."""
    return str(manifest.get("kind", "fit"))


def sha256(content: bytes) -> str:
    """Return a file's checksum."""
    return hashlib.sha256(content).hexdigest()


def _parts(run: Run) -> dict[str, bytes]:
    parts = {f"{name}.json": _encode(document) for name, document in run.documents.items()}
    for name, arrays in run.tensors.items():
        in_row_order = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        parts[f"{name}.safetensors"] = safetensors.numpy.save(in_row_order)
    return parts


def _encode(data: Any) -> bytes:
    return json.dumps(data, indent=1).encode()


def _file_name(part: str, checksum: str) -> str:
    return part.replace(".", f"-{checksum[:12]}.")


def _checksum(manifest: dict[str, Any]) -> str:
    return sha256(json.dumps(manifest | {"checksum": None}, sort_keys=True).encode())


def _damaged(source: str, cause: str) -> DSIError:
    return DSIError(f"the run {source} is damaged: {cause}")
