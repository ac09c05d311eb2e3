"""Frozen settings that pydantic checks against their annotations, and their form as JSON or TOML data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, WrapValidator
from pydantic_core import core_schema

from dsi_pyro.core.errors import DSIError


def must_be(wanted: str) -> WrapValidator:
    """Return the last item of an ``Annotated`` type: the words that finish its error, "x must be ..."."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(wanted) from None

    return WrapValidator(validate)


Number = Annotated[float, must_be("a finite number")]
Positive = Annotated[float, Field(gt=0), must_be("a positive number")]
Share = Annotated[float, Field(ge=0, lt=1), must_be("at least 0 and less than 1")]
Natural = Annotated[int, Field(ge=1), must_be("a whole number of 1 or more")]
Flag = Annotated[bool, must_be("true or false")]

_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)
_STORED: dict[str, type] = {}


def check(annotation: Any, /, **values: Any) -> None:
    """Refuse any of these named values that isn't of a type, as in ``check(Natural, steps=steps)``.

    Raises
    ------
    DSIError
        With the name, what it must be, and what it is.
    """
    for name, value in values.items():
        try:
            _adapter(annotation).validate_python((_frozen(value),))
        except ValidationError as error:
            wanted = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input should be ")
            raise DSIError(f"{name} must be {wanted}, not {value!r}") from None


@dataclass(frozen=True)
class Spec:
    """A small value: printable, comparable and storable. Subclasses are frozen dataclasses.

    The library's own fields are checked against their annotations. For more checks, extend `__post_init__`.

    Attributes
    ----------
    stored_as : str or None
        Its ``type`` in runs and TOML files, set by ``class Mixture(Prior, stored_as="Mixture")``. It must
        never change, whatever the class comes to be called. A user's class defaults to its own name.
    """

    stored_as: ClassVar[str | None] = None

    def __init_subclass__(cls, stored_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.stored_as = stored_as if _is_ours(cls) else f"user.{stored_as or cls.__name__}"
        if stored_as and _is_ours(cls):
            _STORED[stored_as] = cls

    def __post_init__(self) -> None:
        kind: type = type(self)
        annotations = _checked_annotations(kind)
        for field in fields(self):
            value = _frozen(getattr(self, field.name))
            object.__setattr__(self, field.name, value)
            if field.name in annotations:
                check(annotations[field.name], **{f"{type(self).__name__}: {field.name}": value})

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        # As a field of another spec, it was checked when it was made, so only its class is left to check.
        return core_schema.custom_error_schema(
            core_schema.is_instance_schema(cls), "spec", custom_error_message=f"a {cls.__name__} object"
        )


def to_dict(spec: Spec) -> dict[str, Any]:
    """Return a model specification, a prior or other settings as data that JSON and TOML can hold.

    The key ``type`` is `Spec.stored_as`, which for a user's own class is ``user.Name``.
    """
    if spec.stored_as is None:
        raise TypeError(f"{type(spec).__name__} can't be stored: its class statement has no stored_as")
    data: dict[str, Any] = {"type": spec.stored_as}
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
        The user's own priors and models. Nothing is ever imported because `data` names it.

    Raises
    ------
    DSIError
        If a type or a field is unknown, or a value is refused.
    """
    known = dict(_STORED)
    for kind in classes:
        if name := getattr(kind, "stored_as", None):
            known[name] = kind
            known.setdefault(name.removeprefix("user."), kind)
    if not isinstance(data, Mapping) or "type" not in data:
        raise DSIError('a model or prior needs a "type", such as "DSIGM" or "Mixture"')
    return _built(data, known)


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # In a tuple, since pydantic takes no configuration for a bare dataclass.
    return TypeAdapter(tuple[annotation], config=_STRICT)


@cache
def _checked_annotations(kind: type) -> dict[str, Any]:
    """Leave out a user's own annotations, which may be loose, or name what can't be resolved."""
    ours = [base for base in reversed(kind.__mro__) if _is_ours(base)]
    return {name: hint for base in ours for name, hint in get_type_hints(base, include_extras=True).items()}


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("dsi_pyro.")


def _frozen(value: Any) -> Any:
    """Turn lists into tuples, and NumPy's numbers and arrays into Python's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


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
