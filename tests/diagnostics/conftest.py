import copy
from dataclasses import replace

import pytest
import torch


@pytest.fixture(scope="session")
def spans(state_fit):
    return state_fit.features.select(range(60))


@pytest.fixture(scope="session")
def with_rates(state_fit):
    """Return a maker of copies of the default fit, in which some slots' rates are all but certain."""

    def make(slots=slice(None), **rates):
        model = copy.deepcopy(state_fit.model)
        for name, rate in rates.items():
            model.globals()[f"slot_{name}"].loc.data[slots] = (
                1e6 * torch.tensor([1 - rate, rate]) + 1e-9
            ).log()
        return replace(state_fit, model=model)

    return make
