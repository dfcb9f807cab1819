"""An image inside a JSON record."""

import base64
import zlib
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_SIDE_PX = 8192

Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]


class PixelMap(BaseModel):
    """One number a pixel: `step` x little-endian int32, deflated, in base 64."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    shape: tuple[Side, Side]
    step: float = Field(gt=0)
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
