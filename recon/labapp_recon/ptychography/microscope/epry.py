"""Embedded pupil function recovery (Ou, Zheng and Yang, 2014) on one tile.

    frame_l = sqrt(|F^-1 (P(k) O(k + c_l))|^2 + b_l)

O is the specimen's spectrum, P the pupil, c_l the LED's direction and b_l stray light on a dark-field frame.
"""

import math
from itertools import product
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from labapp_recon.errors import LabError
from labapp_recon.ptychography.microscope.fit import Residuals, signal_share
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs, centred_grid
from labapp_recon.ptychography.microscope.pupils import SampledPupil
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.scan.forward import Fields, Floats

MAX_SWEEPS = 40
MARGIN_PX = 6
_LAST_STEP = 0.1
_STALLED = 0.025  # in `score` and in the logarithm of the whole misfit, over one sweep
_SETTLED = 0.15  # likewise, for the shorter steps, which only average
_EXACT = 1e-7  # a residual that single precision cannot better by much
_PUPIL_DAMPING = 5e-5  # of the zero order's power
_RIM_TOLERANCE = 0.3  # of a bright-field frame's misfit
_USUAL_MISFIT = 0.2  # at the least, of the first frame's variance
_LEAST_WEIGHT = 0.04
_RIM_PX = 1.5  # how far the pupil may grow past its nominal edge
_FULL_STEP_SWEEPS = 4
_EXPOSURE_SWEEPS = 8
_THICK_SWEEPS = 14
_THICK_STEP = 1.95  # shakes out the phase vortices in which a thick specimen sticks, but adds noise
_SPARE_PX = 4  # of spectrum around the outermost pupils, for LEDs to move into
_BETTER_PLACE = 0.7  # of a frame's misfit
_TINY = np.float32(1e-12)

Centre = NDArray[np.int64]


def _margins_px(amplitudes: Floats) -> list[tuple[int, int]]:
    """Room for the light from beyond the edges. Where opposite edges match, an FFT needs none."""
    margins = []
    for frames in (amplitudes, amplitudes.swapaxes(1, 2)):
        across, beside = (np.square(frames[:, 0] - frames[:, other]).sum() for other in (-1, 1))
        side = frames.shape[1]
        spare = fft.next_fast_len(side + 2 * MARGIN_PX, real=True) - side if across > 1.5 * beside else 0
        margins.append((spare // 2, spare - spare // 2))
    return margins


class Tile:
    """`amplitudes` is (LEDs, rows, columns), and `setup` is as seen from this tile."""

    def __init__(self, amplitudes: Floats, microscope: Microscope, setup: Setup) -> None:
        self._microscope = microscope
        self._margins = _margins_px(amplitudes)
        self._inside = np.pad(np.ones(amplitudes.shape[1:], np.float32), self._margins)
        self._shape = cast("tuple[int, int]", self._inside.shape)
        self._measured = tuple(
            slice(before, before + side)
            for (before, _), side in zip(self._margins, amplitudes.shape[1:], strict=True)
        )
        self.px_per_sine = 1 / microscope.step_sines(self._shape)
        radii_px = setup.numerical_aperture * self.px_per_sine
        if radii_px.min() < 2:
            raise LabError(
                "The objective passes almost nothing of so small a field. Check the pixel and the NA."
            )
        self._half = np.minimum((radii_px + _RIM_PX).astype(int), (np.array(self._shape) - 1) // 2)
        passed = centred_grid(self._half) / self.px_per_sine
        radii = np.linalg.norm(passed, axis=-1) / setup.numerical_aperture
        self._support = (radii <= 1 + _RIM_PX / radii_px.min()).astype(np.float32)
        self._pupil = setup.pupil(passed) * (radii <= 1)
        self._bend_rad_per_px2 = math.pi * setup.curvature * microscope.pixel_m**2 / microscope.wavelength_m

        self.convergence = list[float]()  # a typical frame's residual in each sweep
        self._centres = np.rint(setup.sines * self.px_per_sine).astype(int)
        self._origin = np.abs(self._centres).max(0) + self._half + _SPARE_PX
        radii = setup.radii
        self._lit = setup.exposures > 0
        self._order: list[int] = [led for led in np.argsort(radii, kind="stable").tolist() if self._lit[led]]
        self._bright = setup.bright
        self._unscattered = np.clip(self._half - self._centres[self._bright], 0, 2 * self._half)
        self._dark = setup.dark
        self._on_rim = ~self._bright & (radii < 1.2)
        self._frames = np.pad(amplitudes, [(0, 0), *self._margins], "symmetric")
        gains = np.sqrt(np.where(self._lit, setup.exposures, 1), dtype=np.float32)[:, None, None]
        start = (self._frames[self._bright] / gains[self._bright]).mean(0)
        self._scale = float(start.mean()) or 1.0
        self._frames /= gains * np.float32(self._scale)
        self._energies = np.einsum("lyx,lyx,yx->l", self._frames, self._frames, self._inside) + _TINY
        self._misfits = self._energies.copy()
        # A background that is not taken for one at once would stay in the spectrum as ripples.
        darkest = np.quantile(self._frames[:, ::5, ::5], 0.1, axis=(1, 2)).astype(np.float32)
        self._stray = darkest**2 * self._dark
        # Dark-field frames that hold mostly noise would fill the spectrum with it, so their steps are short.
        self._weights = np.ones(len(radii))
        for led in np.flatnonzero(self._dark):
            self._weights[led] = min(max(signal_share(self._frames[led], microscope), _LEAST_WEIGHT), 1)
        self._spectrum = np.zeros(2 * self._origin + 1, np.complex64)
        start = fft.fft2(start / self._scale * self._wavefront(1), norm="forward")
        rows, columns = (np.arange(-half, half + 1) for half in self._half)
        self._window(np.zeros(2, int))[:] = start[np.ix_(rows, columns)] * (self._pupil != 0)

    @property
    def pupil(self) -> SampledPupil:
        return SampledPupil(self._pupil, 1 / self.px_per_sine)

    @property
    def score(self) -> float:
        """The mean logarithm of the frames' relative misfits in the last sweep: dim frames count too."""
        return float(np.log(self._misfits / self._energies + _EXACT)[self._lit].mean())

    def bright_score(self) -> float:
        """The logarithm of the bright-field frames' relative misfit."""
        misfit = sum(self._misfit(led, self._centres[led]) for led in np.flatnonzero(self._bright).tolist())
        return math.log(misfit / self._energies[self._bright].sum() + _EXACT)

    def fit(self) -> Residuals:
        errors = (self._compared(led, centre)[2][self._measured] for led, centre in enumerate(self._centres))
        return Residuals.of(self._frames[:, *self._measured], errors, self._microscope) * np.where(
            self._lit, self._scale**2, 0.0
        )

    def begin(self) -> Self:
        """The first few sweeps of a `solve` without a number."""
        while len(self.convergence) < _FULL_STEP_SWEEPS:
            self._sweep(1.0)
        return self

    def solve(self, sweeps: int | None = None) -> Self:
        """The step shrinks so that noise averages out: steadily over so many `sweeps`, or else by half
        whenever they stall (Zuo, Sun and Chen, 2016)."""
        if sweeps is not None:
            for number in range(sweeps):
                self._sweep(max(min(1.5 * (1 - (number + 1) / sweeps), 1), _LAST_STEP))
            return self
        if self.begin()._is_thick():
            for _ in range(_THICK_SWEEPS):
                self._sweep(_THICK_STEP)
        step = 1.0
        before = np.full(2, math.inf)
        while len(self.convergence) < MAX_SWEEPS:
            self._sweep(step)
            after = np.array([self.score, math.log(self._misfits.sum() + _TINY)])
            if (after > before - (_STALLED if step == 1 else _SETTLED)).all():
                step /= 2
            if step < _LAST_STEP or self.score < math.log(10 * _EXACT):
                break
            before = after
        return self

    def fitted_exposures(self) -> NDArray[np.float64]:
        """Sweeps with each frame scaled to what the others predict of it (Bian and others, 2013)."""
        exposures = np.ones(len(self._frames))
        for _ in range(_EXPOSURE_SWEEPS):
            self._sweep(1.0, exposures)
        return exposures

    def better_places(self) -> Pairs:
        """The change of sines, (LEDs, 2), for those LEDs whose frames fit much better a few pixels away."""
        limit = self._origin - self._half
        moves_px = np.zeros_like(self._centres)
        for led in self._order:
            best = start = self._centres[led]
            least = (first := self._misfit(led, start))
            for stride, sign in product(np.eye(2, dtype=int), (1, -1)):
                while (np.abs(trial := best + sign * stride) <= limit).all():
                    if (misfit := self._misfit(led, trial)) >= 0.95 * least:
                        break
                    best = trial
                    least = misfit
            if least < _BETTER_PLACE * first:
                moves_px[led] = best - start
        return np.asarray(moves_px / self.px_per_sine)

    def image(self, upsampling: int) -> Fields:
        """The specimen's field, with a mean phase of 0. Its first pixel lies on the frames' first pixel."""
        shape = np.array(self._shape) * upsampling
        rows, columns = (np.arange(-half, half + 1) for half in np.minimum(self._origin, (shape - 1) // 2))
        spectrum = np.zeros(shape, np.complex64)
        spectrum[np.ix_(rows, columns)] = self._spectrum[
            np.ix_(rows + self._origin[0], columns + self._origin[1])
        ]
        field = fft.ifft2(spectrum, norm="forward", overwrite_x=True) * self._wavefront(upsampling).conj()
        (top, bottom), (left, right) = np.multiply(self._margins, upsampling)
        field = field[top : shape[0] - bottom, left : shape[1] - right]
        return np.asarray(field * np.complex64(self._scale * np.exp(-1j * np.angle(field.sum()))))

    def _is_thick(self) -> bool:
        """Whether much of the light is a quarter wave or more from the mean phase."""
        field = self.image(2)
        power = np.abs(field) ** 2
        return bool(power[field.real < 0].sum() > 0.04 * power.sum())

    def _wavefront(self, upsampling: int) -> Fields:
        rows, columns = (
            np.arange(side * upsampling) / upsampling - (side - 1 + before - after) / 2
            for side, (before, after) in zip(self._shape, self._margins, strict=True)
        )
        waves = (np.exp(1j * self._bend_rad_per_px2 * px**2).astype(np.complex64) for px in (rows, columns))
        return np.asarray(np.outer(*waves))

    def _window(self, centre: Centre) -> Fields:
        top, left = (self._origin + centre - self._half).tolist()
        return self._spectrum[top : top + self._pupil.shape[0], left : left + self._pupil.shape[1]]

    def _compared(self, led: int, centre: Centre) -> tuple[Fields, Floats, Floats]:
        """The field without its carrier wave, the modelled frame, and the measured frame less that."""
        columns = fft.ifft(self._window(centre) * self._pupil, self._shape[0], 0, norm="forward")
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

    def _sweep(self, step: float, exposures: NDArray[np.float64] | None = None) -> None:
        usual = _USUAL_MISFIT * float(self._frames[self._order[0]].var() * self._inside.sum())
        rows, columns = self._pupil.shape
        gain = np.float32(step) / np.maximum(np.abs(self._pupil) ** 2, 1)
        damping = np.float32(_PUPIL_DAMPING * np.abs(self._spectrum).max() ** 2) + _TINY
        pupil_gain = (
            np.float32(step if step <= 1 else 0) * self._support
        )  # longer steps would make it diverge
        for led in self._order:
            field, modelled, errors = self._compared(led, self._centres[led])
            if exposures is not None and led != self._order[0]:
                exposures[led] *= self._rescale(led, np.abs(field) ** 2)
                field, modelled, errors = self._compared(led, self._centres[led])
            self._misfits[led] = misfit = float(np.vdot(errors, errors))
            modelled += _TINY
            errors /= modelled
            if exposures is None and self.convergence and self._dark[led]:
                self._fit_stray(led, errors, modelled)
            trust = float(self._weights[led])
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
            window += self._pupil.conj() * correction * (gain * np.float32(trust))
            self._pupil += pupil_change
        # Brightness can pass freely between pupil and specimen, so the pupil passes all unscattered light.
        level = np.abs(self._pupil[*self._unscattered.T]).mean() + _TINY
        self._pupil /= level
        self._spectrum *= level
        self.convergence.append(math.exp(self.score))

    def _rescale(self, led: int, modelled_intensity: Floats) -> float:
        """Fits a frame's intensity as a factor times the model's plus stray light; divides it out."""
        measured = self._frames[led][self._measured] ** 2
        modelled = modelled_intensity[self._measured]
        factor = measured.mean() / (modelled.mean() + _TINY)
        if self._dark[led]:
            varying = modelled - modelled.mean()
            if (covariance := np.vdot(measured, varying)) <= 0:
                return 1.0
            factor = min(factor, covariance / (np.vdot(varying, varying) + _TINY**2))
        factor = np.clip(factor, 1e-3, 1e3)
        self._stray[led] = self._dark[led] * max(measured.mean() / factor - modelled.mean(), 0)
        self._frames[led] /= np.sqrt(factor)
        self._energies[led] /= factor
        return float(factor)

    def _fit_stray(self, led: int, relative_errors: Floats, modelled: Floats) -> None:
        """A Gauss-Newton step. The darkest pixels tell most, but those below the noise must not rule."""
        leverage = 1 / (modelled + np.float32(0.3) * modelled.mean())
        change = 2 * np.vdot((modelled * leverage) ** 2, relative_errors) / np.vdot(leverage, leverage)
        self._stray[led] = max(self._stray[led] + change, 0)
