import numpy as np
import pytest
from matplotlib import pyplot


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")
