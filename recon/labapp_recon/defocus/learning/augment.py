"""Random variations of objects, so that a network does not learn them by heart."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Picture = NDArray[np.float32]


def augmented(objects: Sequence[NDArray[np.uint8]], rng: np.random.Generator) -> NDArray[np.float32]:
    """One object's greys, turned and toned; now and then sharpened, framed, cut out, or one of four."""

    def turned() -> NDArray[np.float32]:
        greys = objects[int(rng.integers(len(objects)))]
        greys = greys.T if greys.shape[0] == greys.shape[1] and rng.random() < 0.3 else greys
        return greys[:: rng.choice([1, 1, -1]), :: rng.choice([1, -1])].astype(np.float32) / np.float32(255)

    picture = turned()
    rows, columns = picture.shape
    if rng.random() < 0.18:
        mosaic = np.block([[picture, turned()], [turned(), turned()]])
        picture = mosaic.reshape(rows, 2, columns, 2).mean((1, 3))
    if rng.random() < 0.08:
        picture = 1 - picture
    if rng.random() < 0.25:
        picture = (
            picture + (picture - ndimage.gaussian_filter(picture, 1.2)) * np.float32(rng.uniform(0.2, 1.2))
        ).clip(0, 1)
    picture = picture ** np.float32(math.exp(rng.normal(-0.05, 0.22)))
    picture = picture * np.float32(rng.uniform(0.8, 1.15)) + np.float32(rng.uniform(-0.04, 0.08))
    if rng.random() < 0.08:
        _draw_borders(picture, rng)
    elif rng.random() < 0.14:
        picture = _cut_out(picture, rng)
    return np.asarray(picture.clip(0, 1) * 255, np.float32)


def _cut_out(picture: Picture, rng: np.random.Generator) -> Picture:
    """Some of it on plain ground, as specimens and things in a studio are."""
    rows, columns = picture.shape
    knots = rng.standard_normal(rng.integers(3, 12, 2).tolist()).astype(np.float32)
    outline = np.asarray(Image.fromarray(knots).resize((columns, rows), Image.Resampling.BICUBIC))
    height = outline + 3 * np.outer(np.hanning(rows), np.hanning(columns)) - rng.uniform(1, 3) * picture
    inside = ndimage.gaussian_filter(np.float32(height > np.quantile(height, rng.uniform(0.4, 0.95))), 0.6)
    ground = rng.choice([1, 1, rng.uniform(0.85, 1), 0, rng.random()])
    return np.asarray(ground + inside * (picture - ground), np.float32)


def _draw_borders(picture: NDArray[np.floating], rng: np.random.Generator) -> None:
    """Frames and bars. A white one is half a wave from its surround, a step whose sign a frame hides."""
    sides = [(picture,), (picture.T,), (picture, picture.T)][int(rng.integers(3))]
    widths = np.exp(rng.uniform(-4.8, -1.7, int(rng.integers(1, 4)))) * min(picture.shape)
    for width in sorted(np.ceil(widths).astype(int), reverse=True):
        grey = rng.choice([1, 1, 0, rng.random()])
        for side in sides:
            side[:width] = side[-width:] = grey


def fitted(draw: Callable[[], Picture], shape: tuple[int, int], rng: np.random.Generator) -> Picture:
    """A drawn picture at another size: stretched whole, cropped, or tiled with more."""
    picture = draw()
    if picture.shape == shape:
        return picture
    zoom = max(np.divide(shape, picture.shape))
    zoom = zoom if rng.random() < 0.6 else zoom ** rng.choice([0, rng.random()])
    tiles = np.ceil(np.divide(shape, picture.shape) / zoom - 1e-9).astype(int)
    whole = np.block(
        [[draw() if row or column else picture for column in range(tiles[1])] for row in range(tiles[0])]
    )
    size = np.minimum(np.divide(shape, zoom), whole.shape)
    top, left = rng.random(2) * (whole.shape - size)
    box = left, top, min(left + size[1], whole.shape[1]), min(top + size[0], whole.shape[0])
    resized = Image.fromarray(whole).resize(shape[::-1], Image.Resampling.BICUBIC, box)
    return np.asarray(resized).clip(0, 255)
