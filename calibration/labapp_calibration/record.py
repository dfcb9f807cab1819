"""The calibration record: one JSON document that holds everything measured about a bench."""

import math
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import from_json

from labapp_calibration.results import (
    BeamResult,
    CameraResult,
    DarkResult,
    GeometryResult,
    MeterResult,
    PhotonResult,
    SlmResult,
)
from labapp_calibration.values import Positive, Strict
from labapp_recon.errors import LabError
from labapp_recon.geometry import Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.noise.camera import CameraNoise
from labapp_recon.pixel_map import PixelMap, Side

FORMAT = "labapp-calibration"
VERSION = 2

StepName = Literal["camera", "dark", "meter", "geometry", "slm", "beam", "photons"]


class BenchIdentity(Strict):
    """What a calibration holds for."""

    devices: dict[str, str]  # role: model and serial number
    modes: dict[str, str]  # the camera's read-out, and the filters' labels
    camera_shape: tuple[Side, Side]
    wavelength_m: Positive
    simulated_roles: tuple[str, ...]

    @property
    def scanning(self) -> bool:
        return self.modes.get("layout") == "aperture-scan"

    def require_same(self, now: BenchIdentity) -> None:
        """Refuse a bench that this calibration does not describe. Meter and shutter may be exchanged."""
        pairs = {
            role: (self.devices.get(role, "none"), now.devices.get(role, "none"))
            for role in self.devices | now.devices
            if role not in ("meter", "shutter")
        }
        pairs |= {
            name: (self.modes.get(name, "none"), now.modes.get(name, "none"))
            for name in self.modes | now.modes
        }
        pairs["frame size"] = (str(self.camera_shape), str(now.camera_shape))
        found = [f"{name}: {then}, now {since}" for name, (then, since) in pairs.items() if then != since]
        if not math.isclose(self.wavelength_m, now.wavelength_m, rel_tol=1e-3):
            found.append(f"wavelength: {self.wavelength_m * 1e9:g} nm, now {now.wavelength_m * 1e9:g} nm")
        found += [
            f"{role}: simulated, now real" for role in self.simulated_roles if role not in now.simulated_roles
        ]
        if found:
            raise LabError(
                "\n  ".join(["The calibration was made for another set-up; calibrate again.", *found])
            )


class Verdict(Strict):
    outcome: Literal["passed", "warning", "skipped"]
    reason: str
    measured: datetime


class Calibration(Strict):
    format: Literal["labapp-calibration"] = "labapp-calibration"
    version: Literal[2] = 2
    origin: Literal["measured", "standard bench"] = "measured"
    bench: BenchIdentity
    verdicts: dict[StepName, Verdict] = Field(default_factory=dict)
    camera: CameraResult | None = None
    dark: DarkResult | None = None
    meter: MeterResult | None = None
    alignment: GeometryResult | None = None
    slm: SlmResult | None = None
    beam: BeamResult | None = None
    photons: PhotonResult | None = None

    @property
    def missing_steps(self) -> list[str]:
        """Without the meter the camera alone gives a scale, and without the beam it counts as ideal."""
        results = {"camera": self.camera, "dark": self.dark, "geometry": self.alignment}
        return [
            name
            for name, result in (results | {"slm": self.slm, "photons": self.photons}).items()
            if not result
        ]

    @property
    def geometry(self) -> Geometry:
        return replace(
            needed(self.alignment, "geometry").geometry, light=self.beam.light if self.beam else None
        )

    @property
    def modulation(self) -> Modulation:
        return needed(self.slm, "slm").modulation

    @property
    def date(self) -> datetime | None:
        return max((verdict.measured for verdict in self.verdicts.values()), default=None)

    def noise(self, em_gain_setting: float, exposure_s: float) -> CameraNoise:
        """The camera's noise at one of the calibrated gains."""
        camera, dark = needed(self.camera, "camera"), needed(self.dark, "dark")
        gain = camera.gain(em_gain_setting)
        return CameraNoise(
            em_gain=gain.true_gain.value,
            read_noise_e=dark.read_noise_e.get(em_gain_setting, camera.read_noise_e),
            electrons_per_count=(self.photons or camera).electrons_per_count.value,
            background_e=dark.clock_induced_charge_e.value + dark.dark_current_e_per_s.value * exposure_s,
            excess_noise_squared=max(1.0, gain.excess_noise_squared.value),
            smear_fraction=camera.frame_transfer_s.value / exposure_s,
            saturation_counts=camera.saturation_counts,
        )

    def with_changes(self, **changes: Any) -> Calibration:
        return self.model_copy(update=changes)

    def for_objects(self, shape: tuple[int, int]) -> Calibration:
        """The objects' size is the bench file's choice, and nothing measured depends on it."""
        if self.alignment is None:
            return self
        geometry = replace(self.alignment.geometry, object_shape=shape)
        return self.with_changes(alignment=self.alignment.model_copy(update={"geometry": geometry}))

    def to_json(self) -> str:
        return self.model_dump_json(indent=1)

    @classmethod
    def from_json(cls, text: str | bytes, source: str = "The calibration") -> Calibration:
        try:
            document = from_json(text)
        except ValueError as error:
            raise LabError(f"{source} is not a calibration, or is damaged ({error}).") from error
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise LabError(f"{source} is not a file from `labapp calibrate`.")
        if document.get("version") not in (1, VERSION):
            raise LabError(
                f"{source} has format version {document.get('version')}, and this labapp reads up to "
                f"version {VERSION}. Update labapp."
            )
        try:
            return cls.model_validate(document | {"version": VERSION})  # which only added to version 1
        except ValidationError as error:
            first = error.errors()[0]
            raise LabError(
                f"{source} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}."
            ) from error
        except LabError as error:
            raise LabError(f"{source} is damaged: {error}") from error

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        maps: tuple[PixelMap | None, ...] = (
            (self.dark.offset_map_counts, self.dark.dark_map_e_per_s) if self.dark else ()
        )
        maps += (self.beam.light.response,) if self.beam and self.beam.light else ()
        shapes = {each.shape for each in maps if each} | (
            {self.geometry.camera_shape} if self.alignment else set()
        )
        pixels = (
            *(self.dark.hot_pixels if self.dark else ()),
            *(self.camera.dead_pixels if self.camera else ()),
        )
        if shapes - {self.bench.camera_shape} or max(pixels, default=0) >= math.prod(self.bench.camera_shape):
            raise ValueError("its parts are for sensors of different sizes")
        if lost := self.verdicts.keys() & self.missing_steps:
            raise ValueError(f"the {min(lost)} step has a verdict and no result")
        return self


def needed[Result](result: Result | None, step: str) -> Result:
    if result is None:
        raise LabError(f"This needs the calibration's '{step}' step, which has not been done.")
    return result
