"""Reconstructs a microscope's whole field: first the setup is checked, then tile after tile is solved."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.microscope.bright_field import LEAST_FRAMES, BrightField
from labapp_recon.ptychography.microscope.epry import Tile
from labapp_recon.ptychography.microscope.fit import NO_DETAIL, Residuals
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs
from labapp_recon.ptychography.microscope.memory import require_room
from labapp_recon.ptychography.microscope.options import LED_AXES, EpryOptions
from labapp_recon.ptychography.microscope.pupils import Pupil, SampledPupil, ZernikePupil
from labapp_recon.ptychography.microscope.setups import Setup
from labapp_recon.ptychography.microscope.survey import Survey
from labapp_recon.ptychography.microscope.tiles import Region, spans, stitched
from labapp_recon.ptychography.microscope.trials import Read, position_m
from labapp_recon.ptychography.scan.forward import Fields, Floats

# Of `Residuals.shares`, in the worst tenth of the frames.
_PROMISING = 0.05
_WELL_EXPLAINED = 0.01
_OWN_PUPIL = 0.85  # of `BrightField.misfit` with the middle's pupil
_WIDEST_SPACING = 1.0  # in pupil radii, at which neighbouring pupils overlap by 39 %
_BETTER_PLACES = 0.01  # in `Tile.score`

Outcome = tuple[Fields, Residuals]
InOrder = Callable[[Callable[..., Outcome], Iterable[tuple[Floats, Setup]]], Iterable[Outcome]]


def _with_own_pupil(
    amplitudes: Floats, microscope: Microscope, setup: Setup, bright: NDArray[np.intp]
) -> Setup:
    """Aberrations change across the field, and a slide is seldom level."""
    if len(bright) < LEAST_FRAMES:
        return setup
    linear = BrightField(amplitudes, microscope, bright)
    pupil = linear.aberrations(setup)
    better = linear.misfit(setup, pupil.modes_rad) < _OWN_PUPIL * linear.misfit(setup, setup.modes_rad)
    return replace(setup, pupil=pupil) if better else setup


def _solved(
    amplitudes: Floats,
    setup: Setup,
    microscope: Microscope,
    bright: NDArray[np.intp],
    sweeps: int | None,
    upsampling: int,
) -> Outcome:
    tile = Tile(amplitudes, microscope, _with_own_pupil(amplitudes, microscope, setup, bright)).solve(sweeps)
    return tile.image(upsampling), tile.fit()


def _stated_pupil(microscope: Microscope, pupil: NDArray[Any] | None, defocus_m: float | None) -> Pupil:
    if pupil is None:
        if not math.isfinite(defocus_m or 0):
            raise LabError(f"The defocus must be a length, not {defocus_m}.")
        return ZernikePupil.defocused(microscope, defocus_m or 0)
    if defocus_m is not None:
        raise LabError("A known pupil holds its defocus already. Give the pupil or the defocus, not both.")
    return SampledPupil.spanning(pupil, microscope)


def _part_of(amplitudes: Floats, region: Region) -> Floats:
    return amplitudes[:, *region]


def _explained(tile: Tile, most: float) -> bool:
    return bool(np.quantile(np.nan_to_num(tile.fit().shares), 0.9) < most)


class FieldSolver:
    """`read` gives a region's amplitudes as (LEDs, rows, columns). Checks the setup at once.

    A known `pupil`, laid out like the recovered one, or a `defocus_m`, is where the pupil's recovery starts.
    `preview` gets early images of a field that is a single tile.
    """

    def __init__(
        self,
        read: Read,
        microscope: Microscope,
        options: EpryOptions,
        progress: Progress = silent,
        *,
        pupil: NDArray[Any] | None = None,
        defocus_m: float | None = None,
        preview: Callable[[Fields], None] | None = None,
    ) -> None:
        self._preview = preview
        self._read = read
        self._microscope = microscope
        self._options = options
        self._progress = progress
        self.upsampling = options.upsampling or microscope.least_upsampling
        if self.upsampling < microscope.least_upsampling:
            raise LabError(f"These LEDs need an upsampling of {microscope.least_upsampling} or more.")
        require_room(microscope, options.tile_px, self.upsampling)
        self._rows, self._columns = (spans(side, options.tile_px) for side in microscope.frame_shape)
        self._middle = self._rows[len(self._rows) // 2], self._columns[len(self._columns) // 2]
        self.tiled = len(self._rows) * len(self._columns) > 1
        if not self.tiled:
            self._read = partial(_part_of, read(self._middle))
        self.led_axes = options.led_axes or "as-given"
        self.notes = list[str]()
        self.phase_sign_known = True
        self._known_pupil = pupil is not None or defocus_m is not None
        self._bright = np.zeros(0, np.intp)  # the frames from which each tile finds its own pupil
        self.setup = Setup(
            microscope.sines @ np.transpose(LED_AXES[self.led_axes]),
            microscope.numerical_aperture,
            _stated_pupil(microscope, pupil, defocus_m),
            np.ones(microscope.count),
            1 / microscope.led_height_m if microscope.led_height_m else 0.0,
        )
        self._first = self._as_stated() or self._surveyed()
        self.fit = self._first.fit()

    @property
    def sines(self) -> Pairs:
        return self.setup.sines

    @property
    def curvature(self) -> float:
        return self.setup.curvature

    @property
    def pupil(self) -> Fields:
        """Over the middle tile's whole spectrum, with the axis at index side // 2."""
        shape = tuple(span.stop - span.start for span in self._middle)
        places_px = np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2
        sines = places_px * self._microscope.step_sines(shape)
        return np.asarray(
            self._first.pupil(sines) * (np.linalg.norm(sines, axis=-1) <= self.setup.numerical_aperture)
        )

    @property
    def convergence(self) -> list[float]:
        """A typical frame's residual in each sweep of the middle tile: the geometric mean over the frames."""
        return self._first.convergence

    @property
    def residual(self) -> float:
        """`Residuals.residual` of the tiles so far."""
        return self.fit.residual

    @property
    def misfit(self) -> float:
        """Over 1, the tiles so far are not to be trusted."""
        unexplained = self.fit.misfit(self.setup.radii)
        sparseness = self._spacing / _WIDEST_SPACING
        return max(unexplained, sparseness) if sparseness > 1 else unexplained

    @property
    def faults(self) -> list[str]:
        """Why the `misfit` is over 1."""
        faults = []
        if (unexplained := self.fit.misfit(self.setup.radii)) == NO_DETAIL:
            faults.append("The frames hold no detail above their noise.")
        elif unexplained > 1:
            faults.append(
                "The reconstruction does not explain the frames. Check the LED table and its order, the "
                "pixel, the wavelength and the units, and that the specimen is thin and stood still."
            )
        if self._spacing > _WIDEST_SPACING:
            faults.append(
                f"Neighbouring LEDs lie {self._spacing:.2g} times the NA apart, so their frames overlap "
                "too little to settle the phase. Move the board further away."
            )
        return faults

    @property
    def _spacing(self) -> float:
        """From each of the innermost LEDs to its nearest neighbour, in pupil radii."""
        inner = self.sines[np.argsort(self.setup.radii)[:9]]
        distances = np.linalg.norm(inner[:, None] - self.sines, axis=-1) / self.setup.numerical_aperture
        return float(np.median(distances.min(1, initial=2, where=distances > 0.01)))

    def strips(self, in_order: InOrder = starmap) -> Iterator[tuple[int, Fields]]:
        """The complex image from the top, as the number of a row and the rows from there.

        `in_order(work, pieces)` may share the tiles out among computers.
        """
        regions = list(product(self._rows, self._columns))
        work = partial(
            _solved,
            microscope=self._microscope,
            bright=self._bright,
            sweeps=self._options.iterations,
            upsampling=self.upsampling,
        )
        others = iter(in_order(work, (self._piece(each) for each in regions if each != self._middle)))

        def images() -> Iterator[Fields]:
            for done, region in enumerate(regions, start=1):
                if region == self._middle:
                    image = self._first.image(self.upsampling)
                else:
                    image, fit = next(others)
                    self.fit += fit
                self._progress("Reconstructing tiles", done, len(regions))
                yield image

        return stitched(self._rows, self._columns, self.upsampling, images())

    def _piece(self, region: Region) -> tuple[Floats, Setup]:
        return self._read(region), self.setup.at(position_m(region, self._microscope))

    def _middle_tile(self) -> Tile:
        amplitudes, setup = self._piece(self._middle)
        return Tile(
            amplitudes, self._microscope, _with_own_pupil(amplitudes, self._microscope, setup, self._bright)
        )

    def _show(self, tile: Tile) -> None:
        if self._preview and not self.tiled:
            self._preview(tile.image(self.upsampling))

    def _as_stated(self) -> Tile | None:
        """A small field's only tile, if what was stated explains its frames down to their noise."""
        if self.tiled:
            return None
        stated = self.setup
        self.setup = replace(stated, curvature=0.0)
        tile = self._middle_tile().begin()
        self._show(tile)
        if _explained(tile, _PROMISING):
            sweeps = self._options.iterations
            tile = (tile if sweeps is None else self._middle_tile()).solve(sweeps)
            if _explained(tile, _WELL_EXPLAINED):
                return tile
        self.setup = stated
        return None

    def _surveyed(self) -> Tile:
        options = self._options
        survey = Survey(self._read, self._microscope, self.setup, options, known_pupil=self._known_pupil)
        survey.run(self._progress)
        self.setup = survey.setup
        self.notes = survey.notes
        self.led_axes = options.led_axes or survey.led_axes
        self.phase_sign_known = survey.phase_sign_known
        if options.upsampling is None:
            # A board that was a little off must not double the image's size for its last few LEDs.
            needed = self._microscope.upsampling_for(0.9 * self.sines, self.setup.numerical_aperture)
            self.upsampling = max(self.upsampling, needed)
        if self.tiled and not (self._microscope.led_height_m or self.curvature):
            self.notes.append("The LEDs' height is not known, so their light is taken as collimated.")
        if self.tiled and not self._known_pupil:
            self._bright = survey.bright
        tile = self._middle_tile().solve(options.iterations)
        self._show(tile)
        if options.fixed_leds or not (moves := tile.better_places()).any():
            return tile
        surveyed = self.setup
        self.setup = replace(surveyed, sines=surveyed.sines + moves)
        moved = self._middle_tile().solve(options.iterations)
        if moved.score < tile.score - _BETTER_PLACES:
            return moved
        self.setup = surveyed
        return tile
