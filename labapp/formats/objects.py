"""Objects to show on the SLM: a folder or zip of images, an `.npz`, or generated patterns."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, overload

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray
from PIL import Image, ImageOps

from labapp.files import StrPath, as_path
from labapp_recon.errors import LabError
from labapp_recon.patterns import pattern

BUILTIN = "builtin"
BUILTIN_COUNT = 20
MAX_OBJECTS = 1_000_000
MAX_IMAGE_BYTES = 2**29
MAX_NPZ_BYTES = 2**32
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP"}

Greys = NDArray[np.uint8]


class Objects(Sequence[Greys]):
    """Each is read only when asked for, as uint8 greys of the object's shape."""

    def __init__(self, names: Sequence[str], read: Callable[[int], Greys]) -> None:
        self.names, self._read = names, read

    def __len__(self) -> int:
        return len(self.names)

    @overload
    def __getitem__(self, index: int) -> Greys: ...
    @overload
    def __getitem__(self, index: slice) -> "Objects": ...
    def __getitem__(self, index: int | slice) -> "Greys | Objects":
        chosen = range(len(self))[index]
        return self._read(chosen) if isinstance(chosen, int) else self.subset(chosen)

    def subset(self, indices: Iterable[int]) -> "Objects":
        chosen = [int(index) for index in indices]
        return Objects([self.names[index] for index in chosen], lambda index: self._read(chosen[index]))


def checked_count(count: int | None) -> int | None:
    if count is not None and not 1 <= count <= MAX_OBJECTS:
        raise LabError(f"The count of objects must be 1 to {MAX_OBJECTS:,}, not {count}.")
    return count


def open_objects(source: StrPath, shape: tuple[int, ...], count: int | None = None, seed: int = 0) -> Objects:
    """A `shape` of (rows, columns, 3) gives colours."""
    count = checked_count(count)
    if source == BUILTIN:
        names = [f"{BUILTIN} {index}" for index in range(count or BUILTIN_COUNT)]
        return Objects(names, lambda index: _pattern(index, shape, seed))
    objects = _stored_objects(as_path(source, "The objects"), shape)
    if not objects:
        raise LabError(f"{source} holds no PNG, JPEG, TIFF or BMP images.")
    if len(objects) < (count or 0):
        raise LabError(f"{source} holds only {len(objects)} objects, not the {count} asked for.")
    if len(objects) > MAX_OBJECTS and count is None:
        raise LabError(f"{source} holds more than {MAX_OBJECTS:,} objects; choose fewer with --count.")
    return objects[:count]


def _pattern(index: int, shape: tuple[int, ...], seed: int) -> Greys:
    if len(shape) == 2:
        return pattern(index, (shape[0], shape[1]), seed)
    return np.stack([_pattern(3 * index + colour, shape[:2], seed) for colour in range(3)], -1)


def _stored_objects(path: Path, shape: tuple[int, ...]) -> Objects:
    if path.is_dir():
        names = image_names(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
        return Objects(names, lambda index: _decoded(path / names[index], str(path / names[index]), shape))
    if not path.exists():
        raise LabError(f"{path} does not exist. Objects are a folder, a zip, an .npz, or {BUILTIN}.")
    if path.suffix.lower() in _FORMATS:
        return Objects([path.name], lambda index: _decoded(path, str(path), shape))
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist()}
        if path.suffix.lower() == ".npz":
            return _npz_objects(path, members, shape)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise LabError(f"{path} cannot be read as a zip or an .npz: {error}") from error
    return _zipped_objects(path, image_names(members), shape)


def image_names(names: Iterable[str]) -> list[str]:
    """The images among these paths, in natural order, without what operating systems leave beside them."""
    paths = (PurePosixPath(name) for name in names)
    wanted = (
        str(path)
        for path in paths
        if path.suffix.lower() in _FORMATS
        and not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    )
    return natsorted(sorted(wanted), alg=ns.PATH | ns.IGNORECASE)


def _zipped_objects(path: Path, names: list[str], shape: tuple[int, ...]) -> Objects:
    archive = zipfile.ZipFile(path)  # closes when the objects are dropped

    def read(index: int) -> Greys:
        label = f"{names[index]} in {path}"
        if archive.getinfo(names[index]).file_size > MAX_IMAGE_BYTES:
            raise LabError(f"{label} is larger than {MAX_IMAGE_BYTES >> 20} MiB.")
        try:
            return _decoded(io.BytesIO(archive.read(names[index])), label, shape)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise LabError(f"{label} cannot be unpacked: {error}") from error

    return Objects(names, read)


def _npz_objects(path: Path, members: dict[str, zipfile.ZipInfo], shape: tuple[int, ...]) -> Objects:
    if "images.npy" not in members:
        raise LabError(f"{path} has no array called 'images', only {[name[:-4] for name in members]}.")
    if members["images.npy"].file_size > MAX_NPZ_BYTES:
        raise LabError(
            f"The images in {path} are larger than {MAX_NPZ_BYTES >> 30} GiB; use a zip of images."
        )
    with np.load(path) as arrays:
        images = arrays["images"]
    images = images[..., 0] if images.ndim == 4 and images.shape[-1] == 1 else images
    if not (images.ndim == 3 or (images.ndim == 4 and images.shape[-1] in (3, 4))) or images.size == 0:
        raise LabError(
            f"'images' in {path} must be (objects, rows, columns), or that with RGB, not {images.shape}."
        )
    white = _white_level(images, str(path))

    def read(index: int) -> Greys:
        return _fitted(Image.fromarray(_as_greys(images[index], white)), shape)

    return Objects([f"{path.name} {index}" for index in range(len(images))], read)


def _decoded(file: Path | io.BytesIO, label: str, shape: tuple[int, ...]) -> Greys:
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(file, formats=sorted(set(_FORMATS.values()))) as stored,
        ):
            image = ImageOps.exif_transpose(stored)
    except (
        OSError,
        SyntaxError,
        ValueError,
        Image.DecompressionBombError,
        Image.DecompressionBombWarning,
    ) as error:
        raise LabError(f"{label} cannot be read as an image: {error}") from error
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        image = Image.fromarray(_as_greys(values, _white_level(values, label)))
    return _fitted(image, shape)


def _white_level(values: NDArray[Any], label: str) -> int:
    white = {"b": 1, "f": 1, "u": 255 if values.itemsize == 1 else 65535, "i": 255}.get(values.dtype.kind)
    if white is None or not (values.min() >= 0 and values.max() <= white):
        raise LabError(
            f"{label} holds {values.dtype} values of unclear scale. Save 8 or 16 bits, or floats of 0 to 1."
        )
    return white


def _as_greys(values: NDArray[Any], white: int) -> Greys:
    return np.asarray(np.rint(values * (255 / white)), np.uint8)


def _fitted(image: Image.Image, shape: tuple[int, ...]) -> Greys:
    """Transparent parts become grey 0, and the picture's middle is cropped and scaled to the shape."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image.convert("L" if len(shape) == 2 else "RGB")
    return np.asarray(ImageOps.fit(image, (shape[1], shape[0]), Image.Resampling.BICUBIC))
