"""The fields of a run's plan."""

import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QPlainTextEdit, QSizePolicy
from rich.filesize import decimal

from labapp.formats.objects import BUILTIN, MAX_OBJECTS
from labapp.gui.fields import (
    Form,
    PathField,
    button,
    choose_file,
    choose_output,
    number,
    plain_label,
    row,
    whole_number,
)
from labapp.gui.workspace import Workspace
from labapp.jobs.acquire import SPECIMEN
from labapp.jobs.plan import Cost, RunPlan
from labapp.jobs.requests.bench import MAX_PATTERNS
from labapp.modalities import bench_modality
from labapp.storage.stored import MAX_MEASUREMENTS
from labapp_recon.errors import LabError

OBJECT_FILES = "Objects (*.zip *.npz *.png *.jpg *.jpeg *.tif *.tiff *.bmp);;All (*)"
PLAN_FILES = "Plans (*.json)"


def cost_text(cost: Cost, folder: Path) -> str:
    """Raises if it would not fit into the folder, which need not exist yet."""
    free_bytes = shutil.disk_usage(
        next(path for path in (folder, *folder.resolve().parents) if path.exists())
    ).free
    text = f"{cost} of {decimal(free_bytes)} free."
    if cost.size_bytes > free_bytes:
        raise LabError(f"{text} Choose another folder, or fewer frames.")
    return text


class PlanForm(Form):
    changed = pyqtSignal()
    failed = pyqtSignal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        words = {BUILTIN: "Generated objects", SPECIMEN: "A real specimen (you are asked to put it in)"}
        self.objects = PathField("", OBJECT_FILES, folders=True, words=words)
        self.photons = QLineEdit()
        self.patterns = whole_number(0, MAX_PATTERNS, 0, "patterns", "default")
        self.count = whole_number(0, MAX_OBJECTS, 0, "", "all")
        self.repeats = whole_number(1, MAX_MEASUREMENTS, 1, "× each")
        self.interval = QLineEdit()
        self.interval.setPlaceholderText("for a time-lapse: 1.5 s, 10 min")
        self.validation, self.test = number(0, 100, 0, "%"), number(0, 100, 0, "%")
        self.sample = QLineEdit()
        self.notes = QPlainTextEdit()
        self.folder = PathField(str(workspace.folder), None)
        self.notes.setFixedHeight(40)
        self.notes.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.notes.setTabChangesFocus(True)
        self.photons.setPlaceholderText("as it is")
        unit = plain_label("photons/pixel")
        self.add(
            "Objects", self.objects, "A folder, zip or .npz of images for the SLM; or builtin; or specimen"
        )
        self.add(
            "Count",
            self.count,
            "How many objects (all of the generated ones are 20), or measurements of a specimen",
        )
        self.add("Light", row(self.photons, unit), "Detected photons per pixel. Several levels: 1.1, 10, 100")
        self.add("Patterns", self.patterns, "A specimen's coded patterns, which share the light. Default: 4")
        self.add("Repeats", self.repeats, "Frames of each object at each light level")
        self.add("Interval", self.interval, "A time-lapse: from the start of one measurement to the next")
        self._set_aside = row(self.validation, plain_label("Test"), self.test)
        self.add(
            "Validation",
            self._set_aside,
            "Shares of the objects that training never sees: one to follow it by, one to score the model",
        )
        self.add("Sample", self.sample, "A name, stored in the dataset")
        self.add("Notes", self.notes, "Free text, stored in the dataset")
        self.add("Folder", self.folder, "Each run gets a new file here, named by date and time")
        self.save = button("Save plan…", "Keep these fields in a file", self._save)
        self.load = button("Load plan…", "Fill these fields from a file", self._load)
        self.add("", row(self.save, self.load))
        self.recall()
        self.folder.changed.connect(lambda: workspace.settings.setValue("folder", self.folder.text))
        edits = self.objects.changed, self.folder.changed, self.photons.textChanged, self.sample.textChanged
        for signal in (
            *edits,
            self.notes.textChanged,
            self.interval.textChanged,
            *(
                box.valueChanged
                for box in (self.patterns, self.count, self.repeats, self.validation, self.test)
            ),
        ):
            signal.connect(self.changed)
        self.changed.connect(self._changed)
        self._changed()

    def _changed(self) -> None:
        is_specimen = self.objects.text == SPECIMEN
        self.patterns.setEnabled(is_specimen and not bench_modality(self._workspace.config).scanning)
        self.rows.setRowVisible(self.patterns, self.patterns.isEnabled())
        self.rows.setRowVisible(self._set_aside, not is_specimen)
        self.count.setSpecialValueText("one" if is_specimen else "all")
        self._workspace.keep("plan", self.plan.model_dump_json())

    @property
    def plan(self) -> RunPlan:
        return RunPlan(
            objects=self.objects.text or BUILTIN,
            photons=self.photons.text(),
            patterns=self.patterns.value() or None if self.patterns.isEnabled() else None,
            count=self.count.value() or None,
            repeats=self.repeats.value(),
            interval=self.interval.text().strip(),
            validation_percent=self.validation.value(),
            test_percent=self.test.value(),
            sample=self.sample.text(),
            notes=self.notes.toPlainText(),
        )

    def fill(self, plan: RunPlan) -> None:
        self.photons.setText(plan.photons)
        self.patterns.setValue(min(plan.patterns or 0, MAX_PATTERNS))
        self.count.setValue(min(plan.count or 0, MAX_OBJECTS))
        self.repeats.setValue(min(plan.repeats, MAX_MEASUREMENTS))
        self.interval.setText(plan.interval)
        self.validation.setValue(plan.validation_percent)
        self.test.setValue(plan.test_percent)
        self.sample.setText(plan.sample)
        self.notes.setPlainText(plan.notes)
        self.objects.set(plan.objects)

    def recall(self) -> None:
        """The plan that this bench had last. One with no calibration cannot set a light level."""
        workspace = self._workspace
        plan = RunPlan()
        with suppress(ValidationError):
            plan = RunPlan.model_validate_json(
                workspace.recall("plan", workspace.settings.value("plan", "{}"))
            )
        self.fill(plan)
        calibrated = workspace.calibration is not None
        self.photons.setEnabled(calibrated)
        self.photons.setText((self.photons.text() or RunPlan().photons) if calibrated else "")

    def _save(self) -> None:
        try:
            if path := choose_output(self, "Save the plan", self._workspace.folder / "plan.json", PLAN_FILES):
                self.plan.save(path)
        except (LabError, OSError) as error:
            self.failed.emit(error)

    def _load(self) -> None:
        try:
            if path := choose_file(self, "Load a plan", self._workspace.folder, PLAN_FILES):
                self.fill(RunPlan.load(path))
        except (LabError, OSError) as error:
            self.failed.emit(error)
