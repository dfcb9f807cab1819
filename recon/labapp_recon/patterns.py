"""Generated objects: cells, text, resolution targets and natural textures, any number of them."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, special

_SIDE_PX = 384  # drawn larger than most objects and shrunk, which smooths the edges
_WORDS = "photon phase Fresnel laser fringe pupil lens focus wave prism field optics pixel beam noise".split()  # noqa: SIM905
_ROWS, _COLUMNS = np.mgrid[-1 : 1 : _SIDE_PX * 1j, -1 : 1 : _SIDE_PX * 1j].astype(np.float32)

Picture = NDArray[np.floating]


def pattern(index: int, shape: tuple[int, int], seed: int = 0) -> NDArray[np.uint8]:
    """Object number `index` of the endless series that `seed` names."""
    draw = (_cells, _text, _landscape, _target, _pebbles)[index % 5]
    picture = Image.fromarray(draw(np.random.default_rng([seed, index])).astype(np.float32))
    shrunk = np.asarray(picture.resize(shape[::-1], Image.Resampling.BICUBIC))
    return np.asarray(np.rint(shrunk.clip(0, 1) * 255), np.uint8)


def _clouds(rng: np.random.Generator, steepness: float) -> Picture:
    """Noise of unit deviation whose spectrum falls as frequency^-steepness."""
    frequency = np.hypot(fft.fftfreq(_SIDE_PX)[:, None], fft.rfftfreq(_SIDE_PX)) + 2 / _SIDE_PX
    clouds = fft.irfft2(fft.rfft2(rng.standard_normal(_ROWS.shape)) * frequency**-steepness)
    return np.asarray((clouds - clouds.mean()) / clouds.std(), np.float32)


def _ellipse(rng: np.random.Generator, centre: NDArray[np.float64], radius: float) -> Picture:
    """The squared distance from the centre, 1 on the outline of a randomly turned ellipse."""
    angle, stretch = rng.uniform(0, np.pi), rng.uniform(1, 1.3)
    rows, columns = _ROWS - float(centre[0]), _COLUMNS - float(centre[1])
    cosine, sine = float(np.cos(angle)) / radius, float(np.sin(angle)) / radius
    return np.asarray(
        ((rows * cosine + columns * sine) / stretch) ** 2 + ((columns * cosine - rows * sine) * stretch) ** 2
    )


def _cells(rng: np.random.Generator) -> Picture:
    picture = 0.08 + 0.015 * _clouds(rng, 2)
    wobble = 1 + 0.16 * _clouds(rng, 3)
    granules = _clouds(rng, 1)
    placed: list[tuple[NDArray[np.float64], float]] = []
    for _ in range(60):
        centre, radius = rng.uniform(-0.9, 0.9, 2), rng.uniform(0.14, 0.34)
        if any(np.hypot(*(centre - other)) < 0.95 * (radius + size) for other, size in placed):
            continue
        placed.append((centre, radius))
        body = np.maximum(1 - _ellipse(rng, centre, radius) * wobble, 0) ** 0.35
        core = centre + rng.normal(0, 0.12 * radius, 2)
        nucleus = np.maximum(1 - _ellipse(rng, core, 0.38 * radius), 0) ** 0.3
        nucleolus = _ellipse(rng, core + rng.normal(0, 0.08 * radius, 2), 0.1 * radius) < 1
        picture += body * (rng.uniform(0.3, 0.45) + 0.035 * granules) + 0.25 * nucleus + 0.15 * nucleolus
    return picture


def _inked(rng: np.random.Generator, ink: Image.Image) -> Picture:
    paper, pen = rng.permutation([rng.uniform(0.05, 0.3), rng.uniform(0.65, 0.95)])
    return np.asarray(paper + (pen - paper) * np.asarray(ink) / 255 + 0.02 * _clouds(rng, 2.5))


def _text(rng: np.random.Generator) -> Picture:
    ink = Image.new("L", _ROWS.shape)
    top_px = 10
    size_px = int(rng.integers(70, 100))
    while top_px + size_px < _SIDE_PX:
        line = " ".join(rng.choice(_WORDS, 150 // size_px, replace=False))
        font = ImageFont.load_default(size_px)
        ImageDraw.Draw(ink).text(
            (int(rng.integers(10, 40)), top_px), line, 255, font, stroke_width=size_px // 40
        )
        top_px = top_px + int(1.15 * size_px)
        size_px = max(int(0.78 * size_px), 26)
    return _inked(rng, ink.rotate(rng.uniform(-6, 6), Image.Resampling.BILINEAR))


def _target(rng: np.random.Generator) -> Picture:
    ink = Image.new("L", _ROWS.shape)
    pen = ImageDraw.Draw(ink)
    if rng.random() < 0.5:
        spokes = int(rng.integers(10, 30))
        turn_deg = rng.uniform(0, 30)
        for start_deg in turn_deg + np.arange(spokes) * 360 / spokes:
            pen.pieslice((16, 16, _SIDE_PX - 16, _SIDE_PX - 16), start_deg, start_deg + 180 / spokes, 255)
        return _inked(rng, ink)
    bar_px = rng.uniform(17, 20)
    for left_px in (14, 244):
        top_px = 16.0
        while top_px + 5 * bar_px < _SIDE_PX and bar_px > 2:
            for offset_px in (0, 2 * bar_px, 4 * bar_px):
                across_px, down_px = left_px + 6 * bar_px + offset_px, top_px + offset_px
                pen.rectangle((left_px, down_px, left_px + 5 * bar_px, down_px + bar_px - 1), 255)
                pen.rectangle((across_px, top_px, across_px + bar_px - 1, top_px + 5 * bar_px), 255)
            top_px, bar_px = top_px + 6.2 * bar_px, bar_px * 0.82
    return _inked(rng, ink.rotate(90 * int(rng.integers(4))))


def _landscape(rng: np.random.Generator) -> Picture:
    """Ridges of hills, each nearer and darker than the last, under a cloudy sky."""
    picture = 0.8 + 0.07 * _clouds(rng, 2)
    rock = _clouds(rng, 1.3)
    skylines = _clouds(rng, 2)
    picture += 0.3 * (_ellipse(rng, rng.uniform((-0.8, -0.7), (-0.5, 0.7)), 0.12) < 1)
    for ridge, height in enumerate(np.linspace(-0.3, 0.65, 4)):
        depth = _ROWS - height - 0.13 * skylines[ridge * 90]
        ground = 0.58 - 0.15 * ridge + (0.02 + 0.012 * ridge) * rock + 0.3 * depth
        picture += special.expit(depth * 300) * (ground - picture)
    return picture


def _pebbles(rng: np.random.Generator) -> Picture:
    """Overlapping shapes of all sizes, which have the statistics of natural scenes."""
    image = Image.new("F", _ROWS.shape, 0.5)
    for radius_px in np.sort(5 / np.sqrt(rng.uniform(0.003, 1, 500)) * rng.uniform(0.7, 2, 500))[::-1][:260]:
        centre = rng.uniform(0, _SIDE_PX, 2)
        outline = (*centre, radius_px), int(rng.choice([3, 4, 5, 40, 40])), rng.uniform(0, 360)
        ImageDraw.Draw(image).regular_polygon(*outline, fill=rng.uniform(0.1, 0.9))
    return np.asarray(np.asarray(image) + 0.04 * _clouds(rng, 1.4))
