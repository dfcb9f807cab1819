"""Trains a model, in a process of its own."""

import tempfile
from dataclasses import astuple
from pathlib import Path
from typing import Any

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QWidget

import labapp
from labapp.gui.fields import plain_label
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Job, Mailbox
from labapp.gui.theme import AMBER, GREEN
from labapp.gui.train.curves import LearningCurves
from labapp.gui.train.form import TrainingForm
from labapp.gui.train.score_table import Scores, scores_of
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.learning import Train, TrainGenerator
from labapp.jobs.training_process import train_apart
from labapp.jobs.training_time import Stopwatch, TrainingTime
from labapp.modalities.defocus import Defocus
from labapp_recon.defocus.learning.snapshot import Snapshot
from labapp_recon.errors import CancelledError, LabError
from labapp_recon.progress import Progress


class TrainTab(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = Job(self)
        self.form = TrainingForm(workspace)
        self.curves = LearningCurves()
        self.no_pictures = plain_label(
            "A generator is scored at the end, by how closely it can draw pictures that it has not seen."
        )
        self.no_pictures.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.controls = JobBar(
            self.job, "Start", "Train. A stopped run goes on from where it was", self._start
        )
        layout = QGridLayout(self)
        layout.addWidget(self.form.as_sidebar(), 0, 0)
        layout.addWidget(self.curves, 0, 1)
        layout.addWidget(self.no_pictures, 0, 1)
        layout.addWidget(self.controls, 1, 0, 1, 2)
        layout.setRowStretch(0, 1)
        self._snapshots = Mailbox(self._show_snapshot, self)
        self._first_scores = Mailbox(lambda before: self.form.scores.show_scores(before, {}), self)
        self._simulated = True
        self._before: Scores = {}
        self._scored: dict[str, Scores] = {}  # so that a resumed training does not score its start again
        self._timing: tuple[str, TrainingTime | None] = ("", None)
        self.form.changed.connect(self._changed)
        self.job.ended.connect(self._ended)
        self._changed()

    def _changed(self) -> None:
        form = self.form
        if not self.job.running:
            self.curves.setVisible(not form.is_generator)
            self.no_pictures.setVisible(form.is_generator)
            words = ["train"] if form.recorded is None else ["train", form.recorded]
            self.controls.show_command(command_line(*words, **form.options(), output=form.output))

    def _start(self) -> None:
        dataset = self.form.recorded
        options = self.form.options() | {"dataset": dataset}
        request: Train | TrainGenerator
        try:
            if dataset == "":
                raise LabError("Choose a dataset to learn from.")
            if self.form.is_generator:
                request = from_options(TrainGenerator, options, output=self.form.output)
            else:
                request = from_options(Train, options, output=self.form.output)
            self._workspace.folder.mkdir(parents=True, exist_ok=True)
        except (LabError, OSError) as error:
            self.controls.fail(error)
            return
        time_key = self.form.time_key
        expected, _ = self.form.expected_time()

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
        self.curves.fit.clear()
        self.form.scores.show_scores({}, {})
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
        self.curves.show_snapshot(snapshot, Defocus.on_bench(self._workspace.config, None), self._simulated)

    def _ended(self, outcome: tuple[Path, dict[str, Any]] | Exception) -> None:
        time_key, measured = self._timing
        if measured:
            self._workspace.settings.setValue(time_key, list(astuple(measured)))
        if isinstance(outcome, CancelledError):
            self.controls.tell("Stopped. Start with the same settings to go on from here.", AMBER)
        elif not isinstance(outcome, Exception):
            self._scored = {}
            self._show_model(*outcome)
        self.form.refresh()

    def _show_model(self, path: Path, facts: dict[str, Any]) -> None:
        before = self._before
        after = scores_of(facts)
        self.form.scores.show_scores(before, after)
        self._workspace.add_model(path)
        if "levels" in facts:
            self.curves.show_polynomial(facts["levels"])
        saved = f"Saved {path}. It is now in each list of methods."
        if any(after[level] < before[level] for level in before.keys() & after.keys()):
            self.controls.tell(
                f"{saved} It scores below the shipped weights, so train for longer or keep those.", AMBER
            )
        else:
            self.controls.tell(saved, GREEN)
