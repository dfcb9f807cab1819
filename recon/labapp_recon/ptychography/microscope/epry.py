"""Embedded pupil function recovery (Ou, Zheng and Yang, 2014) on one tile.

    frame_l = sqrt(|F^-1 (P(k) O(k + c_l))|^2 + b_l)

O is the specimen's spectrum, P the pupil, c_l the LED's direction and b_l stray light on a dark-field frame.
"""

import math
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from labapp_recon.errors import LabError
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs
from labapp_recon.ptychography.scan.forward import Fields, Floats

MAX_SWEEPS = 40
_LAST_STEP = 0.1
_STALLED = 0.03  # in `score` and in the logarithm of the whole misfit, over one sweep
_EXACT = 1e-7  # a residual that single precision cannot better by much
_PUPIL_DAMPING = 5e-5  # of the zero order's power
_RIM_TOLERANCE = 0.3  # of a bright-field frame's misfit
_RIM_PX = 1.5  # how far the pupil may grow past its nominal edge
_FULL_STEP_SWEEPS = 5
_FREE_BORDER_PX = 3
_SPARE_PX = 4  # of spectrum around the outermost pupils, for LEDs to move into
_BETTER_PLACE = 0.7  # of a frame's misfit
_TINY = np.float32(1e-12)

Centre = NDArray[np.int64]
Edges = tuple[tuple[bool, bool], ...]  # (top, bottom), (left, right)


class Tile:
    """`amplitudes` is (LEDs, rows, columns), and `sines` the LEDs' directions as seen from this tile.

    `curvature` is that of the light's wavefront, in 1/m. A few pixels at the `cut_edges` are left free,
    so that opposite edges need not match. `pupil` is a start, from another tile of the same shape.
    """

    def __init__(
        self,
        amplitudes: Floats,
        microscope: Microscope,
        sines: Pairs,
        curvature: float = 0.0,
        cut_edges: Edges = ((False, False), (False, False)),
        pupil: Fields | None = None,
    ) -> None:
        self._shape: tuple[int, int] = amplitudes.shape[1:]
        self.px_per_sine = np.array(self._shape) * microscope.pixel_m / microscope.wavelength_m
        radii_px = microscope.numerical_aperture * self.px_per_sine
        if radii_px.min() < 2:
            raise LabError(
                "The objective passes almost nothing of so small a field. Check the pixel and the NA."
            )
        self._half = np.minimum((radii_px + _RIM_PX).astype(int), (np.array(self._shape) - 1) // 2)
        self._across = [np.arange(-half, half + 1) for half in self._half]
        radii = np.hypot(self._across[0][:, None] / radii_px[0], self._across[1] / radii_px[1])
        self._support = (radii <= 1 + _RIM_PX / radii_px.min()).astype(np.float32)
        nominal = radii <= 1
        self.pupil = nominal.astype(np.complex64) if pupil is None else pupil.copy()
        self._bend_rad_per_px2 = math.pi * curvature * microscope.pixel_m**2 / microscope.wavelength_m
        borders_px = _FREE_BORDER_PX * np.array(cut_edges)
        self._inside = np.pad(np.ones(self._shape - borders_px.sum(1), np.float32), borders_px)

        self.sines = sines.copy()
        self._centres = np.rint(sines * self.px_per_sine).astype(int)
        self._origin = np.abs(self._centres).max(0) + self._half + _SPARE_PX
        radii = np.hypot(*sines.T) / microscope.numerical_aperture
        self._order: list[int] = np.argsort(radii.round(6), kind="stable").tolist()
        bright = radii <= max(0.8, radii.min())
        self._dark = radii > 1.1
        self._on_rim = ~bright & (radii < 1.2)
        self._scale = float(amplitudes[bright].mean()) or 1.0
        self._frames = amplitudes / np.float32(self._scale)
        self._energies = np.einsum("lyx,lyx,yx->l", self._frames, self._frames, self._inside) + _TINY
        self._misfits = self._energies.copy()
        self._stray = np.zeros(len(radii), np.float32)
        self._spectrum = np.zeros(2 * self._origin + 1, np.complex64)
        start = fft.fft2(self._frames[bright].mean(0) * self._wavefront(1), norm="forward")
        self._window(np.zeros(2, int))[:] = start[np.ix_(*self._across)] * nominal

    @property
    def score(self) -> float:
        """The mean logarithm of the frames' relative misfits in the last sweep: dim frames count too."""
        return float(np.log(self._misfits / self._energies + _EXACT).mean())

    @property
    def energy(self) -> float:
        """The sum of the squared amplitudes."""
        return float(self._energies.sum()) * self._scale**2

    def misfit(self) -> float:
        """The sum of (measured - modelled amplitude)^2."""
        return sum(self._misfit(led, self._centres[led]) for led in self._order) * self._scale**2

    def unexplained_detail(self) -> float:
        """The share of a frame's detail that is left in its errors, noise apart, in the worst tenth."""

        def shared_by_neighbours(image: Floats) -> float:
            return abs(float(np.vdot(image[1:], image[:-1])))

        shares = [
            shared_by_neighbours(self._compared(led, self._centres[led])[2])
            / (shared_by_neighbours(self._frames[led] - self._frames[led].mean()) + 1e-30)
            for led in self._order
        ]
        return float(np.quantile(shares, 0.9))

    def solve(self, sweeps: int | None = None) -> Self:
        """The step shrinks so that noise averages out: steadily over so many `sweeps`, or else by half
        whenever they stall (Zuo, Sun and Chen, 2016)."""
        if sweeps is not None:
            for number in range(sweeps):
                self._sweep(max(min(1.5 * (1 - (number + 1) / sweeps), 1), _LAST_STEP), fit_stray=number > 0)
            return self
        step = 1.0
        before = np.full(2, math.inf)
        for number in range(MAX_SWEEPS):
            self._sweep(step, fit_stray=number > 0)
            after = np.array([self.score, math.log(self._misfits.sum() + _TINY)])
            if number >= _FULL_STEP_SWEEPS and (after > before - _STALLED).all():
                step /= 2
            if step < _LAST_STEP or self.score < math.log(10 * _EXACT):
                break
            before = after
        return self

    def move_stray_leds(self) -> int:
        """Moves each LED whose frame fits much better a few pixels away, and returns how many there were."""
        limit = self._origin - self._half
        moved = 0
        for led, start in enumerate(self._centres):
            best = start
            least = (first := self._misfit(led, start))
            for stride, sign in product(np.eye(2, dtype=int), (1, -1)):
                while (np.abs(trial := best + sign * stride) <= limit).all():
                    if (misfit := self._misfit(led, trial)) >= 0.95 * least:
                        break
                    best, least = trial, misfit
            if least < _BETTER_PLACE * first:
                self._centres[led] = best
                self.sines[led] = best / self.px_per_sine
                moved = moved + 1
        return moved

    def image(self, upsampling: int) -> Fields:
        """The specimen's field, with a mean phase of 0. Its first pixel lies on the frames' first pixel."""
        shape = np.array(self._shape) * upsampling
        rows, columns = (np.arange(-half, half + 1) for half in np.minimum(self._origin, (shape - 1) // 2))
        spectrum = np.zeros(shape, np.complex64)
        spectrum[np.ix_(rows, columns)] = self._spectrum[
            np.ix_(rows + self._origin[0], columns + self._origin[1])
        ]
        field = fft.ifft2(spectrum, norm="forward", overwrite_x=True) * self._wavefront(upsampling).conj()
        return np.asarray(field * np.complex64(self._scale * np.exp(-1j * np.angle(field.sum()))))

    def _wavefront(self, upsampling: int) -> Fields:
        rows, columns = (
            np.exp(
                1j
                * self._bend_rad_per_px2
                * (np.arange(side * upsampling) / upsampling - (side - 1) / 2) ** 2
            )
            for side in self._shape
        )
        return np.outer(rows.astype(np.complex64), columns.astype(np.complex64))

    def _window(self, centre: Centre) -> Fields:
        top, left = (self._origin + centre - self._half).tolist()
        return self._spectrum[top : top + self.pupil.shape[0], left : left + self.pupil.shape[1]]

    def _compared(self, led: int, centre: Centre) -> tuple[Fields, Floats, Floats]:
        """The field without its carrier wave, the modelled frame, and the measured frame less that."""
        columns = fft.ifft(self._window(centre) * self.pupil, self._shape[0], 0, norm="forward")
        field = fft.ifft(columns, self._shape[1], 1, norm="forward", overwrite_x=True)
        modelled = np.abs(field)
        if self._stray[led]:
            modelled = np.sqrt(modelled * modelled + self._stray[led])
        errors = self._frames[led] - modelled
        errors *= self._inside
        return field, modelled, errors

    def _misfit(self, led: int, centre: Centre) -> float:
        errors = self._compared(led, centre)[2]
        return float(np.vdot(errors, errors))

    def _sweep(self, step: float, fit_stray: bool) -> None:
        usual = 0.0
        (rows, columns) = self.pupil.shape
        gain = np.float32(step) / np.maximum(np.abs(self.pupil) ** 2, 1)
        damping = np.float32(_PUPIL_DAMPING * np.abs(self._spectrum).max() ** 2) + _TINY
        pupil_gain = np.float32(step) * self._support
        for led in self._order:
            field, modelled, errors = self._compared(led, self._centres[led])
            self._misfits[led] = misfit = float(np.vdot(errors, errors))
            modelled += _TINY
            errors /= modelled
            if fit_stray and self._dark[led]:
                self._fit_stray(led, errors, modelled)
            trust = 1.0
            if not self._on_rim[led]:
                usual = max(usual, misfit)
            elif misfit > _RIM_TOLERANCE * usual:
                # An LED at the pupil's rim may be bright where the model has it dark, and would spoil all.
                trust = _RIM_TOLERANCE * usual / misfit
            field *= errors
            along = fft.fft(field, axis=1, norm="forward", overwrite_x=True)[:, :columns]
            correction = fft.fft(along, axis=0, norm="forward")[:rows]
            window = self._window(self._centres[led])
            moduli = np.abs(window)
            share = moduli * pupil_gain / ((moduli.max() + _TINY) * (moduli * moduli + damping))
            pupil_change = window.conj() * correction * share
            window += self.pupil.conj() * correction * (gain * np.float32(trust))
            self.pupil += pupil_change
        # Brightness can pass freely between pupil and specimen, so the pupil's is held at 1 near its axis.
        level = np.abs(self.pupil[rows // 4 : -(rows // 4), columns // 4 : -(columns // 4)]).mean()
        self.pupil /= level
        self._spectrum *= level

    def _fit_stray(self, led: int, relative_errors: Floats, modelled: Floats) -> None:
        """A Gauss-Newton step. The darkest pixels tell most, but those below the noise must not rule."""
        leverage = 1 / (modelled + np.float32(0.3) * modelled.mean())
        change = 2 * np.vdot((modelled * leverage) ** 2, relative_errors) / np.vdot(leverage, leverage)
        self._stray[led] = max(self._stray[led] + change, 0)
