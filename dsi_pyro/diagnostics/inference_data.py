"""From named arrays to ArviZ's container. This is the one place where ArviZ 0.23 and 1.x differ."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import arviz as az
import xarray as xr
from numpy.typing import NDArray

from dsi_pyro.core.files import atomic_file

Variable = tuple[tuple[str, ...], NDArray[Any]]
"""The names of an array's axes, and the array."""


@dataclass(frozen=True)
class NamedArrays:
    """An export, in NumPy's and Python's types alone.

    Attributes
    ----------
    groups : mapping of str to mapping of str to Variable
    labels : mapping of str to sequence
        The coordinates of each axis. Any other axis is numbered.
    attributes : mapping of str to str
    """

    groups: Mapping[str, Mapping[str, Variable]]
    labels: Mapping[str, Sequence[Any]]
    attributes: Mapping[str, str]


def convert(arrays: NamedArrays) -> Any:
    """Return an ``InferenceData`` under ArviZ 0.23, and an ``xarray.DataTree`` under 1.x."""
    datasets: dict[str, Any] = {}
    for group, variables in arrays.groups.items():
        dataset = xr.Dataset(dict(variables), attrs=dict(arrays.attributes))
        labels = {
            axis: list(arrays.labels.get(str(axis), range(size))) for axis, size in dataset.sizes.items()
        }
        datasets[group] = dataset.assign_coords(labels)
    return (
        az.InferenceData(**datasets) if az.__version__.startswith("0.") else xr.DataTree.from_dict(datasets)
    )


def write_netcdf(converted: Any, path: str | os.PathLike[str]) -> None:
    """Write what `convert` returned to a file that either version's ``az.from_netcdf`` reads."""
    tree = converted if isinstance(converted, xr.DataTree) else converted.to_datatree()
    compression = {
        group.path: {
            name: {"zlib": True} for name, array in group.data_vars.items() if array.dtype.kind in "bif"
        }
        for group in tree.children.values()
    }
    # In memory first, since HDF5 crashes the process if the disk fills up under it.
    content = tree.to_netcdf(engine="h5netcdf", encoding=compression)
    with atomic_file(path) as partial:
        partial.write_bytes(content)
