"""LED-array stacks made with plain centred FFTs, sharing no code with the solver."""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage

from labapp_recon.ptychography.microscope.geometry import Microscope

WAVELENGTH_M, PIXEL_M, NA, PITCH_M, HEIGHT_M = 530e-9, 1.3e-6, 0.1, 4e-3, 80e-3


def led_offsets_m(grid):
    steps = (np.arange(grid) - grid // 2) * PITCH_M
    return np.array([(row, column) for row in steps for column in steps])


def sines_of(offsets_m):
    return offsets_m / np.sqrt((offsets_m**2).sum(1, keepdims=True) + HEIGHT_M**2)


def microscope(shape, grid=7, **changes):
    sines = tuple(map(tuple, sines_of(led_offsets_m(grid)).tolist()))
    return replace(Microscope(WAVELENGTH_M, PIXEL_M, NA, shape, sines), **changes)


def specimen(shape, seed=0, grain_px=2.5):
    """Blobs with sharp edges, in amplitude and in phase independently."""
    rng = np.random.default_rng(seed)
    first, second = (
        ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), grain_px, mode="wrap")
        for _ in range(2)
    )
    amplitude, phase = 0.7 + 0.25 * np.tanh(2 * first / first.std()), 0.5 * np.tanh(2 * second / second.std())
    return amplitude * np.exp(1j * phase)


def frames_of(field, shape, sines, defocus_m=0.0):
    """Yields amplitudes. Frame i sees the spectrum centred on sines[i] / wavelength."""
    spectrum = fft.fftshift(fft.fft2(field, norm="forward"))
    rows, columns = (fft.fftshift(fft.fftfreq(side, PIXEL_M)) for side in shape)
    squared = rows[:, None] ** 2 + columns**2
    pupil = (squared <= (NA / WAVELENGTH_M) ** 2) * np.exp(-1j * np.pi * WAVELENGTH_M * defocus_m * squared)
    pupil = pupil.astype(np.complex64)
    for sine in sines:
        centre = np.rint(sine * np.array(shape) * PIXEL_M / WAVELENGTH_M).astype(int)
        top, left = np.array(field.shape) // 2 + centre - np.array(shape) // 2
        passed = spectrum[top : top + shape[0], left : left + shape[1]] * pupil
        yield np.abs(fft.ifft2(passed, norm="forward")).astype(np.float32)


def stack_of(field, shape, sines, defocus_m=0.0):
    return np.stack(list(frames_of(field, shape, sines, defocus_m)))


def field_error(found, truth):
    """Relative squared error after the one complex factor that no measurement fixes."""
    found, truth = found.astype(complex), truth.astype(complex)
    return 1 - abs(np.vdot(found, truth)) ** 2 / (np.vdot(found, found) * np.vdot(truth, truth)).real
