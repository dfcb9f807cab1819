"""What each step of a calibration finds: its raw points, its fit and their uncertainties.

A `density` names a setting of the filters by the optical density that their labels add up to.
"""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from labapp_calibration.values import Measurand, NotNegative, Positive, PositiveMeasurand, Strict
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.measured_light import MeasuredLight
from labapp_recon.modulation import Modulation
from labapp_recon.pixel_map import PixelMap
from labapp_recon.ptychography.scan.relay import Relay

Drive = Annotated[int, Field(ge=0, le=255)]
PixelIndex = Annotated[int, Field(ge=0)]  # row x columns + column


class TransferPoint(Strict):
    """Mean and variance, in counts, of frames under steady light. The dark frames' point has signal 0."""

    em_gain_setting: float
    signal: float
    variance: Positive
    samples: int = Field(gt=0)
    covariance: float = 0.0  # of a pixel with the one below it, plus that with the one beside it


class Gain(Strict):
    setting: Positive
    true_gain: PositiveMeasurand
    excess_noise_squared: PositiveMeasurand
    offset_counts: float  # the mean of short dark frames
    method: str


class ExposurePoint(Strict):
    exposure_s: float
    mean_signal: float
    peak_signal: float


class CameraResponse(Strict):
    """What photon transfer alone can say, so also what recorded stacks give."""

    electrons_per_count: PositiveMeasurand
    read_noise_e: NotNegative  # without gain
    gains: tuple[Gain, ...] = Field(min_length=1)
    transfer_points: tuple[TransferPoint, ...] = ()

    @model_validator(mode="after")
    def _starts_without_gain(self) -> Self:
        if self.gains[0].setting != 1 or any(
            low.setting >= high.setting for low, high in pairwise(self.gains)
        ):
            raise ValueError("the gains must rise from setting 1")
        return self

    def gain(self, setting: float) -> Gain:
        for gain in self.gains:
            if gain.setting == setting:
                return gain
        known = ", ".join(f"{gain.setting:g}" for gain in self.gains)
        raise LabError(f"EM gain {setting:g} has not been calibrated; the settings that have are {known}.")


class CameraResult(CameraResponse):
    frame_transfer_s: Measurand  # smear = this / exposure
    linear_limit_counts: Positive  # above the offset
    saturation_counts: Positive
    shortest_exposure_s: Positive = 1e-3
    flicker: NotNegative  # of the light, frame to frame, relative
    dead_pixels: tuple[PixelIndex, ...] = ()
    exposure_points: tuple[ExposurePoint, ...] = ()


class DarkResult(Strict):
    temperature_c: float | None
    clock_induced_charge_e: Measurand
    dark_current_e_per_s: Measurand  # of a typical pixel, with whatever stray light there was
    read_noise_e: dict[float, NotNegative]  # by gain setting
    offset_map_counts: PixelMap | None = None  # about the mean, which moves with gain and time
    dark_map_e_per_s: PixelMap | None = None  # above the typical pixel
    hot_pixels: tuple[PixelIndex, ...] = ()
    histogram: tuple[tuple[float, int], ...] = ()  # counts above the offset, and pixels; at the top gain


class MeterPoint(Strict):
    density: float
    power_w: Measurand


class MeterResult(Strict):
    meter: str
    floor_w: NotNegative
    points: tuple[MeterPoint, ...]
    scale_uncertainty: NotNegative
    quantum_efficiency: PositiveMeasurand  # the maker's figure
    share_on_meter: PositiveMeasurand  # of the beam that would reach the camera; may exceed 1 at a pick-off


class GeometryResult(Strict):
    geometry: Geometry
    shift_sigma_px: NotNegative = 0.0
    distance_sigma_m: NotNegative = 0.0
    rotation_sigma_deg: NotNegative = 0.0
    magnification_sigma: NotNegative = 0.0
    unexplained: NotNegative = 0.0  # share of the test pattern's variance that the model misses
    share_on_sensor: Positive = 1.0
    spots_px: tuple[tuple[float, float], ...] = ()
    beam_profile: tuple[tuple[float, float, float], ...] = ()  # pixel, measured, model
    pattern_profile: tuple[tuple[float, float, float], ...] = ()
    relay: Relay | None = None  # of an aperture-scan bench, whose `geometry` is only the bench file's
    relay_beam: PixelMap | None = None  # its bare beam on the camera, with a mean of 1; None: even
    seen_window_px: Positive | None = None  # the side that its window seems to have through the aberration


class SlmPoint(Strict):
    drive: Drive
    phase_rad: float
    amplitude: float
    sigma: NotNegative


class SlmResult(Strict):
    modulation: Modulation
    look_up_table: tuple[Drive, ...] = Field(min_length=256, max_length=256)
    phase_depth_rad: Positive | None = None
    extinction: Positive | None = None  # in place of a phase, on an aperture-scan bench: grey 255 is closed
    settling_s: NotNegative
    points: tuple[SlmPoint, ...] = ()
    settling_points: tuple[tuple[float, float], ...] = ()  # wait in seconds, share of the step still to go
    check_error_rad: NotNegative = 0.0  # RMS, of greys shown through the finished table


class BeamResult(Strict):
    """The shares are of the variance of frames that the fit has not seen."""

    light: MeasuredLight | None = None  # None: it explained no more than the ideal beam
    unexplained_by_ideal: NotNegative
    unexplained: NotNegative


class CameraPoint(Strict):
    density: float
    counts_per_s: Measurand  # a pixel's mean, as it would be without gain


class CurvePoint(Strict):
    density: float
    photons_per_s: Positive  # detected, per pixel
    origin: Literal["meter and camera", "camera", "meter", "simulator"]


class PhotonResult(Strict):
    curve: tuple[CurvePoint, ...] = Field(min_length=1)  # from dim to bright
    graded: bool  # the filters also take every density between the curve's points
    steady_exposure_s: Positive  # used wherever the filters allow
    refresh_hz: Positive  # of the SLM
    curve_uncertainty: NotNegative  # of a level read off the curve on another day
    electrons_per_count: PositiveMeasurand  # both scales, weighted
    meter_electrons_per_count: PositiveMeasurand | None = None
    effective_quantum_efficiency: PositiveMeasurand | None = None
    budget: dict[str, float] = Field(default_factory=dict)  # relative, one sigma
    camera_points: tuple[CameraPoint, ...] = ()

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if any(dim.photons_per_s >= bright.photons_per_s for dim, bright in pairwise(self.curve)):
            raise ValueError("the curve must run from dim to bright")
        return self
