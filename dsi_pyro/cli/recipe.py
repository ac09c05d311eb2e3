"""The model, training and read-out settings that the options of ``fit`` and its TOML file add up to."""

import os
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from dsi_pyro.commands.console import say
from dsi_pyro.core.errors import DSIError
from dsi_pyro.core.settings import Spec
from dsi_pyro.inference import Training
from dsi_pyro.models import DSIGM, DSIHMM, DSIBase, DSIState, ModelSpec, from_dict, to_dict
from dsi_pyro.states.registry import readout_for
from dsi_pyro.states.settings import ReadOut

MODELS: dict[str, Any] = {"base": DSIBase, "gm": DSIGM, "hmm": DSIHMM, "state": DSIState}
PAPER_FEATURES = {"extractor": "linguistic", "dimensions": 256}


class Recipe(NamedTuple):
    """What `fit` takes besides the features."""

    model: ModelSpec
    training: Training
    readout: ReadOut


def choose_recipe(
    model: str | None, paper: bool, priors: str | None, start: Recipe | None, extractor: str | None = None
) -> Recipe:
    """Lay a TOML file over the paper's settings, or those of the run to start from, or else the defaults."""
    given = read_toml(priors) if priors else {}
    if "type" in given:
        names = {kind.stored_as: name for name, kind in MODELS.items()}
        if (named := names.get(str(given["type"]))) is None:
            raise DSIError(f"{priors}: type must be one of {', '.join(names)}, not {given['type']!r:.60}")
        if model not in (None, named):
            raise DSIError(f"{priors} describes a {given['type']}, but --model is {model}")
        model = named
    if paper:
        if model in ("hmm", "state"):
            raise DSIError("--paper is for the paper's models: choose --model base or --model gm")
        base = Recipe(MODELS[model or "gm"].paper(), Training(), ReadOut.paper())
    elif start and (model is None or type(start.model) is MODELS[model]):
        base = start
    else:
        spec = MODELS[model or _default_model(given, priors, extractor)]()
        base = Recipe(spec, Training(), readout_for(spec))
    try:
        training, readout = given.pop("training", {}), given.pop("readout", {})
        return Recipe(*map(_changed, base, (given, training, readout)))
    except DSIError as error:
        raise DSIError(f"{priors}: {error}") from error


def _default_model(given: dict[str, Any], priors: str | None, extractor: str | None) -> str:
    """Choose DSI-State, unless the file or the extractor is DSI-HMM's."""
    of_hmm, of_state = (given.keys() & {field.name for field in fields(kind)} for kind in (DSIHMM, DSIState))
    if extractor == "linguistic":
        say("Fitting DSI-HMM, since DSI-State takes no extractor.")
    elif of_hmm and of_state <= of_hmm:
        hint = " For DSI-State, pass --model state." if of_state == of_hmm else ""
        say(f"Fitting DSI-HMM, since {priors} has its settings and no type.{hint}")
    else:
        return "state"
    return "hmm"


def _changed(spec: Spec, changes: Any) -> Any:
    kind = str(spec.stored_as)
    if not isinstance(changes, dict) or changes.get("type", kind) != kind:
        raise DSIError(f"{kind.lower()} must be a table of {kind}'s settings")
    return from_dict(to_dict(spec) | changes)


def read_toml(path: str) -> dict[str, Any]:
    """Read a TOML file, or say in one line why it can't be read."""
    try:
        return tomllib.loads(Path(os.path.expanduser(path)).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DSIError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError:
        raise DSIError(f"{path} is not UTF-8 text, as TOML must be") from None
    except (ValueError, RecursionError) as error:
        raise DSIError(f"{path} is not valid TOML: {error}") from error
