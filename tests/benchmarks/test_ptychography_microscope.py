"""`epry` against PtyLab, which must be installed by hand, and on a full-size field."""

import subprocess
import sys
import time
import warnings
from itertools import pairwise

import h5py
import numpy as np
import pytest
import tifffile
from scipy import fft

import labapp
from labapp_recon.ptychography.microscope.field import FieldSolver
from labapp_recon.ptychography.microscope.options import EpryOptions
from labapp_recon.ptychography.microscope.tiles import spans
from tests.ptychography.led_stacks import (
    HEIGHT_M,
    NA,
    PIXEL_M,
    WAVELENGTH_M,
    field_error,
    frames_of,
    led_offsets_m,
    microscope,
    specimen,
    stack_of,
)

pytestmark = pytest.mark.benchmark

ENGINES = ("ePIE", "mPIE", "qNewton", "mqNewton")
PEER_SWEEPS = 50  # its default


def error_in_band(image, truth):
    """Over the same frequencies for every solver: a square that the LEDs cover."""
    band = np.ix_(*[np.arange(-36, 37)] * 2)
    return field_error(fft.fft2(image)[band], fft.fft2(truth)[band])


def peer_result(path, engine_name):
    with warnings.catch_warnings(action="ignore"):
        peer = pytest.importorskip("PtyLab")
        engine = getattr(peer.Engines, engine_name)
        _, state, _, _, engine, _ = peer.easyInitialize(path, engine, operationMode="FPM", dummyMonitor=True)
        engine.numIterations, started_s = PEER_SWEEPS, time.process_time()
        engine.reconstruct()
    spent_s = time.process_time() - started_s
    return fft.fftshift(fft.fft2(fft.ifftshift(np.squeeze(state.object)))), spent_s


@pytest.mark.parametrize(("defocus_m", "photons"), [(0.0, None), (0.0, 5000), (30e-6, 5000)])
def test_against_ptylab(tmp_path, defocus_m, photons):
    scope, truth = microscope((64, 64), grid=9), specimen((256, 256), seed=7, grain_px=4)
    amplitudes = stack_of(truth, (64, 64), scope.sines, defocus_m)
    if photons:
        amplitudes = np.sqrt(
            np.random.default_rng(7).poisson(amplitudes**2 * photons) / photons, dtype=np.float32
        )
    with h5py.File(tmp_path / "stack.hdf5", "w") as file:
        file.update(ptychogram=amplitudes**2, encoder=led_offsets_m(9), wavelength=WAVELENGTH_M, NA=NA)
        file.update(dxd=PIXEL_M, zled=HEIGHT_M, magnification=1.0)
    theirs = {}
    for name in ENGINES:
        image, spent_s = peer_result(tmp_path / "stack.hdf5", name)
        theirs[name] = np.nan_to_num(error_in_band(image, truth), nan=1), spent_s
    started_s = time.process_time()
    solver = FieldSolver(lambda region: amplitudes[:, *region], scope, EpryOptions())
    image = np.concatenate([strip for _, strip in solver.strips()])
    ours = error_in_band(image, truth), time.process_time() - started_s
    for name, (error, spent_s) in (theirs | {"epry": ours}).items():
        print(
            f"\nRESULT defocus {defocus_m:g}, photons {photons}: {name} error {error:.3g} in {spent_s:.2f} s"
        )
    best = min(theirs.values())
    assert ours[0] <= 1.01 * best[0] and ours[1] <= best[1] / 3
    assert error_in_band(image, truth.conj()) > 0.3


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_full_size_field(tmp_path):
    shape, truth = (2048, 2048), specimen((8192, 8192), grain_px=4)
    frames = frames_of(truth, shape, microscope(shape, grid=15).sines, 10e-6)
    counts = (np.rint(frame**2 * 40_000).clip(0, 65535).astype(np.uint16) for frame in frames)
    tifffile.imwrite(tmp_path / "stack.tif", counts, shape=(225, *shape), dtype=np.uint16, bigtiff=True)
    job = f"""
import labapp, time
labapp.import_led_stack("stack.tif", "run.h5", leds=labapp.LedGrid((15, 15), 4e-3), led_height_m={HEIGHT_M},
    wavelength_m={WAVELENGTH_M}, pixel_m={PIXEL_M}, numerical_aperture={NA})
labapp.reconstruct("run.h5", "result.h5")
print(time.process_time(), *(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""
    ran = subprocess.run(
        [sys.executable, "-c", job], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    cpu_s, peak_kb = map(float, ran.stdout.split())
    for name in ("stack.tif", "run.h5"):
        (tmp_path / name).unlink()
    with labapp.Result(tmp_path / "result.h5") as result:
        image = result.amplitude[0, ::2, ::2] * np.exp(1j * result.phase[0, ::2, ::2])
    errors = image / truth[::2, ::2]
    steps = abs(np.diff(errors, axis=1)).mean(0)  # a seam is a column at which the error jumps
    tiles, joins = spans(2048, 256), np.zeros(len(steps), bool)
    for left, right in pairwise(tiles):
        joins[2 * right.start - 1 : 2 * left.stop] = True
    ratio = steps[joins].max() / np.median(steps[~joins])
    correlation = np.corrcoef(abs(image).ravel(), abs(truth[::2, ::2]).ravel())[0, 1]
    print(f"\n{peak_kb / 1e6:.2f} GB, {cpu_s:.0f} s, worst join {ratio:.2f} x, PCC {correlation:.4f}")
    assert peak_kb < 4e6 and ratio < 1.3 and correlation > 0.98
