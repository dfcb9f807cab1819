"""The two methods that Review compares, and their options."""

from typing import Any

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QCheckBox

from labapp.gui.fields import Form, row
from labapp.gui.method_box import MethodBox
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.shared import MethodChoice
from labapp.modalities.base import Modality


class ComparedMethods(Form):
    changed = pyqtSignal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.first = MethodBox(workspace)
        self.second = MethodBox(workspace, baseline=True)
        self.absorbing = QCheckBox("The specimen absorbs")
        self.absorbing.setToolTip("Solve for the amplitude too, with each method that can")
        self.best = QCheckBox("Best")
        self.best.setToolTip("The closest picture that the first method can give, in up to ten times as long")
        self._of_file: dict[str, Any] = {}
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.add("Method", self.first)
        self.add("Compare with", self.second)
        self.add("", row(self.best, self.absorbing))
        for signal in (
            self.first.currentIndexChanged,
            self.second.currentIndexChanged,
            self.absorbing.toggled,
            self.best.toggled,
        ):
            signal.connect(self.changed)

    def suit(self, modality: type[Modality], of_file: dict[str, Any]) -> None:
        """Every method gets the options `of_file`."""
        self._of_file = of_file
        for box in (self.first, self.second):
            box.suit(modality)

    def options(self, box: MethodBox) -> dict[str, Any]:
        """As the command line takes them. Each method gets those that it can use."""
        options = {"best": True} if self.best.isChecked() and box is self.first else {}
        options |= {"absorbing": True} if self.absorbing.isChecked() and box.takes("absorbing") else {}
        return {**box.currentData(), **options, **self._of_file}

    def choices(self) -> list[MethodChoice]:
        boxes = [box for box in (self.first, self.second) if not box.is_empty]
        return [from_options(MethodChoice, self.options(box)) for box in boxes]

    def offer(self, wanted: bool) -> None:
        for widget in (self.first, self.second, self.best):
            widget.setEnabled(wanted)
        self.absorbing.setEnabled(
            wanted and (self.first.takes("absorbing") or self.second.takes("absorbing"))
        )
