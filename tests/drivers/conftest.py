import mm_test_adapters
import pytest
from serial.tools import list_ports

from labapp.benches import open_bench, simulator_of
from tests.drivers.small_bench import small_bench


@pytest.fixture(autouse=True)
def no_real_ports_or_screens(monkeypatch):
    """Whatever is plugged into the computer that runs the tests is left alone."""
    monkeypatch.setattr(list_ports, "comports", list)
    monkeypatch.setenv("MICROMANAGER_PATH", mm_test_adapters.device_adapter_path())
    monkeypatch.delenv("DISPLAY", raising=False)


@pytest.fixture
def bench():
    with open_bench(small_bench(), seed=1) as opened:
        yield opened


@pytest.fixture
def scene(bench):
    return simulator_of(bench).scene
