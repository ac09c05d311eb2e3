"""A run as plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

VERSION = 2
"""The format version that this release writes."""


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """All that is saved of a fit or a trained system: JSON data and named arrays.

    Every name in a run is part of the format. Choose it by hand, and never derive it from a class's name or
    an attribute's path, so that the code can be rearranged without a migration.

    Attributes
    ----------
    kind : str
        The name of its `Kind`.
    documents : mapping of str to JSON data
        Each is stored as a JSON file. Here and in `tensors`, a name is lower-case letters and underscores.
    tensors : mapping of str to mapping of str to ndarray
        Each set of named arrays is stored as a safetensors file.
    reviews : sequence of JSON data
        For a fit, the slots' decisions as fitted and after each review. The last are in force.
    nested : mapping of str to Run
        The runs that it holds, by their role, such as the fit that gives an act predictor its states.
    version : int
        The format version that the data is in. `read_run` always returns the current one.
    source : str
        Where it was read from, for messages. It isn't stored.
    """

    kind: str
    documents: Mapping[str, Any] = field(default_factory=dict)
    tensors: Mapping[str, Mapping[str, NDArray[Any]]] = field(default_factory=dict)
    reviews: Sequence[Any] = ()
    nested: Mapping[str, Run] = field(default_factory=dict)
    version: int = VERSION
    source: str = "the run"

    def with_documents(self, **documents: Any) -> Run:
        """Return this run with these documents added or replaced."""
        return replace(self, documents={**self.documents, **documents})

    def with_tensors(self, **tensors: Mapping[str, NDArray[Any]]) -> Run:
        """Return this run with these sets of arrays added or replaced."""
        return replace(self, tensors={**self.tensors, **tensors})
