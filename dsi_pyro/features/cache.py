"""The cache of features on disk.

An entry's key is a hash of everything that it depends on, the dialogues' text above all. The key is stored
nowhere. It names the file and encrypts its strings, so only someone who has those dialogues can read them.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs
import torch
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import atomic_file
from dsi_pyro.core.parallel import source_digest

Entry = tuple[dict[str, Any], dict[str, Tensor]]
"""Plain data, and tensors by name."""

_log = logging.getLogger("dsi_pyro")


def cache_folder() -> Path:
    """Return the folder that ``DSI_PYRO_CACHE`` names, or else the user's cache folder."""
    return Path(os.environ.get("DSI_PYRO_CACHE") or platformdirs.user_cache_dir("dsi-pyro")) / "features"


def digest(*parts: Any) -> str:
    """Hash plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def entry_path(key: str) -> Path:
    """Return the file for a key. It depends on the code that makes features, so none is ever stale."""
    return cache_folder() / f"{digest(key, _code_version())}.safetensors"


def cached(key: str, compute: Callable[[], Entry]) -> Entry:
    """Return the entry for a key, computing and storing it if it is missing or damaged.

    The tensors are mapped into memory, not copied.
    """
    path = entry_path(key)
    try:
        status = path.stat()
        _verify(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        tensors = load_file(path)
        del tensors["checksum"]
        return json.loads(_cipher(key).decrypt(tensors.pop("json").numpy().tobytes(), None)), tensors
    except (OSError, SafetensorError, InvalidTag, KeyError, ValueError):
        store(key, entry := compute())
        return entry


def store(key: str, entry: Entry) -> None:
    """Write an entry whole or not at all, so that processes can share the cache, and can be killed."""
    (data, tensors), path = entry, entry_path(key)
    tensors = {**tensors, "json": _as_tensor(_cipher(key).encrypt(json.dumps(data).encode(), None))}
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_file(path) as partial:
            save_file({**tensors, "checksum": _as_tensor(_checksum(path, tensors))}, partial)
    except (DSIError, OSError, SafetensorError) as error:
        _log.warning("The features were not cached, and will be computed again next time: %s", error)


@lru_cache(maxsize=4096)
def _verify(path: Path, file_state: tuple[int, ...]) -> None:
    """Raise `ValueError` if a file fails its checksum.

    A large fit opens each shard many times, so a file that passed is read again only if `file_state` changes.
    """
    tensors = load_file(path)
    if tensors.pop("checksum").numpy().tobytes() != _checksum(path, tensors):
        raise ValueError(f"{path} is damaged")


def _checksum(path: Path, tensors: dict[str, Tensor]) -> bytes:
    """Hash the file's name, and each tensor's name, type, shape and content."""
    checksum = hashlib.sha256(path.name.encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        checksum.update(tensor.numpy().tobytes())
    return checksum.digest()


def _cipher(key: str) -> AESSIV:
    return AESSIV(bytes.fromhex(digest("cipher", key)))


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


@cache
def _code_version() -> str:
    package = Path(__file__).parents[1]
    return "".join(source_digest(package / folder) for folder in ("core", "text", "features")) + version(
        "spacy"
    )
