import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(scope="session")
def data():
    if "KETMIX_DATA" not in os.environ:
        pytest.skip("KETMIX_DATA does not name the data folder")
    return Path(os.environ["KETMIX_DATA"])
