"""A TIFF's pictures as a viewer shows them, however they are stored."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffPageSeries

from labapp.formats.stack import upright

_MAX_PLANES = 10**8
# Losses that tifffile only warns of, and an error that is none: `recorded` knows of planes never taken.
_LOSSES = (
    "series failed to read",
    "read_ndtiff_index",
    "or corrupted file",
    "truncated strip",
    "truncated tile",
)
_STOPPED_EARLY = "MMStack is missing"
_COLOURED = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.LINEAR_RAW)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """tifffile only logs that a file is cut short, and goes on with the frames that it has."""

    def refuse(record: logging.LogRecord) -> bool:
        message = record.getMessage().partition("> ")[2] or record.getMessage()
        is_error = record.levelno >= logging.ERROR and _STOPPED_EARLY not in message
        if is_error or any(loss in record.getMessage() for loss in _LOSSES):
            problems.append(message.removesuffix(" Missing data are filled"))
        return False

    problems: list[str] = []
    tifffile.logger().addFilter(refuse)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(refuse)
    if problems:
        raise ValueError(problems[0])


def full_series(tiff: tifffile.TiffFile) -> list[TiffPageSeries]:
    """Without thumbnails and previews."""
    return [series for series in tiff.series if not series.keyframe.is_reduced] or list(tiff.series)


def plane_axes(series: TiffPageSeries) -> dict[str, int]:
    """The sizes of the axes along which whole pictures follow each other. Unnamed axes get numbers."""
    sizes = {
        f"Q{number}" if axis in series.axes[:number] else axis: size
        for number, (axis, size) in enumerate(zip(series.axes, series.shape, strict=True))
        if axis not in "YXS"
    }
    if math.prod(sizes.values()) > _MAX_PLANES:
        raise ValueError(f"it claims more than {_MAX_PLANES:,} frames")
    return sizes


def recorded(series: TiffPageSeries) -> NDArray[np.bool_]:
    """For each plane, whether it exists: an acquisition may skip time points, or be stopped early."""
    planes = math.prod(plane_axes(series).values())
    if series.dataoffset is not None:
        return np.ones(planes, bool)
    return np.repeat([page is not None for page in series], planes // len(series))


def orientation_of(series: TiffPageSeries) -> int:
    return int(series.keyframe.tags.valueof("Orientation", 1))


def stored_plane(series: TiffPageSeries, plane: int) -> NDArray[Any]:
    """(rows, columns, samples)."""
    key = series.keyframe
    values = key.imagelength * key.imagewidth * key.samplesperpixel
    if series.dataoffset is not None:  # also ImageJ's large stacks, which list only their first page
        offset = series.dataoffset + plane * values * series.dtype.itemsize
        with _opened(key.parent) as file:
            flat = file.read_array(key.parent.byteorder + series.dtype.char, values, offset)
    else:
        planes_in_page = series.size // values // len(series)
        page = series[plane // planes_in_page]
        if page is None or not any(page.databytecounts):
            raise ValueError(f"frame {plane} is missing")
        with _opened(page.parent), refusing_damage():
            flat = page.asarray().reshape(-1, values)[plane % planes_in_page]
    if key.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
        return np.moveaxis(flat.reshape(-1, key.imagelength, key.imagewidth), 0, -1)
    return flat.reshape(key.imagelength, key.imagewidth, -1)


def shown_plane(series: TiffPageSeries, plane: int) -> NDArray[Any]:
    """(rows, columns, samples), upright and with 0 for black. Any alpha comes last."""
    key = series.keyframe
    picture = stored_plane(series, plane)
    if key.photometric == PHOTOMETRIC.PALETTE:
        picture = _looked_up(key, picture)
    elif key.photometric == PHOTOMETRIC.MINISWHITE:
        if picture.dtype.kind not in "ub":
            raise ValueError(f"it calls 0 white, but {picture.dtype} has no value for black")
        picture = ~picture if picture.dtype == bool else 2**key.bitspersample - 1 - picture
    elif key.photometric == PHOTOMETRIC.SEPARATED:
        white = 2**key.bitspersample - 1
        picture = np.rint((white - picture[..., :3]) * (1 - picture[..., 3:4] / white)).astype(picture.dtype)
    elif (table := key.tags.valueof("LinearizationTable")) is not None:  # a DNG's
        picture = np.asarray(table, picture.dtype).take(picture, mode="clip")
    elif key.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.CFA, *_COLOURED):
        raise ValueError(f"its colours are {key.photometric!r}, not grey or RGB")
    return upright(picture, orientation_of(series))


def has_alpha(series: TiffPageSeries) -> bool:
    key = series.keyframe
    return key.photometric != PHOTOMETRIC.SEPARATED and any(key.extrasamples[-1:])


def _looked_up(key: tifffile.TiffPage, indices: NDArray[Any]) -> NDArray[Any]:
    palette = np.asarray(key.colormap).T
    if key.parent.is_imagej and (palette != palette[:, :1]).any():
        return indices  # ImageJ's false colours only dress the counts
    if indices.itemsize == 1 and palette.max() > 255:
        palette = palette >> 8
    return np.asarray(palette.astype(f"u{indices.itemsize}").take(indices[..., 0], axis=0))


@contextmanager
def _opened(tiff: tifffile.TiffFile) -> Iterator[tifffile.FileHandle]:
    """A series' further files are open only while they are read: there may be thousands."""
    file = tiff.filehandle
    was_closed = file.closed
    file.open()
    try:
        yield file
    finally:
        if was_closed:
            file.close()
