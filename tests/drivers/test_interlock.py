import threading

import numpy as np
import pytest

from labapp.bench_file import load_bench, parse_bench
from labapp.benches import open_bench, simulator_of
from labapp_drivers.errors import DeviceError, InterlockError, SaturationError
from labapp_drivers.interlock import MEASURED_FILL
from labapp_drivers.known_light import PeakPredictor
from labapp_drivers.operator import Action
from labapp_drivers.saturation import is_saturated, peak_counts, without_blemishes
from labapp_drivers.simulated.faults import Fault
from labapp_recon.errors import CancelledError
from labapp_recon.geometry import STANDARD_GEOMETRY
from labapp_recon.modulation import Modulation
from labapp_recon.noise.conditions import Conditions
from tests.drivers.small_bench import small_bench, small_bench_text
from tests.drivers.support import WHEEL, bench_with, calibrate_from_truth, set_level, zone_plate


def light_up(bench, photons, gain):
    set_level(bench, photons)
    bench.unblock_beam()
    bench.set_em_gain(gain)


def spy(scene, method):
    calls, original = [], getattr(scene, method)
    setattr(scene, method, lambda *args: (calls.append(args), original(*args))[1])
    return calls


def test_a_zone_plate_is_predicted_to_focus_as_theory_says():
    """A binary lens sends 4 / pi^2 of the light into a focus of (area / lambda z)^2 times the intensity."""
    geometry = STANDARD_GEOMETRY
    area_m2 = (256 * geometry.object_pitch_m) ** 2
    beam_over_mean = 1002 * 1004 * 8e-6**2 / (np.pi / 4 * geometry.beam.diameter_m**2)
    theory = 4 / np.pi**2 * (area_m2 / geometry.fresnel_area_m2) ** 2 * beam_over_mean
    assert 2000 < theory < 2300
    predicted = PeakPredictor().peak_over_mean(zone_plate(geometry), geometry, Modulation())
    assert predicted == pytest.approx(theory, rel=0.15)


def test_a_pattern_that_would_saturate_is_refused_unshown(bench, scene):
    config = small_bench()
    calibrate_from_truth(bench, config)
    light_up(bench, 10, 100)
    shown = spy(scene, "display")
    with pytest.raises(InterlockError, match="is the most that is safe"):
        bench.show(zone_plate(config.geometry))
    assert (shown, bench.em_gain) == ([], 100)
    safe_gain = bench.highest_safe_gain(zone_plate(config.geometry))
    bench.set_em_gain(safe_gain)
    bench.show(zone_plate(config.geometry))
    assert 0.7 < scene.worst_overexposure < 0.95
    with pytest.raises(InterlockError):
        bench.set_em_gain(safe_gain + 1)


def test_a_calibrated_bench_shows_patterns_and_takes_darks_without_ramping(bench, scene):
    calibrate_from_truth(bench, small_bench())
    light_up(bench, 1.1, 54)
    gains = spy(scene, "set_em_gain")
    bench.show(np.random.default_rng(0).integers(0, 256, (32, 32)))
    bench.block_beam()
    bench.unblock_beam()
    assert gains == []


def test_unknown_light_is_ramped_up_to_for_every_pattern(bench, scene):
    gains = spy(scene, "set_em_gain")
    light_up(bench, 1.1, 300)
    assert gains == [(8,), (64,), (300,)]
    bench.show(np.zeros((32, 32), int))
    assert gains[3:] == [(1,), (8,), (64,), (300,)]


def test_the_ramp_stops_short_of_bright_light(bench, scene):
    with pytest.raises(InterlockError, match="too high for this light"):
        light_up(bench, 300, 300)
    assert bench.em_gain == scene.em_gain_setting == 1
    assert 0 < scene.worst_overexposure < 0.7


def test_a_stale_calibration_is_caught_on_the_way_up(bench, scene):
    calibrate_from_truth(bench, small_bench())
    scene.room_photons_per_s = 1e6
    with pytest.raises(InterlockError):
        light_up(bench, 1.1, 54)
    assert scene.worst_overexposure < 1


def test_a_setting_that_is_a_voltage_is_raised_in_small_steps():
    config = parse_bench(small_bench_text().replace("[camera]", "[camera]\nprofile = 'qcam'"))
    with open_bench(config) as bench:
        gains = spy(simulator_of(bench).scene, "set_em_gain")
        bench.set_em_gain(400)
        assert np.ravel(gains).tolist() == [8, 64, 164, 264, 364, 400]


def test_a_wheel_passes_its_clear_slot_with_the_gain_off():
    with open_bench(bench_with(filters=[WHEEL])) as bench:
        scene = simulator_of(bench).scene
        bench.move_filters((1,))
        bench.unblock_beam()
        bench.set_em_gain(300)
        bench.move_filters((3,))
        assert bench.em_gain == 300
        assert scene.worst_overexposure < 0.1
        scene.move_filter(0, 1)  # the same move by the wheel's own buttons
        assert scene.worst_overexposure > 100
        with pytest.raises(DeviceError, match="moved from 3 to 1 by hand"):
            bench.clock.sleep(3)
            bench.snap()
        assert scene.em_gain_setting == 1


def test_hands_on_the_bench_find_the_gain_off(bench, scene):
    light_up(bench, 1.1, 54)
    gains, operator = [], simulator_of(bench).operator
    operator.confirm = lambda request: gains.append(scene.em_gain_setting)
    bench.ask(Action.OTHER, "Change the lens.")
    assert (gains, bench.em_gain) == ([1], 54)


@pytest.mark.parametrize("take", [lambda bench: bench.snap(), lambda bench: list(bench.sequence(5))])
def test_a_saturated_frame_cuts_the_gain(bench, scene, take):
    light_up(bench, 1.1, 54)
    scene.room_photons_per_s = 1e6
    with pytest.raises(SaturationError):
        take(bench)
    assert bench.em_gain == scene.em_gain_setting == 1


def test_saturation_without_gain_is_allowed(bench):
    bench.set_exposure(0.1)
    light_up(bench, 1e5, 1)
    assert bench.snap().max() == bench.saturation_counts == 16383


@pytest.mark.parametrize(
    "blemish",
    [np.s_[7, 9], np.s_[::40, ::40], np.s_[20:22, 30:32], np.s_[50, 10:60], (np.arange(40), np.arange(40))],
    ids=["hot pixel", "many hot pixels", "cosmic ray head-on", "along a row", "diagonal"],
)
def test_blemishes_are_not_light(blemish):
    frame = np.full((200, 200), 500, np.uint16)
    frame[blemish] = 16383
    assert not is_saturated(frame, 16383)
    assert peak_counts(frame) == 500


def test_a_hot_pixel_that_leaks_into_its_neighbours_is_not_light():
    frame = np.full((200, 200), 500, np.uint16)
    frame[49:52, 60] = frame[50, 59:62] = 16383
    assert not is_saturated(frame, 16383)
    assert peak_counts(frame) <= 1000


def test_a_focus_three_pixels_wide_keeps_its_median():
    rows, columns = np.indices((200, 200)) - 100
    frame = (16000 * 0.5 ** ((rows**2 + columns**2) / 1.5**2)).astype(np.uint16)
    assert peak_counts(frame) == frame[100, 101]


def test_a_focus_on_a_cluster_of_hot_pixels_is_still_light():
    rows, columns = np.indices((31, 31)) - 15
    focus = np.uint16(500 + 10_000 * 0.5 ** ((rows**2 + columns**2) / 1.5**2))
    for cluster in (abs(rows) + abs(columns) <= 1, np.maximum(abs(rows), abs(columns)) <= 1, rows > -9):
        seen_counts = peak_counts(np.minimum(focus, without_blemishes(focus, cluster)))
        assert MEASURED_FILL * focus.max() / seen_counts < 0.8, "of the range, where the ramp would stop"


def test_a_small_focus_is_light():
    frame = np.full((200, 200), 500, np.uint16)
    frame[0:3, 100:103] = 16383
    assert is_saturated(frame, 16383)
    assert peak_counts(frame) == 16383


@pytest.mark.parametrize("gain", [0, 0.5, -3, 1001, float("nan")])
def test_impossible_gains(bench, gain):
    with pytest.raises(InterlockError, match="not available"):
        bench.set_em_gain(gain)


@pytest.mark.parametrize("device", ["camera", "slm", "filter", "shutter"])
def test_any_failure_turns_the_gain_off(bench, scene, device):
    calibrate_from_truth(bench, small_bench())
    light_up(bench, 1.1, 54)
    scene.faults.inject(device, Fault.SILENT, times=50)
    with pytest.raises(DeviceError, match=f"^{device} "):
        bench.show(np.ones((32, 32), int))
        bench.snap()
        bench.block_beam()
        set_level(bench, 1)
    assert scene.em_gain_setting == 1
    scene.faults.clear()


def test_the_shutter_closes_if_the_gain_cannot_be_cut():
    def refuse(gain):
        raise RuntimeError("no camera")

    with pytest.raises(DeviceError, match="Block the beam by hand"), open_bench(small_bench()) as bench:
        scene = simulator_of(bench).scene
        light_up(bench, 1.1, 54)
        scene.set_em_gain = refuse
        with pytest.raises(DeviceError, match="no camera"):
            set_level(bench, 1)
        assert not scene.beam_open


def test_making_safe_does_not_queue_and_stays_until_resumed(bench, scene):
    calibrate_from_truth(bench, small_bench())
    light_up(bench, 1.1, 54)
    busy, release, errors = threading.Event(), threading.Event(), []
    scene.display = lambda panel: (busy.set(), release.wait())

    def work():
        try:
            bench.show(np.zeros((32, 32), int))
            bench.snap()
        except CancelledError as error:
            errors.append(error)

    worker = threading.Thread(target=work)
    worker.start()
    busy.wait()
    bench.make_safe()
    state_while_busy = (scene.em_gain_setting, scene.beam_open)
    release.set()
    worker.join()
    assert state_while_busy == (scene.em_gain_setting, scene.beam_open) == (1, False)
    assert len(errors) == 1
    for act in (bench.snap, bench.unblock_beam, lambda: bench.set_em_gain(2)):
        with pytest.raises(CancelledError):
            act()
    bench.resume()
    light_up(bench, 1.1, 54)
    assert bench.snap().mean() == pytest.approx(500 + 54 * 1.11, abs=3)


def test_a_focus_as_narrow_as_a_hot_pixel_stops_the_ramp(bench, scene):
    assert bench.layout.sharpest_focus_px < 1
    bench.show(zone_plate(small_bench().geometry))
    with pytest.raises(InterlockError, match="too high for this light"):
        light_up(bench, 10, 100)
    assert scene.worst_overexposure < 0.7


def test_named_hot_pixels_hide_no_focus_and_last_for_one_pattern(bench, scene):
    expose = scene.expose

    def blemished():
        frame, photons = expose()
        frame.flat[7] = 16383
        return frame, photons

    scene.expose = blemished
    plate = zone_plate(small_bench().geometry)
    bench.show(plate, hot_pixels=(7,))
    light_up(bench, 0.1, 10)
    with pytest.raises(InterlockError, match="too high for this light"):
        light_up(bench, 10, 100)
    assert scene.worst_overexposure < 0.7
    bench.show(plate)
    with pytest.raises(InterlockError, match="already 16383"):
        light_up(bench, 0.1, 10)


def test_the_standard_bench_resolves_every_focus():
    assert load_bench().layout.sharpest_focus_px == pytest.approx(632.8e-9 * 0.4 / (18e-3 / 2.3) / 8e-6)


def test_hot_pixels_and_a_cosmic_ray_leave_the_gain_on(bench, scene):
    expose = scene.expose

    def blemished():
        frame, photons = expose()
        frame[5, 7] = frame[40, 20:50] = 16383
        return frame, photons

    scene.expose = blemished
    light_up(bench, 1.1, 54)
    assert bench.snap().max() == 16383
    assert scene.em_gain_setting == 54


def test_a_shutter_that_failed_to_open_is_not_taken_for_open(bench, scene):
    set_level(bench, 1000)
    scene.faults.inject("shutter", Fault.UNPLUGGED, times=3)
    with pytest.raises(DeviceError):
        bench.unblock_beam()
    bench.set_em_gain(300)
    with pytest.raises(InterlockError):
        bench.unblock_beam()
    assert scene.worst_overexposure < 1


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_shutter_that_blocks_nothing_is_found_out(bench, scene, calibrated):
    """As a simulated shutter before a real camera, or a card that was never put in."""
    if calibrated:
        calibrate_from_truth(bench, small_bench())
    light_up(bench, 10, 100)
    bench._shutter._device.set_open = lambda is_open: None
    bench.block_beam()
    with pytest.raises(InterlockError):
        bench.show(zone_plate(small_bench().geometry))
    assert scene.worst_overexposure < 1


@pytest.mark.parametrize("blocks", [True, False])
def test_an_exposure_lengthened_in_the_dark_vouches_for_no_light(bench, scene, blocks):
    bench.set_exposure(1e-3)
    light_up(bench, 2, 300)
    if not blocks:
        bench._shutter._device.set_open = lambda is_open: None
    bench.block_beam()
    with pytest.raises(InterlockError):
        bench.lengthen_exposure(1, Conditions(noise=scene.truth.camera.noise(300, 1)))
        assert blocks and bench.em_gain == 300
        bench.unblock_beam()
    assert bench.em_gain == 1 and scene.worst_overexposure < 1


def test_a_shutter_mounted_the_wrong_way_round_is_found_out(bench, scene):
    scene.set_beam(True)
    set_beam = scene.set_beam
    bench._shutter._device.set_open = lambda is_open: set_beam(not is_open)
    light_up(bench, 1000, 300)
    with pytest.raises(InterlockError):
        bench.block_beam()
    assert scene.worst_overexposure < 1


def test_a_hung_device_is_named_and_bars_gain_until_it_answers():
    with open_bench(parse_bench(small_bench_text().replace("[slm]", "[slm]\ndeadline_s = 1"))) as bench:
        scene, release = simulator_of(bench).scene, threading.Event()
        light_up(bench, 1.1, 54)
        scene.display = lambda panel: release.wait()
        with pytest.raises(DeviceError, match=r"^slm \(simulated screen\): no answer within 1 s"):
            bench.show(np.ones((32, 32), int))
        with pytest.raises(DeviceError, match=r"^slm .* still not finished"):
            bench.set_em_gain(54)
        assert scene.em_gain_setting == 1
        release.set()
        bench.show(np.ones((32, 32), int))
        assert bench.set_em_gain(54) == 54
