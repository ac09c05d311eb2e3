import gc
import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import dsi_pyro as dsi
from dsi_pyro.core.files import atomic_file

SLOWEST_FILES = ("test_examples.py", "test_notebooks.py", "test_fits.py", "test_cluster.py")
SLOWEST_FILES += ("test_prediction.py", "test_state_model_on_logs.py")


def pytest_collection_modifyitems(items):
    """Start with the slowest files, so that no process is left with one at the end while the others idle."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


def pytest_collection_finish():
    """Collect cycles seldom, and not among the libraries' objects, which would take half a second."""
    gc.set_threshold(20_000)
    gc.freeze()


@pytest.fixture(scope="session")
def corpora():
    folder = os.environ.get("DSI_PYRO_CORPORA")
    if not folder:
        pytest.skip("set DSI_PYRO_CORPORA to test on the real corpora")
    return Path(folder)


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """A folder that all the processes of this run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def feature_cache(common_folder):
    """Keep the tests' features out of the user's cache. DSI_PYRO_TEST_CACHE keeps them between runs."""
    folder = os.environ.get("DSI_PYRO_TEST_CACHE") or str(common_folder / "cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSI_PYRO_CACHE", folder)
        yield Path(folder)


@pytest.fixture(scope="session")
def fit_once(common_folder):
    """Return `dsi.fit` for a fit with a name, which the first process to need it makes for all."""

    def fit(name, features, *arguments, **options):
        if not (path := common_folder / f"{name}.pickle").exists():
            made = dsi.fit(features, *arguments, **options)
            with atomic_file(path) as partial:
                partial.write_bytes(pickle.dumps(replace(made, features=None)))
        return replace(pickle.loads(path.read_bytes()), features=features, featurizer=features.featurizer)

    return fit


@pytest.fixture(scope="session")
def features():
    """The synthetic sample's candidates."""
    return dsi.featurize(dsi.sample())


@pytest.fixture(scope="session")
def fewer_features():
    """The candidates of 100 dialogues, for a test that makes a fit of its own. It takes a third as long."""
    return dsi.featurize(dsi.sample(100))


@pytest.fixture(scope="session")
def fewer_spans():
    """DSI-State's features of the same dialogues."""
    return dsi.featurize(dsi.sample(100), dsi.DSIState())


@pytest.fixture(scope="session")
def state_fit(fit_once):
    """The default fit of the synthetic sample. Many tests share it and those below: change only a copy."""
    return fit_once("state", dsi.featurize(dsi.sample(), dsi.DSIState()))


@pytest.fixture(scope="session")
def hmm_fit(fit_once, features):
    return fit_once("hmm", features, dsi.DSIHMM(), training=dsi.Training(steps=30))


@pytest.fixture(params=["state_fit", "hmm_fit"])
def either_fit(request):
    """A fit with each kind of features and reader."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def gm_fit(fit_once, features):
    spec = dsi.DSIGM(prior=dsi.priors.Mixture(6), slots=100)
    return fit_once("gm", features, spec, training=dsi.Training(steps=150, check_every=25))


@pytest.fixture(scope="session")
def base_fit(fit_once, features):
    spec = dsi.DSIBase(slots=100)
    return fit_once("base", features, spec, training=dsi.Training(steps=150, check_every=25))


@pytest.fixture
def two_processes(monkeypatch):
    """Share work between two forked processes, however many threads the tests have."""
    if sys.platform != "linux":
        pytest.skip("work is forked only on Linux")
    monkeypatch.setattr("dsi_pyro.core.forking.processes", lambda: 2)


@pytest.fixture
def short_pretraining(monkeypatch):
    """Start DSI-base and DSI-GM in a few steps, where it doesn't matter how well their guides do."""
    monkeypatch.setattr("dsi_pyro.models.amortized.start.PRETRAINING_STEPS", 5)


@pytest.fixture
def without_wording(monkeypatch):
    """Give new fits no suggested names, questions, synonyms or tallies, which take a third of their time.

    List it after `either_fit`, or that shared fit could be made without them.
    """
    for module in "induction", "state_slots":
        monkeypatch.setattr(f"dsi_pyro.states.{module}.with_wording", lambda slots, *_: list(slots))
    monkeypatch.setattr("dsi_pyro.fitting.fit.with_tallies", lambda reader, _: reader.schema)


@pytest.fixture(scope="module")
def few_simulations():
    """Give a report and a diagnosis 2 simulations. The usual 40 take most of their time."""
    with pytest.MonkeyPatch.context() as patch:
        for module in "html_report", "health":
            patch.setattr(f"dsi_pyro.diagnostics.{module}.SIMULATIONS", 2)
        yield


@pytest.fixture(scope="module")
def small_reports(few_simulations):
    """Give a report every kind of plot, but few and small ones."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"PLOTTED_SLOTS": 5, "SHOWN_DIALOGUES": 1, "MAPPED_TURNS": 30, "DPI": 40}.items():
            patch.setattr(f"dsi_pyro.diagnostics.html_report.{name}", value)
        yield
