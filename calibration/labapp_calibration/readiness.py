"""What a bench is, and the everyday mistakes that show in its frames."""

from contextlib import suppress
from typing import Any

from labapp_calibration.record import BenchIdentity
from labapp_drivers.bench import Bench
from labapp_drivers.errors import DeviceError
from labapp_drivers.filters import FilterSeries
from labapp_recon.errors import LabError

TEMPERATURE_TOLERANCE_C = 1.0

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


def require_cold(bench: Bench) -> None:
    set_point_c = bench.describe()["camera"]["settings"].get("temperature_set_point_c")
    now_c = bench.temperature_c()
    if set_point_c is not None and now_c is not None and abs(now_c - set_point_c) > TEMPERATURE_TOLERANCE_C:
        raise LabError(
            f"The camera is still {'cooling' if now_c > set_point_c else 'warming'}: it is at {now_c:.1f} "
            f"°C and set to {set_point_c:g} °C. Wait until it has arrived, then try again."
        )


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
