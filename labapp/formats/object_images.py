"""Image files as 8-bit pictures, one for each page."""

import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from labapp.formats.folders import IMAGE_KINDS
from labapp.formats.pictures import decoded_png, frame_numbers, is_deep_png
from labapp.formats.stack import naming, upright
from labapp.formats.tiff import TIFF_STARTS
from labapp.formats.tiff_planes import full_series, recorded, refusing_damage, shown_plane
from labapp_recon.errors import LabError

MAX_IMAGE_PIXELS = 89_000_000
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))

Page = Callable[[], Image.Image | NDArray[Any]]  # an array where the scale is still to be settled


class ImageFiles:
    """The pages of these files, which lie in the folder or zip `place`."""

    def __init__(self, files: Sequence[str], open_file: Callable[[str], IO[bytes]], place: Path) -> None:
        self._open_file = open_file
        self._place = place
        self._lock = threading.RLock()
        self._held = ExitStack()  # the file of many pages that was read last
        self._held_pages: dict[str, list[Page]] = {}
        weakref.finalize(self, self._held.close)
        self._pages: list[tuple[str, int]] = []
        self.names: list[str] = []
        for file in files:
            # Opening each of a million pictures to count its pages would take minutes.
            count = self._count(file) if len(files) == 1 or file.lower().endswith((".tif", ".tiff")) else 1
            self._pages += [(file, number) for number in range(count)]
            self.names += [f"{file} {number}" for number in range(count)] if count > 1 else [file]

    def image(self, index: int) -> Image.Image:
        picture = self._picture(index)
        if isinstance(picture, Image.Image):
            return picture
        label = str(self._place / self.names[index])
        return as_image(picture, white_level(picture, label, lambda: self._deep_white))

    @cached_property
    def _deep_white(self) -> int:
        """One for the whole set, so that a dark picture stays darker than the rest."""
        pictures = map(self._picture, range(len(self.names)))
        return depth_white(each for each in pictures if isinstance(each, np.ndarray) and _is_deep(each))

    def _count(self, file: str) -> int:
        with naming(self._place / file), ExitStack() as opened:
            return len(_pages_of(opened.enter_context(self._open_file(file)), opened))

    def _picture(self, index: int) -> Image.Image | NDArray[Any]:
        file, number = self._pages[index]
        with self._lock, naming(self._place / file), ExitStack() as opened:
            if file in self._held_pages:
                return self._held_pages[file][number]()
            pages = _pages_of(opened.enter_context(self._open_file(file)), opened)
            if len(pages) > 1:
                if self.names[index] == file:
                    raise LabError(f"{self._place / file} holds {len(pages)} pictures; name it alone.")
                self._held.close()
                self._held.push(opened.pop_all())
                self._held_pages = {file: pages}
            return pages[number]()


def _pages_of(stream: IO[bytes], opened: ExitStack) -> list[Page]:
    start = stream.read(32)
    stream.seek(0)
    if start.startswith(TIFF_STARTS):
        with refusing_damage():
            return list(_tiff_pages(opened.enter_context(tifffile.TiffFile(stream))))
    with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        image = opened.enter_context(Image.open(stream, formats=sorted(set(IMAGE_KINDS.values()))))
    if is_deep_png(start) and len(frame_numbers(image)) == 1:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        stream.seek(0)
        return [lambda: upright(decoded_png(stream.read()), orientation)]
    return [partial(_page_of, image, number) for number in frame_numbers(image)]


def _tiff_pages(tiff: tifffile.TiffFile) -> Iterator[Page]:
    for series in full_series(tiff):
        if series.keyframe.imagelength * series.keyframe.imagewidth > MAX_IMAGE_PIXELS:
            raise ValueError(f"its size exceeds the limit of {MAX_IMAGE_PIXELS:,} pixels")
        for plane in np.flatnonzero(recorded(series)):
            yield partial(_tiff_page, series, int(plane))


def _tiff_page(series: tifffile.TiffPageSeries, plane: int) -> Image.Image | NDArray[Any]:
    picture = shown_plane(series, plane)
    key = series.keyframe
    packed = key.bitspersample < 8 * picture.itemsize and key.photometric != tifffile.PHOTOMETRIC.PALETTE
    return as_image(picture, 2**key.bitspersample - 1) if packed else picture


def _page_of(image: Image.Image, number: int) -> Image.Image | NDArray[Any]:
    image.seek(number)
    page = ImageOps.exif_transpose(image)
    return np.asarray(page) if page.mode.startswith("I") else page  # Pillow would clip these at 255


def _is_deep(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "u" and values.itemsize > 1


def depth_white(pictures: Iterable[NDArray[Any]]) -> int:
    """White in 16-bit pictures: the top of the least of 8, 10, 12, 14 and 16 bits that holds them all."""
    brightest = 0
    for picture in pictures:
        brightest = max(brightest, int(picture.max()))
        if brightest > _WHITES[-2]:
            return _WHITES[-1]
    return next(white for white in _WHITES if white >= brightest)


def white_level(values: NDArray[Any], label: str, deep_white: Callable[[], int]) -> int:
    white = deep_white() if _is_deep(values) else {"b": 1, "f": 1, "u": 255, "i": 255}.get(values.dtype.kind)
    if white is None or not (values.min() >= 0 and values.max() <= white):
        raise LabError(
            f"{label} holds {values.dtype} values of unclear scale. Save 8 or 16 bits, or floats of 0 to 1."
        )
    return white


def as_image(values: NDArray[Any], white: int) -> Image.Image:
    """From (rows, columns), or that with 1 to 4 samples: grey or RGB, with any alpha last."""
    greys = np.atleast_3d(np.rint(values * (255 / white)).astype(np.uint8))
    return Image.fromarray(greys[..., 0] if greys.shape[2] == 1 else greys)
