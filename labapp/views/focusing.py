"""A look at frames from elsewhere before they are imported: as they are, and brought into focus."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from labapp.formats.sources import cropped, open_frames
from labapp.formats.stack import Selection
from labapp.jobs.importing import imported
from labapp.jobs.requests.data import FramesRequest
from labapp.modalities.hologram import focus_of, plane_of
from labapp.modalities.importing import imported_frames, selection_of
from labapp.modalities.led_array import AMPLITUDES
from labapp.units import counted
from labapp.views.panels import Panel, frame_panel, robust_levels
from labapp_recon.errors import LabError
from labapp_recon.noise.conditions import Conditions
from labapp_recon.noise.pixel_noise import mean_signal
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.bright_field import LEAST_FRAMES, BrightField
from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.microscope.pupils import ZernikePupil, defocus_rad_per_m, defocus_scan_rad
from labapp_recon.ptychography.microscope.setups import Setup

STOPS = 2000  # of a focus slider
_HOLOGRAM_SIDE_PX = 1024  # of a larger one, the middle is shown
_STACK_SIDE_PX = 256
_NEAREST_AREA_PX2, _FARTHEST_SIDES = 2.0, 12.0  # as wavelength x distance


@dataclass(frozen=True, eq=False)
class Opened:
    panel: Panel  # in pixels
    index: int
    count: int
    description: str
    simulated: bool


def opened(file: Path, selection: Selection, index: int) -> Opened:
    """The frame of this number, or the last."""
    with open_frames(file, selection) as stack:
        index = min(index, stack.count - 1)
        panel = frame_panel(stack.frame(index), Conditions(), None)
        stated = {
            "pixel {:.5g} µm": stack.pixel_m and stack.pixel_m * 1e6,
            "exposure {:.4g} ms": stack.exposure_s and stack.exposure_s * 1e3,
            "EM gain {:g}": stack.em_gain,
        }
        parts = [f"{counted(stack.count, 'frame')} of {stack.shape[0]} x {stack.shape[1]}"]
        parts += [text.format(value) for text, value in stated.items() if value]
        panel = replace(panel, title=f"Frame {index}", units="stored value", colour_map="gray")
        return Opened(
            panel, index, stack.count, ", ".join([*parts, *stack.notes]), bool(stack.simulated_devices)
        )


@dataclass(frozen=True)
class FocusCurve:
    distances_m: Sequence[float]
    costs: Sequence[float]  # least at the focus
    best_m: float  # NaN if the frames do not settle it
    remark: str


class Focusing(Protocol):
    stops_m: NDArray[np.float64]  # rising

    def pictures(self, distance_m: float) -> dict[str, Panel]: ...

    def curve(self, near_m: float, progress: Progress) -> FocusCurve:
        """Of two equal answers, it gives the one on the side of `near_m`."""


class HologramFocusing:
    """One frame, sent back by the angular spectrum. Its twin image stays."""

    def __init__(self, request: FramesRequest[Any], index: int) -> None:
        self._request = request
        self._index = index
        with imported_frames(request) as source:
            self._measurement = plane_of(source.only(index))
        (conditions,) = self._measurement.conditions
        light = np.nan_to_num(self._measurement.frames[0] - conditions.offset_counts).astype(np.float32)
        if conditions.flat is not None:
            light /= conditions.flat.clip(0.05)
        light = light[_middle(light.shape, _HOLOGRAM_SIDE_PX)]
        self._modulus = np.sqrt(light.clip(0) / mean_signal(light))
        geometry = self._measurement.geometry
        areas_px2 = np.geomspace(_NEAREST_AREA_PX2, _FARTHEST_SIDES * max(light.shape), STOPS // 2)
        plane_wave_m = areas_px2 * geometry.camera_pitch_m**2 * geometry.medium_index / geometry.wavelength_m
        self.stops_m = np.array([self._measurement.planes.distance_of(each) for each in plane_wave_m])
        if request.source_distance_m is None:
            self.stops_m = np.concatenate([-self.stops_m[::-1], self.stops_m])

    def pictures(self, distance_m: float) -> dict[str, Panel]:
        import torch

        from labapp_recon.hologram.propagation import Propagator

        geometry = self._measurement.geometry
        modulus = torch.from_numpy(self._modulus).to(torch.complex64)
        field = self._modulus.astype(np.complex64)
        pitch_m = geometry.camera_pitch_m
        if distance_m:
            planes = replace(self._measurement.planes, distances_m=(distance_m,))
            forward = Propagator.of(geometry, planes)
            field = forward.at(-forward.distances_px[0]).propagate(modulus)[0].numpy()
            pitch_m /= planes.magnification
        amplitude = np.abs(field)
        phase_rad = np.angle(field)
        return {
            "amplitude": Panel("Refocused", amplitude, "amplitude", robust_levels(amplitude), pitch_m),
            "phase": Panel("Its rough phase", phase_rad, "phase (rad)", robust_levels(phase_rad), pitch_m),
        }

    def curve(self, near_m: float, progress: Progress) -> FocusCurve:
        with imported_frames(replace(self._request, progress=progress)) as source:
            focus = focus_of(source.only(self._index))
        if math.isnan(focus.distance_m):
            remark = (
                f"Autofocus cannot settle the distance: its confidence is {focus.confidence:.2f}, "
                "and 1 is needed. Focus by eye."
            )
        else:
            remark = f"Autofocus has a confidence of {focus.confidence:.1f}; 1 is just enough."
        if self.stops_m[0] > 0:
            return FocusCurve(focus.distances_m, focus.costs, focus.distance_m, remark)
        return FocusCurve(
            [*(-each for each in reversed(focus.distances_m)), math.nan, *focus.distances_m],
            [*reversed(focus.costs), math.nan, *focus.costs],
            math.copysign(focus.distance_m, near_m),
            f"{remark} One frame does not tell its side of the focus; the wrong one inverts the phase.",
        )


class StackFocusing:
    """An LED array's bright-field frames. Defocus shifts each by its LED's direction, which is undone."""

    def __init__(self, request: FramesRequest[Any]) -> None:
        with imported(request) as (plan, _), open_frames(request.source, selection_of(request)) as whole:
            microscope: Microscope = plan.modality.optics()["microscope"]
            aperture = microscope.numerical_aperture
            setup = Setup(
                microscope.sines, aperture, ZernikePupil.defocused(microscope, 0), np.ones(microscope.count)
            )
            self._setup = replace(
                setup, sines=setup.sines[setup.bright], exposures=setup.exposures[setup.bright]
            )
            stack = cropped(whole, request.region)
            middle = _middle(stack.shape, _STACK_SIDE_PX)
            dark = np.broadcast_to(plan.like.conditions[0].offset_counts, stack.shape)[middle]
            frames = np.array(
                [stack.frame(led)[middle] - dark for led in np.flatnonzero(setup.bright).tolist()], np.float32
            )
        self._microscope = microscope
        self._amplitudes = frames.clip(0) if plan.units == AMPLITUDES else np.sqrt(frames.clip(0))
        self._amplitudes /= np.array([[[mean_signal(each)]] for each in self._amplitudes])
        self._scan_rad = np.sort(defocus_scan_rad(microscope), 0)
        reach_m = float(abs(self._scan_rad / defocus_rad_per_m(microscope)).max())
        self.stops_m = np.linspace(-reach_m, reach_m, STOPS + 1)

    def pictures(self, distance_m: float) -> dict[str, Panel]:
        from scipy import ndimage

        shifts_px = self._setup.sines * distance_m / self._microscope.pixel_m
        moved = [
            ndimage.shift(frame, shift_px, order=1, mode="nearest")
            for frame, shift_px in zip(self._amplitudes, shifts_px, strict=True)
        ]
        amplitude = np.mean(moved, 0)
        title = f"Bright field of {counted(len(moved), 'LED')}, refocused"
        return {
            "amplitude": Panel(
                title, amplitude, "amplitude", robust_levels(amplitude), self._microscope.pixel_m
            )
        }

    def curve(self, near_m: float, progress: Progress) -> FocusCurve:
        """The share of the frames' detail that no thin specimen explains, at each defocus."""
        if len(self._amplitudes) < LEAST_FRAMES:
            raise LabError(
                f"Autofocus needs {LEAST_FRAMES} LEDs well inside the objective's aperture. Focus by eye."
            )
        linear = BrightField(self._amplitudes, self._microscope, np.arange(len(self._amplitudes)))
        costs: list[float] = []
        for modes_rad in self._scan_rad:
            progress("Focusing", len(costs), len(self._scan_rad))
            costs.append(linear.misfit(self._setup, modes_rad))
        rad_per_m = defocus_rad_per_m(self._microscope)
        modes_rad = linear.aberrations(self._setup).modes_rad
        remark = (
            f"Besides defocus, the pupil has about {np.linalg.norm(modes_rad[1:]):.2g} rad RMS of aberration."
        )
        return FocusCurve(
            (self._scan_rad[:, 0] / rad_per_m).tolist(), costs, modes_rad[0] / rad_per_m, remark
        )


def _middle(shape: Sequence[int], most_px: int) -> tuple[slice, ...]:
    return tuple(slice(max(side - most_px, 0) // 2, (side + most_px) // 2) for side in shape)
