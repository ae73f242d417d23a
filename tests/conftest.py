import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("GLOG_minloglevel", "2")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SLDNET_DATA")
    if not folder:
        pytest.skip("SLDNET_DATA does not name the folder of real photos")
    return Path(folder)
