"""For each modality, how a small dataset of it comes to be, and the truth that it shows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import labapp
from labapp.bench_file import parse_bench
from tests.drivers.small_bench import small_bench
from tests.modalities import toy
from tests.ptychography import led_stacks
from tests.ptychography.scan_bench import scan_bench_text
from tests.specimen.support import bench_with, truth_of
from tests.support import smooth_objects


@dataclass
class Case:
    make: Callable  # (output, **options) -> output
    truth: np.ndarray  # (objects, rows, columns) of the modality's quantity
    least_pcc: float
    recorded: bool = False  # on a bench: it can be resumed
    scored: bool = False  # the file holds the truth
    options: dict = field(default_factory=dict)  # that keep its default method quick


def _objects_file(folder, side, count=3):
    np.savez(path := folder / "objects.npz", images=smooth_objects(count, side))
    return path, smooth_objects(count, side) / 255


def defocus(folder):
    objects, truth = _objects_file(folder, 32)
    request = {"bench": small_bench(), "objects": objects, "photons": 1000, "seed": 1}
    return Case(
        lambda output, **options: labapp.acquire(output, **request, **options),
        np.pi * truth,
        0.95,
        True,
        True,
    )


def coded_specimen(folder):
    bench = bench_with("still")
    request = {"bench": bench, "objects": "specimen", "count": 2, "photons": 1000, "seed": 1}
    return Case(
        lambda output, **options: labapp.acquire(output, **request, **options),
        np.stack([truth_of(bench)[0]] * 2),
        0.95,
        recorded=True,
        options={"iterations": 30},
    )


def bench_scan(folder):
    objects, truth = _objects_file(folder, 56, 2)
    bench = parse_bench(scan_bench_text(seed=3, grid=3))
    request = {"bench": bench, "objects": objects, "photons": 300, "seed": 1}
    request["calibration"] = folder / "calibration.json"
    if not request["calibration"].exists():
        labapp.calibrate(request["calibration"], bench=bench, seed=3)
    return Case(
        lambda output, **options: labapp.acquire(output, **request, **options),
        truth,
        0.6,
        True,
        True,
        {"iterations": 20},
    )


def simulated_scan(folder):
    objects, truth = _objects_file(folder, 16)
    request = {"scan": labapp.ApertureScan(16, 6.0, grid=5), "objects": objects, "fraction": 0.5, "seed": 1}
    return Case(
        lambda output, **options: labapp.simulate(output, **request, **options),
        truth,
        0.99,
        scored=True,
        options={"iterations": 20},
    )


def hologram_frames(phases_rad, distances_m, wavelength_m=532e-9, pixel_m=1e-6):
    """By a plain FFT on a wider field, with shot noise: (objects x planes, rows, columns)."""
    wide = np.pad(np.exp(1j * phases_rad), ((0, 0), (64, 64), (64, 64)), constant_values=1)
    frequency2 = np.add.outer(*[np.fft.fftfreq(side, pixel_m) ** 2 for side in wide.shape[1:]])
    transfer = np.exp(2j * np.pi * np.multiply.outer(distances_m, np.sqrt(wavelength_m**-2 - frequency2)))
    light = np.abs(np.fft.ifft2(np.fft.fft2(wide)[:, None] * transfer))[..., 64:-64, 64:-64] ** 2
    return np.random.default_rng(0).poisson(5000 * light).astype(np.uint16).reshape(-1, *phases_rad.shape[1:])


def cells(count, side=64):
    rows, columns = np.indices((side, side))
    centres = np.random.default_rng(0).uniform(18, side - 18, (count, 3, 2))
    domes = 1 - ((rows - centres[..., :1, None]) ** 2 + (columns - centres[..., 1:, None]) ** 2) / 49
    return domes.clip(0).max(1)


def _hologram(distances_m):
    def case(folder):
        frames = hologram_frames(cells(2), distances_m)
        optics = {"wavelength_m": 532e-9, "pixel_m": 1e-6, "distance_m": distances_m}
        return Case(
            lambda output, **options: labapp.import_frames(frames, output, **optics, **options), cells(2), 0.9
        )

    return case


def led_array(folder):
    sines, specimen = (
        led_stacks.sines_of(led_stacks.led_offsets_m(5)),
        led_stacks.specimen((64, 64), grain_px=3),
    )
    frames = led_stacks.stack_of(specimen, (32, 32), sines)
    optics = {
        "wavelength_m": led_stacks.WAVELENGTH_M,
        "pixel_m": led_stacks.PIXEL_M,
        "numerical_aperture": led_stacks.NA,
    }
    optics |= {"leds": sines, "units": "amplitudes"}
    return Case(
        lambda output, **options: labapp.import_frames(frames, output, **optics, **options),
        np.abs(specimen)[None],
        0.95,
    )


def phase_steps(folder):
    truth = smooth_objects(3, 24) / 128
    frames = toy.interferograms(truth)
    return Case(
        lambda output, **options: labapp.import_frames(frames, output, units=toy.UNITS, **options),
        truth,
        0.98,
    )


CASES = {
    "defocus": defocus,
    "specimen": coded_specimen,
    "bench scan": bench_scan,
    "simulated scan": simulated_scan,
    "one plane": _hologram([80e-6]),
    "three planes": _hologram([40e-6, -60e-6, 120e-6]),
    "led array": led_array,
    "toy": phase_steps,
}
