"""Trains a model, in a process of its own."""

import math
import tempfile
import zlib
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QWidget

import labapp
from labapp.files import unused_path
from labapp.formats.objects import BUILTIN
from labapp.gui.acquire.plan_form import OBJECT_FILES
from labapp.gui.fields import Form, PathField, plain_label, row, say, whole_number
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Job, Mailbox
from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.theme import AMBER, BLUE, GREEN
from labapp.gui.train.score_table import Scores, ScoreTable, scores_of
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.learning import SHIPPED, Train, TrainGenerator
from labapp.jobs.training_process import train_apart
from labapp.jobs.training_time import Stopwatch, TrainingTime, usual_time
from labapp.modalities.defocus import Defocus
from labapp.units import duration_text
from labapp.views.panels import image_panel
from labapp_recon.defocus.learning.snapshot import Snapshot
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.precision import device_name
from labapp_recon.progress import Progress
from labapp_recon.ptychography.generators.recipe import GENERATORS, MAX_SIDE_PX, MIN_SIDE_PX

_SOURCES = ("the calibrated simulator", "a recorded dataset")
_GENERATED_IMAGES = 500


class TrainTab(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = Job(self)
        self.source, self.method, self.loss = QComboBox(), QComboBox(), QComboBox()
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
        form = self._form = Form()
        form.add(
            "Method",
            self.method,
            "For defocus, unrolled is the more accurate, and plt-phenn the paper's.\n"
            "The others are generators, which learn what an aperture scan's samples look like",
        )
        form.add("Learn from", self.source, "The simulator computes frames with this bench's calibration")
        form.add("Dataset", self.dataset, "Recorded with known objects and calibrated light levels")
        form.add("Objects", self.objects, "Pictures like those that you will image")
        form.add("Light", self._light, "Levels, such as 0.5, 1.1, 10")
        form.add("Size", self._size, "Of the generator's images. It must be that of the scan's result")
        form.add("Loss", self.loss, "A VGG layer downloads VGG16 once; npcc and mse need nothing")
        form.add("", self.fine_tune, "Far fewer steps are then needed")
        form.add("Length", self.steps, "Each step learns from one batch of examples")
        form.add("Name", self.name, "Of the model's file, in the runs' folder. No file is overwritten")
        form.add("", self.duration)
        form.add_heading("PSNR on the validation objects")
        form.add("", self.scores)
        self.losses = pg.PlotWidget(enableMenu=False, title="Loss", labels={"bottom": "step"})
        self.losses.addLegend(offset=(-5, 5))
        self.curves = {
            f"{name}_loss": self.losses.plot(
                name=name, pen=colour, symbol="o", symbolSize=4, symbolPen=colour
            )
            for name, colour in (("training", BLUE), ("validation", AMBER))
        }
        labels = {"bottom": "raw output", "left": "phase (rad)"}
        self.polynomial = pg.PlotWidget(enableMenu=False, title="Polynomial", labels=labels)
        self.samples = self.polynomial.plot(
            pen=None, symbol="o", symbolSize=2, symbolPen=None, symbolBrush=BLUE
        )
        self.fit = self.polynomial.plot(pen=pg.mkPen(AMBER, width=2))
        self.grid = PanelGrid(2, "A validation object appears here as the model learns.")
        self.no_pictures = plain_label(
            "A generator is scored at the end, by how closely it can draw pictures that it has not seen."
        )
        self.no_pictures.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.controls = JobBar(
            self.job, "Start", "Train. A stopped run goes on from where it was", self._start
        )
        layout = QGridLayout(self)
        layout.addWidget(form.as_sidebar(), 0, 0, 2, 1)
        layout.addWidget(self.grid, 0, 1, 1, 2)
        layout.addWidget(self.no_pictures, 0, 1, 2, 2)
        layout.addWidget(self.losses, 1, 1)
        layout.addWidget(self.polynomial, 1, 2)
        layout.addWidget(self.controls, 2, 0, 1, 3)
        for index in (0, 1):
            layout.setRowStretch(index, 1)
        self._snapshots = Mailbox(self._show_snapshot, self)
        self._first_scores = Mailbox(lambda before: self.scores.show_scores(before, {}), self)
        self._simulated = True
        self._before: Scores = {}
        self._scored: dict[str, Scores] = {}  # so that a resumed training does not score its start again
        self._timing: tuple[str, TrainingTime | None] = ("", None)
        texts = (self.dataset.entry, self.objects.entry, self.photons, self.name)
        for signal in (
            *(box.currentTextChanged for box in (self.source, self.method, self.loss)),
            *(entry.textChanged for entry in texts),
            *(self.fine_tune.toggled, self.steps.valueChanged, self.side.valueChanged, self.colour.toggled),
        ):
            signal.connect(self._changed)
        workspace.recorded.connect(lambda path: self.dataset.set(str(path)))
        workspace.bench_changed.connect(self._bench_changed)
        self.job.ended.connect(self._ended)
        self._bench_changed()

    @property
    def _output(self) -> Path:
        return unused_path(self._workspace.folder / f"{self.name.text().strip() or 'model'}.safetensors")

    @property
    def _is_generator(self) -> bool:
        return self.method.currentText() in GENERATORS

    @property
    def _dataset(self) -> str | None:
        return None if self.source.currentIndex() == 0 else self.dataset.text

    def _bench_changed(self) -> None:
        scan = self._workspace.config.scan
        if (scan is not None) != self._is_generator:
            self.method.setCurrentText(GENERATORS[0] if scan else "unrolled")
        if scan:
            self.side.setValue(scan.side)
        self._changed()

    def _changed(self) -> None:
        simulated = self._dataset is None
        is_network = not self._is_generator
        applies = {
            self.dataset: not simulated,
            self.objects: simulated,
            self._light: simulated and is_network,
            self._size: simulated and not is_network,
            self.loss: self.method.currentText() == "plt-phenn",
            self.fine_tune: is_network,
        }
        for widget, shown in applies.items():
            self._form.rows.setRowVisible(widget, shown)
        self.source.setItemText(0, _SOURCES[0] if is_network else "pictures")
        self.steps.setMinimum(0 if is_network else 1)
        self.steps.setSpecialValueText("none: refit the polynomial" if is_network else "")
        expected, is_measured = self._expected_time()
        basis = "as last time here" if is_measured else "on one CPU core. A GPU is far quicker"
        say(
            self.duration,
            f"It will take about {duration_text(expected.total_s(self.steps.value()))}, {basis}.",
        )
        if not self.job.running:
            for view in (self.grid, self.losses, self.polynomial):
                view.setVisible(is_network)
            self.no_pictures.setVisible(not is_network)
            words = ["train"] if simulated else ["train", self.dataset.text]
            self.controls.show_command(command_line(*words, **self._options(), output=self._output))

    @property
    def _object_pixels(self) -> int:
        return (
            self.side.value() ** 2 if self._is_generator else math.prod(self._workspace.config.object_shape)
        )

    @property
    def _time_key(self) -> str:
        options = self._options()
        likeness = (
            device_name(),
            options["method"],
            options.get("loss"),
            options.get("from"),
            self._object_pixels,
        )
        return f"training_time/{zlib.crc32(repr(likeness).encode()):08x}"

    def _expected_time(self) -> tuple[TrainingTime, bool]:
        if last := self._workspace.settings.value(self._time_key):
            return TrainingTime(*map(float, last)), True
        usual = usual_time(self.method.currentText(), self._object_pixels)
        scorings = 2 if self._options().get("from") else 1
        return replace(usual, other_s=scorings * usual.other_s), False

    def _options(self) -> dict[str, object]:
        options: dict[str, object] = {"method": self.method.currentText(), "steps": self.steps.value()}
        if self._is_generator:
            if self._dataset is None:
                options |= {"objects": self.objects.text, "size": self.side.value()}
                options["count"] = _GENERATED_IMAGES if self.objects.text == BUILTIN else None
                options["preset"] = "faces" if self.colour.isChecked() else "digits"
            return options
        options["loss"] = self.loss.currentText() if options["method"] == "plt-phenn" else None
        options["from"] = SHIPPED if self.fine_tune.isChecked() else None
        if self._dataset is None:
            options |= {"objects": self.objects.text, "photons": "".join(self.photons.text().split())}
            options |= self._workspace.bench_options() | {"simulate": None}
        return options

    def _start(self) -> None:
        dataset = self._dataset
        options = self._options() | {"dataset": dataset}
        request: Train | TrainGenerator
        try:
            if dataset == "":
                raise LabError("Choose a dataset to learn from.")
            if self._is_generator:
                request = from_options(TrainGenerator, options, output=self._output)
            else:
                request = from_options(Train, options, output=self._output)
            self._workspace.folder.mkdir(parents=True, exist_ok=True)
        except (LabError, OSError) as error:
            self.controls.fail(error)
            return
        time_key = self._time_key
        expected, _ = self._expected_time()

        def work(progress: Progress) -> tuple[Path, dict[str, Any]]:
            self._simulated = not dataset or bool(labapp.info(dataset)["simulated_devices"])
            stopwatch = Stopwatch(progress)
            model = None
            try:
                self._before = self._score_start(request, options, progress)
                self._first_scores.post(self._before)
                model = train_apart(request, stopwatch, self._snapshots.post)
            finally:
                self._timing = time_key, stopwatch.measured(expected, finished=model is not None)
            return model, labapp.info(model)

        self._changed()
        self.fit.clear()
        self.scores.show_scores({}, {})
        self.job.start(work)

    def _score_start(
        self, request: Train | TrainGenerator, options: dict[str, object], progress: Progress
    ) -> Scores:
        """Of the shipped weights on these validation objects, with their polynomial fitted as afterwards."""
        if not (request.start_from and options["steps"]):
            return {}
        options = options | {"steps": 0}
        if repr(options) not in self._scored:
            with tempfile.TemporaryDirectory() as folder:
                model = train_apart(
                    from_options(Train, options, output=Path(folder, "start.safetensors")),
                    lambda stage, done, total: progress(f"Scoring the shipped weights. {stage}", done, total),
                    self._snapshots.post,
                )
                self._scored = {repr(options): scores_of(labapp.info(model))}
        return self._scored[repr(options)]

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        for name, curve in self.curves.items():
            curve.setData(*([point[key] for point in snapshot.curve] for key in ("step", name)))
        modality = Defocus.on_bench(self._workspace.config, None)
        title = f"Network, PCC {snapshot.curve[-1]['validation_pcc']:.3f}" if snapshot.curve else "Network"
        pictures = {"Validation object": snapshot.truth_rad, title: snapshot.raw_output}
        panels = {name: image_panel(modality, name, "phase", picture) for name, picture in pictures.items()}
        self.grid.show_panels(panels, self._simulated)
        chosen = np.random.default_rng(0).integers(snapshot.truth_rad.size, size=1500)
        self.samples.setData(snapshot.raw_output.flat[chosen], snapshot.truth_rad.flat[chosen])

    def _ended(self, outcome: tuple[Path, dict[str, Any]] | Exception) -> None:
        time_key, measured = self._timing
        if measured:
            self._workspace.settings.setValue(time_key, list(astuple(measured)))
        if isinstance(outcome, CancelledError):
            self.controls.tell("Stopped. Start with the same settings to go on from here.", AMBER)
        elif not isinstance(outcome, Exception):
            self._scored = {}
            self._show_model(*outcome)
        self._changed()

    def _show_model(self, path: Path, facts: dict[str, Any]) -> None:
        before = self._before
        after = scores_of(facts)
        self.scores.show_scores(before, after)
        self._workspace.add_model(path)
        if "levels" in facts:
            polynomial = facts["levels"][min(after, key=lambda level: abs(np.log(float(level))))][
                "polynomial"
            ]
            position = np.linspace(-1, 1, 100)
            phase_rad = np.polynomial.polynomial.polyval(position, polynomial["coefficients"])
            self.fit.setData(np.interp(position, (-1, 1), polynomial["raw_range"]), phase_rad)
        saved = f"Saved {path}. It is now in each list of methods."
        if any(after[level] < before[level] for level in before.keys() & after.keys()):
            self.controls.tell(
                f"{saved} It scores below the shipped weights, so train for longer or keep those.", AMBER
            )
        else:
            self.controls.tell(saved, GREEN)
