"""Finding a model's priors, and making the models that differ from it in one of them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import torch

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Spec
from dsi_pyro.corpus.report import listing
from dsi_pyro.models import ModelSpec
from dsi_pyro.models.priors import Distribution, GlobalPrior, Prior, Seed, Sticky

Alternatives = Mapping[str, Any] | Iterable[str]

FACTORS = {
    "concentration": 10.0,
    "concentration0": 10.0,
    "concentration1": 10.0,
    "strength": 10.0,
    "scale": 3.0,
}
"""The parameters that say how firm a prior is, and what each is divided and multiplied by."""
LOG_ODDS_STEP = 1.0


class Alternative(NamedTuple):
    """A model with one setting changed: that setting's dotted path, and the change in words."""

    prior: str
    change: str
    spec: ModelSpec


def find_priors(spec: Spec, prefix: str = "") -> dict[str, Any]:
    """Return a model's priors by their dotted paths: its prior objects, seeds, and prior log odds."""
    found = {}
    for field in fields(spec):
        value, path = getattr(spec, field.name), prefix + field.name
        has_seeds = isinstance(value, tuple) and any(isinstance(item, Seed) for item in value)
        if isinstance(value, GlobalPrior | Prior | Sticky) or has_seeds or field.name.endswith("log_odds"):
            found[path] = value
        if isinstance(value, Spec):
            found |= find_priors(value, f"{path}.")
    return found


def alternatives_to(spec: ModelSpec, wanted: Alternatives | None) -> tuple[list[Alternative], list[str]]:
    """Return the models that `sensitivity` is to fit, and the paths of the priors that they don't vary."""
    priors = find_priors(spec)
    if isinstance(wanted, Mapping):
        given = dict(wanted)
    else:
        given = dict.fromkeys(priors if wanted is None else [wanted] if isinstance(wanted, str) else wanted)
    made = []
    for path, choices in given.items():
        if isinstance(choices, ModelSpec):
            made.append(Alternative(path, "", choices))
            continue
        if choices is None and path not in priors:
            raise DSIError(f"the model has no prior {path!r:.60}: it has {listing(priors, 30)}")
        if choices is None:
            changes = list(_usual_changes(priors[path]))
        else:
            changes = [
                (_in_words(value), value) for value in (choices if isinstance(choices, list) else [choices])
            ]
        before = len(made)
        for change, value in changes:
            try:
                made.append(Alternative(path, change, _with(spec, path.split("."), value)))
            except DSIError:  # a default change that the model refuses, as when that prior has no effect
                if choices is not None:
                    raise
        if wanted is not None and len(made) == before:
            raise DSIError(f"{path!r:.60} has no usual alternatives: give some, as in {{{path!r}: [...]}}")
    return made, [path for path in priors if all(each.prior != path for each in made)]


def _in_words(value: Any) -> str:
    """Write a value as a user would. Torch's own `repr` gives every Beta as "Beta()"."""
    if not isinstance(value, torch.distributions.Distribution):
        return repr(value)
    described = Distribution.of(value)
    given, order = dict(described.parameters), list(inspect.signature(type(value).__init__).parameters)[1:]
    if set(order[: len(given)]) != set(given):
        return repr(described)
    return f"{described.family}({', '.join(repr(given[name]) for name in order[: len(given)])})"


def _usual_changes(prior: Any) -> Iterator[tuple[str, Any]]:
    """Yield a firmer and a looser form of a prior, in words and as a value."""
    if isinstance(prior, Spec):
        for power, sign in (-1, "÷"), (1, "×"):
            changed, names = _rescaled(prior, power)
            if names:
                factor = FACTORS[names[0]]
                yield f"{names[0].rstrip('01')} {sign} {factor:g}", changed
    elif isinstance(prior, tuple) and isinstance(prior[0], Seed):
        yield "none", ()
    else:
        for step, sign in (-LOG_ODDS_STEP, "−"), (LOG_ODDS_STEP, "+"):
            moved = tuple(x + step for x in prior) if isinstance(prior, tuple) else prior + step
            yield f"{sign} {abs(step):g}", moved


def _rescaled(prior: Any, power: int) -> tuple[Any, list[str]]:
    """Return a prior with its `FACTORS` applied, and their names. One that has a prior passes it on."""
    if getattr(prior, "mode", None) == "fixed":
        return prior, []
    general = isinstance(getattr(prior, "parameters", None), tuple)  # its parameters are (name, value) pairs
    own = (
        dict(prior.parameters)
        if general
        else {field.name: getattr(prior, field.name) for field in fields(prior)}
    )
    changes, names = {}, []
    for name, value in own.items():
        if isinstance(value, Spec) and (name in FACTORS or name == "base_dist"):
            changes[name], inner = _rescaled(value, power)
            names += inner
        elif name in FACTORS and isinstance(value, float | int | tuple):
            changes[name] = _times(value, FACTORS[name] ** power)
            names.append(name)
    return replace(prior, **({"parameters": tuple((own | changes).items())} if general else changes)), names


def _times(value: Any, factor: float) -> Any:
    return tuple(_times(item, factor) for item in value) if isinstance(value, tuple) else value * factor


def _with(spec: Any, path: list[str], value: Any) -> Any:
    """Return a spec with the setting at this path replaced."""
    first, *rest = path
    known = [field.name for field in fields(spec)] if isinstance(spec, Spec) else []
    if first not in known:
        raise DSIError(
            f"{type(spec).__name__} has no setting {first!r:.60}: it has {listing(known, 30) or 'none'}"
        )
    return replace(spec, **{first: _with(getattr(spec, first), rest, value) if rest else value})
