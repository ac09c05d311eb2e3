"""The registry of what a run can hold, and the migrations from one format version to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

from dsi_pyro.core.errors import DSIError
from dsi_pyro.runs.run import VERSION, Run

Migration = Callable[[Run], Run]


@dataclass(frozen=True, eq=False)
class Kind:
    """One thing that a run can hold, such as a fit or a tracker.

    Define a kind and its migrations in a module that doesn't import torch, so that a command can open the
    run without it.

    Attributes
    ----------
    name : str
        What the manifest and the messages call it. It never changes once it is released.
    loader : str
        The function that builds the object from a `Run` of the current version, as ``module:function``.
        It is imported only when a run is loaded.
    migrations : mapping of int to callable
        For a format version, the function that takes a `Run` of that version and returns its data as the
        next version stores it. A version with no entry needs no change. A migration works on the plain data
        alone, and spells out the old and the new names, since today's classes will change again. It leaves
        ``version`` as it is. Nested runs are migrated after it, by their own kinds.

    Examples
    --------
    >>> def _rename_weights(run):
    ...     weights = run.tensors["model"]
    ...     return run.with_tensors(model={"emission": weights["layers.0.weight"]})
    >>> TAGGER = register(Kind("tagger", "taggers.saving:from_run", {1: _rename_weights}))
    """

    name: str
    loader: str
    migrations: Mapping[int, Migration] = field(default_factory=dict)


_KINDS: dict[str, Kind] = {}


def register(kind: Kind) -> Kind:
    """Add a kind to the registry, and return it. Two kinds can't share a name."""
    if _KINDS.get(kind.name, kind).loader != kind.loader:
        raise DSIError(f"there is already a kind of run named {kind.name!r}")
    _KINDS[kind.name] = kind
    return kind


def kind_of(run: Run) -> Kind:
    """Return a run's registered kind."""
    if run.kind not in _KINDS:
        raise DSIError(f"{run.source} holds a run of the unknown kind {run.kind!r:.60}: upgrade dsi-pyro")
    return _KINDS[run.kind]


def migrate(run: Run) -> Run:
    """Bring a run, and the runs that it holds, to the current format version."""
    migrations = kind_of(run).migrations
    for version in range(run.version, VERSION):
        run = replace(migrations[version](run) if version in migrations else run, version=version + 1)
    return replace(run, nested={role: migrate(held) for role, held in run.nested.items()})


def load_run(run: Run, **options: Any) -> Any:
    """Build the object that a run holds. `options`, such as ``device``, go to its kind's loader."""
    return resolve_name(kind_of(run).loader)(run, **options)
