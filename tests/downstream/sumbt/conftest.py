import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream


@pytest.fixture(scope="session")
def tracker():
    """Trained briefly on the synthetic sample."""
    return downstream.train_tracker(dsi.sample(80), steps=100, layers=1)


@pytest.fixture(scope="session")
def unseen():
    return dsi.sample(20, seed=1)


@pytest.fixture(scope="session")
def tracker_run(tracker, tmp_path_factory):
    tracker.save(folder := tmp_path_factory.mktemp("tracker") / "run")
    return folder
