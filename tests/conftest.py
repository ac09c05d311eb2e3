import os
import sys
from pathlib import Path

import pytest

import dsi_pyro as dsi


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
