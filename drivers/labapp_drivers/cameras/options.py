"""The bench-file keys of a camera that Micro-Manager drives."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from labapp_drivers.cameras.profiles import PROFILES, PropertyNames
from labapp_drivers.options import AnyCase, CameraOptions, FilePath


class MicroManagerOptions(CameraOptions):
    profile: Annotated[Literal["generic", "qcam", "pvcam", "andor", "demo"], AnyCase] = "generic"
    adapter: str = ""
    device: str = ""
    cfg: FilePath | None = None
    """An existing Micro-Manager configuration, in place of adapter and device."""
    folder: FilePath | None = None
    """The Micro-Manager installation, if it is not found."""
    port: str = ""
    """The read-out port. The EM register's if empty."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    names: PropertyNames = PropertyNames()
    properties: dict[str, str | float] = Field(default_factory=dict)

    @property
    def makes_up_data(self) -> bool:
        return self.simulated or self.profile == "demo"

    @model_validator(mode="before")
    @classmethod
    def _profile_defaults(cls, table: dict[str, Any]) -> dict[str, Any]:
        profile = PROFILES.get(str(table.get("profile")).strip().lower())
        return {"em_gain_step": profile and profile.em_gain_step} | table

    @model_validator(mode="after")
    def _names_a_camera(self) -> Self:
        if not (
            self.simulated or self.cfg or PROFILES[self.profile].adapter or (self.adapter and self.device)
        ):
            raise ValueError("give a profile, a cfg file, or an adapter and a device")
        return self
