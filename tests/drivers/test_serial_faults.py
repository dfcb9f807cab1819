import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from labapp.benches import open_bench, simulator_of
from labapp_drivers.conformance import assert_conforms
from labapp_drivers.errors import DeviceError, MeterRangeError
from labapp_drivers.operator import Action
from labapp_drivers.registry import Context, find_driver
from labapp_drivers.simulated.faults import Fault
from tests.drivers.support import ROTATOR, SLIDER, WHEEL, Transcript, bench_with, cable_to, system_port
from tests.drivers.test_transcripts import AT_45, ELL14_START

LINE_FAULTS = [Fault.GARBLED, Fault.SILENT, Fault.BUSY, Fault.UNPLUGGED]
PM101, NEWPORT = 'driver = "pm101"', 'driver = "1830c"'


@pytest.mark.parametrize("fault", [*LINE_FAULTS, Fault.WRONG_MOVE])
@pytest.mark.parametrize(("table", "target"), [(ROTATOR, 100), (WHEEL, 3)], ids=["ell14", "fw102c"])
def test_motors_ride_out_a_fault_and_name_a_lasting_one(table, target, fault):
    with open_bench(bench_with(filters=[table])) as bench:
        scene = simulator_of(bench).scene
        scene.faults.inject("filter", fault, times=2)
        scene.faults.inject("shutter", fault)
        bench.move_filters((target,))
        bench.unblock_beam()
        assert scene.filter_drives == [pytest.approx(target, abs=0.01)]
        assert scene.beam_open
        scene.faults.inject("filter", fault, times=20)
        with pytest.raises(DeviceError, match=r"^filter \(simulated \w+\): .*after 3 attempts"):
            bench.move_filters((target + 1,))
        scene.faults.clear()
        assert bench.move_filters((target + 1,)) == (pytest.approx(target + 1, abs=0.01),)


@pytest.mark.parametrize("fault", LINE_FAULTS)
@pytest.mark.parametrize("meter", [PM101, NEWPORT])
def test_meters_ride_out_a_fault(meter, fault):
    with open_bench(bench_with(meter=meter), seed=0) as bench:
        bench.move_filters((0,))
        bench.ask(Action.INSERT_METER, "")
        bench.unblock_beam()
        clean_w = bench.read_meter_w()
        simulator_of(bench).scene.faults.inject("meter", fault)
        assert bench.read_meter_w() == pytest.approx(clean_w, rel=0.01)


@pytest.mark.parametrize("meter", [PM101, NEWPORT])
def test_a_meter_out_of_range_gives_no_number(meter):
    with open_bench(bench_with(meter=meter)) as bench:
        simulator_of(bench).scene.room_photons_per_s = 1e15
        with pytest.raises(MeterRangeError, match=r"^meter"):
            bench.read_meter_w()


def test_a_reconnected_pm101_must_be_zeroed_again(bench, scene):
    bench.zero_meter()
    scene.faults.inject("meter", Fault.UNPLUGGED)
    with pytest.raises(DeviceError, match="zero it again"):
        bench.read_meter_w()
    bench.zero_meter()
    assert abs(bench.read_meter_w()) < 1e-9


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("filter", {}),
        ("filter", {"filters": [WHEEL]}),
        ("shutter", {}),
        ("meter", {}),
        ("meter", {"meter": NEWPORT}),
    ],
    ids=["ell14", "fw102c", "ell6", "pm101", "1830c"],
)
def test_conforms_through_a_system_port(name, changes, tmp_path):
    config = bench_with(**changes)
    options = config.devices[name]
    with system_port(cable_to(config, name)[0], tmp_path) as port:
        assert_conforms(find_driver(name, options.driver), options.model_copy(update={"port": port}))


def test_rotator_and_shutter_share_a_port_and_outlive_a_pulled_cable(tmp_path):
    cable, far_end = cable_to(bench_with(), "filter", "shutter")
    plugged_in = system_port(cable, tmp_path)
    port = plugged_in.__enter__()
    line = f"\nport = '{port}'"
    config = bench_with(filters=[ROTATOR + line], shutter=SLIDER + line, real=("filter", "shutter"))
    with open_bench(config) as bench:
        assert bench.simulated_roles == ("camera", "slm", "meter")
        bench.move_filters((50,))
        plugged_in.__exit__(None, None, None)
        plugged_in = system_port(cable, tmp_path, again=port)
        plugged_in.__enter__()
        bench.unblock_beam()
        assert far_end.beam_open
        assert far_end.filter_drives == [pytest.approx(50, abs=0.01)]
        expected = 1e4 * 10 ** -(0.04 + 5.96 * 50 / 270)
        assert bench.snap().mean() - 500 == pytest.approx(expected, rel=0.01), "the simulated camera follows"
    plugged_in.__exit__(None, None, None)
    assert not far_end.beam_open


def test_another_unit_on_the_port_after_a_reconnection_is_refused():
    cable = Transcript(*ELL14_START, (b"0in", b"0IN0E9999999920201501016800023000\r\n"))
    driver = find_driver("filter", "ell14")
    rotator = driver.connect(driver.options(port=cable.url, positions=(0, 90), densities=(0, 1)), Context())

    def pulled(data):
        del cable.transfer
        raise OSError("gone")

    cable.transfer = pulled
    with pytest.raises(DeviceError, match=r"another unit.*99999999"):
        rotator.position()


def test_a_port_can_be_named_by_its_adapters_serial_number(monkeypatch):
    cable = Transcript(*ELL14_START, (b"0gp", AT_45))
    adapter = ListPortInfo(cable.url, skip_link_detection=True)
    adapter.serial_number = "DT03ABCD"
    monkeypatch.setattr(list_ports, "comports", lambda: [adapter])
    driver = find_driver("filter", "ell14")
    options = driver.options(port="usb:dt03abcd", positions=(0, 90), densities=(0, 1))
    assert driver.connect(options, Context()).position() == 45
    with pytest.raises(DeviceError, match="no USB adapter has the serial number X1"):
        driver.connect(options.model_copy(update={"port": "usb:X1"}), Context())
