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
    side_known: bool = True  # False if the distance may as well be negative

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
            raise LabError(f"The source's distance must be positive, not {self.source_distance_m} m.")
        if len(self.distances_m) > 1 or self.distances_m[0] < 0:
            raise LabError("With a point source, give one positive distance: from specimen to sensor.")

    @property
    def magnification(self) -> float:
        """Of the specimen's shadow on the sensor."""
        return 1 + self.distances_m[0] / (self.source_distance_m or math.inf)

    def distance_of(self, plane_wave_m: float) -> float:
        """The distance z that gives the frame of a plane wave at this distance, z (1 + z / source)."""
        return 2 * plane_wave_m / (1 + math.sqrt(1 + 4 * plane_wave_m / (self.source_distance_m or math.inf)))


@dataclass(frozen=True)
class Focus:
    """What autofocus found. A frame does not tell its side of the focus, so distances are positive."""

    distance_m: float  # NaN if the frame does not settle it
    confidence: float  # how clearly the best distance beats all others; 1 is just enough
    distances_m: tuple[float, ...]  # those at which the frame was reconstructed
    costs: tuple[float, ...]  # the focus curve: how much harder the frame is to explain there, as a logarithm

    def require_settled(self, remedy: str) -> None:
        if math.isnan(self.distance_m):
            raise LabError(
                f"Autofocus cannot settle the distance: its confidence is {self.confidence:.2f}, and 1 is "
                f"needed. The specimen may be faint, or spread through a volume. {remedy}"
            )
