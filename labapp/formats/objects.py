"""Objects to show on the SLM: a folder or zip of images, an `.npz`, or generated patterns."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from labapp.files import as_path
from labapp.formats.folders import IMAGE_KINDS, image_names
from labapp.formats.object_images import ImageFiles, as_image, depth_white, white_level
from labapp.formats.sources import as_array
from labapp_recon.errors import LabError
from labapp_recon.patterns import pattern

BUILTIN = "builtin"
BUILTIN_COUNT = 20
MAX_OBJECTS = 1_000_000
MAX_IMAGE_BYTES = 2**29
MAX_NPZ_BYTES = 2**32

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
    def __getitem__(self, index: slice) -> Objects: ...
    def __getitem__(self, index: int | slice) -> Greys | Objects:
        chosen = range(len(self))[index]
        return self._read(chosen) if isinstance(chosen, int) else self.subset(chosen)

    def subset(self, indices: Iterable[int]) -> Objects:
        chosen = [int(index) for index in indices]
        return Objects([self.names[index] for index in chosen], lambda index: self._read(chosen[index]))


def checked_count(count: int | None) -> int | None:
    if count is not None and not 1 <= count <= MAX_OBJECTS:
        raise LabError(f"The count of objects must be 1 to {MAX_OBJECTS:,}, not {count}.")
    return count


def open_objects(source: object, shape: tuple[int, ...], count: int | None = None, seed: int = 0) -> Objects:
    """A `shape` of (rows, columns, 3) gives colours. An array is one grey image, or as an .npz's."""
    count = checked_count(count)
    if (array := as_array(source)) is not None:
        objects = _array_objects(array[None] if array.ndim == 2 else array, "The objects", "array", shape)
        source = "The array"
    elif source == BUILTIN:
        names = [f"{BUILTIN} {index}" for index in range(count or BUILTIN_COUNT)]
        return Objects(names, lambda index: _pattern(index, shape, seed))
    else:
        objects = _stored_objects(as_path(source, "The objects, unless they are an array,"), shape)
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
        return _image_objects(ImageFiles(names, lambda name: (path / name).open("rb"), path), shape)
    if not path.exists():
        raise LabError(f"{path} does not exist. Objects are a folder, a zip, an .npz, or {BUILTIN}.")
    if path.suffix.lower() in IMAGE_KINDS:
        return _image_objects(ImageFiles([path.name], lambda name: path.open("rb"), path.parent), shape)
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist()}
        if path.suffix.lower() == ".npz":
            return _npz_objects(path, members, shape)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise LabError(f"{path} cannot be read as a zip or an .npz: {error}") from error
    return _zipped_objects(path, image_names(members), shape)


def _image_objects(images: ImageFiles, shape: tuple[int, ...]) -> Objects:
    return Objects(images.names, lambda index: _fitted(images.image(index), shape))


def _zipped_objects(path: Path, names: list[str], shape: tuple[int, ...]) -> Objects:
    archive = zipfile.ZipFile(path)  # closes when the objects are dropped

    def unpack(name: str) -> io.BytesIO:
        if archive.getinfo(name).file_size > MAX_IMAGE_BYTES:
            raise LabError(f"{name} in {path} is larger than {MAX_IMAGE_BYTES >> 20} MiB.")
        return io.BytesIO(archive.read(name))

    return _image_objects(ImageFiles(names, unpack, path), shape)


def _npz_objects(path: Path, members: dict[str, zipfile.ZipInfo], shape: tuple[int, ...]) -> Objects:
    if "images.npy" not in members:
        raise LabError(f"{path} has no array called 'images', only {[name[:-4] for name in members]}.")
    if members["images.npy"].file_size > MAX_NPZ_BYTES:
        raise LabError(
            f"The images in {path} are larger than {MAX_NPZ_BYTES >> 30} GiB; use a zip of images."
        )
    with np.load(path) as arrays:
        images = arrays["images"]
    return _array_objects(images, f"'images' in {path}", path.name, shape)


def _array_objects(images: NDArray[Any], label: str, name: str, shape: tuple[int, ...]) -> Objects:
    if not (images.ndim == 3 or (images.ndim == 4 and images.shape[-1] in (1, 3, 4))) or images.size == 0:
        raise LabError(f"{label} must be (objects, rows, columns), or that with RGB, not {images.shape}.")
    white = white_level(images, label, lambda: depth_white([images]))
    names = [f"{name} {index}" for index in range(len(images))]
    return Objects(names, lambda index: _fitted(as_image(images[index], white), shape))


def _fitted(image: Image.Image, shape: tuple[int, ...]) -> Greys:
    """Transparent parts become grey 0, and the picture's middle is cropped and scaled to the shape."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image.convert("L" if len(shape) == 2 else "RGB")
    return np.asarray(ImageOps.fit(image, (shape[1], shape[0]), Image.Resampling.BICUBIC))
