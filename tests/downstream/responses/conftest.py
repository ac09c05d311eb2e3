import pytest

import dsi_pyro as dsi
from dsi_pyro import downstream


@pytest.fixture(scope="session")
def training():
    return dsi.sample(150)


@pytest.fixture(scope="session")
def scored():
    return dsi.sample(30, seed=7)


@pytest.fixture(scope="session")
def generator(training):
    return downstream.train_responses(training, epochs=6, width=64)


@pytest.fixture(scope="session")
def predictor(training, state_fit):
    return downstream.train_acts(training, state_fit, epochs=5, width=64)
