"""What scientific cameras' own programs save: FITS, Andor's .sif and Princeton Instruments' .spe.

Rows come in their stored order, although these programs draw the first at the bottom.
"""

import io
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from labapp.formats.arrays import array_stack, chosen_array
from labapp.formats.stack import FrameStack, Selection, chosen_channel, full_scale, stated
from labapp_recon.errors import LabError

_SPE_HEADER_BYTES = 4100
_SPE_MARK_OFFSET = 2996
_SPE_MARK = (0x01234567).to_bytes(4, "little")


def fits_stack(path: Path, selection: Selection, files: ExitStack) -> FrameStack:
    """One image or cube, or one frame in each of several extensions that share a name."""
    from astropy.io import fits

    # Cameras' headers bend the standard in harmless ways, but a file cut short has lost frames.
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "(?s).*(truncated|Error validating header)")
        units = files.enter_context(
            fits.open(files.enter_context(path.open("rb")), memmap=False, lazy_load_hdus=False)
        )
        images = [unit for unit in units if unit.is_image and unit.shape]
        kinds = {(unit.header.get("EXTNAME"), unit.shape) for unit in images}
        if len(images) > 1 and len(kinds) == 1 and len(images[0].shape) == 2 and selection.dataset is None:
            stack = _fits_image(path, images[0], selection)
            stack = replace(stack, count=len(images), read=lambda index: images[index].section[:, :])
        else:
            names = [unit.name for unit in images]
            unique = all(names) and len(set(names)) == len(names)
            named = {unit.name if unique else str(units.index(unit)): unit for unit in images}
            shapes = {name: unit.shape for name, unit in named.items()}
            images = [named[chosen_array(path, shapes, selection.dataset and selection.dataset.upper())]]
            stack = _fits_image(path, images[0], selection)

        def keyword(*names: str) -> Any:
            headers = (images[0].header, units[0].header)
            return next((header[name] for name in names for header in headers if name in header), None)

        # Elsewhere GAIN is in electrons per count; Andor's Solis names the amplifier beside it.
        amplifier = str(keyword("OUTPTAMP") or "").lower()
        em_gain = stated(keyword("EMGAIN", "EM_GAIN"))
        if "multipl" in amplifier:
            em_gain = em_gain or stated(keyword("GAIN"))
        pedestal = keyword("PEDESTAL")  # some programs state what to add, and some what was added
        return replace(
            stack,
            exposure_s=stated(keyword("EXPTIME", "EXPOSURE")),
            em_gain=1.0 if "conventional" in amplifier else em_gain,
            offset_counts=stated(keyword("BIASLEV", "BIASLEVL", "BASELINE") or str(pedestal).lstrip("-")),
            saturation_counts=stated(keyword("SATURATE", "SATLEVEL")) or full_scale(keyword("BITDEPTH")),
        )


def _fits_image(path: Path, unit: Any, selection: Selection) -> FrameStack:
    if "RGB" in (unit.header.get("CTYPE3"), unit.header.get("COLORSPC")) and len(unit.shape) == 3:
        chosen_channel(path, unit.shape[0], selection.channel)
    elif len(unit.shape) == 3 and selection.frame_axis is None:
        selection = replace(selection, frame_axis=0)
    # The stored type is not the one that comes out: unsigned counts are signed ones with an offset.
    dtype = unit.section[(slice(1),) * len(unit.shape)].dtype
    return replace(array_stack(path, unit.section, selection), dtype=dtype)


class _FiniteFile(io.BufferedReader):
    """sif_parser would wait for ever at the end of a header that is cut short."""

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        if size and not content:
            raise EOFError("it ends within its header")
        return content


def sif_stack(path: Path, selection: Selection) -> FrameStack:
    """The file states an EM gain even when the register was out of use, so that is not taken."""
    import sif_parser

    with _FiniteFile(io.FileIO(path)) as file:
        frames, header = sif_parser.np_open(file, lazy="memmap")
    _require_one_region(path, header["NumberOfSubImages"])
    stack = array_stack(path, frames, replace(selection, frame_axis=0))
    return replace(stack, exposure_s=stated(header["ExposureTime"]))


def is_spe(path: Path) -> bool:
    """Not every program writes the mark."""
    with path.open("rb") as stream:
        stream.seek(_SPE_MARK_OFFSET)
        return stream.read(4) == _SPE_MARK or path.suffix.lower() == ".spe"


def spe_stack(path: Path, selection: Selection) -> FrameStack:
    """WinView's version 2, and LightField's version 3, which describes itself in an XML footer."""
    from imageio.plugins.spe import SpePlugin
    from imageio.v3 import imopen

    spe: Any
    with path.open("rb") as stream, imopen(stream, "r", plugin=SpePlugin, check_filesize=False) as spe:
        layout = spe.properties(index=...)
        header = spe.metadata(sdt_control=False)
    count, rows, columns = layout.shape
    dtype = np.dtype(layout.dtype)
    stride = rows * columns * dtype.itemsize
    settings: dict[str, Any] = {"exposure_s": stated(header.get("exposure_sec"))}
    if "__xml" in header:
        footer = ElementTree.fromstring(header["__xml"])
        _require_one_region(path, len(footer.findall(".//{*}DataBlock[@type='Region']")))
        # Time stamps may follow each frame, which imageio's own reading would take for pixels.
        for block in footer.findall(".//{*}DataBlock[@type='Frame']"):
            stride = int(block.get("stride", stride))
        settings = _light_field_settings(footer)
    else:
        _require_one_region(path, len(header["ROIs"]))
    content = np.memmap(path, np.uint8, "r", _SPE_HEADER_BYTES, count * stride)
    frames = content.reshape(count, stride)[:, : rows * columns * dtype.itemsize].view(dtype)
    stack = array_stack(path, frames.reshape(layout.shape), replace(selection, frame_axis=0))
    return replace(stack, **settings)


def _light_field_settings(footer: ElementTree.Element) -> dict[str, Any]:
    low_noise_port = footer.findtext(".//{*}Adc/{*}Quality") in ("LowNoise", "HighCapacity")
    em_gain = stated(footer.findtext(".//{*}Adc/{*}EMGain"))
    return {
        "exposure_s": stated(footer.findtext(".//{*}ShutterTiming/{*}ExposureTime"), 1e-3),
        "em_gain": 1.0 if em_gain and low_noise_port else em_gain,
        "saturation_counts": full_scale(footer.findtext(".//{*}Adc/{*}BitDepth")),
    }


def _require_one_region(path: Path, regions: int) -> None:
    if regions > 1:
        raise LabError(f"{path} holds {regions} regions of the sensor in each frame. Export one as a TIFF.")
