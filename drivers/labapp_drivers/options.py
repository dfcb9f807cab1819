"""The bench-file keys that each role has, whatever its driver. A driver's own keys extend these."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from labapp_drivers.filters import FilterScale
from labapp_recon.pixel_map import MAX_SIDE_PX


def _beside_bench_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser())


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
FilePath = Annotated[Path, AfterValidator(_beside_bench_file)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Density = Annotated[float, Field(ge=0, le=20)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]
Index = Annotated[int, Field(ge=0, lt=MAX_SIDE_PX)]
Shape = tuple[Side, Side]

MAX_EXPOSURE_S = 600.0


class BenchTable(BaseModel):
    """A field's docstring is its tooltip in the window."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )


class DeviceOptions(BenchTable):
    driver: Annotated[str, AnyCase] = ""
    simulated: bool = False
    deadline_s: Annotated[float, Field(gt=0, le=3600)] = 120.0

    @property
    def makes_up_data(self) -> bool:
        """So that files must be marked as simulated. A maker's demonstration device does so too."""
        return self.simulated


class CameraOptions(DeviceOptions):
    deadline_s: Annotated[float, Field(gt=0, le=3600)] = 10.0
    shape: Shape
    """Rows, columns of the whole sensor, unbinned."""
    pixel_um: Positive
    region: tuple[Index, Index, Side, Side] | None = None
    """Top, left, rows, columns, in unbinned pixels."""
    binning: Annotated[int, Field(ge=1, le=64)] = 1
    exposure_ms: Annotated[float, Field(gt=0, le=MAX_EXPOSURE_S * 1e3)] = 2.0
    specimen_exposure_ms: Annotated[float, Field(gt=0, le=10_000)] = 1000.0
    """The longest that a specimen's frame may take. A shorter one blurs less, and raises the dose."""
    max_em_gain: Annotated[float, Field(ge=1)] = 300.0
    """The highest setting ever used, in the camera's own units."""
    em_gain_step: Annotated[float, Field(ge=1)] | None = None
    """The largest step of a ramp, for a setting that is not proportional to the gain."""
    saturation_counts: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Set it if the sensor saturates before its converter does."""
    temperature_c: Annotated[float, Field(ge=-150, le=50)] | None = None
    stale_frames: Annotated[int, Field(ge=0, le=16)] = 1
    """Frames discarded after every change, for a camera that lags."""
    quantum_efficiency: Fraction = 0.6
    frame_transfer_ms: Annotated[float, Field(ge=0)] = 0.0

    @property
    def window(self) -> tuple[int, int, int, int]:
        """The region that is read out, in binned pixels."""
        top, left, rows, columns = (value // self.binning for value in self.region or (0, 0, *self.shape))
        return top, left, rows, columns

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.window[2:]

    @model_validator(mode="after")
    def _region_fits(self) -> Self:
        top, left, rows, columns = self.region or (0, 0, *self.shape)
        if top + rows > self.shape[0] or left + columns > self.shape[1]:
            raise ValueError(f"the region reaches beyond the {self.shape[0]} x {self.shape[1]} sensor")
        if min(self.frame_shape) < 1 or any(value % self.binning for value in self.region or ()):
            raise ValueError(f"the region must consist of whole {self.binning} x {self.binning} bins")
        return self


class SlmOptions(DeviceOptions):
    deadline_s: Annotated[float, Field(gt=0, le=3600)] = 10.0
    shape: Shape
    pixel_um: Positive
    object_shape: Shape = (256, 256)
    object_corner: tuple[Index, Index] | None = None
    """Top, left. Centred if absent."""
    settle_ms: Annotated[float, Field(ge=0, le=60_000)] = 300.0
    """The wait after each pattern, until a calibration measures it."""
    refresh_hz: Positive = 60.0
    phase_range_pi: Annotated[float, Field(gt=0, le=8)] = 1.0

    def corner_for(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """Where a pattern begins whose centre is the object's."""
        top, left = self.object_corner or (
            (self.shape[axis] - self.object_shape[axis]) // 2 for axis in (0, 1)
        )
        return top - (shape[0] - self.object_shape[0]) // 2, left - (shape[1] - self.object_shape[1]) // 2

    def fits(self, shape: tuple[int, ...]) -> bool:
        corner = self.corner_for(shape)
        return all(0 <= corner[axis] <= self.shape[axis] - shape[axis] for axis in (0, 1))

    @model_validator(mode="after")
    def _object_fits(self) -> Self:
        if not self.fits(self.object_shape):
            raise ValueError(f"the object reaches beyond the {self.shape[0]} x {self.shape[1]} panel")
        return self


class FilterOptions(DeviceOptions):
    densities: Annotated[tuple[Density, ...], Field(min_length=2, max_length=1000)]
    """The maker's optical densities: one for each position, or for each slot from 1."""
    positions: tuple[float, ...] | None = None
    """Of a graded filter, rising. A wheel has slots instead."""
    backlash: Annotated[float, Field(ge=0)] = 0.0
    """Every move ends with at least this much travel towards the clear end."""

    @property
    def scale(self) -> FilterScale:
        slots = tuple(float(slot + 1) for slot in range(len(self.densities)))
        return FilterScale(self.positions or slots, self.densities, bool(self.positions), self.backlash)

    @model_validator(mode="after")
    def _scale_is_usable(self) -> Self:
        self.scale.validate()
        return self


class ShutterOptions(DeviceOptions):
    pass


class MeterOptions(DeviceOptions):
    aperture_mm: Positive = 9.5
    floor_nw: Annotated[float, Field(ge=0)] = 50.0
    """The sensor's lowest rated power."""
    uncertainty_percent: Annotated[float, Field(gt=0, le=100)] = 3.0
    pick_off: Positive | None = None
    """For a meter that stays on a beam splitter: its power over the power in the camera's beam."""
