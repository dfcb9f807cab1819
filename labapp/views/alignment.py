"""What an operator aligns by: the averaged frame, the beam's centre, a focus measure and saturation."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp.modalities.base import Exposure
from labapp.views.measuring import binned
from labapp.views.panels import Panel, Point, Sights, frame_panel

MOST_AVERAGED = 256
_MOST_KEPT_BYTES = 2**30
_MOST_SATURATED_MARKS = 500
_BEAM_PERIOD_S = 0.25  # its numbers can be read no faster
_FOCUS_SIDE_PX = 512
_CENTRE_SIDE_PX = 64
_DARK_SHARE = 0.1  # of the beam's brightness; anything fainter is taken for background
_LEAST_CONTRAST = 5.0  # of a beam, over the noise of the binned frame


@dataclass(frozen=True)
class Aids:
    """Which are wanted."""

    in_counts: bool = False
    averaged: int = 1
    crosshair: bool = False
    beam_centre: bool = False
    focus: bool = False


@dataclass(frozen=True, eq=False)
class Averaged:
    shot: Exposure  # the newest
    total: NDArray[Any]
    frames: int

    @property
    def counts(self) -> NDArray[Any]:
        """Worked out when asked for, as most frames are never shown."""
        return self.total if self.frames == 1 else np.divide(self.total, self.frames, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class BeamReading:
    centre_mm: Point | None = None  # None if it is not wanted, or there is no beam
    focus: float = math.nan  # and then NaN


@dataclass(frozen=True, eq=False)
class CameraPicture:
    source: Averaged
    panel: Panel
    saturated: int  # pixels of the newest frame, leaving out those known to be hot
    beam: BeamReading  # it may be a recent frame's


class RunningAverage:
    """The plain mean of the last frames. It starts afresh with another exposure or gain."""

    def __init__(self) -> None:
        self._frames: deque[NDArray[Any]] = deque()
        self._total: NDArray[np.uint32] = np.zeros((), np.uint32)
        self._settings: object = None

    def add(self, shot: Exposure, count: int) -> Averaged:
        counts = shot.counts
        if count == 1:
            self._settings = None
            self._frames.clear()
            return Averaged(shot, counts, 1)
        settings = counts.shape, shot.conditions.exposure_s, shot.conditions.em_gain_setting
        if settings != self._settings:
            self._settings = settings
            self._frames.clear()
            self._total = np.zeros(counts.shape, np.uint32)
        self._frames.append(counts)
        self._total = self._total + counts  # a new one, since the last has been handed out
        while len(self._frames) > min(count, _MOST_KEPT_BYTES // counts.nbytes):
            self._total -= self._frames.popleft()
        return Averaged(shot, self._total if len(self._frames) > 1 else counts, len(self._frames))


class BeamGauge:
    """Measures the beam on a few frames a second. The others get the last reading."""

    def __init__(self) -> None:
        self._aids: Aids | None = None
        self._due_s = -math.inf
        self._reading = BeamReading()

    def read(self, source: Averaged, aids: Aids) -> BeamReading:
        if aids != self._aids or time.monotonic() >= self._due_s:
            self._aids = aids
            self._due_s = time.monotonic() + _BEAM_PERIOD_S
            self._reading = measure_beam(source, aids)
        return self._reading


def measure_beam(source: Averaged, aids: Aids) -> BeamReading:
    if not (aids.beam_centre or aids.focus):
        return BeamReading()
    beam = _Beam(_panel_of(source, aids))
    return BeamReading(
        beam.centre_mm() if aids.beam_centre else None, beam.focus() if aids.focus else math.nan
    )


def _panel_of(source: Averaged, aids: Aids) -> Panel:
    shot = source.shot
    conditions = replace(shot.conditions, noise=None) if aids.in_counts else shot.conditions
    return frame_panel(source.counts, conditions, shot.pitch_m)


def camera_picture(
    source: Averaged, aids: Aids, saturation_counts: float, beam: BeamReading
) -> CameraPicture:
    shot = source.shot
    panel = _panel_of(source, aids)
    rows, columns = _saturated(shot, saturation_counts)
    marked = slice(None, None, len(rows) // _MOST_SATURATED_MARKS + 1)
    spots_mm = tuple(map(panel.point_at, rows[marked] + 0.5, columns[marked] + 0.5, strict=True))
    centre_mm = beam.centre_mm if aids.beam_centre else None
    return CameraPicture(
        source,
        replace(
            panel,
            title=f"Mean of {source.frames} frames" if source.frames > 1 else panel.title,
            sights=Sights(aids.crosshair, centre_mm, spots_mm)
            if aids.crosshair or centre_mm or spots_mm
            else None,
        ),
        len(rows),
        beam,
    )


def _saturated(shot: Exposure, saturation_counts: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    indices = np.zeros(0, np.intp)
    if shot.counts.max() >= saturation_counts:
        indices = np.flatnonzero(shot.counts >= saturation_counts)
    if shot.conditions.bad_pixels is not None:
        indices = indices[~shot.conditions.bad_pixels.ravel()[indices]]
    rows, columns = np.divmod(indices, shot.counts.shape[1])
    return rows, columns


class _Beam:
    """A frame in counts has an offset that nobody knows. Its darkest parts stand for that."""

    def __init__(self, panel: Panel) -> None:
        from scipy import ndimage

        self._panel = panel
        fine_binning = math.ceil(max(panel.image.shape) / _FOCUS_SIDE_PX)
        self._fine = _whole_bins(panel.image, fine_binning)
        further = max(min(self._fine.shape) // _CENTRE_SIDE_PX, 1)
        self._binning = fine_binning * further
        coarse = _whole_bins(self._fine, further)
        noise = float(np.median(abs(np.diff(coarse, 2, axis=0)))) / 1.65
        coarse = ndimage.median_filter(coarse, 3)  # hot pixels and cosmic rays
        self._dark = float(np.percentile(coarse, 0.5)) if panel.units == "counts" else 0.0
        self._light = coarse - self._dark
        self._brightness = float(self._light.max())
        self._is_there = self._brightness > _LEAST_CONTRAST * noise

    def centre_mm(self) -> Point | None:
        """The centroid of the light. None with no beam."""
        from scipy import ndimage

        if not self._is_there:
            return None
        weights = (self._light - _DARK_SHARE * self._brightness).clip(0)
        row, column = ((each + 0.5) * self._binning for each in ndimage.center_of_mass(weights))
        return self._panel.point_at(float(row), float(column))

    def focus(self) -> float:
        """The RMS step between pixels two apart (Brenner), over the mean light.

        Each step is multiplied by its neighbour's, and not by itself, so that noise averages to nothing.
        """
        if not self._is_there:
            return math.nan
        energy = 0.0
        for image in (self._fine, self._fine.T):
            steps = image[:, 2:] - image[:, :-2]
            energy += float((steps[1:] * steps[:-1]).mean())
        return math.sqrt(max(energy, 0)) / (float(self._fine.mean()) - self._dark)


def _whole_bins(image: NDArray[Any], factor: int) -> NDArray[np.float32]:
    rows, columns = (side // factor for side in image.shape)
    return np.asarray(binned(image, factor)[:rows, :columns], np.float32)
