"""How a bench's light departs from the ideal beam, as its calibration found."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from labapp_recon.pixel_map import PixelMap


class MeasuredLight(BaseModel):
    """frame = response x blur(|propagate((ideal beam + deviation) x exp(i spread(phase)))|^2)

    The deviation lies on the object's pitch, along the camera's axes, centred on the object. Its unit is the
    ideal beam's peak amplitude.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    deviation_real: PixelMap
    deviation_imaginary: PixelMap
    response: PixelMap  # of each camera pixel, window included
    crosstalk: tuple[
        float, float
    ]  # the share of its phase that an SLM pixel gives each neighbour: down, across
    blur_px2: float  # the variance of the camera's blur along each axis

    def deviation(self) -> NDArray[np.complex64]:
        return np.asarray(self.deviation_real.array() + 1j * self.deviation_imaginary.array(), np.complex64)
