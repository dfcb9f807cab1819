"""A camera's scale and gains from TIFF stacks that were recorded earlier.

The file names say what each stack is: see `NAMING`.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from labapp_calibration.fits import transfer
from labapp_calibration.fits.frames import mean_of
from labapp_calibration.results import CameraResponse, Gain, TransferPoint
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

NAMING = (
    "Put the gain in each name (100x, gain100 or EM_100) and 'dark', 'bias' or 'no-signal' in the dark "
    "ones'. Stacks of the same light at different gains share a folder and differ only in the gain."
)
MAX_FILES = 1000
MAX_SAMPLES = 50_000_000  # read from each stack; more would add nothing

_GAIN = re.compile(
    r"(?<![\d.])(\d+(?:\.\d+)?)x(?!\d)(?:[-_ ]?gain)?|(?:gain|(?<![a-z])em)[-_ =]?(\d+(?:\.\d+)?)"
)
_DARK = re.compile(r"dark|bias|no[-_ ]?(signal|light)")
_DEVIATION = re.compile(r"(?<![a-z])(sigma|std|stdev|deviation)$")
_LARGEST_CLIPPED_SHARE = 1e-3


@dataclass(frozen=True)
class _Stack:
    path: Path
    setting: float
    name: str  # in lower case, without the gain

    @property
    def is_dark(self) -> bool:
        return bool(_DARK.search(self.name))


@dataclass(frozen=True)
class _Dark:
    offset: NDArray[np.float32]
    point: TransferPoint


def camera_from_stacks(folder: Path, progress: Progress = silent) -> tuple[CameraResponse, list[str]]:
    """The camera's response, and a note on each file that was left out."""
    stacks, notes = _listed(folder)
    lit = [stack for stack in stacks if not stack.is_dark]
    darks: dict[tuple[Path, float], _Dark] = {}
    measured: dict[_Stack, TransferPoint] = {}
    for done, stack in enumerate(lit):
        progress("Reading stacks", done, len(lit))
        key = (stack.path.parent, stack.setting)
        darks[key] = dark = darks.get(key) or _dark_for(stack, stacks)
        frames = _read(stack.path)
        if len(frames) < 2:
            notes.append(f"{stack.path.relative_to(folder)}: one frame shows no noise")
        elif frames.shape[1:] != dark.offset.shape:
            raise LabError(f"{stack.path} and its dark frames differ in size.")
        elif np.mean(frames == frames.max()) > max(_LARGEST_CLIPPED_SHARE, 5 / frames.size):
            notes.append(f"{stack.path.relative_to(folder)}: saturated")
        else:
            measured[stack] = transfer.transfer_point(frames, dark.offset, stack.setting)
    progress("Reading stacks", len(lit), len(lit))
    return _fitted(folder, measured, {setting: dark for (_, setting), dark in darks.items()}), notes


def _fitted(folder: Path, measured: dict[_Stack, TransferPoint], darks: dict[float, _Dark]) -> CameraResponse:
    points: dict[float, list[TransferPoint]] = defaultdict(list)
    for stack, point in measured.items():
        points[stack.setting].append(point)
    if 1 not in points:
        raise LabError(f"{folder} holds no usable lit stack at gain 1, which gives the scale. {NAMING}")
    for setting in points:
        points[setting].insert(0, darks[setting].point)
    scale = transfer.electrons_per_count(points[1])
    gains = [transfer.unit_gain(mean_of(darks[1].offset))]
    for setting in sorted(points.keys() - {1}):
        gains.append(_gain(points[setting], measured, scale, mean_of(darks[setting].offset)))
    return CameraResponse(
        electrons_per_count=scale,
        read_noise_e=math.sqrt(darks[1].point.variance) * scale.value,
        gains=tuple(gains),
        transfer_points=tuple(point for setting in sorted(points) for point in points[setting]),
    )


def _gain(
    points: list[TransferPoint], measured: dict[_Stack, TransferPoint], scale: Measurand, offset_counts: float
) -> Gain:
    plain = {
        (stack.path.parent, stack.name): point for stack, point in measured.items() if stack.setting == 1
    }
    for stack, point in measured.items():
        partner = plain.get((stack.path.parent, stack.name))
        if (
            partner is None
            or stack.setting != points[0].em_gain_setting
            or min(partner.signal, point.signal) <= 0
        ):
            continue
        ratio = point.signal / partner.signal
        # Nothing in the files shows how the lamp and the offset moved between the two stacks: allow 1 %.
        noise = [math.sqrt(each.variance / each.samples) / each.signal for each in (point, partner)]
        estimate = PositiveMeasurand(value=ratio, sigma=ratio * math.hypot(0.01, *noise))
        gain = transfer.gain_by_ratio(points, estimate, scale, offset_counts)
        # No register gives an F^2 outside 1 to 2: such names matched, but the light did not.
        if abs(gain.excess_noise_squared.value - (2 - 1 / ratio)) < 0.2 + 1 / ratio:
            return gain
    return transfer.gain_by_transfer(points, scale, offset_counts)


def _listed(folder: Path) -> tuple[list[_Stack], list[str]]:
    if not folder.is_dir():
        raise LabError(f"{folder} is not a folder.")
    stacks, notes = [], []
    paths = (
        path for path in folder.rglob("*") if path.suffix.lower() in (".tif", ".tiff") and path.name[0] != "."
    )
    for count, path in enumerate(paths):
        if count == MAX_FILES:
            raise LabError(f"{folder} holds more than {MAX_FILES} TIFF files.")
        name = path.stem.lower()
        if (match := _GAIN.search(name)) is None:
            notes.append(f"{path.relative_to(folder)}: no gain in its name")
        else:  # some cameras call "no gain" 0
            stacks.append(_Stack(path, max(1.0, float(match[1] or match[2])), _GAIN.sub("", name, count=1)))
    return sorted(stacks, key=lambda stack: stack.path), sorted(notes)


def _dark_for(lit: _Stack, stacks: list[_Stack]) -> _Dark:
    """A dark stack, or a mean with its deviation, at the same gain; from the same folder if it has one."""
    darks = [stack for stack in stacks if stack.is_dark and stack.setting == lit.setting]
    darks = [stack for stack in darks if stack.path.parent == lit.path.parent] or darks
    deviations = [stack for stack in darks if _DEVIATION.search(stack.name)]
    levels = [stack for stack in darks if stack not in deviations]
    if not levels:
        raise LabError(f"{lit.path} has no dark frames at gain {lit.setting:g}. {NAMING}")
    frames = _read(levels[0].path)
    offset = frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    if len(frames) > 1:
        return _Dark(offset, transfer.dark_point(frames, lit.setting))
    variance = mean_of(np.square(_read(deviations[0].path), dtype=np.float64)) if deviations else 0.0
    if not variance > 0:
        raise LabError(f"{levels[0].path} is one frame, and no '..._sigma.tif' beside it gives its noise.")
    # The number of frames behind a deviation map is not recorded; a hundred would be few.
    samples = 100 * offset.size
    return _Dark(
        offset, TransferPoint(em_gain_setting=lit.setting, signal=0, variance=variance, samples=samples)
    )


def _read(path: Path) -> NDArray[Any]:
    """(frames, rows, columns)."""
    try:
        with tifffile.TiffFile(path) as file:
            first = file.pages.first
            if first.size > MAX_SAMPLES:
                raise LabError(f"{path}: a frame has more than {MAX_SAMPLES:,} pixels.")
            if first.ndim != 2:
                raise LabError(f"{path} holds colour frames, not a camera's raw counts.")
            wanted = max(2, MAX_SAMPLES // first.size)
            frames = file.asarray(key=range(wanted)) if len(file.pages) > wanted else file.asarray()
    except (ValueError, IndexError, KeyError, tifffile.TiffFileError) as error:
        raise LabError(f"{path} is not a TIFF file that can be read ({error}).") from error
    if not np.isfinite(frames).all():
        raise LabError(f"{path} holds values that are not numbers.")
    return frames.reshape(-1, *first.shape)
