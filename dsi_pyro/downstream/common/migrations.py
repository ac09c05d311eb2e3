"""Steps that the systems' migrations share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from dsi_pyro.corpus.seen import signatures_from_version_1
from dsi_pyro.runs.run import Run

Array = TypeVar("Array")


def renamed(arrays: Mapping[str, Array], names: Mapping[str, str]) -> dict[str, Array]:
    """Return the arrays that `names` covers, under their new names.

    ``{"a.b": "c"}`` renames ``a.b`` to ``c``, and ``a.b.weight`` to ``c.weight``.
    """
    return {
        new + name.removeprefix(old): array
        for old, new in names.items()
        for name, array in arrays.items()
        if name == old or name.startswith(f"{old}.")
    }


def with_signatures(run: Run, **added: Any) -> Run:
    """Replace version 1's hashes of each training dialogue's text and id, and add to the system's data."""
    document = run.documents["model"]
    learned = signatures_from_version_1(document["data"]["learned"])
    return run.with_documents(model={**document, "data": {**document["data"], "learned": learned, **added}})
