"""`Distribution`: any torch or Pyro distribution as a prior, written as data so that a run can store it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, ClassVar, Literal

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution as TorchDistribution

from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.randomness import seeded
from dsi_pyro.models.distributions import logs
from dsi_pyro.models.priors.automatic import AutoGlobal, AutoNumbers, AutoSimplex
from dsi_pyro.models.priors.families import (
    Binary,
    SoftmaxNormal,
    bounds,
    described,
    is_simplex,
    matched_concentration,
    of_one_entry,
)
from dsi_pyro.models.priors.sites import GlobalPrior, Mode

Per = Literal["table", "row", "column", "entry"]

_FAMILIES = {
    name: kind
    for name, kind in (vars(dist) | {"Binary": Binary, "SoftmaxNormal": SoftmaxNormal}).items()
    if isinstance(kind, type) and issubclass(kind, TorchDistribution)
}
_MIXED = ("mixture_distribution", "component_distribution")
_WRAPPED = ("base_dist", *_MIXED)
"""The parameters that are themselves distributions. A distribution given for any other is its prior."""
_BASES = ("base", "log_base")
_WORTH_DRAWS = 20_000


@dataclass(frozen=True, init=False, repr=False)
class Distribution(GlobalPrior, stored_as="Distribution"):
    """Any continuous torch or Pyro distribution, as the prior of a global. Its parameters may have priors.

    Parameters
    ----------
    family : str or type
        A class of ``pyro.distributions``, or its name, or ``"SoftmaxNormal"``.
    parameters : mapping, optional
        The same as `named`, for TOML.
    mode : {"variational", "point"}
    per : {"table", "row", "column", "entry"}
        As the prior of a parameter: whether the table has one such parameter, or one for each of these.
    **named
        The family's parameters. Each is a number, an array that broadcasts to the global, or a prior. Where
        the model has a base for a table, it may also be ``"base"`` or ``"log_base"``.

    Attributes
    ----------
    families : mapping of str to callable
        Further families, by name, which a subclass of your own may set.

    Examples
    --------
    >>> Distribution("StudentT", df=4, scale=Distribution("HalfNormal", scale=1))
    Distribution('StudentT', df=4, scale=Distribution('HalfNormal', scale=1))
    """

    families: ClassVar[Mapping[str, Callable[..., Any]]] = {}

    family: str
    parameters: tuple[tuple[str, Any], ...]
    per: Per = "table"
    mode: Mode = field(default="variational", kw_only=True)

    def __init__(
        self,
        family: str | type,
        parameters: Any = (),
        *,
        mode: Mode = "variational",
        per: Per = "table",
        value: None = None,
        **named: Any,
    ) -> None:
        try:
            given = dict(parameters, **named)
        except (TypeError, ValueError):
            raise DSIError("Distribution: give the parameters by name, as in scale=1") from None
        if isinstance(family, type) and not family.__module__.startswith(("torch.", "pyro.", "dsi_pyro.")):
            if family not in self.families.values():
                raise _not_storable(family)
            family = next(name for name, own in self.families.items() if own is family)
        stored = {
            "family": family.__name__ if isinstance(family, type) else family,
            "parameters": sorted((name, _as_parameter(x)) for name, x in given.items()),
        }
        for name, x in (stored | {"mode": mode, "per": per, "value": value}).items():
            object.__setattr__(self, name, x)
        self.__post_init__()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family not in (known := {*_FAMILIES, *self.families}):
            near = "".join(f": did you mean {name!r}?" for name in get_close_matches(self.family, known, 1))
            raise DSIError(f"{self.family!r} is no distribution of torch's or Pyro's{near}")
        if self.mode == "fixed":
            raise DSIError(
                f"{self}: a fixed parameter has no prior. Fix it with Dirichlet, Normal or LogNormal"
            )
        if self.mode == "point" and self.hyperpriors():
            raise DSIError(f'{self} needs mode="variational": the joint mode of a hierarchy has no spread')
        self._check_parameters()

    def __repr__(self) -> str:
        options = [
            (name, x) for name in ("per", "mode") if (x := getattr(self, name)) != getattr(Distribution, name)
        ]
        settings = "".join(f", {name}={x!r}" for name, x in (*self.parameters, *options))
        return f"{type(self).__name__}({self.family!r}{settings})"

    @classmethod
    def of(cls, distribution: Any, **options: Any) -> Distribution:
        """Describe a torch or Pyro distribution. The options are `mode` and `per`."""
        while isinstance(
            distribution, torch.distributions.Independent | dist.torch_distribution.ExpandedDistribution
        ):
            distribution = distribution.base_dist  # a prior is broadcast, and the whole table is one event
        kind, given, has_alternative = type(distribution), {}, False
        for name, argument in list(inspect.signature(kind.__init__).parameters.items())[1:]:
            if argument.default is None:  # one of several forms, such as probs and logits
                if has_alternative or name not in vars(distribution):
                    continue
                has_alternative = True
            if not hasattr(distribution, name):
                raise _not_storable(kind)
            given[name] = _as_written(getattr(distribution, name))
        return cls(kind, given, **options)

    @property
    def support(self) -> Any:
        """The constraint on its values. It is a `DSIError` unless they are continuous numbers or vectors."""
        support = self._example().support
        if support.is_discrete or of_one_entry(support).event_dim > is_simplex(support):
            raise DSIError(
                f"{self} can't be a prior here: a global holds continuous numbers or probabilities"
            )
        return support

    def site(self, name: str, shape: tuple[int, ...] | int, base: Tensor | None = None) -> Any:
        """Return an `AutoGlobal` of this shape. A bare D means a transition matrix, with a sticky base."""
        if isinstance(shape, int):
            return self.site(name, (shape, shape), 0.9 * torch.eye(shape) + 0.1 / shape)
        kind = AutoSimplex if is_simplex(self.support) else AutoNumbers
        return kind(name, self, tuple(shape), self._parents(name, tuple(shape)), base)

    def worth(self, outcomes: int) -> list[float]:
        """Return the concentration of the Dirichlet that has this prior's mean and total variance."""
        with seeded(0):
            draws = self.site(self.family, (outcomes,)).prior().sample((_WORTH_DRAWS,)).double()
        return (draws.mean(0) * matched_concentration(draws.mean(0), draws.var(0))).tolist()

    def hyperpriors(self) -> list[tuple[Distribution, str, Distribution]]:
        """List the parameters that have priors: the distribution that has each, its name, and its prior."""
        found = []
        for name, x in self.parameters:
            if isinstance(x, Distribution):
                found += x.hyperpriors() if name in _WRAPPED else [(self, name, x)]
        return found

    def given(
        self, values: Iterator[Tensor], like: Tensor, base: Tensor | None, validate: bool = False
    ) -> Any:
        """Return the torch distribution, given a value for each of `hyperpriors` in turn.

        `like` has the dtype and the device to use, and its last axis is as long as the global's.
        """
        arguments = {}
        for name, x in self.parameters:
            if name in _WRAPPED and isinstance(x, Distribution):
                arguments[name] = x.given(values, like, base, validate)
                continue
            if isinstance(x, Distribution):
                value = next(values).to(like)
                value = value[..., 0] if self._is_for_rows(name) else value
            elif x in _BASES:
                if base is None:
                    raise DSIError(f"the model has no {x} for this global")
                value = (base if x == "base" else logs(base)).to(like)
            else:
                value = like.new_tensor(x)
            if self._is_vector(name) and value.shape[-1:] in ((), (1,)):
                value = value.expand(*value.shape[:-1], self._width(like.shape[-1]))
            arguments[name] = value
        if self.family in self.families:
            return self.families[self.family](**arguments)
        return _FAMILIES[self.family](**arguments, validate_args=validate)

    def _parents(self, name: str, shape: tuple[int, ...]) -> list[AutoGlobal]:
        """Return a site for each parameter that has a prior. It has an axis for each of the global's."""
        parents = []
        for owner, parameter, prior in self.hyperpriors():
            rows = shape[:-1] if prior.per in ("row", "entry") else (1,) * (len(shape) - 1)
            columns = max(1, owner._width(shape[-1])) if prior.per in ("column", "entry") else 1
            if columns > 1 and (owner._is_for_rows(parameter) or self.family == "Binary"):
                raise DSIError(f'{self}: a row has one {parameter}, so per must be "table" or "row"')
            parents.append(prior.site(f"{name}_{parameter}", (*rows, columns)))
        return parents

    def _check_parameters(self) -> None:
        for name, x in self.parameters:
            if isinstance(x, Distribution):
                if name in _MIXED and x.hyperpriors():
                    raise DSIError(f"{self}: the parameters of a mixture's parts can't have priors")
            elif name in _WRAPPED or not (x in _BASES or _is_finite(x)):
                wanted = (
                    "a distribution" if name in _WRAPPED else "a finite number, an array of them or a prior"
                )
                raise DSIError(f"{self.family}: {name} must be {wanted}, not {x!r:.60}")
        for name, x in self.parameters:
            wanted = self._constraint(name)
            if isinstance(x, Distribution) and wanted is not None:
                (low, high), (least, most) = bounds(x.support), bounds(wanted)
                if wanted.event_dim > 1:
                    raise DSIError(f"{self.family}: {name} is a matrix, which can't have a prior")
                if low < least or high > most:
                    has = f"{x} gives {described(x.support)}"
                    raise DSIError(f"{self.family}: {name} needs a prior on {described(wanted)}, and {has}")
                if is_simplex(x.support) and x.per in ("table", "row"):
                    raise DSIError(
                        f'{self.family}: {x} gives a whole row, so per must be "column" or "entry"'
                    )
        with torch.enable_grad():
            support = of_one_entry(self._example().support)
        if any(
            getattr(getattr(support, end, 0), "requires_grad", 0) for end in ("lower_bound", "upper_bound")
        ):
            raise DSIError(f"{self}: a parameter that bounds the support can't have a prior")

    def _example(self) -> Any:
        """Return the distribution at some valid values of its parameters, to see its support."""
        inside = (
            0.5 if is_simplex(prior.support) else _inside(*bounds(prior.support))
            for *_, prior in self.hyperpriors()
        )
        values = (torch.tensor([x], requires_grad=True) for x in inside)
        width = max([2, *(torch.tensor(x).shape[-1] for _, x in self.parameters if isinstance(x, tuple))])
        like = torch.ones(width + 2 - self._width(2))
        try:
            return self.given(values, like, torch.tensor(0.5), validate=True)
        except DSIError:
            raise
        except (TypeError, ValueError, RuntimeError, AssertionError, AttributeError) as error:
            raise DSIError(f"cannot make {self}: {str(error).partition(', but found')[0]}") from error

    def _constraint(self, name: str) -> Any:
        known = getattr(self.families.get(self.family) or _FAMILIES[self.family], "arg_constraints", None)
        found = known.get(name) if isinstance(known, dict) else None
        return None if torch.distributions.constraints.is_dependent(found) else found

    def _is_vector(self, name: str) -> bool:
        return self.family == "LogisticNormal" or getattr(self._constraint(name), "event_dim", 0) == 1

    def _is_for_rows(self, name: str) -> bool:
        """Tell whether a parameter is one number for a whole vector, as a multivariate t's df is."""
        return not self._is_vector(name) and any(self._is_vector(other) for other, _ in self.parameters)

    def _width(self, entries: int) -> int:
        """Return the length of a vector parameter, for rows of this many entries."""
        return entries - (self.family == "LogisticNormal")


def _as_written(x: Any) -> Any:
    """Return single-precision numbers in their shortest decimals: 0.2, and not 0.20000000298."""
    if isinstance(x, Tensor) and x.dtype == torch.float:
        return x.numpy(force=True).astype(str).astype(float).tolist()
    return x


def _as_parameter(x: Any) -> Any:
    if isinstance(x, TorchDistribution):
        return Distribution.of(x)
    if isinstance(x, GlobalPrior) and not isinstance(x, Distribution):  # Dirichlet, Normal or LogNormal
        return Distribution(type(x).__name__, **{each.name: getattr(x, each.name) for each in fields(x)})
    return x


def _is_finite(x: Any) -> bool:
    try:
        numbers = torch.tensor(x, dtype=torch.float)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return False
    return bool(numbers.numel() and numbers.isfinite().all())


def _inside(low: float, high: float) -> float:
    return (low + high) / 2 if high - low < torch.inf else min(max(0.0, low + 1), high - 1)


def _not_storable(kind: type) -> DSIError:
    return DSIError(
        f"a run holds no code, so it can't store a {kind.__name__}: "
        "put a function that makes it in the `families` of a subclass of priors.Distribution"
    )
