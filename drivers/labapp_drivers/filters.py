"""What the filters' labels say: nominal optical density against position, for one stage and for a series."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from labapp_recon.errors import LabError

Position = tuple[float, ...]  # one number for each movable filter


@dataclass(frozen=True)
class FilterScale:
    positions: tuple[float, ...]
    densities: tuple[float, ...]
    continuous: bool
    backlash: float = 0.0  # every move ends with at least this much travel towards the clear end

    def validate(self) -> None:
        if len(self.positions) != len(self.densities):
            raise ValueError("positions and densities must be equally many")
        if not self.continuous:
            return
        if not all(np.diff(self.positions) > 0):
            raise ValueError("positions must rise")
        if abs(np.sign(np.diff(self.densities)).sum()) != len(self.densities) - 1:
            raise ValueError("a graded filter's densities must all rise or all fall")
        if self.backlash >= (self.positions[-1] - self.positions[0]) / 2:
            raise ValueError("backlash must be small against the travel")

    @property
    def darkening_sign(self) -> float:
        return math.copysign(1.0, self.densities[-1] - self.densities[0])

    @property
    def travel(self) -> tuple[float, float]:
        """The positions that can be asked for: the dark end keeps room to take up the backlash."""
        first, last = self.positions[0], self.positions[-1]
        room = self.backlash if self.continuous else 0.0
        return (first, last - room) if self.darkening_sign > 0 else (first + room, last)

    def accepts(self, position: float) -> bool:
        if self.continuous:
            return self.travel[0] <= position <= self.travel[1]
        return position in self.positions

    def density(self, position: float) -> float:
        """A graded filter counts as clear beyond its ends, where real ones have a gap."""
        slack = 0.002 * (self.positions[-1] - self.positions[0])
        if not self.positions[0] - slack <= position <= self.positions[-1] + slack:
            return 0.0
        return float(np.interp(position, self.positions, self.densities))

    def position_for(self, density: float) -> float:
        if not self.continuous:
            return self.positions[int(np.abs(np.subtract(self.densities, density)).argmin())]
        order = int(self.darkening_sign)
        position = np.interp(density, self.densities[::order], self.positions[::order])
        return float(np.clip(position, *self.travel))

    def path(self, start: float | None, end: float) -> tuple[float, ...]:
        """The moves that reach `end` from the dark side."""
        if not (self.continuous and self.backlash):
            return (end,)
        if start is not None and (start - end) * self.darkening_sign >= self.backlash:
            return (end,)
        return (end + self.darkening_sign * self.backlash, end)


@dataclass(frozen=True)
class FilterSeries:
    stages: tuple[FilterScale, ...]
    fixed_density: float = 0.0

    def density(self, position: Position) -> float:
        return self.fixed_density + sum(
            stage.density(at) for stage, at in zip(self.stages, position, strict=True)
        )

    @property
    def density_range(self) -> tuple[float, float]:
        clearest, darkest = (tuple(stage.position_for(end) for stage in self.stages) for end in (0.0, 99.0))
        return self.density(clearest), self.density(darkest)

    def position_for(self, density: float) -> Position:
        """The nearest position. Wheels stay as clear as they can, and graded filters make up the rest."""

        def completed(slots: tuple[float | None, ...]) -> Position:
            position = [
                stage.position_for(0.0) if slot is None else slot
                for stage, slot in zip(self.stages, slots, strict=True)
            ]
            for index, stage in enumerate(self.stages):
                if stage.continuous:
                    missing = density - self.density(tuple(position))
                    position[index] = stage.position_for(stage.density(position[index]) + missing)
            return tuple(position)

        choices = [
            [None] if stage.continuous else sorted(stage.positions, key=stage.density)
            for stage in self.stages
        ]
        candidates = map(completed, itertools.product(*choices))
        return min(candidates, key=lambda position: round(abs(self.density(position) - density), 9))

    def require(self, position: Position) -> None:
        if len(position) != len(self.stages):
            raise LabError(f"The bench has {len(self.stages)} movable filters, not {len(position)}.")
        for stage, at in zip(self.stages, position, strict=True):
            if not stage.accepts(at):
                kind = "travels from" if stage.continuous else "has slots"
                raise LabError(
                    f"The filter cannot go to {at:g}: it {kind} {stage.travel[0]:g} to {stage.travel[1]:g}."
                )
