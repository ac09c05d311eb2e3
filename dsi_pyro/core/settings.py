"""Frozen settings that are checked when made, and their form as plain JSON or TOML data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from dsi_pyro.core.errors import DSIError


class Rule(NamedTuple):
    """A test of one setting, and the words that finish "must be ..."."""

    holds: Callable[[Any], bool]
    wanted: str

    def or_none(self) -> Rule:
        """Return this rule, with ``None`` allowed too."""
        return Rule(lambda x: x is None or self.holds(x), self.wanted)

    def or_several(self) -> Rule:
        """Return this rule, with a tuple of such values allowed too."""
        return Rule(
            lambda x: bool(x) and all(map(self.holds, x)) if isinstance(x, tuple) else self.holds(x),
            f"{self.wanted}, or a list of them",
        )


def _is_number(x: Any) -> bool:
    return isinstance(x, Real) and not isinstance(x, bool) and math.isfinite(x)


NUMBER = Rule(_is_number, "a finite number")
POSITIVE = Rule(lambda x: _is_number(x) and x > 0, "a positive number")
SHARE = Rule(lambda x: _is_number(x) and 0 <= x < 1, "at least 0 and less than 1")
COUNT = Rule(lambda x: _is_number(x) and x >= 1 and isinstance(x, Integral), "a whole number of 1 or more")
FLAG = Rule(lambda x: isinstance(x, bool), "true or false")


def one_of(*choices: str) -> Rule:
    """Return the rule that a setting is one of these strings."""
    return Rule(lambda x: x in choices, "one of " + ", ".join(map(repr, choices)))


def instance_of(kind: type) -> Rule:
    """Return the rule that a setting is an object of this class."""
    return Rule(lambda x: isinstance(x, kind), f"a {kind.__name__} object")


@dataclass(frozen=True)
class Spec:
    """A small value: printable, comparable and serialisable. Subclasses are frozen dataclasses."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _frozen(getattr(self, field.name)))
        for name, rule in self.rules().items():
            value = getattr(self, name)
            if not rule.holds(value):
                raise DSIError(f"{type(self).__name__}: {name} must be {rule.wanted}, not {value!r}")

    def rules(self) -> dict[str, Rule]:
        """Return the rule that each field must meet."""
        return {}


def _frozen(value: Any) -> Any:
    """Turn lists into tuples, and NumPy's numbers and arrays into Python's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def to_dict(spec: Spec) -> dict[str, Any]:
    """Return a model specification, a prior or training settings as data that JSON and TOML can hold.

    The key ``type`` names the class. A user's own class is written as ``user.Name``.
    """
    data: dict[str, Any] = {"type": _type_name(type(spec))}
    for field in fields(spec):
        value = getattr(spec, field.name)
        if value is not None or field.default is not None:  # TOML has no null
            data[field.name] = _plain(value)
    return data


def from_dict(data: Mapping[str, Any], classes: Iterable[type] = ()) -> Any:
    """Rebuild what `to_dict` wrote. Fields that are left out take their defaults.

    Parameters
    ----------
    data : mapping
    classes : iterable of type
        The user's own priors. Nothing is ever imported because `data` names it.

    Raises
    ------
    DSIError
        If a type or a field is unknown, or a value breaks its rule.
    """
    known = {kind.__name__: kind for kind in _subclasses(Spec) if _is_ours(kind)}
    for kind in classes:
        known[_type_name(kind)] = kind
        known.setdefault(kind.__name__, kind)
    if not isinstance(data, Mapping) or "type" not in data:
        raise DSIError('a model or prior needs a "type", such as "DSIGM" or "Mixture"')
    return _built(data, known)


def _plain(value: Any) -> Any:
    if isinstance(value, Spec):
        return to_dict(value)
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _built(value: Any, known: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return [_built(item, known) for item in value]
    if not isinstance(value, Mapping):
        return value
    if "type" not in value:
        return {key: _built(item, known) for key, item in value.items()}
    name = str(value["type"])
    if name.startswith("user.") and name not in known:
        raise DSIError(f"{name[5:]} is a class of your own: define it, and pass it in classes=[...]")
    if name not in known:
        raise DSIError(f"unknown type {name!r}: the types are {', '.join(sorted(known))}")
    settings = {key: _built(item, known) for key, item in value.items() if key != "type"}
    allowed = [field.name for field in fields(known[name])]
    if unknown := sorted(settings.keys() - set(allowed)):
        raise DSIError(f"{name} has no setting {unknown[0]!r}: it has {', '.join(allowed) or 'none'}")
    try:
        return known[name](**settings)
    except TypeError as error:
        raise DSIError(f"cannot make {name}: {error}") from error


def _subclasses(kind: type) -> Iterator[type]:
    subclass: type
    for subclass in kind.__subclasses__():
        if not getattr(subclass, "__abstractmethods__", None):
            yield subclass
        yield from _subclasses(subclass)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("dsi_pyro.")


def _type_name(kind: type) -> str:
    return kind.__name__ if _is_ours(kind) else f"user.{kind.__name__}"
