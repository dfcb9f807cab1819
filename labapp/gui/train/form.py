"""The fields of a training, and how long it will take."""

import math
import zlib
from dataclasses import replace
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QComboBox, QLineEdit

from labapp.files import unused_path
from labapp.formats.objects import BUILTIN
from labapp.gui.acquire.plan_form import OBJECT_FILES
from labapp.gui.fields import Form, PathField, plain_label, row, say, whole_number
from labapp.gui.train.score_table import ScoreTable
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.learning import SHIPPED
from labapp.jobs.training_time import TrainingTime, usual_time
from labapp.units import duration_text, split_list
from labapp_recon.precision import device_name
from labapp_recon.ptychography.generators.recipe import GENERATORS, MAX_SIDE_PX, MIN_SIDE_PX

_SOURCES = ("the calibrated simulator", "a recorded dataset")
_GENERATED_IMAGES = 500


class TrainingForm(Form):
    changed = pyqtSignal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.source = QComboBox()
        self.method = QComboBox()
        self.loss = QComboBox()
        self.source.addItems(_SOURCES)
        self.method.addItems(["unrolled", "plt-phenn", *GENERATORS])
        self.loss.addItems(["relu1_2", "npcc", "mse", "relu2_2", "relu3_3"])
        self.loss.setEditable(True)
        self.dataset = PathField("", "Datasets (*.h5);;All (*)")
        self.objects = PathField(BUILTIN, OBJECT_FILES, folders=True, words={BUILTIN: "Generated objects"})
        self.photons = QLineEdit("1.1")
        self.fine_tune = QCheckBox("Start from the shipped weights")
        self.fine_tune.setChecked(True)
        self.steps = whole_number(0, 10**7, 500, "steps", "none: refit the polynomial")
        self.side = whole_number(MIN_SIDE_PX, MAX_SIDE_PX, 56, "pixels")
        self.colour = QCheckBox("Colour")
        self.name = QLineEdit("model")
        self.duration = plain_label()
        self.scores = ScoreTable()
        self._size = row(self.side, self.colour)
        self._light = row(self.photons, plain_label("photons/pixel"))
        self.add(
            "Method",
            self.method,
            "For defocus, unrolled is the more accurate, and plt-phenn the paper's.\n"
            "The others are generators, which learn what an aperture scan's samples look like",
        )
        self.add("Learn from", self.source, "The simulator computes frames with this bench's calibration")
        self.add("Dataset", self.dataset, "Recorded with known objects and calibrated light levels")
        self.add("Objects", self.objects, "Pictures like those that you will image")
        self.add("Light", self._light, "Levels, such as 0.5, 1.1, 10")
        self.add("Size", self._size, "Of the generator's images. It must be that of the scan's result")
        self.add("Loss", self.loss, "A VGG layer downloads VGG16 once; npcc and mse need nothing")
        self.add("", self.fine_tune, "Far fewer steps are then needed")
        self.add("Length", self.steps, "Each step learns from one batch of examples")
        self.add("Name", self.name, "Of the model's file, in the runs' folder. No file is overwritten")
        self.add("", self.duration)
        self.add_heading("PSNR on the validation objects")
        self.add("", self.scores)
        texts = (self.dataset.entry, self.objects.entry, self.photons, self.name)
        for signal in (
            *(box.currentTextChanged for box in (self.source, self.method, self.loss)),
            *(entry.textChanged for entry in texts),
            *(self.fine_tune.toggled, self.steps.valueChanged, self.side.valueChanged, self.colour.toggled),
        ):
            signal.connect(self.refresh)
        workspace.recorded.connect(lambda path: self.dataset.set(str(path)))
        workspace.bench_changed.connect(self._bench_changed)
        self._bench_changed()

    @property
    def output(self) -> Path:
        return unused_path(self._workspace.folder / f"{self.name.text().strip() or 'model'}.safetensors")

    @property
    def is_generator(self) -> bool:
        return self.method.currentText() in GENERATORS

    @property
    def recorded(self) -> str | None:
        """The dataset to learn from. None for the simulator, or for pictures."""
        return None if self.source.currentIndex() == 0 else self.dataset.text

    def _bench_changed(self) -> None:
        scan = self._workspace.config.scan
        if (scan is not None) != self.is_generator:
            self.method.setCurrentText(GENERATORS[0] if scan else "unrolled")
        if scan:
            self.side.setValue(scan.side)
        self.refresh()

    def refresh(self) -> None:
        simulated = self.recorded is None
        is_network = not self.is_generator
        applies = {
            self.dataset: not simulated,
            self.objects: simulated,
            self._light: simulated and is_network,
            self._size: simulated and not is_network,
            self.loss: self.method.currentText() == "plt-phenn",
            self.fine_tune: is_network,
        }
        for widget, shown in applies.items():
            self.rows.setRowVisible(widget, shown)
        self.source.setItemText(0, _SOURCES[0] if is_network else "pictures")
        self.steps.setMinimum(0 if is_network else 1)
        self.steps.setSpecialValueText("none: refit the polynomial" if is_network else "")
        expected, is_measured = self.expected_time()
        basis = "as last time here" if is_measured else "on one CPU core. A GPU is far quicker"
        say(
            self.duration,
            f"It will take about {duration_text(expected.total_s(self.steps.value()))}, {basis}.",
        )
        self.changed.emit()

    @property
    def _object_pixels(self) -> int:
        return self.side.value() ** 2 if self.is_generator else math.prod(self._workspace.config.object_shape)

    @property
    def time_key(self) -> str:
        options = self.options()
        likeness = (
            device_name(),
            options["method"],
            options.get("loss"),
            options.get("from"),
            self._object_pixels,
        )
        return f"training_time/{zlib.crc32(repr(likeness).encode()):08x}"

    def expected_time(self) -> tuple[TrainingTime, bool]:
        if last := self._workspace.settings.value(self.time_key):
            return TrainingTime(*map(float, last)), True
        usual = usual_time(self.method.currentText(), self._object_pixels)
        scorings = 2 if self.options().get("from") else 1
        return replace(usual, other_s=scorings * usual.other_s), False

    def options(self) -> dict[str, object]:
        options: dict[str, object] = {"method": self.method.currentText(), "steps": self.steps.value()}
        if self.is_generator:
            if self.recorded is None:
                options |= {"objects": self.objects.text, "size": self.side.value()}
                options["count"] = _GENERATED_IMAGES if self.objects.text == BUILTIN else None
                options["preset"] = "faces" if self.colour.isChecked() else "digits"
            return options
        options["loss"] = self.loss.currentText() if options["method"] == "plt-phenn" else None
        options["from"] = SHIPPED if self.fine_tune.isChecked() else None
        if self.recorded is None:
            options |= {"objects": self.objects.text, "photons": ",".join(split_list(self.photons.text()))}
            options |= self._workspace.bench_options() | {"simulate": None}
        return options
