"""Where the frames of one specimen were taken. Plain data, in SI units."""

import math
from dataclasses import dataclass

from labapp_recon.errors import LabError


@dataclass(frozen=True)
class Planes:
    """A distance runs from the specimen to a frame's plane, and is negative before the focus."""

    distances_m: tuple[float, ...]
    numerical_aperture: float | None = None  # of the objective; None: whatever reaches the sensor
    source_distance_m: float | None = None  # from a point source to the specimen; None: a plane wave

    def __post_init__(self) -> None:
        object.__setattr__(self, "distances_m", tuple(map(float, self.distances_m)))
        if not self.distances_m or not all(map(math.isfinite, self.distances_m)):
            raise LabError("Give one finite distance for each plane.")
        if not any(self.distances_m):
            raise LabError("At a distance of 0 a phase object leaves no trace; give the defocus distance.")
        if self.numerical_aperture is not None and not 0 < self.numerical_aperture < 2:
            raise LabError(f"The numerical aperture must lie between 0 and 2, not {self.numerical_aperture}.")
        if self.source_distance_m is None:
            return
        if not 0 < self.source_distance_m < math.inf:
            raise LabError(
                f"The source's distance must be a positive length, not {self.source_distance_m} m."
            )
        if len(self.distances_m) > 1 or self.distances_m[0] < 0:
            raise LabError(
                "With a point source, give one positive distance, from the specimen to the sensor."
            )

    @property
    def magnification(self) -> float:
        """Of the specimen's shadow on the sensor."""
        return 1 + self.distances_m[0] / (self.source_distance_m or math.inf)
