"""PNG, JPEG and BMP: pictures made to be looked at, whose values need not be linear in light."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin

from labapp.formats.stack import FrameStack, Selection, one_colour, stated, upright, upright_shape
from labapp_recon.errors import LabError

_PNG_START = b"\x89PNG"
_DECODERS: dict[bytes, Callable[[Path], Image.Image]] = {
    _PNG_START: PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
PICTURE_STARTS = tuple(_DECODERS)
_LINEAR_WHITE = 65535
_PNG_DEPTH_OFFSET = 24

Curve = Callable[[NDArray[np.float64]], NDArray[Any]]  # from stored values to light, both 0 to 1


def picture_stack(path: Path, start: bytes, selection: Selection, files: ExitStack) -> FrameStack:
    decoder = next(decoder for signature, decoder in _DECODERS.items() if start.startswith(signature))
    image = files.enter_context(decoder(path))
    exif = Image.Exif()
    exif.load(image.info.get("exif", b""))
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    deep = is_deep_png(start)
    numbers = frame_numbers(image)
    if deep and len(numbers) > 1 and image.mode != "I;16":
        raise LabError(f"{path} is an animated PNG in 16-bit colour. Save it as a TIFF.")

    def read(index: int) -> NDArray[Any]:
        if image.format == "PNG" and not getattr(image, "is_animated", False):
            picture = decoded_png(path.read_bytes())
        else:
            image.seek(numbers[index])
            picture = np.atleast_3d(
                np.asarray(image if image.mode in ("L", "I;16") else image.convert("RGBA"))
            )
        colours = picture[..., : 3 if picture.shape[2] >= 3 else 1]
        return upright(one_colour(path, colours, selection.channel), orientation)

    stack = FrameStack(
        path,
        len(numbers),
        upright_shape(image.height, image.width, orientation),
        np.dtype(np.uint16 if deep else np.uint8),
        read,
        exposure_s=stated(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ExposureTime)),
        notes=(f"turned as its EXIF orientation {orientation} says",) if orientation > 1 else (),
    )
    if selection.gamma is None and (encoding := _stated_encoding(image, exif)):
        name, curve = encoding
        return _through(stack, curve, f"{name} was undone; --gamma 1 takes the values as they are")
    return linearised(stack, selection.gamma)


def frame_numbers(image: Image.Image) -> range:
    """An animated PNG may open with a still that is no frame. A JPEG's further pictures are previews."""
    if not isinstance(image, PngImagePlugin.PngImageFile):
        return range(1)
    return range(1 if image.default_image else 0, image.n_frames)


def is_deep_png(start: bytes) -> bool:
    """Whether a file that starts with these 32 bytes is a PNG of 16 bits."""
    return start.startswith(_PNG_START) and start[_PNG_DEPTH_OFFSET] == 16


def decoded_png(content: bytes) -> NDArray[Any]:
    """(rows, columns, samples). Pillow would cut 16-bit colour down to 8, and skip the checksums."""
    import imagecodecs

    return np.atleast_3d(imagecodecs.png_decode(content))


def linearised(stack: FrameStack, gamma: float | None) -> FrameStack:
    """Undoes the gamma that the user gave."""
    if gamma is None or gamma == 1:
        return stack
    if not 0.1 <= gamma <= 10:
        raise LabError(f"A gamma lies between 0.1 and 10, usually at 2.2, and not at {gamma:g}.")
    if stack.dtype.kind != "u" or stack.dtype.itemsize > 2:
        raise LabError(f"--gamma applies to frames of 8 or 16 bits, and {stack.path} holds {stack.dtype}.")
    return _through(stack, lambda values: values**gamma, f"a gamma of {gamma:g} was undone")


def _through(stack: FrameStack, curve: Curve, note: str) -> FrameStack:
    def read(index: int) -> NDArray[Any]:
        light = curve(np.linspace(0, 1, 256**stack.dtype.itemsize))
        return np.asarray(np.rint(_LINEAR_WHITE * light).astype(np.uint16)[stack.frame(index)])

    return replace(
        stack,
        dtype=np.dtype(np.uint16),
        read=read,
        offset_counts=None,
        saturation_counts=None,
        notes=(*stack.notes, note),
    )


def _stated_encoding(image: Image.Image, exif: Image.Exif) -> tuple[str, Curve] | None:
    """In the order of precedence of the PNG standard."""
    if profile := image.info.get("icc_profile"):
        return "the gamma of its colour profile", partial(_profile_light, profile)
    if "srgb" in image.info or exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace) == 1:
        return "its sRGB gamma", _srgb_light
    if (exponent := stated(image.info.get("gamma"))) and exponent != 1:
        return f"its gamma of {1 / exponent:.3g}", lambda values: values ** (1 / exponent)
    return None


def _srgb_light(values: NDArray[np.float64]) -> NDArray[Any]:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _profile_light(profile: bytes, values: NDArray[np.float64]) -> NDArray[Any]:
    """The luminance of each grey."""
    from imagecodecs import cms_profile, cms_transform

    grey = profile[16:20] == b"GRAY"
    ramp = values.astype(np.float32)[None] if grey else np.tile(values.astype(np.float32)[:, None], (1, 1, 3))
    light = cms_transform(
        ramp,
        profile,
        cms_profile("gray", gamma=1.0),
        colorspace="gray" if grey else "rgb",
        outcolorspace="gray",
    )
    return np.asarray(np.clip(np.ravel(light), 0, 1))
