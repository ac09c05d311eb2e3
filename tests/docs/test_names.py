"""The names that the manual shows exist, and so do those that a released manual showed."""

import inspect
import pkgutil
import re
from functools import reduce
from pathlib import Path

import pytest

import dsi_pyro as dsi
from dsi_pyro.inference import start_model

ROOT = Path(__file__).parents[2]
MODULES = {
    "dsi": "dsi_pyro",
    "dsi_pyro": "dsi_pyro",
    "downstream": "dsi_pyro.downstream",
    "priors": "dsi_pyro.models.priors",
}
BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
FILE_ENDING = re.compile(r"\.(md|py|json|jsonl|toml|csv|nc|safetensors)$")


@pytest.fixture(scope="module")
def objects():
    features = dsi.featurize(dsi.sample(40))
    model, hmm = (
        start_model(spec, features.sizes, features.training) for spec in (dsi.DSIGM(slots=20), dsi.DSIHMM())
    )
    fit = dsi.fit(features.corpus, training=dsi.Training(steps=2))
    return {"corpus": features.corpus, "features": features, "fit": fit, "model": model, "hmm": hmm}


def fault(name, objects, keywords=()):
    """Say what is wrong with a dotted name and its keywords, or return None."""
    root, *path = name.split(".")
    try:
        if root in MODULES:
            found = pkgutil.resolve_name(".".join([MODULES[root], *path]))
        else:
            found = reduce(getattr, path, objects[root])
    except (AttributeError, ImportError) as error:
        return f"{name}: {error}"
    if keywords and (missing := set(keywords) - inspect.signature(found).parameters.keys()):
        return f"{name} doesn't take {sorted(missing)}"
    return None


def test_a_missing_name_or_keyword_is_noticed():
    assert fault("dsi.plots.elbo", {}, ["ax"]) is None
    assert "colour" in fault("dsi.plots.elbo", {}, ["colour"])
    assert "absent" in fault("dsi_pyro.models.absent", {})


def test_every_name_in_the_prose_exists(objects):
    """Those in the code blocks are covered by running them."""
    prose = "".join(
        BLOCK.sub("", page.read_text("utf-8")) for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
    )
    roots = "|".join([*MODULES, "corpus", "features", "fit"])
    quoted = " ".join(re.findall(r"`([^`]+)`", prose))
    names = {
        name
        for name in re.findall(rf"(?<![\w./-])(?:{roots})(?:\.\w+)+", quoted)
        if not FILE_ENDING.search(name)
    }
    assert {"dsi.name_from_gold", "fit.stream", "dsi_pyro.evaluation.baselines"} <= names
    assert not [found for name in sorted(names) if (found := fault(name, objects))]


def test_every_released_name_still_exists(objects):
    lines = Path(__file__).with_name("released_names.txt").read_text("utf-8").splitlines()
    pinned = [re.findall(r"[\w.]+", line) for line in lines if line and not line.startswith("#")]
    assert len(pinned) > 100
    assert not [found for name, *keywords in pinned if (found := fault(name, objects, keywords))]
