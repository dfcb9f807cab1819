"""Chooses a method or a trained model, and reports on live pictures."""

import math
from typing import TYPE_CHECKING

from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtWidgets import QComboBox, QLabel

from labapp.gui.fields import choose_file, say
from labapp.gui.theme import AMBER, RED
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities import bench_modality
from labapp.modalities.base import Modality
from labapp_recon.methods import method_names

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture

_AUTOMATIC, _OTHER = "automatic", "A model file…"


class MethodBox(QComboBox):
    """Lists one modality's methods. With `baseline`, it begins on the simple one to compare with."""

    def __init__(self, workspace: Workspace, baseline: bool = False) -> None:
        super().__init__()
        self._workspace, self._baseline = workspace, baseline
        self._modality: type[Modality] | None = None
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setToolTip("Automatic is the best method that is valid for these frames")
        self.suit(bench_modality(workspace.config))
        workspace.models_changed.connect(self._add_models)
        self.textActivated.connect(self._activated)

    @property
    def choice(self) -> MethodChoice:
        return MethodChoice(**self.currentData())

    def suit(self, modality: type[Modality]) -> None:
        if modality is self._modality:
            return
        self._modality = modality
        with QSignalBlocker(self):
            self.clear()
            self.addItem(_AUTOMATIC, {})
            for method in method_names(modality.name):
                self.addItem(method, {"method": method})
            self.addItem(_OTHER, {})
            self._add_models()
            self.setCurrentText(modality.baseline if self._baseline else _AUTOMATIC)

    def _add_models(self) -> None:
        known = [self.itemData(index).get("model") for index in range(self.count())]
        for path in self._workspace.remembered("models"):
            if str(path) not in known:
                self.insertItem(self.count() - 1, path.name, {"model": str(path)})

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
        parts.append("DO NOT TRUST IT: it does not explain the frame")
    else:
        parts.append(
            "fit not judged without a calibration" if math.isnan(picture.misfit) else "explains its frame"
        )
    colour = RED if picture.misfit > 1 else AMBER if picture.note else None
    say(label, f"{'  ·  '.join(parts)}. {picture.note}", colour)
