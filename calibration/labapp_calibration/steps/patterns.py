"""Pictures of patterns on the SLM, ready for the fits: without offset, smear or bad pixels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from labapp_calibration.fits.frames import Image, Mask, binned, without_smear
from labapp_calibration.fits.spots import change_from
from labapp_calibration.record import Calibration, needed
from labapp_calibration.references import bad_pixels_of
from labapp_calibration.steps.lighting import find_light, require_unsaturated
from labapp_calibration.steps.session import Session, mean_frame

_FILL = 0.08  # a pattern's brightest speckle is several times the bare beam's peak
_PROBE_DRIVES = (70, 130, 200)
_LEAST_PIXELS = 1_000_000  # a small sensor takes more frames for a picture
_MOST_FRAMES = 8


class PatternCamera:
    def __init__(self, session: Session, record: Calibration, exposure_s: float, fill: float = _FILL) -> None:
        camera = needed(record.camera, "camera")
        self._session = session
        self._light = find_light(session, exposure_s, fill)
        self._smear_fraction = camera.frame_transfer_s.value / self._light.exposure_s
        self._limit_counts = camera.gains[0].offset_counts + camera.linear_limit_counts
        self._bad = bad_pixels_of(record)
        self._frames = min(_MOST_FRAMES, max(1, _LEAST_PIXELS // self._bad.size))
        self.settle_s = max(1.0, session.bench.settle_s)  # generous, until it has been measured

    def renew_dark(self) -> None:
        """Later pictures then share no noise with earlier ones."""
        self._light = replace(self._light, dark=mean_frame(self._session.dark(self._frames)))

    def show(self, drive: NDArray[np.integer], settle_s: float | None = None) -> None:
        self._session.bench.show_drive(drive, self.settle_s if settle_s is None else settle_s)

    def picture(self, drive: NDArray[np.integer], repeats: int = 1) -> Image:
        self.show(drive)
        return self.look(repeats * self._frames)

    def picture_of_greys(self, greys: NDArray[np.uint8], settle_s: float) -> Image:
        """Through the bench's look-up table."""
        self._session.bench.show(greys)
        self._session.bench.clock.sleep(settle_s)
        return self.look(self._frames)

    def look(self, frames: int) -> Image:
        stack = self._session.lit(frames)
        require_unsaturated(stack, self._limit_counts)
        image = mean_frame(stack) - self._light.dark
        if self._bad.any():
            image[self._bad] = 0
            good_share = ndimage.uniform_filter((~self._bad).astype(np.float32), 3)[self._bad]
            image[self._bad] = ndimage.uniform_filter(image, 3)[self._bad] / np.maximum(good_share, 0.1)
        return without_smear(image, self._smear_fraction)

    def strongest_drive(self, mask: Mask, flat: Image) -> int:
        """On a deep panel some drives are a whole wave, and do nothing to the light."""
        return max(
            _PROBE_DRIVES, key=lambda drive: binned(change_from(flat, self.picture(mask * drive)), 4).std()
        )
