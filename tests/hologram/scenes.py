"""Random specimens, optics and defects. The light is computed here, twice as finely as the camera samples it,
and shares no code with the solver. Lengths are in micrometres."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from labapp_recon.geometry import plane_wave_geometry
from labapp_recon.hologram.measurement import HologramMeasurement
from labapp_recon.hologram.planes import Planes
from labapp_recon.noise.conditions import Conditions

FINE = 2


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def texture(rng, side, grain_px):
    values = ndimage.gaussian_filter(rng.standard_normal((side * FINE,) * 2), grain_px * FINE, mode="wrap")
    return values / values.std()


def domes(rng, side, count, radii, stretch=1.6, margin=0):
    """Ellipses of height 1 and parabolic profile, which may touch and may cross the frame's edge."""
    y, x = np.indices((side * FINE,) * 2) / FINE
    image = np.zeros(y.shape)
    for _ in range(count):
        row, column = rng.uniform(margin, side - margin, 2)
        turned = (x - column + 1j * (y - row)) * np.exp(1j * rng.uniform(0, np.pi)) / rng.uniform(*radii)
        ratio = rng.uniform(1, stretch)
        image = np.maximum(image, 1 - turned.real**2 / ratio - turned.imag**2 * ratio)
    return image


def bars(rng, side):
    image = np.zeros((side * FINE,) * 2)
    for _ in range(rng.integers(4, 10)):
        width = rng.integers(2 * FINE, 6 * FINE)
        row, column = rng.integers(8 * FINE, (side - 36) * FINE, 2)
        group = np.repeat([1.0, 0, 1, 0, 1], width)[:, None] * np.ones(5 * width)
        image[row : row + 5 * width, column : column + 5 * width] = group if rng.random() < 0.5 else group.T
    return ndimage.rotate(image, rng.uniform(-20, 20), reshape=False, order=1)


def thin_cells(rng, side):
    cells = domes(rng, side, rng.integers(5, 30), (3, 10)) * (1 + 0.15 * texture(rng, side, 1.5))
    return rng.uniform(0.2, 1.8) * cells, 1


def thick_cells(rng, side):
    cells = domes(rng, side, rng.integers(1, 4), (14, 26), margin=40)
    return rng.uniform(3, 8) * cells * (1 + 0.06 * texture(rng, side, 3)), 1


def etched(rng, side):
    return rng.uniform(0.3, 2.5) * np.maximum(bars(rng, side), domes(rng, side, 5, (4, 12), 1) > 0), 1


def tissue(rng, side):
    """Fills the frame: there is no empty ground."""
    return rng.uniform(0.1, 0.6) * (texture(rng, side, rng.uniform(1, 2.5)) + 0.4 * texture(rng, side, 4)), 1


def beads(rng, side):
    return 0, 1 - rng.uniform(0.7, 1) * (domes(rng, side, rng.integers(4, 40), (2, 7), 1) > 0)


def target(rng, side):
    return 0, 1 - rng.uniform(0.4, 1) * bars(rng, side)


def stained_cells(rng, side):
    cells = np.sqrt(domes(rng, side, rng.integers(4, 20), (4, 11), 3))
    stain = rng.uniform(0.3, 1) * cells * (1 + 0.25 * texture(rng, side, 2))
    return rng.uniform(0.5, 1.8) * cells, np.exp(-stain)


SPECIMENS = (thin_cells, thick_cells, etched, tissue, beads, target, stained_cells)
DEFECTS = ("gaussian", "aperture", "offset", "dark", "clipped", "hot", "mosaic", "pattern", "dust", "lamp")


def coarse(image):
    return image.reshape(len(image) // FINE, FINE, -1, FINE).mean((1, 3))


def diffracted(field, pitch, wavelength, distance, cutoff, shift=(0, 0)):
    f = fft.fftfreq(len(field), pitch)
    squared = f[:, None] ** 2 + f**2
    axial = np.sqrt(np.maximum(wavelength**-2 - squared, 1e-12))
    stays = abs(distance) * np.sqrt(squared) / axial < len(field) * pitch / 2
    turns = distance * (axial - 1 / wavelength) - f[:, None] * shift[0] - f * shift[1]
    return fft.ifft2(fft.fft2(field) * np.exp(2j * np.pi * turns) * (stays & (squared < cutoff**2)))


@dataclass
class Scene:
    measurement: HologramMeasurement
    phase: np.ndarray
    amplitude: np.ndarray
    lit: np.ndarray
    name: str

    def score(self, estimate):
        """The PCC of the phase or the amplitude, whichever the specimen has; of both, the worse."""
        pairs = [(self.phase, estimate.phase), (self.amplitude, estimate.amplitude)]
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = [np.corrcoef(a[self.lit], b[self.lit])[0, 1] for a, b in pairs if np.ptp(a) > 0]
        return float(np.nan_to_num(scores).min())


def scene(seed, specimen=None, defects=None, planes=None, photons=None, side=None, area_px2=None, stated=1.0):
    """Whatever is not given is drawn. `stated` is the distance that the solver is told, over the true one."""
    rng = np.random.default_rng(seed)
    specimen = specimen or SPECIMENS[seed % len(SPECIMENS)]
    side = side or int(rng.choice([160, 176, 192]))
    planes = planes or int(rng.choice([1, 2, 3, 4], p=[0.79, 0.07, 0.07, 0.07]))
    photons = photons or log_uniform(rng, 30, 20_000)
    area_px2 = area_px2 or log_uniform(rng, 40, 500)  # wavelength x distance / pixel^2
    defects = [name for name in DEFECTS if rng.random() < 0.2] if defects is None else defects
    vacuum = rng.uniform(0.4, 0.68)
    index = rng.choice([1, 1.33])
    pixel = log_uniform(rng, 0.25, 8)
    aperture = min(rng.uniform(0.3, 1) * vacuum / pixel, 0.9 * index)
    distances = area_px2 * pixel**2 * index / vacuum * np.array([1, 0.45, -0.3, -0.8][:planes])
    distances *= rng.choice([1, -1])

    phase, amplitude = (np.broadcast_to(each, (side * FINE,) * 2) for each in specimen(rng, side))
    phase = phase * rng.choice([1, -1], p=[0.7, 0.3])
    pad = side * FINE // 2
    field = np.pad(
        amplitude * np.exp(1j * phase),
        pad,
        "wrap" if specimen is tissue else "constant",
        **({} if specimen is tissue else {"constant_values": 1}),
    )
    y, x = (np.indices(field.shape) + 0.5) / (side * FINE / 2) - 2
    beam = np.ones(field.shape)
    if "gaussian" in defects:
        beam = np.exp(
            -((y - rng.uniform(-0.3, 0.3)) ** 2 + (x - rng.uniform(-0.3, 0.3)) ** 2) / rng.uniform(2, 8)
        )
    radius = np.hypot(y, x) if rng.random() < 0.5 else np.maximum(abs(y), abs(x)) * 1.1
    opening = rng.uniform(0.75, 0.95) if "aperture" in defects else np.inf
    beam = beam * (radius < opening)
    optics = (pixel / FINE, vacuum / index)
    if "dust" in defects:  # specks far upstream
        specks = 1 - 0.4 * (domes(rng, 2 * side, 12, (1, 3)) > 0)
        beam = beam * diffracted(specks, *optics, rng.uniform(3, 6) * abs(distances[0]), aperture / vacuum)

    response = np.ones((side, side))
    if "mosaic" in defects:
        response *= np.tile([[rng.uniform(0.2, 0.6), 1], [1, rng.uniform(0.2, 0.6)]], (side // 2,) * 2)
    if "pattern" in defects:
        response *= 1 + 0.03 * rng.standard_normal((side, side)) + 0.02 * rng.standard_normal(side)
    gain = log_uniform(rng, 0.3, 3)
    offset = min(rng.uniform(0.05, 0.5) * photons * gain, 500) if {"offset", "dark"} & set(defects) else 0
    hot = rng.random((side, side)) < (0.001 if "hot" in defects else 0)
    stuck = rng.choice([0, 8 * photons * gain], hot.sum())

    def expected(light, distance, shift=(0, 0)):
        intensity = abs(diffracted(light, *optics, distance, aperture / vacuum, shift)) ** 2
        return photons * response * coarse(intensity[pad:-pad, pad:-pad])

    frames = []
    for distance in distances:
        drift = rng.uniform(-2, 2, 2) * pixel * (abs(distance) > abs(distances).min())
        level = rng.uniform(0.7, 1.3) if "lamp" in defects else 1
        electrons = rng.poisson(level * expected(field * beam, distance * rng.normal(1, 0.003), drift))
        frames.append(gain * (electrons + rng.normal(0, 2, electrons.shape)) + offset)
    frames = np.array(frames)
    if "clipped" in defects:
        frames = np.minimum(
            frames, max(np.quantile(frames, rng.uniform(0.97, 0.998)), 1.2 * photons * gain + offset)
        )
    frames[:, hot] = stuck
    dark = offset if "dark" in defects else 0.0
    flat = None
    if "pattern" in defects or rng.random() < 0.2:  # the mean of 16 background frames
        flat = gain * rng.poisson(16 * expected(beam, distances[0])) / 16 + offset - dark
        flat = (flat / flat.mean()).astype(np.float32)

    told_m = tuple(distances * stated * 1e-6)
    measurement = HologramMeasurement(
        plane_wave_geometry(vacuum * 1e-6, pixel * 1e-6, told_m[0], (side, side), float(index)),
        Planes(told_m),
        frames.round().clip(0, 65535 * 8).astype(np.uint32),
        [Conditions(offset_counts=dark, flat=flat)] * planes,
    )
    lit = coarse(radius[pad:-pad, pad:-pad]) < opening - 6 / side
    name = (
        f"{seed} {specimen.__name__} x{planes} area {area_px2:.0f} photons {photons:.0f} {' '.join(defects)}"
    )
    return Scene(
        measurement, coarse(phase), coarse(amplitude), lit, name + " background" * (flat is not None)
    )


def particles_in_a_volume(seed, side=192, area_px2=150.0):
    """Opaque beads at distances spread over a factor of three, so that no one distance is right."""
    rng = np.random.default_rng(seed)
    field = 1
    for distance in area_px2 * 2**2 / 0.5 * rng.uniform(0.5, 1.5, rng.integers(8, 30)):
        bead = np.pad(domes(rng, side, 1, (2, 5), 1, margin=15) > 0, side // 4 * FINE)
        field = field - diffracted(bead, 2 / FINE, 0.5, distance, np.inf)
    pad = side // 4 * FINE
    frame = rng.poisson(3000 * coarse(abs(field[pad:-pad, pad:-pad]) ** 2))
    geometry = plane_wave_geometry(0.5e-6, 2e-6, area_px2 * 8e-6, frame.shape)
    return HologramMeasurement(geometry, Planes((geometry.distance_m,)), frame[None], [Conditions()])
