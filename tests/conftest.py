import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    if "LABAPP_TEST_DATA" not in os.environ:
        pytest.skip("LABAPP_TEST_DATA does not name the folder of photographs and real measurements")
    return Path(os.environ["LABAPP_TEST_DATA"])
