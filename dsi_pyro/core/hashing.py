"""A hash of all that decides a training, by which it knows its own checkpoint."""

import hashlib
from collections.abc import Iterable

import numpy as np
from torch import Tensor

from dsi_pyro.core.batch import Batch


def digest(parts: Iterable[object]) -> str:
    """Hash batches, tensors and arrays by content, lists and tuples by their items, the rest by `repr`."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Batch):
            part = part.dialogues, part.total_dialogues, sorted(part.tensors().items())
        if isinstance(part, Tensor):
            part = part.numpy(force=True)
        if isinstance(part, np.ndarray):
            hashed.update(ascii(part.shape).encode() + part.tobytes())
        else:
            hashed.update((digest(part) if isinstance(part, list | tuple) else f"{part!a},").encode())
    return hashed.hexdigest()
