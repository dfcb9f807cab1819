"""The example of docs/writing-a-driver.md, installed as another package would be."""

import re
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from labapp.benches import open_bench, simulator_of
from labapp.plugins import Context, Driver, assert_conforms
from labapp_drivers.clock import SimulatedClock
from labapp_drivers.registry import find_driver
from labapp_drivers.simulated.protocol_labsim import Cable
from labapp_recon.errors import LabError
from tests.drivers.support import bench_with

PAGE = (Path(__file__).parents[2] / "docs" / "writing-a-driver.md").read_text("utf-8")


def first_block(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


class Acme(Cable):
    is_open = True

    def transfer(self, data):
        self.is_open = {b"OPEN\n": True, b"SHUT\n": False}.get(data, self.is_open)
        return b"ACME S1\n" if data == b"ID?\n" else b"%d\n" % self.is_open


@pytest.fixture
def acme(tmp_path, monkeypatch):
    (tmp_path / "acme_shutter.py").write_text(first_block("python"))
    [(group, entries)] = tomllib.loads(first_block("toml"))["project"]["entry-points"].items()
    entries |= {"meter.broken": "absent_module:DRIVER", "meter.odd": "acme_shutter:AcmeShutter"}
    record = tmp_path / "acme_shutter-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: acme-shutter\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    yield Acme(SimulatedClock())
    sys.modules.pop("acme_shutter", None)


def test_it_conforms_and_works_on_a_bench(acme):
    config = bench_with(shutter=f'driver = "Acme"\nport = "{acme.url}"', real=["shutter"])
    assert_conforms(find_driver("shutter", "acme"), config.devices["shutter"])
    with open_bench(config) as bench:
        bench.unblock_beam()
        assert acme.is_open
        assert bench.describe()["shutter"]["model"] == "ACME S1"
    assert not acme.is_open


def test_it_has_a_stand_in(acme):
    with open_bench(bench_with(shutter='driver = "acme"')) as bench:
        assert not simulator_of(bench).scene.beam_open
        bench.unblock_beam()
        assert simulator_of(bench).scene.beam_open


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("broken", "does not load.*absent_module"),
        ("odd", "is not a .*Driver"),
        ("other", "broken, manual, odd"),
    ],
)
def test_a_faulty_plug_in_is_named(acme, name, message):
    with pytest.raises(LabError, match=message):
        bench_with(meter=f'driver = "{name}"')


def test_conformance_catches_a_shutter_that_does_not_move(acme):
    driver = find_driver("shutter", "acme")

    def connect(options, context):
        shutter = driver.connect(options, context)
        shutter.set_open = lambda is_open: None
        return shutter

    with pytest.raises(AssertionError, match="must follow set_open"):
        assert_conforms(replace(driver, connect=connect), driver.options(port=acme.url))


@pytest.mark.parametrize("name", ["camera", "slm"])
def test_the_stand_ins_conform(bench, name):
    options = bench.layout.devices[name]
    connect = lambda options, context: simulator_of(bench).connect(None, options, context)  # noqa: E731
    assert_conforms(Driver(type(options), connect), options, Context(name))
