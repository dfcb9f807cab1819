"""The test that every driver must pass, for driver authors to call from their own tests.

It moves filters, opens shutters and turns the EM register on at its lowest gain: switch the laser off first.
"""

import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from labapp_drivers.options import (
    CameraOptions,
    DeviceOptions,
    FilterOptions,
    MeterOptions,
    ShutterOptions,
    SlmOptions,
)
from labapp_drivers.protocols import Attenuator, Camera, Identity, PowerMeter, Shutter, Slm
from labapp_drivers.registry import Context, Driver


def assert_conforms(driver: Driver[Any], options: DeviceOptions, context: Context | None = None) -> None:
    """Connect, exercise everything that the bench relies on, close, and do it all again."""
    protocol, exercise = next(role[1:] for role in _ROLES if isinstance(options, role[0]))
    for _ in range(2):  # the second time shows that closing let go of the instrument
        device = driver.connect(options, context or Context())
        try:
            assert isinstance(device, protocol), f"methods of {protocol.__name__} are missing"
            _describes_itself(device)
            exercise(device, options)
        finally:
            device.close()
        device.close()


def _describes_itself(device: Any) -> None:
    identity = device.identity()
    assert isinstance(identity, Identity) and identity.model, "identity() must name the model"
    assert device.identity() == identity, "identity() must not change"
    json.dumps(dict(device.settings()), allow_nan=False)  # they are stored in every dataset


def _camera(camera: Camera, options: CameraOptions) -> None:
    assert camera.em_gain() == 1, "a camera must connect with its EM gain off"
    for exposure_s in (2e-3 * options.exposure_ms, 1e-3 * options.exposure_ms):
        reported_s = camera.set_exposure(exposure_s)
        assert math.isclose(reported_s, exposure_s, rel_tol=0.05), "exposures are in seconds"
        assert math.isclose(camera.exposure_s(), reported_s, rel_tol=0.01), "exposure_s() must read it back"
    first = camera.snap()
    kept = first.copy()
    frames = [first, *camera.sequence(3), camera.snap()]
    assert len(frames) == 5, "sequence(3) must give three frames"
    for frame in frames:
        assert frame.dtype == np.uint16 and frame.shape == options.frame_shape, "frames: wrong type or shape"
        assert frame.max() <= camera.saturation_counts(), "a frame exceeds saturation_counts()"
    assert np.array_equal(first, kept), "a later frame overwrote an earlier one"
    abandoned = camera.sequence(50)
    next(abandoned)
    abandoned.close()
    camera.snap()
    temperature_c = camera.temperature_c()
    assert temperature_c is None or -273 < temperature_c < 100, "temperatures are in degrees Celsius"
    lowest, highest = camera.em_gain_range()
    assert 1 <= lowest <= highest, "em_gain_range() must start at 1 or above"
    gain = min(max(lowest, 2), highest)
    assert camera.set_em_gain(gain) == camera.em_gain() == gain, "the EM gain must read back"
    with ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(camera.set_em_gain, 1).result() == 1, "the gain must turn off"
    assert camera.em_gain() == 1, "the gain must stay off"


def _slm(slm: Slm, options: SlmOptions) -> None:
    panel = np.random.default_rng(0).integers(0, 256, options.shape, np.uint8)
    sent = panel.copy()
    slm.display(sent)
    slm.display(np.zeros_like(panel))
    assert np.array_equal(sent, panel), "display() must not alter its argument"


def _attenuator(attenuator: Attenuator, options: FilterOptions) -> None:
    scale = options.scale
    first, last = scale.travel
    tolerance = 0.002 * (last - first)
    for target in (last, first, scale.position_for(float(np.mean(scale.densities))), last):
        reached = attenuator.move_to(target)
        assert abs(reached - target) <= tolerance, f"asked for {target}, move_to() reports {reached}"
        assert abs(attenuator.position() - reached) <= tolerance, "position() disagrees with move_to()"


def _shutter(shutter: Shutter, options: ShutterOptions) -> None:
    for is_open in (False, True, True, False, False):
        shutter.set_open(is_open)
        assert shutter.is_open() is is_open, "is_open() must follow set_open()"


def _meter(meter: PowerMeter, options: MeterOptions) -> None:
    meter.zero()
    power_w = meter.read_w()
    assert isinstance(power_w, float) and abs(power_w) < 1e-6, "just after zero(), read_w() must be about 0 W"


_ROLES: list[tuple[type[DeviceOptions], type, Callable[[Any, Any], None]]] = [
    (CameraOptions, Camera, _camera),
    (SlmOptions, Slm, _slm),
    (FilterOptions, Attenuator, _attenuator),
    (ShutterOptions, Shutter, _shutter),
    (MeterOptions, PowerMeter, _meter),
]
