import pytest

from tests.calibration.support import bench_config, measured, opened


@pytest.fixture(scope="session")
def config():
    return bench_config()


@pytest.fixture(scope="session")
def record(config):
    with opened(config) as (session, _):
        return measured(session)
