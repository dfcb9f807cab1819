"""What a bench is, and the everyday mistakes that show in its frames."""

import math
from contextlib import suppress
from typing import Any

from labapp_calibration.record import BenchIdentity
from labapp_drivers.bench import Bench
from labapp_drivers.errors import DeviceError
from labapp_drivers.filters import FilterSeries
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

TEMPERATURE_TOLERANCE_C = 1.0
_POLL_S = 0.5
_SETTLING_S = 15.0  # coolers overshoot
_STALLED_S = 300.0

_MODES = {
    "readout_mode": "read-out mode",
    "region": "region",
    "binning": "binning",
    "saturation_counts": "full scale",
    "temperature_set_point_c": "temperature set point",
}


def identify(bench: Bench, wavelength_m: float) -> BenchIdentity:
    described = bench.describe()
    settings = described["camera"]["settings"]
    modes = {label: str(settings[key]) for key, label in _MODES.items() if settings.get(key) is not None}
    modes |= {key: str(value) for key, value in settings.items() if key.startswith("property ")}
    modes |= {"layout": "aperture-scan"} if bench.layout.relay else {}
    return BenchIdentity(
        devices={role: device_name(device) for role, device in described.items()},
        modes=modes | {"filter densities": _labels(bench.filters)},
        camera_shape=bench.layout.camera.frame_shape,
        wavelength_m=wavelength_m,
        simulated_roles=bench.simulated_roles,
    )


def device_name(described: dict[str, Any]) -> str:
    return (
        f"{described['model']}, serial {described['serial']}"
        if described["serial"]
        else str(described["model"])
    )


def _labels(filters: FilterSeries) -> str:
    stages = (
        ", ".join(
            f"{density:g} at {position:g}" for position, density in zip(s.positions, s.densities, strict=True)
        )
        for s in filters.stages
    )
    return "; ".join([*stages, f"{filters.fixed_density:g} fixed"])


def wait_until_cold(bench: Bench, progress: Progress = silent) -> None:
    """Until the sensor has settled at its set point, if the camera tells both. Progress counts degrees."""
    set_point_c = bench.describe()["camera"]["settings"].get("temperature_set_point_c")
    now_c = bench.temperature_c()
    if set_point_c is None or now_c is None or abs(now_c - set_point_c) <= TEMPERATURE_TOLERANCE_C:
        return
    stage = f"{'Cooling' if now_c > set_point_c else 'Warming'} the camera to {set_point_c:g} °C"
    nearest_c = abs(now_c - set_point_c)
    total_c = math.ceil(nearest_c)
    gained_s = away_s = bench.clock.now()  # when it last came nearer, and when it last was out of tolerance
    while bench.clock.now() - away_s < _SETTLING_S:
        progress(stage, max(total_c - math.ceil(nearest_c), 0), total_c)
        bench.require_running()
        bench.clock.sleep(_POLL_S)
        now_c = bench.temperature_c()
        assert now_c is not None
        distance_c = abs(now_c - set_point_c)
        if distance_c <= nearest_c - TEMPERATURE_TOLERANCE_C:
            nearest_c = distance_c
            gained_s = bench.clock.now()
        if distance_c > TEMPERATURE_TOLERANCE_C:
            away_s = bench.clock.now()
        if away_s - gained_s > _STALLED_S:
            raise LabError(
                f"The camera is at {now_c:.0f} °C and has come no nearer to {set_point_c:g} °C for "
                f"{_STALLED_S / 60:.0f} minutes. Check its fan and coolant, or set a temperature_c that it "
                "can reach in the bench file."
            )
    progress(stage, total_c, total_c)


def no_light_error(bench: Bench) -> LabError:
    """Why the camera sees nothing with the beam unblocked. A meter that does see light is in its way."""
    meter = bench.layout.meter
    if meter is not None and meter.pick_off is None and "meter" not in bench.manual_devices:
        bench.set_em_gain(1)
        bench.move_filters(bench.filters.position_for(0))
        with suppress(DeviceError):
            lit_w = bench.read_meter_w()
            bench.block_beam()
            if lit_w - bench.read_meter_w() > max(meter.floor_nw * 1e-9, 0.5 * abs(lit_w)):
                return LabError(
                    "The meter is still in the beam: it sees light and the camera sees none. Take it out."
                )
    return LabError(
        "No light reaches the camera: the beam is blocked or the laser is off. "
        "Look for a card, a cap or the meter in its way."
    )


def room_light_error(amount: str) -> LabError:
    return LabError(
        f"Room light reaches the camera: with the beam blocked it sees {amount}. "
        "Darken the room, close the enclosure, and cover screens and indicator lamps."
    )
