"""TIFF in its microscope dialects: Micro-Manager, NDTiff, OME, ImageJ, BigTIFF, DNG."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp.formats import tiff_metadata
from labapp.formats.stack import FrameStack, Selection, chosen_channel, one_colour, upright_shape
from labapp.formats.tiff_planes import (
    full_series,
    has_alpha,
    orientation_of,
    plane_axes,
    recorded,
    refusing_damage,
    shown_plane,
)
from labapp_recon.errors import LabError

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def tiff_stack(path: Path, selection: Selection, files: ExitStack) -> FrameStack:
    """Every recorded plane of every series, in the order of the file's own axes."""
    with refusing_damage():
        tiff = _with_its_description(path, files)
        parts = full_series(tiff)
        if len({(_shape(series), series.dtype) for series in parts}) > 1:
            raise LabError(f"{path} holds images of different sizes or types.")
        wanted = [_wanted_planes(path, series, selection) for series in parts]
        planes = [numbers[recorded(series)[numbers]] for series, numbers in zip(parts, wanted, strict=True)]
        metadata = tiff_metadata.stated_in(tiff, parts[0].keyframe)
    first = parts[0]
    starts = np.cumsum([0, *map(len, planes)])
    # tifffile stores three or four frames as the planes of one RGB picture, unless it is told not to.
    planar = first.axes == "SYX"
    samples_are_frames = planar and selection.frame_axis == 0
    channel = None if "C" in first.axes else selection.channel

    def read(index: int) -> NDArray[Any]:
        if samples_are_frames:
            return shown_plane(first, 0)[..., index]
        number = int(np.searchsorted(starts, index, "right")) - 1
        picture = shown_plane(parts[number], int(planes[number][index - starts[number]]))
        colours = picture[..., :-1] if has_alpha(parts[number]) else picture
        if planar and channel is None and (colours != colours[..., :1]).any():
            raise _frames_or_channels(path, picture.shape[2], "the colours of one picture")
        return one_colour(path, colours, channel)

    notes = []
    if gaps := sum(map(len, wanted)) - starts[-1]:
        notes.append(f"{gaps} of its {gaps + starts[-1]} planes were never recorded")
    if orientation_of(first) > 1:
        notes.append(f"turned as its orientation {orientation_of(first)} says")
    stack = FrameStack(
        path,
        first.shape[0] if samples_are_frames else int(starts[-1]),
        _shape(first),
        first.dtype,
        read,
        notes=tuple(notes),
        linked_files=_linked_files(parts),
        **metadata,
    )
    if planar:  # the count of frames is in doubt until the planes are seen
        stack.frame(0)
    return stack


def _with_its_description(path: Path, files: ExitStack) -> tifffile.TiffFile:
    """The files of an OME series may leave its description to one of them, or to a companion file."""
    tiff = files.enter_context(tifffile.TiffFile(path))
    pointer = re.search(r'BinaryOnly[^>]*MetadataFile="([^"/\\]+)"', tiff.ome_metadata or "")
    if pointer is None or not (described := path.with_name(pointer[1])).is_file():
        return tiff
    if described.suffix.lower() in (".tif", ".tiff"):
        return files.enter_context(tifffile.TiffFile(described))
    return files.enter_context(tifffile.TiffFile(path, omexml=described.read_text("utf-8-sig")))


def _shape(series: tifffile.TiffPageSeries) -> tuple[int, int]:
    return upright_shape(series.keyframe.imagelength, series.keyframe.imagewidth, orientation_of(series))


def _wanted_planes(path: Path, series: tifffile.TiffPageSeries, selection: Selection) -> NDArray[np.intp]:
    sizes = plane_axes(series)
    numbers = np.arange(np.prod(list(sizes.values()), dtype=int)).reshape(tuple(sizes.values()))
    only_channels = list(sizes) == ["C"]
    if "C" not in sizes or (only_channels and (selection.frame_axis == 0 or selection.channels_are_frames)):
        return numbers.ravel()
    if only_channels and selection.channel is None:
        raise _frames_or_channels(path, sizes["C"], "channels")
    return numbers.take([chosen_channel(path, sizes["C"], selection.channel)], list(sizes).index("C")).ravel()


def _frames_or_channels(path: Path, count: int, called: str) -> LabError:
    return LabError(
        f"{path} calls its {count} planes {called}. If they are frames, "
        "pass --frame-axis 0; otherwise choose one with --channel."
    )


def _linked_files(parts: list[tifffile.TiffPageSeries]) -> frozenset[str]:
    names = {series.keyframe.parent.filename for series in parts}
    names |= {page.parent.filename for series in parts if series.is_multifile for page in series if page}
    return frozenset(names if len(names) > 1 else ())
