"""A camera's scale and gains from stacks that were recorded earlier."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_calibration.existing.stack_files import NAMING, Stack, StackReader, listed_stacks
from labapp_calibration.fits import transfer
from labapp_calibration.fits.frames import mean_of
from labapp_calibration.results import CameraResponse, Gain, TransferPoint
from labapp_calibration.values import Measurand, PositiveMeasurand
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent

_DEVIATION = re.compile(r"(?<![a-z])(sigma|std|stdev|deviation)$")
_LARGEST_CLIPPED_SHARE = 1e-3
_LARGEST_LEVEL_SPREAD = 0.2  # of the signal, among the frames of one stack


@dataclass(frozen=True)
class _Dark:
    offset: NDArray[np.float32]
    point: TransferPoint


def camera_from_stacks(
    folder: Path, reader: StackReader, progress: Progress = silent
) -> tuple[CameraResponse, list[str]]:
    """The camera's response, and a note on each file that was left out."""
    stacks, notes = listed_stacks(folder, reader)
    lit = [stack for stack in stacks if not stack.is_dark]
    darks: dict[tuple[Path, float], _Dark] = {}
    measured: dict[Stack, TransferPoint] = {}
    for done, stack in enumerate(lit):
        progress("Reading stacks", done, len(lit))
        if stack.count < 2:
            notes.append(f"{stack.path.relative_to(folder)}: one frame shows no noise")
            continue
        key = (stack.session, stack.setting)
        darks[key] = dark = darks.get(key) or _dark_for(stack, stacks)
        frames = stack.read()
        if frames.shape[1:] != dark.offset.shape:
            raise LabError(f"{stack.path} and its dark frames differ in size.")
        if np.mean(frames == frames.max()) > max(_LARGEST_CLIPPED_SHARE, 5 / frames.size):
            notes.append(f"{stack.path.relative_to(folder)}: saturated")
        elif len(stack.files) > 1 and _changes_level(frames, dark):
            notes.append(f"{stack.path.relative_to(folder)}: the files numbered like it differ in light")
        else:
            measured[stack] = transfer.transfer_point(frames, dark.offset, stack.setting)
    progress("Reading stacks", len(lit), len(lit))
    return _fitted(folder, measured, {setting: dark for (_, setting), dark in darks.items()}), notes


def _changes_level(frames: NDArray[Any], dark: _Dark) -> bool:
    """Numbered files may count light levels rather than frames."""
    signals = frames.mean(axis=(1, 2), dtype=np.float64) - mean_of(dark.offset)
    chance = 10 * math.sqrt(frames[0].var(dtype=np.float64) / frames[0].size)
    return bool(np.ptp(signals) > _LARGEST_LEVEL_SPREAD * signals.mean() + chance)


def _fitted(folder: Path, measured: dict[Stack, TransferPoint], darks: dict[float, _Dark]) -> CameraResponse:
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
    points: list[TransferPoint], measured: dict[Stack, TransferPoint], scale: Measurand, offset_counts: float
) -> Gain:
    plain = {(stack.session, stack.name): point for stack, point in measured.items() if stack.setting == 1}
    for stack, point in measured.items():
        partner = plain.get((stack.session, stack.name))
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


def _dark_for(lit: Stack, stacks: list[Stack]) -> _Dark:
    """A dark stack, or a mean with its deviation, at the same gain; from the same folder if it has one."""
    darks = [stack for stack in stacks if stack.is_dark and stack.setting == lit.setting]
    darks = [stack for stack in darks if stack.session == lit.session] or darks
    deviations = [stack for stack in darks if _DEVIATION.search(stack.name)]
    levels = [stack for stack in darks if stack not in deviations]
    if not levels:
        raise LabError(f"{lit.path} has no dark frames at gain {lit.setting:g}. {NAMING}")
    frames = levels[0].read()
    offset = frames.mean(axis=0, dtype=np.float64).astype(np.float32)
    if len(frames) > 1:
        return _Dark(offset, transfer.dark_point(frames, lit.setting))
    variance = mean_of(np.square(deviations[0].read(), dtype=np.float64)) if deviations else 0.0
    if not variance > 0:
        raise LabError(f"{levels[0].path} is one frame, and no '..._sigma.tif' beside it gives its noise.")
    # The number of frames behind a deviation map is not recorded; a hundred would be few.
    samples = 100 * offset.size
    return _Dark(
        offset, TransferPoint(em_gain_setting=lit.setting, signal=0, variance=variance, samples=samples)
    )
