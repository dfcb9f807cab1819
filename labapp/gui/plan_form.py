"""The fields of a run's plan."""

from contextlib import suppress

from pydantic import ValidationError
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QPlainTextEdit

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
from labapp.jobs.plan import RunPlan
from labapp.jobs.requests.bench import MAX_PATTERNS
from labapp.storage.stored import MAX_MEASUREMENTS
from labapp_recon.errors import LabError

OBJECT_FILES = "Objects (*.zip *.npz *.png *.jpg *.jpeg *.tif *.tiff *.bmp);;All (*)"
_PLANS = "Plans (*.json)"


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
        self.count = whole_number(0, MAX_OBJECTS, 0, "objects", "all")
        self.repeats = whole_number(1, MAX_MEASUREMENTS, 1, "× each")
        self.interval = QLineEdit()
        self.interval.setPlaceholderText("none: as fast as it goes")
        self.validation, self.test = number(0, 100, 0, "% valid."), number(0, 100, 0, "% test")
        self.sample = QLineEdit()
        self.notes = QPlainTextEdit()
        self.folder = PathField(str(workspace.folder), None)
        self.notes.setFixedHeight(48)
        self.notes.setTabChangesFocus(True)
        self.photons.setPlaceholderText("as it is")
        unit = plain_label("photons/pixel")
        self.add(
            "Objects", self.objects, "A folder, zip or .npz of images for the SLM; or builtin; or specimen"
        )
        self.add("Count", self.count, "How many of the objects. For builtin, all is 20")
        self.add("Light", row(self.photons, unit), "Detected photons per pixel. Several levels: 1.1, 10, 100")
        self.add("Patterns", self.patterns, "A specimen's coded patterns, which share the light. Default: 4")
        self.add("Repeats", self.repeats, "Frames of each object at each light level")
        self.add("Interval", self.interval, "A time-lapse: from the start of one measurement to the next")
        self.add(
            "Held back", row(self.validation, self.test), "Shares of the objects that training never sees"
        )
        self.add("Sample", self.sample, "A name, stored in the dataset")
        self.add("Notes", self.notes, "Free text, stored in the dataset")
        self.add("Folder", self.folder, "Each run gets a new file here, named by date and time")
        self.save = button("Save plan…", "Keep these fields in a file", self._save)
        self.load = button("Load plan…", "Fill these fields from a file", self._load)
        self.add("", row(self.save, self.load))
        self.fill(RunPlan())
        with suppress(ValidationError):
            self.fill(RunPlan.model_validate_json(workspace.settings.value("plan", "{}")))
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
        self.changed.connect(lambda: self.patterns.setEnabled(self.objects.text == SPECIMEN))
        self.changed.emit()

    @property
    def plan(self) -> RunPlan:
        return RunPlan(
            objects=self.objects.text or BUILTIN,
            photons=self.photons.text(),
            patterns=self.patterns.value() or None if self.objects.text == SPECIMEN else None,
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

    def suit(self, calibrated: bool) -> None:
        """A bench with no calibration cannot set a light level."""
        self.photons.setEnabled(calibrated)
        self.photons.setText((self.photons.text() or RunPlan().photons) if calibrated else "")

    def remember(self) -> None:
        self._workspace.settings.setValue("plan", self.plan.model_dump_json())

    def _save(self) -> None:
        try:
            if path := choose_output(self, "Save the plan", self._workspace.folder / "plan.json", _PLANS):
                self.plan.save(path)
        except (LabError, OSError) as error:
            self.failed.emit(error)

    def _load(self) -> None:
        try:
            if path := choose_file(self, "Load a plan", self._workspace.folder, _PLANS):
                self.fill(RunPlan.load(path))
        except (LabError, OSError) as error:
            self.failed.emit(error)
