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


def recorded(
    kind="tissue",
    seed=0,
    side=80,
    offsets_m=None,
    na=NA,
    defocus_m=0.0,
    astigmatism_rad=0.0,
    coma_rad=0.0,
    exposures=1.0,
    photons=20_000,
    background=0.0,
):
    """Noisy amplitudes of part of a larger specimen in spreading light, and that part sampled 4 times."""
    margin = 20
    whole = side + 2 * margin
    truth = specimen((4 * whole,) * 2, seed, grain_px=5)
    if kind == "weak":
        truth = np.exp(0.2 * np.log(truth))
    if kind == "phase":
        truth = np.exp(1j * np.angle(truth))
    if kind == "thick":
        truth = truth * np.exp(6j * ndimage.gaussian_filter(np.angle(specimen(truth.shape, seed + 1, 14)), 6))
    places_m = (np.arange(4 * whole) / 4 - whole / 2) * PIXEL_M
    wave = np.exp(1j * np.pi * places_m**2 / (WAVELENGTH_M * HEIGHT_M))
    spectrum = fft.fft2(truth * np.outer(wave, wave), norm="forward")
    steps = np.rint(fft.fftfreq(whole) * whole).astype(int)
    step_sine = WAVELENGTH_M / (whole * PIXEL_M)
    frames = []
    for sine in sines_of(led_offsets_m(7) if offsets_m is None else offsets_m):
        centre = np.rint(sine / step_sine).astype(int)
        down, across = np.ix_(*(((steps + centre[axis]) * step_sine - sine[axis]) / na for axis in (0, 1)))
        squared = down**2 + across**2
        phase_rad = -2 * np.pi * defocus_m / WAVELENGTH_M * (1 - np.sqrt(1 - na**2 * squared))
        phase_rad += (
            astigmatism_rad * 6**0.5 * (down**2 - across**2) + coma_rad * 8**0.5 * (3 * squared - 2) * across
        )
        passed = (
            spectrum[np.ix_(steps + centre[0], steps + centre[1])] * (squared <= 1) * np.exp(1j * phase_rad)
        )
        frames.append(abs(fft.ifft2(passed, norm="forward")[margin:-margin, margin:-margin]) ** 2)
    counts = np.random.default_rng(seed).poisson(
        photons * np.reshape(exposures, (-1, 1, 1)) * frames + background
    )
    return np.sqrt(counts, dtype=np.float32), truth[4 * margin : -4 * margin, 4 * margin : -4 * margin]


def field_pcc(found, truth):
    """Of the complex fields, away from the edges, apart from slow errors of phase and a pixel's shift."""
    step = len(truth) // len(found)
    inner = np.s_[len(found) // 10 : -len(found) // 10]
    truth = truth[::step, ::step]
    found = found * np.exp(-1j * np.angle(ndimage.gaussian_filter(found * truth.conj(), len(found) / 12)))
    fields = [field[inner, inner] - field[inner, inner].mean() for field in (found, truth)]
    overlaps = fft.ifft2(fft.fft2(fields[0]) * fft.fft2(fields[1]).conj()).real
    return overlaps[np.ix_(*[range(-1, 2)] * 2)].max() / np.prod([np.linalg.norm(field) for field in fields])


def field_error(found, truth):
    """Relative squared error after the one complex factor that no measurement fixes."""
    found, truth = found.astype(complex), truth.astype(complex)
    return 1 - abs(np.vdot(found, truth)) ** 2 / (np.vdot(found, found) * np.vdot(truth, truth)).real
