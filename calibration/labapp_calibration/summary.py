"""A calibration's findings in words, for the wizard, the report and the terminal."""

import math
from typing import Any, get_args

from labapp_calibration.fits.transfer import neighbour_correlation
from labapp_calibration.planning import Planner
from labapp_calibration.record import Calibration, StepName
from labapp_calibration.results import (
    CameraResponse,
    CameraResult,
    DarkResult,
    GeometryResult,
    MeterResult,
    PhotonResult,
    SlmResult,
)
from labapp_calibration.values import Measurand
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.ptychography.scan.relay import Relay

Facts = dict[str, str]

_MODE_UNITS = {"full scale": " counts", "temperature set point": " °C"}
_POWER_UNITS = ((1e-3, "mW"), (1e-6, "µW"), (1e-9, "nW"))


def findings(step: StepName, record: Calibration) -> Facts:
    if step == "camera" and record.camera:
        return _camera(record.camera)
    if step == "dark" and record.dark:
        return _dark(record.dark)
    if step == "meter" and record.meter:
        return _meter(record.meter)
    if step == "geometry" and record.alignment:
        return _relay(record.alignment.relay) if record.alignment.relay else _geometry(record.alignment)
    if step == "slm" and record.slm:
        return _slm(record.slm)
    if step == "beam" and record.beam and record.beam.light:
        return _beam(record.beam.light)
    if step == "photons" and record.photons:
        return _photons(record.photons)
    return {}


def summary(record: Calibration) -> dict[str, Any]:
    """All that a calibration found, as plain JSON values."""
    steps = {
        step: {"Verdict": f"{verdict.outcome}. {verdict.reason}"} | findings(step, record)
        for step in get_args(StepName)
        if (verdict := record.verdicts.get(step))
    }
    facts: dict[str, Any] = {"bench": bench_facts(record), **steps, "missing_steps": record.missing_steps}
    return facts | {"levels": reach_facts(record), "uncertainty_budget": uncertainty_budget(record)}


def reach_facts(record: Calibration) -> Facts:
    if not (record.photons and record.camera):
        return {}
    least, most = Planner(record).reachable
    return {"Within reach": f"{least:.3g} to {most:.4g} photons per pixel"}


def bench_facts(record: Calibration) -> Facts:
    bench = record.bench
    facts = {"Date": f"{record.date:%Y-%m-%d %H:%M %Z}"} if record.date else {}
    facts["Simulated"] = ", ".join(bench.simulated_roles) or "nothing"
    facts["Wavelength"] = f"{bench.wavelength_m * 1e9:g} nm"
    facts |= {
        role.upper() if role == "slm" else role.capitalize(): name for role, name in bench.devices.items()
    }
    return facts | {
        name.capitalize(): value + _MODE_UNITS.get(name, "") for name, value in bench.modes.items() if value
    }


def response_facts(camera: CameraResponse) -> Facts:
    facts = {
        "Electrons per count": str(camera.electrons_per_count),
        "Read noise": f"{camera.read_noise_e:.1f} e⁻",
    }
    plain = [point for point in camera.transfer_points if point.em_gain_setting == 1]
    if len(plain) > 1 and (correlation := neighbour_correlation(plain).value):
        facts["Charge spreading"] = f"{correlation / 4:.1%} to each neighbour, corrected for"
    for gain in camera.gains[1:]:
        facts[f"Gain setting {gain.setting:g}"] = (
            f"true gain {gain.true_gain}, excess noise F² {gain.excess_noise_squared}, "
            f"offset {gain.offset_counts:.1f}"
        )
    return facts


def uncertainty_budget(record: Calibration) -> Facts:
    """What a stored photon level's uncertainty is made of, before a run adds its own reference frames."""
    if not (record.photons and record.camera):
        return {}
    top = record.camera.gains[-1]
    parts = record.photons.budget | {
        "both scales, weighted": record.photons.electrons_per_count.relative,
        f"true gain at setting {top.setting:g}": top.true_gain.relative,
        "flicker of the light, frame to frame": record.camera.flicker,
    }
    return {name[0].upper() + name[1:]: f"{share:.2%}" for name, share in parts.items()}


def _camera(camera: CameraResult) -> Facts:
    return response_facts(camera) | {
        "Frame transfer (smear)": f"{camera.frame_transfer_s.times(1e3)} ms",
        "Linear up to": (
            f"{camera.linear_limit_counts:.0f} counts above the offset of {camera.gains[0].offset_counts:.1f}"
        ),
        "Dead pixels": str(len(camera.dead_pixels)),
    }


def _dark(dark: DarkResult) -> Facts:
    return {
        "Sensor temperature": "not reported"
        if dark.temperature_c is None
        else f"{dark.temperature_c:.1f} °C",
        "Clock-induced charge": f"{dark.clock_induced_charge_e} e⁻ per frame",
        "Dark current and stray light": f"{dark.dark_current_e_per_s} e⁻/s",
        "Fixed pattern of the offset": (
            f"{dark.offset_map_counts.array().std() if dark.offset_map_counts else 0:.2f} counts RMS"
        ),
        "Hot pixels": str(len(dark.hot_pixels)),
    }


def _power(power_w: float) -> str:
    scale, unit = next(each for each in _POWER_UNITS if power_w >= each[0] or each is _POWER_UNITS[-1])
    return f"{power_w / scale:.3g} {unit}"


def _meter(meter: MeterResult) -> Facts:
    powers_w = [point.power_w.value for point in meter.points]
    return {
        "Meter": meter.meter,
        "Highest power": _power(max(powers_w)),
        "Floor": _power(meter.floor_w),
        "Positions above the floor": f"{sum(power > meter.floor_w for power in powers_w)} of {len(powers_w)}",
        "Light on the meter, over the camera's": str(meter.share_on_meter),
    }


def _geometry(found: GeometryResult) -> Facts:
    geometry = found.geometry
    shift_sigma_px = max(found.shift_sigma_px, 0.01)
    rows, columns = (Measurand(value=shift, sigma=shift_sigma_px) for shift in geometry.shift_px)
    pitch_um = geometry.object_pitch_m * 1e6
    changes = {
        "transposed": geometry.transpose,
        "rows flipped": geometry.flip_rows,
        "columns flipped": geometry.flip_columns,
    }
    facts = {
        "Defocus": f"{Measurand(value=geometry.distance_m, sigma=found.distance_sigma_m).times(1e3)} mm",
        "Shift": f"{rows} rows, {columns} columns",
        "Rotation": f"{Measurand(value=geometry.rotation_deg, sigma=found.rotation_sigma_deg)}°",
        "SLM pixel on the camera": (
            f"{Measurand(value=pitch_um, sigma=pitch_um * found.magnification_sigma)} µm"
        ),
        "Orientation": ", ".join(name for name, applies in changes.items() if applies) or "upright",
    }
    if beam := geometry.beam:
        profile = "uniform" if beam.waist_m is None else f"1/e² radius {beam.waist_m * 1e3:.2f} mm"
        facts["Beam"] = (
            f"{beam.diameter_m * 1e3:.3f} mm across, {profile}, {found.share_on_sensor:.1%} on the sensor"
        )
    return facts


def _relay(relay: Relay) -> Facts:
    (a, b), (c, d) = relay.cycles_per_slm_px
    mirrored = ", mirrored" * (a * d < b * c)
    wavefront = relay.wavefront_rad(56)
    return {
        "Zero order": "SLM row {:.1f}, column {:.1f}".format(*relay.zero_order_px),
        "Frequency scale": f"{relay.slm_px_a_cycle:.3f} SLM px a cycle",
        "SLM against the camera": f"turned {math.degrees(math.atan2(c, a)):.2f}°{mirrored}",
        "Window's centre": "camera row {:.2f}, column {:.2f}".format(*relay.window_centre_px),
        "Window": f"{relay.window_side_px:.2f} pixels wide, turned {relay.window_turn_deg:.2f}°",
        "Leak": f"{relay.leak**2:.2%} of the light, at a phase of {relay.leak_phase_rad:.2f} rad",
        "Aberration": "none found"
        if wavefront is None
        else f"{wavefront.std():.2f} rad RMS within ±28 cycles",
    }


def _slm(slm: SlmResult) -> Facts:
    settling = {"Settling time": f"{slm.settling_s * 1e3:.0f} ms"}
    if slm.phase_depth_rad is None:
        return {
            "Closed at drive": str(slm.look_up_table[-1]),
            "Extinction": f"{slm.extinction:.0f}:1",
        } | settling
    return {
        "Usable phase depth": f"{slm.phase_depth_rad / math.pi:.2f} π",
        "Greys 0 to 255 span": f"{slm.modulation.phase_range_rad / math.pi:.2f} π",
        "Amplitude over that span": (
            f"{min(slm.modulation.amplitudes):.3f} to {max(slm.modulation.amplitudes):.3f}"
        ),
    } | settling


def _beam(light: MeasuredLight) -> Facts:
    return {
        "SLM's crosstalk to each neighbour": "{:.1%} down, {:.1%} across".format(*light.crosstalk),
        "Camera's blur": f"{math.sqrt(max(light.blur_px2, 0)):.2f} pixels RMS",
        "Pixels' response": f"varies by {light.response.array().std():.1%} RMS",
    }


def _photons(photons: PhotonResult) -> Facts:
    dim, bright = photons.curve[0], photons.curve[-1]
    facts = {
        "Filter's range": (
            f"{dim.photons_per_s:.3g} to {bright.photons_per_s:.3g} photons per pixel and second"
        ),
        "Electrons per count, both scales": str(photons.electrons_per_count),
    }
    if photons.meter_electrons_per_count is not None:
        facts["Electrons per count, by the meter"] = str(photons.meter_electrons_per_count)
        facts["Effective quantum efficiency"] = str(photons.effective_quantum_efficiency)
    return facts
