"""Steps that the systems' migrations share."""

from collections.abc import Mapping
from typing import TypeVar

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
