"""Opens stored files, compares methods on them, measures, reconstructs and exports."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtGui import QHideEvent, QShowEvent
from PyQt6.QtWidgets import QComboBox, QGridLayout, QHBoxLayout, QWidget

from labapp.files import unused_path
from labapp.formats.ptylab import is_ptylab
from labapp.gui.fields import Form, button, choose_file, choose_output, say
from labapp.gui.importing.dialog import ImportDialog
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Job
from labapp.gui.pictures.figure_dialog import Source
from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.review.loader import ReviewLoader
from labapp.gui.review.methods import ComparedMethods
from labapp.gui.review.player import Player
from labapp.gui.review.series_dialog import SeriesDialog
from labapp.gui.review.summary import Summary
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.data import Export, ImportFrames
from labapp.jobs.requests.shared import MethodChoice
from labapp.storage.result import open_stored
from labapp.views.review import Review, is_labapp_file
from labapp.views.series import Series, reconstruction, regions_over_time, scores_by_level, stills
from labapp_recon.errors import CancelledError, LabError, message_of
from labapp_recon.progress import Progress


class ReviewTab(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = Job(self)
        self.path: Path | None = None
        self.shown: Review | None = None
        self.series_dialog: SeriesDialog | None = None
        self.importer = ImportDialog(self)
        self.summary = Summary()
        self.methods = ComparedMethods(workspace)
        self.lower_row = QComboBox()
        self.loading = ReviewLoader()
        self.player = Player(lambda: self.loading.busy)
        self.index = self.player.index
        self.grid = PanelGrid(3, "Open or drop a dataset, a result, or frames from elsewhere.")
        self.plot_regions = button(
            "Plot regions",
            "Measure the regions in every frame, as a table and against time",
            self._plot_regions,
        )
        self.plot_scores = button(
            "Plot scores", "Score every frame against its true object, by light level", self._plot_scores
        )
        self.export = button(
            "Export…", "All frames as OME-TIFF or a table. For pictures, see Figure", self._export
        )
        self.controls = JobBar(
            self.job, "Reconstruct all", "Every frame, by the first method, into a result file", self._start
        )
        self._lay_out()
        self._is_dataset = False
        self._wanted_row = ""
        self._method_options: dict[Path, dict[str, Any]] = {}  # for the datasets that were imported here
        self._then: Callable[[Any], None] = self._opened
        self.index.valueChanged.connect(self._refresh)
        self.methods.changed.connect(self._refresh)
        self.lower_row.currentTextChanged.connect(self._lower_row_chosen)
        self.loading.loaded.connect(self._show)
        self.loading.stop.clicked.connect(lambda: self.player.play.setChecked(False))
        self.importer.accepted.connect(self._import)
        self.job.ended.connect(lambda outcome: self._then(outcome))
        workspace.recorded.connect(self.open)
        self._enable()

    def _lay_out(self) -> None:
        form = Form()
        form.add(
            "",
            button("Open…", "A dataset, a result, or frames from elsewhere. Or drop one here", self.choose),
        )
        form.add("", self.methods)
        self.methods.add(
            "Also show", self.lower_row, "Differences need the true object, and error bars a method with them"
        )
        for widget in (self.loading, self.summary):
            form.add("", widget)
        below = QHBoxLayout()
        below.addWidget(self.player, 1)
        for action in (self.plot_regions, self.plot_scores, self.export):
            below.addWidget(action)
        layout = QGridLayout(self)
        layout.setVerticalSpacing(3)
        layout.addLayout(self.grid.beside(form.as_sidebar()), 0, 0, 2, 1)
        layout.addWidget(self.grid, 0, 1)
        layout.addLayout(below, 1, 1)
        layout.addWidget(self.controls, 2, 0, 1, 2)
        layout.setRowStretch(0, 1)
        layout.setColumnStretch(1, 1)

    def choose(self) -> None:
        start = next(iter(self._workspace.remembered("recent")), self._workspace.folder / "x").parent
        if path := choose_file(self, "Open", start):
            self.open(path)

    def open(self, path: Path, keep_marks: bool = False) -> None:
        if not is_labapp_file(path):
            self._bring_in(path)
            return
        self.loading.cancel()
        self._is_dataset = False
        with suppress(LabError), open_stored(path) as stored:  # the review says what is wrong with the file
            self._is_dataset = stored.kind == "dataset"
            self.methods.suit(type(stored.modality), self._method_options.get(path, {}))
        self.path = self.shown = None
        self.player.set_count(1)
        self.path = path
        self._workspace.remember("recent", path)
        self.summary.show_name(path)
        if not self.job.running:
            self.controls.tell("")
        if keep_marks:
            self.grid.show_panels({}, False)
        else:
            self.grid.start_afresh()
        self._refresh()

    def _bring_in(self, file: Path) -> None:
        """A PtyLab file states all that is needed. Other frames need the operator's word."""
        with suppress(LabError):
            if is_ptylab(file):
                self._run_import(file, {}, {})
                return
        self.importer.ask(file)

    def _choices(self) -> list[MethodChoice]:
        return self.methods.choices() if self._is_dataset else []

    def showEvent(self, event: QShowEvent | None) -> None:
        if self.shown is None:
            self._refresh()

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.player.play.setChecked(False)
        if not self._workspace.window.isVisible():
            self.loading.cancel()

    def _result_path(self) -> Path:
        assert self.path is not None
        choice = self.methods.first.choice
        name = Path(choice.model).stem if choice.model else choice.method or "result"
        return unused_path(self.path.with_suffix(f".{name}.h5"))

    def _enable(self) -> None:
        self.methods.offer(self._is_dataset)
        for widget in (self.lower_row, self.plot_regions, self.export):
            widget.setEnabled(self.shown is not None)
        self.plot_scores.setEnabled(bool(self.shown and self.shown.truth))

    def _refresh(self) -> None:
        if self.path is None or not self.isVisible():
            return
        self._enable()
        self.loading.load(self.path, self.index.value(), self._choices(), at_once=self.shown is None)
        if self._is_dataset and not self.job.running:
            options = self.methods.options(self.methods.first)
            self.controls.show_command(
                command_line("reconstruct", self.path, **options, output=self._result_path())
            )

    def _show(self, found: Review | Exception) -> None:
        if isinstance(found, CancelledError):
            say(self.summary.figures, "Stopped. Any picture here is unfinished.", AMBER)
            return
        self.shown = None if isinstance(found, Exception) else found
        self._enable()
        if isinstance(found, Exception):
            self.grid.show_panels({}, False)
            say(self.summary.figures, message_of(found), RED)
            return
        self.player.set_count(found.frames)
        self.summary.show_review(found)
        with QSignalBlocker(self.lower_row):
            if [self.lower_row.itemText(each) for each in range(self.lower_row.count())] != found.lower_rows:
                self.lower_row.clear()
                self.lower_row.addItems(found.lower_rows)
                self.lower_row.setCurrentText(self._wanted_row)
        self._draw(found)

    def _draw(self, found: Review) -> None:
        lower_row = self.lower_row.currentText()
        pictures, columns = found.pictures(lower_row)
        self.grid.show_panels(pictures, found.simulated, columns)
        film = partial(stills, found.path, self._choices(), lower_row) if found.frames > 1 else None
        self.grid.source = Source(found.caption, found.path.with_suffix(""), film)

    def _lower_row_chosen(self, name: str) -> None:
        self._wanted_row = name
        if self.shown:
            self._draw(self.shown)

    def _run(
        self, work: Callable[[Progress], object], then: Callable[[Any], None], command: str = ""
    ) -> None:
        if self.job.running:
            self.controls.tell("Wait for the running job, or stop it.", AMBER)
            return
        self.player.play.setChecked(False)
        if command:
            self.controls.show_command(command)
        self._then = then
        self.job.start(work)

    def _opened(self, outcome: Path | Exception, keep_marks: bool = False) -> None:
        if isinstance(outcome, Path):
            self.open(outcome, keep_marks)
        self._saved(outcome)

    def _saved(self, outcome: Path | Exception, damage: Sequence[str] = ()) -> None:
        if isinstance(outcome, Path):
            self.controls.tell(" ".join([f"Saved {outcome}.", *damage[:5]]), AMBER if damage else GREEN)

    def _start(self) -> None:
        if (path := self.path) is None or not self._is_dataset:
            self.controls.fail(LabError("Open a dataset first."))
            return
        if self.shown:
            self.loading.cancel()
        work = reconstruction(path, self._result_path(), self._choices()[0])
        self._run(work, lambda outcome: self._opened(outcome, keep_marks=self.path == path))

    def _import(self) -> None:
        options = self.importer.form.options()
        if self.importer.on_bench:
            options |= {
                "bench": self._workspace.config.source,
                "calibration": self._workspace.calibration_path,
            }
        self._run_import(self.importer.file, options, self.importer.form.method_options())

    def _run_import(self, file: Path, options: dict[str, Any], method_options: dict[str, Any]) -> None:
        with suppress(OSError):  # the import says what is wrong with the folder
            self._workspace.folder.mkdir(parents=True, exist_ok=True)
        output = unused_path(self._workspace.folder / f"{file.stem}.h5")
        self._method_options[output] = method_options

        def work(progress: Progress) -> Path:
            return from_options(ImportFrames, options, file=file, output=output, progress=progress).run()

        def then(outcome: Path | Exception) -> None:
            self._opened(outcome)
            if options and isinstance(outcome, LabError) and not isinstance(outcome, CancelledError):
                self.controls.tell("")
                self.importer.ask(file, str(outcome))

        self._run(work, then, command_line("import", file, **options, output=output))

    def _plot_regions(self) -> None:
        assert self.shown is not None
        if not (name := self.grid.measured(regions=True)):
            self.controls.tell("First draw a region on a picture, with Box or Oval.", AMBER)
            return
        view = self.shown.path, self._choices(), self.lower_row.currentText(), name, self.grid.shown[name]
        self._run(partial(regions_over_time, *view), partial(self._show_series, self.shown))

    def _plot_scores(self) -> None:
        assert self.shown is not None
        self._run(
            partial(scores_by_level, self.shown.path, self._choices()), partial(self._show_series, self.shown)
        )

    def _show_series(self, source: Review, outcome: Series | Exception) -> None:
        if isinstance(outcome, Series):
            self.series_dialog = SeriesDialog(self, outcome, source.path, source.simulated)
            self.series_dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            self.series_dialog.show()

    def _export(self) -> None:
        assert self.shown is not None
        path = self.shown.path
        index = self.shown.index
        what = "frames as measured" if self._is_dataset else "reconstructions"
        kinds = f"OME-TIFF of all {what} (*.tif *.tiff);;Table of all frames (*.csv)"
        if self._is_dataset and self.shown.modality.export_suffixes:
            kinds += ";;This stack, for PtyLab (*.hdf5)"
        if output := choose_output(self, "Export", path.with_suffix(".tif"), kinds):
            damage: list[str] = []
            self._run(
                lambda progress: Export(
                    path, output, frame=index, overwrite=True, progress=progress, on_damage=damage.append
                ).run(),
                lambda outcome: self._saved(outcome, damage),
                command_line(
                    "export", path, frame=index if output.suffix == ".hdf5" else None, output=output
                ),
            )
