"""The pretrained encoder that a system's run names, and doesn't hold."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Protocol, TypeVar

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.files import PathLike
from dsi_pyro.downstream.common.storage import stored_data
from dsi_pyro.features.settings import FeatureSettings, require_encoder_folder
from dsi_pyro.runs.run import Run


class _Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str: ...


Loaded = TypeVar("Loaded", bound=_Fingerprinted)


def recorded_encoder(run: Run, moved: PathLike | None, load: Callable[[str], Loaded]) -> tuple[str, Loaded]:
    """Load the encoder under a run's ``encoder``, from where it has `moved` if given. Also return its name.

    Raises
    ------
    DSIError
        If its folder is gone, or its weights are not those that the run was trained with.
    """
    recorded = stored_data(run)["encoder"]
    if moved is None:
        require_encoder_folder(recorded["name"])
    name = str(FeatureSettings(encoder=os.fspath(moved or recorded["name"])).encoder)
    if (loaded := load(name)).fingerprint != recorded["fingerprint"]:
        raise DSIError(
            f"the encoder {name!r} has other weights than those that {run.source} was trained with"
        )
    return name, loaded
