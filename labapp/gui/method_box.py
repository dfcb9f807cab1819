"""Chooses a method or a trained model, and reports on live pictures."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtWidgets import QComboBox, QLabel

from labapp.gui.fields import choose_file, say
from labapp.gui.theme import AMBER, RED
from labapp.gui.workspace import Workspace
from labapp_recon.options import METHODS, MethodOptions
from labapp_recon.ptychography.options import METHODS as STACK_METHODS
from labapp_recon.ptychography.options import PtychographyOptions

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture

_AUTOMATIC, _OTHER = "automatic", "A model file…"


class MethodBox(QComboBox):
    """Lists one layout's methods. `first` is the choice to begin with, for defocus and for ptychography."""

    def __init__(self, workspace: Workspace, first: tuple[str, str] = (_AUTOMATIC, _AUTOMATIC)) -> None:
        super().__init__()
        self._workspace, self._first = workspace, first
        self._kind: type[MethodOptions | PtychographyOptions] | None = None
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.suit(ptychography=False)
        workspace.models_changed.connect(self._add_models)
        self.textActivated.connect(self._activated)

    @property
    def options(self) -> MethodOptions | PtychographyOptions:
        options: MethodOptions | PtychographyOptions = self.currentData()
        return options

    def suit(self, ptychography: bool) -> None:
        if (kind := PtychographyOptions if ptychography else MethodOptions) is self._kind:
            return
        self._kind = kind
        self.setToolTip(
            "Automatic is epry for an LED array, and masked-fit, which assumes nothing, for a scan"
            if ptychography
            else "Automatic is unrolled where that is valid, and poisson-tv elsewhere"
        )
        with QSignalBlocker(self):
            self.clear()
            self.addItem(_AUTOMATIC, kind())
            for method in STACK_METHODS if ptychography else METHODS:
                self.addItem(method, kind(method))
            self.addItem(_OTHER, kind())
            self._add_models()
            self.setCurrentText(self._first[ptychography])

    def _add_models(self) -> None:
        known = [self.itemData(index).model for index in range(self.count())]
        for path in self._workspace.remembered("models"):
            if path not in known:
                self.insertItem(self.count() - 1, path.name, replace(self.itemData(0), model=path))

    def _activated(self, text: str) -> None:
        if text == _OTHER:
            path = choose_file(
                self, "Choose a model", self._workspace.folder, "Models (*.safetensors);;All (*)"
            )
            if path:
                self._workspace.add_model(path)
            self.setCurrentText(path.name if path else _AUTOMATIC)


def report_picture(label: QLabel, picture: "LivePicture") -> None:
    photons = picture.frame.photons
    parts = [f"{picture.method}, {1 / picture.solve_s:.1f} frames/s"]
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
