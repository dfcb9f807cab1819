"""An LED array's stack, read a region at a time, and `epry` as its method."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.measurement import Estimate, Evidence, Measurement
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.microscope.field import FieldSolver
from labapp_recon.ptychography.microscope.fit import Residuals
from labapp_recon.ptychography.microscope.geometry import Microscope
from labapp_recon.ptychography.microscope.options import EpryOptions
from labapp_recon.ptychography.microscope.tiles import Region
from labapp_recon.ptychography.scan.forward import Floats

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class LedMeasurement(Measurement):
    modality = "led-array"
    quantity = "amplitude"

    microscope: Microscope
    read: Callable[[Region], Floats]  # a region's amplitudes, as (LEDs, rows, columns)

    @property
    def frames(self) -> Floats:
        """Amplitudes, dark-corrected and at one exposure."""
        return self.read(np.s_[:, :])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side * self.microscope.least_upsampling for side in self.microscope.frame_shape)

    def takes_shape(self, shape: tuple[int, ...]) -> bool:
        upsampling = shape[0] // self.microscope.frame_shape[0] if shape else 0
        return shape == tuple(side * upsampling for side in self.microscope.frame_shape) >= self.shape

    def forward(self, phase: Tensor, amplitude: Tensor | None = None) -> Tensor:
        """For collimated light and a perfect pupil."""
        import torch

        microscope = self.microscope
        spectrum = torch.fft.fft2(
            torch.exp(1j * phase) * (1 if amplitude is None else amplitude), norm="forward"
        )
        px_per_sine = 1 / microscope.step_sines(microscope.frame_shape)
        rows, columns = (np.rint(np.fft.fftfreq(side) * side).astype(int) for side in microscope.frame_shape)
        inside = (
            np.hypot(rows[:, None] / px_per_sine[0], columns / px_per_sine[1])
            <= microscope.numerical_aperture
        )
        centres = np.rint(microscope.sines * px_per_sine).astype(int)
        windows = spectrum[centres[:, 0, None, None] + rows[:, None], centres[:, 1, None, None] + columns]
        moduli: Tensor = torch.fft.ifft2(
            windows * torch.from_numpy(inside).to(phase.device), norm="forward"
        ).abs()
        return moduli

    def evidence(self, estimate: Estimate) -> Evidence:
        """An estimate that brings no misfit of its own is judged by `forward`."""
        if not math.isnan(estimate.misfit):
            return {"residual": estimate.residual, "misfit": estimate.misfit}
        import torch

        amplitude = torch.tensor(estimate.amplitude)
        phase = torch.zeros_like(amplitude) if estimate.phase is None else torch.tensor(estimate.phase)
        frames = self.frames
        fit = Residuals.of(frames, frames - self.forward(phase, amplitude).numpy(), self.microscope)
        radii = np.hypot(*self.microscope.sines.T) / self.microscope.numerical_aperture
        return {"residual": fit.residual, "misfit": fit.misfit(radii)}


def epry(
    measurement: LedMeasurement,
    iterations: int | None = None,
    led_axes: str | None = None,
    fixed_leds: bool = False,
    upsampling: int | None = None,
    tile_px: int = EpryOptions.tile_px,
    pupil: NDArray[Any] | None = None,
    defocus_m: float | None = None,
    progress: Progress = silent,
    in_order: Callable[..., Any] | None = None,
    preview: Callable[[Estimate], None] | None = None,
) -> Estimate:
    """The images go to temporary files a strip at a time, so that a large field takes little memory."""
    options = EpryOptions(iterations, led_axes and led_axes.lower(), fixed_leds, upsampling, tile_px)
    solver = FieldSolver(
        measurement.read,
        measurement.microscope,
        options,
        progress,
        pupil=pupil,
        defocus_m=defocus_m,
        preview=(lambda image: preview(Estimate(np.angle(image), np.abs(image)))) if preview else None,
    )
    shape = tuple(side * solver.upsampling for side in measurement.microscope.frame_shape)
    strips = solver.strips(partial(in_order, side_by_side=solver.tiled)) if in_order else solver.strips()
    with tempfile.TemporaryFile() as phase, tempfile.TemporaryFile() as amplitude:
        for _, strip in strips:
            phase.write(np.angle(strip).tobytes())
            amplitude.write(np.abs(strip).tobytes())
        return Estimate(
            np.memmap(phase, np.float32, "c", shape=shape),
            np.memmap(amplitude, np.float32, "c", shape=shape),
            instrument={
                "pupil": solver.pupil,
                "illumination": solver.sines,
                "relative_exposure": solver.setup.exposures,
                "convergence": np.array(solver.convergence),
            },
            settings={
                "led_axes": solver.led_axes,
                "upsampling": solver.upsampling,
                "numerical_aperture": solver.setup.numerical_aperture,
            },
            phase_sign_known=solver.phase_sign_known,
            notes=(*solver.faults, *solver.notes),
            residual=solver.residual,
            misfit=solver.misfit,
        )
