"""The live view in words and numbers."""

import math
from typing import TYPE_CHECKING

from PyQt6.QtWidgets import QSizePolicy

from labapp.bench.control import BenchState
from labapp.gui.fields import plain_label, say
from labapp.gui.live.pictures import LivePictures
from labapp.gui.method_box import report_picture
from labapp.gui.theme import AMBER, RED
from labapp.modalities.base import Exposure
from labapp.units import counted

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture


class LiveReadings:
    """The tab places the labels."""

    def __init__(self) -> None:
        self.status = plain_label()
        self.status.setFixedHeight(2 * self.status.fontMetrics().lineSpacing())
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.saturation = plain_label()
        self.saturation.setWordWrap(False)
        self.rate = plain_label()
        self.limit = plain_label()
        self.temperature = plain_label()
        self.problem = ""  # why there is no reconstruction

    def show_status(self, shot: Exposure, picture: LivePicture | None, calibrated: bool) -> None:
        if picture:
            self.problem = ""
            report_picture(self.status, picture)
        elif shot.measurement:
            say(self.status, self.problem or "Reconstructing…", AMBER if self.problem else None)
        elif not calibrated:
            say(self.status, "Photon units and a reconstruction need a calibration. See the Bench tab.")
        elif shot.conditions.noise is None:
            say(self.status, "No EM gain was calibrated, so the frame is in counts.")
        elif math.isnan(shot.photons):
            say(self.status, "There is too little light to reconstruct.")
        else:
            light = f"{shot.photons:.3g} photons per pixel"
            say(self.status, f"{light}. A specimen or a scan is reconstructed only at a set light level.")

    def show_saturated(self, pixels: int) -> None:
        say(self.saturation, f"{counted(pixels, 'pixel')} saturated (red)" * bool(pixels), RED)

    def show_rates(self, shot: Exposure, pictures: LivePictures) -> None:
        lines = [
            f"Camera: {pictures.frames.per_s():.1f} frames/s, {shot.conditions.exposure_s * 1e3:.4g} ms, "
            f"EM gain {shot.conditions.em_gain_setting:g}"
        ]
        if pictures.reconstruction and (per_s := pictures.reconstructions.per_s()):
            lines.append(f"Reconstructions: {per_s:.1f} a second")
        self.rate.setText("\n".join(lines))

    def show_state(self, state: BenchState) -> None:
        self.limit.setText(state.gain_limit)
        known = state.temperature_c is not None
        self.temperature.setText(f"Sensor: {state.temperature_c:.1f} °C" if known else "")

    def show_rest(self, has_frame: bool) -> None:
        self.rate.setText("The view has stopped: this is its last frame." if has_frame else "")
        self.limit.clear()
        self.temperature.clear()
