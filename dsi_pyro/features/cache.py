"""Features on disk, keyed by everything that they depend on."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from dsi_pyro.errors import DSIError
from dsi_pyro.files import atomic_file

Entry = tuple[dict[str, Any], dict[str, Tensor]]
"""Plain data, and tensors by name."""

_log = logging.getLogger("dsi_pyro")


def cache_folder() -> Path:
    """Return the folder that ``DSI_PYRO_CACHE`` names, or else the user's cache folder."""
    return Path(os.environ.get("DSI_PYRO_CACHE") or platformdirs.user_cache_dir("dsi-pyro")) / "features"


def digest(*parts: Any) -> str:
    """Hash plain data."""
    found = hashlib.sha256()
    for chunk in json.JSONEncoder(sort_keys=True).iterencode(parts):
        found.update(chunk.encode())
    return found.hexdigest()


def cached(key: str, compute: Callable[[], Entry]) -> Entry:
    """Return the entry stored under a key, computing and storing it if it is missing or damaged.

    An entry appears whole or not at all, so processes can share the cache, and can be killed at any time.
    """
    path = cache_folder() / f"{digest(key, _code_version())}.safetensors"
    try:
        tensors = load_file(path)
        return json.loads(tensors.pop("json").numpy().tobytes()), tensors
    except (OSError, SafetensorError, KeyError, ValueError):
        data, tensors = compute()
    encoded = torch.frombuffer(bytearray(json.dumps(data).encode()), dtype=torch.uint8)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_file(path) as partial:
            save_file({**tensors, "json": encoded}, partial)
    except (DSIError, OSError, SafetensorError) as error:
        _log.warning("The features were not cached, and will be computed again next time: %s", error)
    return data, tensors


@cache
def _code_version() -> str:
    """Hash the code that makes features, so that an upgrade never reads stale ones."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return digest([source.read_text(encoding="utf-8") for source in sources], version("spacy"))
