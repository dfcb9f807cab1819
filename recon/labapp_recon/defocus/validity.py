"""What a trained model depends on, and how far from its training bench each thing may lie.

A network works in object pixels, so lengths are given in them: a bench scaled as a whole needs no new model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from labapp_recon.geometry import Beam, Geometry
from labapp_recon.modulation import Modulation

Setup = tuple[Geometry, Modulation]
Ranges = dict[str, tuple[float, float]]  # by parameter

DIM_PHOTONS = 3.0  # up to here, what was measured near one photon holds


@dataclass(frozen=True)
class SetupParameter:
    """`vary` changes the bench by an amount from `ladders`, which list steps away in each direction."""

    measure: Callable[[Geometry, Modulation], float]
    vary: Callable[[Geometry, Modulation, float], Setup]
    ladders: tuple[tuple[float, ...], ...]


def _with_beam(geometry: Geometry, change: Callable[[Beam], Beam]) -> Geometry:
    return replace(geometry, beam=change(geometry.beam)) if geometry.beam else geometry


def _fall_off(beam: Beam | None) -> float:
    return (beam.diameter_m / 2 / beam.waist_m) ** 2 if beam and beam.waist_m else 0.0


def _with_fall_off(beam: Beam, amount: float) -> Beam:
    fall_off = _fall_off(beam) + amount
    return replace(beam, waist_m=beam.diameter_m / 2 / fall_off**0.5 if fall_off > 0 else None)


def _with_sensor(geometry: Geometry, amount: float) -> Geometry:
    rows, columns = (2 * round(side * (1 + amount) / 2) for side in geometry.camera_shape)
    return replace(geometry, camera_shape=(rows, columns))


def _with_shift(geometry: Geometry, amount: float) -> Geometry:
    shift_px = max(map(abs, geometry.shift_px)) + amount * min(geometry.camera_shape)
    return replace(geometry, shift_px=(shift_px, shift_px))


def _with_dimming(modulation: Modulation, amount: float) -> Modulation:
    return replace(modulation, amplitudes=(1.0, min(max(min(modulation.amplitudes) - amount, 0.0), 1.0)))


_RELATIVE = ((-0.03, -0.06, -0.12, -0.2), (0.03, 0.06, 0.12, 0.2))

SETUP_PARAMETERS = {
    "defocus (wavelength x distance / object pixel^2)": SetupParameter(
        lambda g, m: g.fresnel_area_px2,
        lambda g, m, amount: (replace(g, distance_m=g.distance_m * (1 + amount)), m),
        _RELATIVE,
    ),
    "sensor width in object pixels": SetupParameter(
        lambda g, m: min(g.camera_shape) * g.camera_pitch_m / g.object_pitch_m,
        lambda g, m, amount: (_with_sensor(g, amount), m),
        _RELATIVE,
    ),
    "shift in object pixels": SetupParameter(
        lambda g, m: max(map(abs, g.shift_px)) * g.camera_pitch_m / g.object_pitch_m,
        lambda g, m, amount: (_with_shift(g, amount), m),
        ((0.02, 0.04, 0.08),),
    ),
    "rotation in degrees": SetupParameter(
        lambda g, m: abs(g.rotation_deg),
        lambda g, m, amount: (replace(g, rotation_deg=min(abs(g.rotation_deg) + amount, 15)), m),
        ((1, 2, 5),),
    ),
    "object width / beam diameter": SetupParameter(
        lambda g, m: max(g.object_shape) * g.object_pitch_m / g.beam.diameter_m if g.beam else 0.0,
        lambda g, m, amount: (
            _with_beam(g, lambda beam: replace(beam, diameter_m=beam.diameter_m * (1 + amount))),
            m,
        ),
        _RELATIVE,
    ),
    "beam offset / beam diameter": SetupParameter(
        lambda g, m: max(map(abs, g.beam.centre_m)) / g.beam.diameter_m if g.beam else 0.0,
        lambda g, m, amount: (
            _with_beam(
                g, lambda b: replace(b, centre_m=(max(map(abs, b.centre_m)) + amount * b.diameter_m,) * 2)
            ),
            m,
        ),
        ((0.02, 0.04, 0.08),),
    ),
    "beam fall-off (radius / waist)^2": SetupParameter(
        lambda g, m: _fall_off(g.beam),
        lambda g, m, amount: (_with_beam(g, lambda beam: _with_fall_off(beam, amount)), m),
        ((-0.1, -0.3), (0.1, 0.3, 0.6, 1.0)),
    ),
    "SLM dimming": SetupParameter(
        lambda g, m: 1 - min(m.amplitudes),
        lambda g, m, amount: (g, _with_dimming(m, amount)),
        ((-0.05, -0.2), (0.05, 0.1, 0.2, 0.3)),
    ),
}

MIDDLING_BENCH: Setup = (
    Geometry(500e-9, 0.05, 8e-6, (320, 320), 10e-6, (128, 128), Beam(2.5e-3)),
    Modulation(),
)


def _with_object(geometry: Geometry, rows: float, columns: float) -> Geometry:
    """The sensor and the beam keep their margins around it."""
    growth_m = (max(rows, columns) - max(geometry.object_shape)) * geometry.object_pitch_m
    side = 2 * round((geometry.camera_shape[0] + growth_m / geometry.camera_pitch_m) / 2)
    grown = replace(geometry, object_shape=(int(rows), int(columns)), camera_shape=(side, side))
    return _with_beam(grown, lambda beam: replace(beam, diameter_m=beam.diameter_m + 1.5 * growth_m))


def _with_pixel(geometry: Geometry, ratio: float) -> Geometry:
    pitch_m = ratio * geometry.object_pitch_m
    return replace(_with_sensor(geometry, geometry.camera_pitch_m / pitch_m - 1), camera_pitch_m=pitch_m)


def _laddered(name: str, *amounts: float) -> dict[str, SetupParameter]:
    return {name: replace(SETUP_PARAMETERS[name], ladders=(amounts,))}


def _with_defocus(geometry: Geometry, area_px2: float) -> Geometry:
    return replace(geometry, distance_m=geometry.distance_m * area_px2 / geometry.fresnel_area_px2)


def fresnel_zones(geometry: Geometry) -> float:
    """The more there are, the more faintly the object's broadest features show."""
    return math.prod(geometry.object_shape) / max(abs(geometry.fresnel_area_px2), 1e-9)


def _resized(geometry: Geometry, side: float, area_px2: float) -> Geometry:
    return _with_defocus(_with_object(geometry, side, side), area_px2)


def _with_zones(geometry: Geometry, zones: float) -> Geometry:
    """On an object large enough to keep the defocus within its own range."""
    side = 256 if zones <= 2000 else 512
    return _resized(geometry, side, side**2 / zones)


ANY_BENCH_PARAMETERS = {
    "the object's area / (wavelength x |distance|)": SetupParameter(
        lambda g, m: fresnel_zones(g),
        lambda g, m, zones: (_with_zones(g, zones), m),
        ((100, 160, 250, 400, 1000, 2000, 4000, 8000),),
    ),
    "defocus (wavelength x |distance| / object pixel^2)": SetupParameter(
        lambda g, m: abs(g.fresnel_area_px2),
        lambda g, m, area_px2: (_resized(g, 64 if area_px2 < 250 else 256, area_px2), m),
        ((100, 50, 30, 25), (500, 1000, 2000, 2400)),
    ),
    "the object's shorter side in pixels": SetupParameter(
        lambda g, m: min(g.object_shape),
        lambda g, m, side: (_resized(g, side, max(2 * side, g.fresnel_area_px2)), m),
        ((90, 64, 48), (256, 362, 512, 725, 1024)),
    ),
    "the object's length / its width": SetupParameter(
        lambda g, m: max(g.object_shape) / min(g.object_shape),
        lambda g, m, ratio: (_with_object(g, 64, 64 * ratio), m),
        ((1.5, 2, 4, 8),),
    ),
    "object width / sensor width": SetupParameter(
        lambda g, m: max(g.object_shape) * g.object_pitch_m / (max(g.camera_shape) * g.camera_pitch_m),
        lambda g, m, amount: (_with_sensor(g, amount), m),
        ((-0.3, -0.5, -0.6),),
    ),
    "camera pixel / object pixel": SetupParameter(
        lambda g, m: g.camera_pitch_m / g.object_pitch_m,
        lambda g, m, ratio: (_with_pixel(g, ratio), m),
        ((1, 1.3, 1.6, 2),),
    ),
    "shift / sensor width": SetupParameter(
        lambda g, m: max(map(abs, g.shift_px)) / min(g.camera_shape),
        lambda g, m, amount: (_with_shift(g, amount), m),
        ((0.04, 0.1, 0.25),),
    ),
    "phase range in radians": SetupParameter(
        lambda g, m: m.phase_range_rad,
        lambda g, m, range_rad: (g, replace(m, phase_range_rad=range_rad)),
        ((2, 1, 0.5), (4, 5, 6.35)),
    ),
    **_laddered("rotation in degrees", 2, 5, 15),
    **_laddered("object width / beam diameter", -0.2, -0.4, -0.5),
    **_laddered("beam offset / beam diameter", 0.04, 0.1, 0.2),
    **_laddered("beam fall-off (radius / waist)^2", 0.3, 1, 2),
    **_laddered("SLM dimming", 0.1, 0.3, 0.5),
}

LIGHT = "light level in photons per pixel"


def measured_range(
    parameter: SetupParameter, bench: Setup, passes: Callable[[Setup], bool]
) -> tuple[float, float]:
    values = [parameter.measure(*bench)]
    for ladder in parameter.ladders:
        # From the furthest step inwards: the first that passes is the limit.
        candidates = (parameter.vary(*bench, amount) for amount in reversed(ladder))
        values.append(parameter.measure(*next(filter(passes, candidates), bench)))
    # A parameter with one ladder is a distance from the ideal, and less of it does no harm.
    return (min(values) if len(parameter.ladders) == 2 else 0.0), max(values)


def other_object(trained: Setup, bench: Setup) -> list[str]:
    """What no range covers, for a model of one bench."""
    if bench[0].object_shape != trained[0].object_shape:
        return [
            "it is for objects of {} x {} pixels, not {} x {}".format(
                *trained[0].object_shape, *bench[0].object_shape
            )
        ]
    if abs(bench[1].phase_range_rad / trained[1].phase_range_rad - 1) > 0.01:
        return [
            f"the phase range is {bench[1].phase_range_rad:.3f} rad, not {trained[1].phase_range_rad:.3f}"
        ]
    return []


def out_of_range(ranges: Ranges, bench: Setup, photons: float) -> list[str]:
    """Every way in which the bench lies outside what the model is valid for."""
    parameters = SETUP_PARAMETERS | ANY_BENCH_PARAMETERS
    values = {name: parameter.measure(*bench) for name, parameter in parameters.items()} | {LIGHT: photons}
    return [
        f"{name} is {_written(values[name])}, outside its {low:.4g} to {high:.4g}"
        for name, (low, high) in ranges.items()
        if not low - 1e-6 * abs(low) <= values[name] <= high + 1e-6 * abs(high)
    ]


def _written(value: float) -> str:
    return "unknown" if math.isnan(value) else f"{value:.4g}"
