"""A downstream model as a run: its settings in JSON, and its weights in safetensors."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from dsi_pyro.core.files import PathLike
from dsi_pyro.fitting.saving import packed
from dsi_pyro.runs.store import Run, encode


def save_model(
    path: PathLike, kind: str, data: Mapping[str, Any], tensors: Mapping[str, Tensor], overwrite: bool = False
) -> None:
    """Write a run of this kind: a folder that only its owner can read, whole or not at all.

    Parameters
    ----------
    path : path-like
        A new or empty folder.
    kind : str
        What messages call the model, such as ``tracker``.
    data : mapping
        Anything that JSON holds.
    tensors : mapping of str to Tensor
    overwrite : bool
        Replace a run that is there. Nothing else is ever deleted.
    """
    versions = {package: version(package) for package in ("dsi-pyro", "torch", "transformers")}
    parts = {"model.json": encode({"data": data, "versions": versions}), "model.safetensors": packed(tensors)}
    Run(Path(path), parts, kind=kind).write(overwrite)


def load_model(path: PathLike, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the data and the tensors that `save_model` was given. The tensors are on the CPU.

    Raises
    ------
    DSIError
        If the run is missing, damaged, of a newer format or of another kind.
    """
    parts = Run.read(path, [kind]).parts
    return json.loads(parts["model.json"])["data"], safetensors.torch.load(parts["model.safetensors"])
