"""A known pupil, for `epry`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.files import as_path
from labapp.formats.sources import as_array
from labapp.formats.stack import naming
from labapp.storage.result import Result
from labapp_recon.errors import LabError


def read_pupil(source: object) -> NDArray[Any]:
    """From an array, an .npy file, the one complex array of a MATLAB file, or a result of `epry`."""
    if (array := as_array(source)) is not None:
        return array
    path = as_path(source, "The pupil, unless it is an array,")
    with naming(path):
        match path.suffix.lower():
            case ".npy":
                return np.asarray(np.load(path, allow_pickle=False))
            case ".mat":
                return _from_matlab(path)
    with Result(path) as result:
        if not result.has("reconstruction/convergence"):
            raise LabError(f"{path} holds no pupil that can be used again. Reconstruct its LED stack anew.")
        return np.asarray(result.read("reconstruction/pupil"))


def _from_matlab(path: Path) -> NDArray[Any]:
    from scipy.io import loadmat, whosmat

    pictures = [name for name, shape, _ in whosmat(path) if len(shape) == 2 and min(shape) > 1]
    found = [array for array in loadmat(path, variable_names=pictures).values() if np.iscomplexobj(array)]
    if len(found) != 1:
        raise LabError(f"{path} holds {len(found)} complex pictures; a pupil's file must hold one.")
    return np.asarray(found[0])
