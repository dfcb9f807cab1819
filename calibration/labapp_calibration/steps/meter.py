"""The photodetector in the camera's beam, read at each setting of the filters."""

import math
from contextlib import suppress

import numpy as np

from labapp_calibration.fits.photons import usable_meter_points
from labapp_calibration.plots import meter_plot
from labapp_calibration.readiness import device_name
from labapp_calibration.record import Calibration
from labapp_calibration.results import MeterPoint, MeterResult
from labapp_calibration.steps.session import Finding, Session
from labapp_calibration.sweep import sweep_densities
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_drivers.errors import MeterRangeError
from labapp_drivers.operator import Action
from labapp_drivers.options import MeterOptions
from labapp_recon.errors import LabError

# One sigma, relative.
_QUANTUM_EFFICIENCY_SIGMA = 0.07  # a data sheet's curve is for a typical sensor
_CENTRING_SIGMA = 0.01
_PICK_OFF_SIGMA = 0.02
_FILTER_TABLE_SIGMA = 0.05  # a maker's table is for a typical filter
_BY_EYE_SIGMA = 0.005

_READINGS = 8
_POINTS_BELOW_FLOOR = 2
_LARGEST_ZERO_CHANGE = 0.2  # of the floor


def measure_meter(session: Session, record: Calibration) -> Finding:
    bench, choices = session.bench, session.choices
    if not choices.meter_logs and (bench.layout.meter is None or not choices.use_meter):
        return Finding(None, "No meter was used: nothing checks the camera's own scale.", "skipped")
    options = bench.layout.meter or MeterOptions()
    floor_w = options.floor_nw * 1e-9
    result = MeterResult(
        meter="logs" if choices.meter_logs else device_name(bench.describe()["meter"]),
        floor_w=floor_w,
        points=tuple(_logged(session) if choices.meter_logs else _swept(session, options, floor_w)),
        scale_uncertainty=options.uncertainty_percent / 100,
        quantum_efficiency=PositiveMeasurand.within(
            bench.layout.camera.quantum_efficiency, _QUANTUM_EFFICIENCY_SIGMA
        ),
        share_on_meter=_share_on_meter(session, options),
    )
    if not (usable := usable_meter_points(result)):
        raise LabError(
            f"The meter never read a steady power above its floor of {options.floor_nw:g} nW: it is not in "
            "the beam, the beam is blocked, or the laser is off."
        )
    reason = (
        f"{len(usable)} of the filter's settings are above the meter's floor; the camera measures the rest."
    )
    return Finding(result, reason)


def _swept(session: Session, options: MeterOptions, floor_w: float) -> list[MeterPoint]:
    bench = session.bench
    bench.set_em_gain(1)
    session.blank()
    bench.block_beam()
    if options.pick_off is None:
        bench.ask(Action.INSERT_METER, "Put the meter just in front of the camera, centred on the beam.")
    bench.zero_meter()
    bench.unblock_beam()
    points: list[MeterPoint] = []
    for density in session.each("Meter: sweep", sweep_densities(bench.filters)[::-1]):
        if sum(point.power_w.value < floor_w for point in points) < _POINTS_BELOW_FLOOR:
            session.set_density(density)
            with suppress(MeterRangeError):
                points.append(MeterPoint(density=density, power_w=_power_w(session)))
            session.show_plots([meter_plot(points, floor_w)])
    bench.block_beam()
    zero_w = _power_w(session)
    if options.pick_off is None:
        bench.ask(Action.REMOVE_METER, "Take the meter out of the beam.")
    weakest_w = min(
        (point.power_w.value for point in points if point.power_w.value > floor_w), default=math.inf
    )
    if abs(zero_w.value) > _LARGEST_ZERO_CHANGE * max(floor_w, weakest_w / 4) + 4 * zero_w.sigma:
        raise LabError(
            f"The meter's zero moved by {zero_w.value * 1e9:.3g} nW during the sweep: the room light on it "
            "changed. Darken the room and try again."
        )
    return points


def _power_w(session: Session) -> Measurand:
    if "meter" in session.bench.manual_devices:
        power_w = session.bench.read_meter_w()
        return Measurand(value=power_w, sigma=abs(power_w) * _BY_EYE_SIGMA)
    readings_w = np.array([session.bench.read_meter_w() for _ in range(_READINGS)])
    return Measurand(value=readings_w.mean(), sigma=readings_w.std(ddof=1) / math.sqrt(_READINGS))


def _logged(session: Session) -> list[MeterPoint]:
    filters = session.bench.filters
    wavelength_m = session.nominal.wavelength_m
    points = []
    for density, log in session.choices.meter_logs:
        reached = round(filters.density(filters.position_for(density)), 6)
        if abs(reached - density) > 0.005:
            raise LabError(f"No setting of the filters has density {density:g}; the nearest is {reached:g}.")
        if log.wavelength_m and not math.isclose(log.wavelength_m, wavelength_m, rel_tol=0.005):
            raise LabError(
                f"The log for density {density:g} was taken with the meter set to "
                f"{log.wavelength_m * 1e9:g} nm, and the laser is at {wavelength_m * 1e9:g} nm."
            )
        points.append(
            MeterPoint(density=reached, power_w=Measurand(value=log.mean_w, sigma=log.mean_uncertainty_w))
        )
    return points


def _share_on_meter(session: Session, options: MeterOptions) -> PositiveMeasurand:
    """The meter's power over the beam's at the camera; with no beam stated, over that on the sensor."""
    nominal = session.nominal
    aperture_m = options.aperture_mm / 1e3
    if nominal.beam is None:
        sensor_m2 = math.prod(nominal.camera_shape) * nominal.camera_pitch_m**2
        share = math.pi * aperture_m**2 / 4 / sensor_m2
        sigmas = [0.1]
    else:
        # A beam that overfills the meter is taken as even, which it is not.
        share = min(1.0, (aperture_m / nominal.beam.diameter_m) ** 2)
        sigmas = [_CENTRING_SIGMA + 0.3 * (1 - share)]
    if options.pick_off is not None:
        share *= options.pick_off
        sigmas.append(_PICK_OFF_SIGMA)
    if (transmission := session.choices.transmission_after_meter) is not None:
        share /= transmission
        sigmas.append(_FILTER_TABLE_SIGMA)
    return PositiveMeasurand.within(share, *sigmas)
