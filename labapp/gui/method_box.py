"""Chooses a method or a trained model, and reports on live pictures."""

import math
from typing import TYPE_CHECKING

from PyQt6.QtWidgets import QComboBox, QLabel

from labapp.gui.fields import choose_file, say
from labapp.gui.session import Session
from labapp.gui.theme import AMBER, RED
from recon.options import METHODS, MethodOptions

if TYPE_CHECKING:
    from labapp.live import LivePicture

_OTHER = "A model file…"


class MethodBox(QComboBox):
    def __init__(self, session: Session, first: str | None = None) -> None:
        super().__init__()
        self._session = session
        self.setToolTip("Automatic is unrolled where that is valid, and poisson-tv elsewhere")
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.addItem("automatic", MethodOptions())
        for method in METHODS:
            self.addItem(method, MethodOptions(method))
        self.addItem(_OTHER, MethodOptions())
        self._add_models()
        self.setCurrentText(first or "automatic")
        session.models_changed.connect(self._add_models)
        self.textActivated.connect(self._activated)

    @property
    def options(self) -> MethodOptions:
        options: MethodOptions = self.currentData()
        return options

    def _add_models(self) -> None:
        known = [self.itemData(index).model for index in range(self.count())]
        for path in self._session.remembered("models"):
            if path not in known:
                self.insertItem(self.count() - 1, path.name, MethodOptions(model=path))

    def _activated(self, text: str) -> None:
        if text == _OTHER:
            path = choose_file(
                self, "Choose a model", self._session.folder, "Models (*.safetensors);;All (*)"
            )
            if path:
                self._session.add_model(path)
            self.setCurrentText(path.name if path else "automatic")


def report_picture(label: QLabel, picture: "LivePicture") -> None:
    photons, parts = picture.frame.photons, [f"{picture.method}, {1 / picture.solve_s:.1f} frames/s"]
    parts += [] if math.isnan(photons) else [f"{photons:.3g} photons per pixel"]
    parts += [] if picture.pcc is None else [f"PCC {picture.pcc:.3f}"]
    if picture.misfit > 1:
        parts.append("DO NOT TRUST IT: it does not explain the frame. Check focus and calibration")
    else:
        parts.append(
            "fit not judged without a calibration" if math.isnan(picture.misfit) else "explains its frame"
        )
    colour = RED if picture.misfit > 1 else AMBER if picture.note else None
    say(label, f"{'  ·  '.join(parts)}. {picture.note}", colour)
