"""Reconstructs a microscope's whole field: first the LED table is checked, then tile after tile is solved."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product, starmap

import numpy as np

from labapp_recon.errors import LabError
from labapp_recon.progress import Progress, silent
from labapp_recon.ptychography.microscope.epry import Edges, Tile
from labapp_recon.ptychography.microscope.geometry import Microscope, Pairs
from labapp_recon.ptychography.microscope.leds import (
    Trials,
    best_axes,
    best_curvature,
    refined_board,
    seen_from,
)
from labapp_recon.ptychography.microscope.options import LED_AXES, EpryOptions
from labapp_recon.ptychography.microscope.tiles import Region, spans, stitched
from labapp_recon.ptychography.scan.forward import Fields, Floats

_PROBE_PX = 128
_WELL_EXPLAINED = 0.02  # of `Tile.unexplained_detail`
_MAX_TILE_SAMPLES = 2**28

Outcome = tuple[Fields, float, float]  # image, misfit, energy
InOrder = Callable[[Callable[..., Outcome], Iterable[tuple[Tile]]], Iterable[Outcome]]


def _outcome(tile: Tile, upsampling: int) -> Outcome:
    return tile.image(upsampling), tile.misfit(), tile.energy


def _finished(tile: Tile, sweeps: int | None, upsampling: int) -> Outcome:
    return _outcome(tile.solve(sweeps), upsampling)


class FieldSolver:
    """`read` gives a region's amplitudes as (LEDs, rows, columns). Checks the LEDs at once."""

    def __init__(
        self,
        read: Callable[[Region], Floats],
        microscope: Microscope,
        options: EpryOptions,
        progress: Progress = silent,
    ) -> None:
        self._read, self._microscope, self._options, self._progress = read, microscope, options, progress
        self.upsampling = options.upsampling or microscope.least_upsampling
        if self.upsampling < microscope.least_upsampling:
            raise LabError(f"These LEDs need an upsampling of {microscope.least_upsampling} or more.")
        self._rows, self._columns = (spans(side, options.tile_px) for side in microscope.frame_shape)
        if microscope.count * self._rows[0].stop * self._columns[0].stop > _MAX_TILE_SAMPLES:
            raise LabError(
                f"A tile of {microscope.count} frames would not fit in memory; use a smaller --tile."
            )
        self.tiled = len(self._rows) * len(self._columns) > 1
        self.led_axes = options.led_axes or "as-given"
        self.notes = list[str]()
        self.sines: Pairs = microscope.sines @ np.transpose(LED_AXES[self.led_axes])
        self.curvature, self.phase_sign_known = 0.0, True
        self._misfit = self._energy = 0.0

        middle = self._rows[len(self._rows) // 2], self._columns[len(self._columns) // 2]
        progress("Checking the LEDs", 0, 1)
        first = None if self.tiled else self._solved(middle)
        if first is None or first.unexplained_detail() > _WELL_EXPLAINED:
            self._correct_leds()
            first = self._solved(middle)
            if not options.fixed_leds and first.move_stray_leds():
                self.sines += first.sines - self._sines_at(middle, self.sines)
                first = self._solved(middle)
        progress("Checking the LEDs", 1, 1)
        self._middle = middle
        self._first = first
        self.pupil = first.pupil

    @property
    def residual(self) -> float:
        """Sum (measured - modelled amplitude)^2 / sum measured^2, over the tiles so far."""
        return self._misfit / self._energy

    def strips(self, in_order: InOrder = starmap) -> Iterator[tuple[int, Fields]]:
        """The complex image from the top, as the number of a row and the rows from there.

        `in_order(work, pieces)` may share the tiles out among computers.
        """
        regions = list(product(self._rows, self._columns))
        work = partial(_finished, sweeps=self._options.iterations, upsampling=self.upsampling)
        others = iter(
            in_order(work, ((self._tile(each, self.pupil),) for each in regions if each != self._middle))
        )

        def images() -> Iterator[Fields]:
            for done, region in enumerate(regions, start=1):
                image, misfit, energy = (
                    _outcome(self._first, self.upsampling) if region == self._middle else next(others)
                )
                self._misfit, self._energy = self._misfit + misfit, self._energy + energy
                self._progress("Reconstructing tiles", done, len(regions))
                yield image

        return stitched(self._rows, self._columns, self.upsampling, images())

    def _tile(self, region: Region, pupil: Fields | None = None) -> Tile:
        sines = self._sines_at(region, self.sines)
        cut_edges = self._cut_edges(region)
        return Tile(self._read(region), self._microscope, sines, self.curvature, cut_edges, pupil)

    def _solved(self, region: Region) -> Tile:
        return self._tile(region).solve(self._options.iterations)

    def _cut_edges(self, region: Region) -> Edges:
        sides = self._microscope.frame_shape
        return tuple((span.start > 0, span.stop < side) for span, side in zip(region, sides, strict=True))

    def _position_m(self, region: Region) -> Pairs:
        middle_px = np.array([span.start + span.stop for span in region]) / 2
        return np.asarray((middle_px - np.array(self._microscope.frame_shape) / 2) * self._microscope.pixel_m)

    def _sines_at(self, region: Region, sines: Pairs) -> Pairs:
        return seen_from(sines, self._position_m(region), self.curvature)

    def _probe(self, reach_px: int) -> tuple[Region, Trials]:
        """The small region with most detail, among four places so far from the centre, and the centre."""
        sides = np.array(self._microscope.frame_shape)
        size = np.minimum(sides, _PROBE_PX)
        corners = {
            tuple(np.clip((sides - size) // 2 + reach_px * np.array(signs), 0, sides - size).tolist())
            for signs in (*product((-1, 1), repeat=2), *([(0, 0)] if reach_px <= _PROBE_PX else []))
        }
        regions = [(slice(top, top + size[0]), slice(left, left + size[1])) for top, left in sorted(corners)]
        region = max(regions, key=lambda region: float(np.diff(self._read(region), axis=1).var()))
        return region, Trials(self._read(region), self._microscope, self._cut_edges(region))

    def _correct_leds(self) -> None:
        options = self._options
        height_m = self._microscope.led_height_m
        region, trials = self._probe(_PROBE_PX // 2)
        if options.led_axes is None:
            self.led_axes, fault = best_axes(trials, self.sines)
            self.sines = self.sines @ np.transpose(LED_AXES[self.led_axes])
            self.notes += [fault] if fault else []
        if height_m:
            far, far_trials = self._probe(max(self._microscope.frame_shape))
            self.curvature = best_curvature(far_trials, self.sines, self._position_m(far), height_m)
        elif self.tiled:
            self.notes.append("The LEDs' height is not known, so their light is taken as collimated.")
        if options.led_axes is None:
            self._settle_sign()
        if not options.fixed_leds:
            seen = self._sines_at(region, self.sines)
            refined = refined_board(trials, seen, self.curvature, self._progress)
            self.sines = seen_from(refined, -self._position_m(region), self.curvature)

    def _settle_sign(self) -> None:
        """A table and its negative fit alike, unless the light is seen to spread from the LEDs."""
        names = list(LED_AXES)
        twin = names[names.index(self.led_axes) + 1]
        if self.curvature < 0:
            self.notes.append("The light seems to converge, so the LED table's signs are reversed.")
            self.led_axes = twin
            self.sines = -self.sines
            self.curvature = -self.curvature
        if self.led_axes != "as-given":
            self.notes.append(f"The table was corrected as by --led-axes {self.led_axes}.")
            self.phase_sign_known = self.curvature > 0
        if not self.phase_sign_known:
            self.notes.append(
                f"The phase's SIGN IS UNKNOWN: --led-axes {twin} fits as well, and reverses it."
            )
