"""Any slmsuite SLM, driven in raw grey levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labapp_drivers.errors import DeviceError
from labapp_drivers.options import SlmOptions
from labapp_drivers.protocols import Greys, Identity, Setting


class SlmsuiteSlm:
    def __init__(self, slm: Any, options: SlmOptions, identity: Identity) -> None:
        self._slm = slm
        self._identity = identity
        self._closed = False
        if tuple(slm.shape) != options.shape:
            self.close()
            raise DeviceError(
                f"it has {slm.shape[0]} rows and {slm.shape[1]} columns, but the bench file's shape is "
                f"{list(options.shape)}. Check the screen's resolution, and that scaling is 100 %."
            )

    def identity(self) -> Identity:
        return self._identity

    def settings(self) -> Mapping[str, Setting]:
        rows, columns = self._slm.shape
        return {"rows": int(rows), "columns": int(columns), "bit_depth": int(self._slm.bitdepth)}

    def display(self, panel: Greys) -> None:
        # slmsuite would take floats for radians, invert and wrap them, and crop a larger array in silence.
        if panel.dtype != np.uint8 or panel.shape != tuple(self._slm.shape):
            raise DeviceError(
                f"a panel must be uint8 and {tuple(self._slm.shape)}, not {panel.dtype} {panel.shape}."
            )
        self._slm.set_phase(panel, settle=False)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._slm.close()
