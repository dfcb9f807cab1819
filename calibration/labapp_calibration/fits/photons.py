"""Two independent scales for the light, and the filter's curve that they give together.

The meter says: watts x share on the sensor x quantum efficiency / photon energy. The camera says: counts x
electrons per count. Either can be stated as the other's electrons per count, and so they are compared.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import constants

from labapp_calibration.results import (
    CameraPoint,
    CameraResult,
    CurvePoint,
    GeometryResult,
    MeterPoint,
    MeterResult,
    PhotonResult,
)
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry

AGREEMENT_SIGMAS = 3.0
LARGEST_SMEAR = 0.01
DAY_TO_DAY = 0.05  # assumed for the laser's power; every run measures its level afresh
_SHARE_ON_SENSOR_UNCERTAINTY = 0.02
_DRIFT_BETWEEN_SWEEPS = 0.02
_NOISIEST_METER_POINT = 0.02
_NOISIEST_CAMERA_POINT = 0.05
_LARGEST_SHAPE_MISFIT = 0.05
_LEAST_RISE = 1.01


def incident_photons_per_s(power_w: float, geometry: Geometry) -> float:
    """Per pixel, if all of this power fell on the sensor."""
    photon_j = constants.h * constants.c / geometry.wavelength_m
    return float(power_w / photon_j / math.prod(geometry.camera_shape))


def steady_exposure_s(frame_transfer_s: float, refresh_hz: float) -> float:
    """The fewest whole SLM refreshes that keep smear under 1 %, up to a second."""
    return max(1, math.ceil(min(1.0, frame_transfer_s / LARGEST_SMEAR) * refresh_hz - 1e-9)) / refresh_hz


def usable_meter_points(meter: MeterResult) -> list[MeterPoint]:
    return [
        point
        for point in meter.points
        if point.power_w.value > max(meter.floor_w, point.power_w.sigma / _NOISIEST_METER_POINT)
    ]


def combine(
    camera_points: Sequence[CameraPoint],
    camera: CameraResult,
    meter: MeterResult | None,
    alignment: GeometryResult,
    graded: bool,
    refresh_hz: float,
) -> PhotonResult:
    """The filter's curve on the scale that both instruments agree on. Raises if they do not agree."""
    counts = {
        point.density: point.counts_per_s.value
        for point in camera_points
        if point.counts_per_s.value > point.counts_per_s.sigma / _NOISIEST_CAMERA_POINT
    }
    if not counts:
        raise LabError("The camera saw no light at any setting of the filter.")
    camera_scale = camera.electrons_per_count
    budget = {"camera: photon transfer": camera_scale.relative}
    scale = camera_scale
    meter_scale = None
    efficiency = None
    metered = {}
    if meter is not None:
        watts = {point.density: point.power_w.value for point in usable_meter_points(meter)}
        watts_per_count = _watts_per_count(watts, counts)
        metered = {density: power_w / watts_per_count.value for density, power_w in watts.items()}
        arriving = {
            "meter: scale": meter.scale_uncertainty,
            "meter: share of the beam on it": meter.share_on_meter.relative,
            "meter: share of the beam on the sensor": _SHARE_ON_SENSOR_UNCERTAINTY,
            "meter: the laser's drift between the two sweeps": _DRIFT_BETWEEN_SWEEPS,
            "meter: agreement with the camera's curve": watts_per_count.relative,
        }
        budget |= arriving | {"meter: quantum efficiency": meter.quantum_efficiency.relative}
        on_sensor_w = watts_per_count.value * alignment.share_on_sensor / meter.share_on_meter.value
        per_count = incident_photons_per_s(on_sensor_w, alignment.geometry)
        meter_scale = PositiveMeasurand.within(
            per_count * meter.quantum_efficiency.value, *arriving.values(), meter.quantum_efficiency.relative
        )
        efficiency = PositiveMeasurand.within(
            camera_scale.value / per_count, *arriving.values(), camera_scale.relative
        )
        scale = _agreed(camera_scale, meter_scale, efficiency, meter)
    return PhotonResult(
        curve=_curve(counts, metered, scale.value),
        graded=graded,
        steady_exposure_s=max(
            steady_exposure_s(camera.frame_transfer_s.value, refresh_hz), camera.shortest_exposure_s
        ),
        refresh_hz=refresh_hz,
        curve_uncertainty=DAY_TO_DAY,
        electrons_per_count=scale,
        meter_electrons_per_count=meter_scale,
        effective_quantum_efficiency=efficiency,
        budget=budget,
        camera_points=tuple(camera_points),
    )


def _watts_per_count(watts: dict[float, float], counts: dict[float, float]) -> Measurand:
    logs = np.log([watts[density] / counts[density] for density in watts if density in counts])
    if not logs.size:
        raise LabError(
            "There is no filter setting that is both above the meter's floor and below the camera's "
            "saturation. Use a more sensitive meter or a fixed filter between the meter's place and the "
            "camera, or repeat the meter step without the meter."
        )
    scatter = float(logs.std(ddof=1)) if logs.size > 1 else _NOISIEST_METER_POINT
    if scatter > _LARGEST_SHAPE_MISFIT:
        raise LabError(
            f"Meter and camera disagree on the shape of the filter's curve by {scatter:.0%}. Stray light may "
            "have reached the meter, or the filter slips. Repeat the meter step."
        )
    return PositiveMeasurand.within(math.exp(logs.mean()), scatter)


def _agreed(
    camera: Measurand, by_meter: Measurand, efficiency: Measurand, meter: MeterResult
) -> PositiveMeasurand:
    gap = math.log(by_meter.value / camera.value)
    both = math.hypot(camera.relative, by_meter.relative)
    if abs(gap) > AGREEMENT_SIGMAS * both:
        raise LabError(
            f"The meter gives {math.exp(gap):.2f} times the photons that the camera does, and their "
            f"uncertainties allow ±{AGREEMENT_SIGMAS * both:.0%}. It would take a quantum efficiency of "
            f"{efficiency.value:.2f}, not {meter.quantum_efficiency.value:.2f}. Check that the whole beam "
            "fell on the meter, the meter's wavelength, any filter or window between meter and sensor, and "
            "the stated quantum efficiency."
        )
    value = camera.value * math.exp(gap * (camera.relative / both) ** 2)
    return PositiveMeasurand.within(value, camera.relative * by_meter.relative / both)


def _curve(counts: dict[float, float], metered: dict[float, float], scale: float) -> tuple[CurvePoint, ...]:
    points = []
    for density in counts.keys() | metered.keys():
        if density not in metered:
            point = CurvePoint(density=density, photons_per_s=counts[density] * scale, origin="camera")
        elif density not in counts:
            point = CurvePoint(density=density, photons_per_s=metered[density] * scale, origin="meter")
        else:
            rate = math.sqrt(counts[density] * metered[density]) * scale
            point = CurvePoint(density=density, photons_per_s=rate, origin="meter and camera")
        points.append(point)
    rising: list[CurvePoint] = []
    for point in sorted(points, key=lambda point: point.photons_per_s):
        if not rising or point.photons_per_s > _LEAST_RISE * rising[-1].photons_per_s:
            rising.append(point)
    return tuple(rising)
