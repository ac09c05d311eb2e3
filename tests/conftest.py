import os
import sys
from pathlib import Path

import pytest

import dsi_pyro as dsi

SLOWEST_FILES = ("test_notebooks.py", "test_examples.py", "test_fits.py", "test_state_model_on_logs.py")


def pytest_collection_modifyitems(items):
    """Start with the slowest files, so that no process is left with one at the end while the others idle."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture(scope="session")
def corpora():
    folder = os.environ.get("DSI_PYRO_CORPORA")
    if not folder:
        pytest.skip("set DSI_PYRO_CORPORA to test on the real corpora")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def feature_cache(tmp_path_factory):
    """Keep the tests' features out of the user's cache. DSI_PYRO_TEST_CACHE keeps them between runs."""
    folder = os.environ.get("DSI_PYRO_TEST_CACHE") or str(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSI_PYRO_CACHE", folder)
        yield Path(folder)


@pytest.fixture(scope="session")
def features():
    """The synthetic sample's candidates."""
    return dsi.featurize(dsi.sample())


@pytest.fixture(scope="session")
def state_fit():
    """The default fit of the synthetic sample. Many tests share it and those below: change only a copy."""
    return dsi.fit(dsi.sample())


@pytest.fixture(scope="session")
def hmm_fit(features):
    return dsi.fit(features, dsi.DSIHMM(), training=dsi.Training(steps=30))


@pytest.fixture(params=["state_fit", "hmm_fit"])
def either_fit(request):
    """A fit with each kind of features and reader."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def gm_fit(features):
    spec = dsi.DSIGM(prior=dsi.priors.Mixture(6), slots=100)
    return dsi.fit(features, spec, training=dsi.Training(steps=150, check_every=25))


@pytest.fixture(scope="session")
def base_fit(features):
    return dsi.fit(features, dsi.DSIBase(slots=100), training=dsi.Training(steps=150, check_every=25))


@pytest.fixture
def two_processes(monkeypatch):
    """Share work between two forked processes, however many threads the tests have."""
    if sys.platform != "linux":
        pytest.skip("work is forked only on Linux")
    monkeypatch.setattr("dsi_pyro.core.forking.processes", lambda: 2)


@pytest.fixture(scope="module")
def few_simulations():
    """Give a report's predictive plots 4 simulations. The usual 40 take half of its time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dsi_pyro.diagnostics.html_report.SIMULATIONS", 4)
        yield
