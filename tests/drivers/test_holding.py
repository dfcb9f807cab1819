"""A bench that stays connected is lent to one job at a time, and is safe between them."""

import logging
import time
from types import SimpleNamespace

import pytest

import labapp
from labapp.bench.holder import holder_for
from labapp.bench_file import parse_bench
from labapp.benches import hold_bench, open_bench, simulator_of
from labapp_drivers.errors import ConnectError, DeviceError
from labapp_drivers.simulated.faults import Fault
from labapp_recon.errors import CancelledError, LabError
from tests.drivers.small_bench import small_bench, small_bench_text
from tests.drivers.support import BY_HAND, DEMO_CAMERA, ScriptedOperator, bench_text, bench_with
from tests.drivers.test_shutdown import lit


@pytest.fixture
def connected(caplog):
    """The devices that have been connected so far, by name."""
    caplog.set_level(logging.INFO, "labapp")
    return lambda: [text.split()[2] for text in caplog.messages if text.startswith("Connected the")]


def with_demo_camera(text):
    return parse_bench(text.replace("[camera]\nsimulated = true\n", DEMO_CAMERA))


def test_a_script_holds_an_andor_over_several_jobs(tmp_path, connected):
    path = tmp_path / "bench.toml"
    path.write_text(small_bench_text().replace("[camera]\n", '[camera]\nprofile = "andor"\n'), "utf-8")
    waits = []
    with labapp.hold_bench(path) as config:
        scene = holder_for(config).connections.simulator.scene
        for name in ("first.h5", "second.h5"):
            started_s = scene.clock.now()
            labapp.acquire(tmp_path / name, bench=path, count=1)
            waits.append(scene.clock.now() - started_s)
            assert (scene.em_gain_setting, scene.beam_open) == (1, False) and scene.temperature_c() < -68.5
        assert not labapp.check(config).failures
    assert connected().count("camera") == 1 and waits[0] > 200 > 10 * waits[1]
    assert scene.set_point_c == 20 and holder_for(config) is None


def test_one_job_at_a_time_and_none_inherits_from_another():
    with hold_bench(small_bench()) as config:
        with open_bench(config) as first:
            first.set_exposure(0.003)
            first.lookup_table = range(255, -1, -1)
            scene = lit(first)
            with pytest.raises(LabError, match="Another job is using the bench"), open_bench(config):
                pass
            assert (scene.em_gain_setting, scene.beam_open) == (54, True)
        with open_bench(config) as second:
            assert (second.exposure_s, second.lookup_table[0]) == (0.002, 0)
            lit(second)
            first.make_safe()
            with pytest.raises(DeviceError, match="closed"):
                first.resume()
            with pytest.raises(CancelledError):
                first.set_em_gain(300)
            assert scene.em_gain_setting == second.em_gain == 54


def test_only_a_device_that_has_stopped_working_is_connected_again(connected):
    with hold_bench(small_bench()) as config:
        with open_bench(config) as bench:
            simulator_of(bench).scene.faults.inject("slm", Fault.UNPLUGGED)
        with open_bench(config) as bench:
            bench.snap()
    assert connected() == ["camera", "slm", "filter", "shutter", "meter", "slm"]


def test_a_filter_set_by_hand_is_asked_for_again_of_each_job_s_operator():
    with hold_bench(bench_with(filters=[BY_HAND], real=["filter"])) as config:
        for position in (90, 180):
            with open_bench(config, operator=ScriptedOperator(position)) as bench:
                assert bench.filter_position == (position,)


def test_a_real_camera_stays_connected_while_other_devices_change(tmp_path, connected):
    unplugged = with_demo_camera(
        bench_text(meter=f"driver = 'pm101'\nport = '{tmp_path}/no'", real=["meter"])
    )
    with hold_bench(with_demo_camera(bench_text())) as config:
        with pytest.raises(ConnectError, match="meter"), open_bench(unplugged):
            pass
        assert labapp.check(unplugged.with_simulated("camera")).failures
        assert str(holder_for(config).status()) == "EM gain off; the beam may be on."
        with open_bench(config) as bench:
            bench.snap()
    assert connected().count("camera") == 2  # the real one, and its stand-in


def test_a_stop_while_connecting_counts(monkeypatch):
    with hold_bench(small_bench()) as config:
        holder = holder_for(config)
        scene = holder.connections.simulator.scene
        monkeypatch.setattr(scene, "display", lambda panel: holder.make_safe())
        with pytest.raises(CancelledError), open_bench(config):
            pass


def test_a_shutter_that_sticks_shows_and_does_not_keep_the_gain_on():
    with hold_bench(small_bench()) as config:
        holder = holder_for(config)
        with pytest.raises(DeviceError, match="could not be made safe"), open_bench(config) as bench:
            scene = lit(bench)
            assert str(holder.status()) == "EM gain 54; beam on."
            scene.faults.inject("shutter", Fault.WRONG_MOVE, 3)
        assert scene.em_gain_setting == 1 and str(holder.status()).startswith("NOT SAFE: shutter")
        holder.make_safe()
        assert str(holder.status()) == "EM gain off; beam blocked." and not scene.beam_open


def test_a_stand_in_on_a_busy_computer_is_not_taken_for_a_hung_device(monkeypatch):
    with open_bench(small_bench()) as bench, monkeypatch.context() as patch:
        scene = simulator_of(bench).scene
        expose = scene.expose
        clock = SimpleNamespace(now_s=0, monotonic=lambda: clock.now_s)

        def slowly():
            time.sleep(0.02)
            clock.now_s += 30
            time.sleep(0.15)  # for the guard to look at the clock
            return expose()

        patch.setattr("labapp_drivers.guard.time", clock)
        patch.setattr(scene, "expose", slowly)
        assert bench.snap().any()
