"""Trains a model, in a process of its own."""

from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QLineEdit, QWidget

import labapp
from labapp.files import unused_path
from labapp.formats.objects import BUILTIN
from labapp.gui.fields import Form, PathField, plain_label, row, whole_number
from labapp.gui.image_view import PanelGrid
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Job, Mailbox
from labapp.gui.plan_form import OBJECT_FILES
from labapp.gui.theme import AMBER, BLUE, GREEN
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.learning import SHIPPED, Train
from labapp.jobs.training_process import train_apart
from labapp.modalities.defocus import Defocus
from labapp.views.panels import image_panel
from labapp_recon.defocus.learning.snapshot import Snapshot
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.progress import Progress

_SOURCES = ("the calibrated simulator", "a recorded dataset")


class TrainTab(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = Job(self)
        self.source, self.method, self.loss = QComboBox(), QComboBox(), QComboBox()
        self.source.addItems(_SOURCES)
        self.method.addItems(["unrolled", "plt-phenn"])
        self.loss.addItems(["relu1_2", "npcc", "mse", "relu2_2", "relu3_3"])
        self.loss.setEditable(True)
        self.dataset = PathField("", "Datasets (*.h5);;All (*)")
        self.objects = PathField(BUILTIN, OBJECT_FILES, folders=True, words={BUILTIN: "Generated objects"})
        self.photons = QLineEdit("1.1")
        self.fine_tune = QCheckBox("Start from the shipped weights")
        self.fine_tune.setChecked(True)
        self.steps = whole_number(0, 10**7, 500, "steps", "none: refit the polynomial")
        self.name = QLineEdit("model")
        form = Form()
        form.add("Learn from", self.source, "The simulator computes frames with this bench's calibration")
        form.add("Dataset", self.dataset, "Recorded with known objects and calibrated light levels")
        form.add("Objects", self.objects, "Pictures like those that you will image")
        form.add("Light", row(self.photons, plain_label("photons/pixel")), "Levels, such as 0.5, 1.1, 10")
        form.add(
            "Method", self.method, "unrolled is the more accurate; plt-phenn is the paper's, and quicker"
        )
        form.add("Loss", self.loss, "A VGG layer downloads VGG16 once; npcc and mse need nothing")
        form.add("", self.fine_tune, "Far fewer steps are then needed")
        form.add("Length", self.steps, "Each step learns from four frames")
        form.add("Name", self.name, "Of the model's file, in the runs' folder. No file is overwritten")
        self.losses = pg.PlotWidget(enableMenu=False, title="Loss", labels={"bottom": "step"})
        self.losses.addLegend(offset=(-5, 5))
        self.curves = {
            f"{name}_loss": self.losses.plot(
                name=name, pen=colour, symbol="o", symbolSize=4, symbolPen=colour
            )
            for name, colour in (("training", BLUE), ("validation", AMBER))
        }
        labels = {"bottom": "raw output", "left": "phase (rad)"}
        self.polynomial = pg.PlotWidget(
            enableMenu=False, title="Polynomial, on a validation object", labels=labels
        )
        self.samples = self.polynomial.plot(
            pen=None, symbol="o", symbolSize=2, symbolPen=None, symbolBrush=BLUE
        )
        self.fit = self.polynomial.plot(pen=pg.mkPen(AMBER, width=2))
        self.grid = PanelGrid(2, "A validation object appears here as the model learns.")
        self.controls = JobBar(
            self.job, "Start", "Train. A stopped run goes on from where it was", self._start
        )
        layout = QGridLayout(self)
        layout.addWidget(form.as_sidebar(), 0, 0, 2, 1)
        layout.addWidget(self.grid, 0, 1, 1, 2)
        layout.addWidget(self.losses, 1, 1)
        layout.addWidget(self.polynomial, 1, 2)
        layout.addWidget(self.controls, 2, 0, 1, 3)
        for index in (0, 1):
            layout.setRowStretch(index, 1)
        self._snapshots = Mailbox(self._show_snapshot, self)
        self._simulated = True
        texts = (self.dataset.entry, self.objects.entry, self.photons, self.name)
        for signal in (
            *(box.currentTextChanged for box in (self.source, self.method, self.loss)),
            *(entry.textChanged for entry in texts),
            *(self.fine_tune.toggled, self.steps.valueChanged, workspace.bench_changed),
        ):
            signal.connect(self._changed)
        workspace.recorded.connect(lambda path: self.dataset.set(str(path)))
        self.job.ended.connect(self._ended)
        self._changed()

    @property
    def _output(self) -> Path:
        return unused_path(self._workspace.folder / f"{self.name.text().strip() or 'model'}.safetensors")

    def _changed(self) -> None:
        simulated, phenn = self.source.currentIndex() == 0, self.method.currentText() == "plt-phenn"
        self.dataset.setEnabled(not simulated)
        self.objects.setEnabled(simulated)
        self.photons.setEnabled(simulated)
        self.loss.setEnabled(phenn)
        if not self.job.running:
            words = ["train"] if simulated else ["train", self.dataset.text]
            self.controls.show_command(command_line(*words, **self._options(), output=self._output))

    def _options(self) -> dict[str, object]:
        options: dict[str, object] = {"method": self.method.currentText(), "steps": self.steps.value()}
        options["loss"] = self.loss.currentText() if self.loss.isEnabled() else None
        options["from"] = SHIPPED if self.fine_tune.isChecked() else None
        if self.source.currentIndex() == 0:
            options |= {"objects": self.objects.text, "photons": "".join(self.photons.text().split())}
            options |= self._workspace.bench_options() | {"simulate": None}
        return options

    def _start(self) -> None:
        dataset = None if self.source.currentIndex() == 0 else self.dataset.text
        try:
            if dataset == "":
                raise LabError("Choose a dataset to learn from.")
            request = from_options(Train, self._options() | {"dataset": dataset}, output=self._output)
            self._workspace.folder.mkdir(parents=True, exist_ok=True)
        except (LabError, OSError) as error:
            self.controls.fail(error)
            return

        def work(progress: Progress) -> tuple[Path, dict[str, Any]]:
            self._simulated = not dataset or bool(labapp.info(dataset)["simulated_devices"])
            model = train_apart(request, progress, self._snapshots.post)
            return model, labapp.info(model)

        self._changed()
        self.fit.clear()
        self.job.start(work)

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
        if isinstance(outcome, CancelledError):
            self.controls.tell("Stopped. Start with the same settings to go on from here.", AMBER)
        elif not isinstance(outcome, Exception):
            path, facts = outcome
            level = min(facts["levels"], key=lambda photons: abs(np.log(float(photons))))
            fitted = facts["levels"][level]
            position = np.linspace(-1, 1, 100)
            phase_rad = np.polynomial.polynomial.polyval(position, fitted["polynomial"]["coefficients"])
            self.fit.setData(np.interp(position, (-1, 1), fitted["polynomial"]["raw_range"]), phase_rad)
            self._workspace.add_model(path)
            scores = "PCC {validation_pcc:.3f} and {validation_psnr_db:.1f} dB at {} photons".format(
                level, **fitted
            )
            self.controls.tell(
                f"Saved {path}: validation {scores}. It is now in each list of methods.", GREEN
            )
