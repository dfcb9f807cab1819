"""Chooses a method or a trained model, and reports on live pictures."""

import math
from typing import TYPE_CHECKING

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtWidgets import QComboBox, QLabel

from labapp.gui.fields import choose_file, plain_tip, say
from labapp.gui.theme import AMBER, RED
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities import bench_modality
from labapp.modalities.base import Modality
from labapp.views.measuring import error_bars_text
from labapp.views.terms import explained
from labapp_recon.errors import LabError
from labapp_recon.methods import METHODS, find_method, method_names

if TYPE_CHECKING:
    from labapp.jobs.live import LivePicture

_AUTOMATIC, _NONE, _OTHER = "automatic", "nothing", "A model file…"


class MethodBox(QComboBox):
    """Lists one modality's methods. With `baseline`, it begins on a simple one to compare with."""

    def __init__(self, workspace: Workspace, baseline: bool = False) -> None:
        super().__init__()
        self._workspace = workspace
        self._baseline = baseline
        self._modality: type[Modality] | None = None
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setToolTip("Automatic is the best method that is valid for these frames")
        self.suit(bench_modality(workspace.config))
        workspace.models_changed.connect(self._add_models)
        self.textActivated.connect(self._activated)

    @property
    def choice(self) -> MethodChoice:
        return MethodChoice(**self.currentData())

    @property
    def is_empty(self) -> bool:
        return self.currentText() == _NONE

    def takes(self, option: str) -> bool:
        """Whether a method that this may stand for does."""
        assert self._modality is not None
        name = self._modality.name
        choice = self.choice
        methods = [each for each in METHODS if each.takes == name]
        if choice.method:
            try:
                methods = [find_method(choice.method, name)]
            except LabError:  # the reconstruction says why
                return False
        else:
            methods = [each for each in methods if each.automatic and (each.weights or not choice.model)]
        return not self.is_empty and any(option in each.options for each in methods)

    def suit(self, modality: type[Modality]) -> None:
        if modality is self._modality:
            return
        self._modality = modality
        with QSignalBlocker(self):
            self.clear()
            if self._baseline:
                self.addItem(_NONE, {})
            self.addItem(_AUTOMATIC, {})
            for method in method_names(modality.name):
                self.addItem(method, {"method": method})
                self.setItemData(self.count() - 1, explained(method), Qt.ItemDataRole.ToolTipRole)
            self.addItem(_OTHER, {})
            self._add_models()
            self.setCurrentText((modality.baseline or _NONE) if self._baseline else _AUTOMATIC)

    def _add_models(self) -> None:
        known = [self.itemData(index).get("model") for index in range(self.count())]
        for path in self._workspace.remembered("models"):
            if str(path) not in known:
                name = path.name if self.findText(path.name) < 0 else f"{path.parent.name}/{path.name}"
                self.insertItem(self.count() - 1, name, {"model": str(path)})
                self.setItemData(self.count() - 2, plain_tip(str(path)), Qt.ItemDataRole.ToolTipRole)

    def _activated(self, text: str) -> None:
        if text == _OTHER:
            path = choose_file(
                self, "Choose a model", self._workspace.folder, "Models (*.safetensors);;All (*)"
            )
            if path:
                self._workspace.add_model(path)
            models = [self.itemData(index).get("model") for index in range(self.count())]
            chosen = str(path.resolve()) if path else ""
            self.setCurrentIndex(models.index(chosen) if chosen in models else self.findText(_AUTOMATIC))


def report_picture(label: QLabel, picture: LivePicture) -> None:
    photons = picture.frame.photons
    parts = [f"{picture.method} in {picture.solve_s * 1e3:.0f} ms"]
    parts += [] if math.isnan(photons) else [f"{photons:.3g} photons per pixel"]
    parts += [] if picture.pcc is None else [f"correlation with the object (PCC) {picture.pcc:.3f}"]
    parts += filter(None, [error_bars_text(picture.panels["reconstruction"])])
    if picture.misfit > 1:
        parts.append("DO NOT TRUST IT: it does not explain the frame")
    else:
        parts.append(
            "fit not judged without a calibration" if math.isnan(picture.misfit) else "explains its frame"
        )
    colour = RED if picture.misfit > 1 else AMBER if picture.note else None
    say(label, f"{'  ·  '.join(parts)}. {picture.note}", colour)
