"""The building blocks of a calibration record."""

import base64
import math
import zlib
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from labapp_recon.geometry import MAX_SIDE_PX

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Measurand(Strict):
    """A value and its standard uncertainty (one sigma)."""

    value: float
    sigma: NotNegative = 0.0

    @property
    def relative(self) -> float:
        return self.sigma / abs(self.value)

    def times(self, factor: float) -> "Measurand":
        return Measurand(value=self.value * factor, sigma=self.sigma * abs(factor))

    def __str__(self) -> str:
        if self.sigma == 0:
            return f"{self.value:.4g}"
        decimals = min(9, max(0, 1 - math.floor(math.log10(self.sigma))))
        return f"{self.value:.{decimals}f} ± {self.sigma:.{decimals}f}"


class PositiveMeasurand(Measurand):
    value: Positive

    @classmethod
    def within(cls, value: float, *relative: float) -> Self:
        """With independent relative uncertainties."""
        return cls(value=value, sigma=value * math.hypot(*relative))


class PixelMap(Strict):
    """One number a pixel: `step` x little-endian int32, deflated, in base 64."""

    shape: tuple[Side, Side]
    step: Positive
    data: str = Field(repr=False)

    @classmethod
    def of(cls, array: NDArray[np.floating], step: float) -> Self:
        whole = np.rint(array / step).astype("<i4")
        data = base64.b64encode(zlib.compress(whole.tobytes(), 3)).decode()
        return cls(shape=(array.shape[0], array.shape[1]), step=step, data=data)

    def array(self) -> NDArray[np.float32]:
        size_bytes = 4 * self.shape[0] * self.shape[1]
        raw = zlib.decompressobj().decompress(base64.b64decode(self.data), size_bytes)
        return np.frombuffer(raw, "<i4").reshape(self.shape).astype(np.float32) * np.float32(self.step)

    @model_validator(mode="after")
    def _holds_every_pixel(self) -> Self:
        try:
            self.array()
        except zlib.error as error:
            raise ValueError("the map's data are damaged") from error
        return self
