import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpora():
    folder = os.environ.get("DSI_PYRO_CORPORA")
    if not folder:
        pytest.skip("set DSI_PYRO_CORPORA to test on the real corpora")
    return Path(folder)
