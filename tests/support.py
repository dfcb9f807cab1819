import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
from scipy import ndimage

import labapp
from labapp.storage.checked import write_checked
from labapp.storage.nexus import as_json

LABAPP = [sys.executable, "-m", "labapp"]


def smooth_objects(count, side, seed=0):
    fields = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(count, side, side)), (0, 2, 2))
    return (128 + 45 * fields / fields.std()).clip(0, 255).astype(np.uint8)


def stop_at(stage, frame, error):
    def progress(name, done, total):
        if name.startswith(stage) and done == frame:
            raise error

    return progress


def run_labapp(*arguments, **options):
    return subprocess.run(
        [*LABAPP, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def flip_byte(path, name, index):
    """Damages one item of an array behind HDF5's back."""
    with h5py.File(path) as file:
        array = file[name]
        offset = array.id.get_offset() + index * (array.nbytes // len(array)) + 3
    with path.open("r+b") as raw:
        raw.seek(offset)
        flipped = bytes([raw.read(1)[0] ^ 0x10])
        raw.seek(offset)
        raw.write(flipped)


def with_distance_error(dataset, factor):
    """The same frames, in a file that misstates the distance."""
    path = shutil.copy(dataset, dataset.with_stem(f"{dataset.stem}-x{factor}".replace(".", "_")))
    with labapp.Dataset(dataset) as stored:
        geometry = stored.modality.geometry
    with h5py.File(path, "r+") as file:
        del file["entry/instrument/geometry"]
        misstated = replace(geometry, distance_m=geometry.distance_m * factor)
        write_checked(file, "entry/instrument/geometry", as_json(misstated))
    return path


def damage(original, folder, name, index):
    """A copy with one item of an array damaged behind HDF5's back, however the array is laid out."""
    path = shutil.copy(original, folder / f"damaged-{original.name}")
    with h5py.File(path) as file:
        array = file[name]
        if array.chunks:
            offset = array.id.get_chunk_info_by_coord((index,) + (0,) * (array.ndim - 1)).byte_offset + 20
        else:
            offset = array.id.get_offset() + index * (array.nbytes // len(array))
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    return path


def error_bar_scores(result):
    """The share of pixels inside the 90 % interval, and the error under wide bars over narrow ones."""
    with labapp.Result(result) as stored:
        truths = [stored.modality.truth(stored.object(index)) for index in range(len(stored))]
        misses, bars = np.abs(stored.phase[:] - truths).ravel(), stored.phase_errors[:].ravel()
    quarters = np.array_split(misses[bars.argsort()], 4)
    return np.mean(misses <= 1.645 * bars), np.sqrt(np.mean(quarters[-1] ** 2) / np.mean(quarters[0] ** 2))
