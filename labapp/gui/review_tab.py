"""Opens stored files, compares methods on them, reconstructs and exports."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QSlider, QWidget

from labapp.files import atomic_output, unused_path
from labapp.formats.ptylab import is_ptylab
from labapp.gui.fields import Form, button, choose_file, choose_output, plain_label, row, say, whole_number
from labapp.gui.image_view import PanelGrid
from labapp.gui.import_dialog import ImportDialog
from labapp.gui.job_bar import JobBar, command_line
from labapp.gui.jobs import Job, Latest
from labapp.gui.method_box import MethodBox
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.workspace import Workspace
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.data import Export, ImportFrames, Reconstruct
from labapp.jobs.requests.shared import MethodChoice
from labapp.storage.result import open_stored
from labapp.views.panels import Panel, save_panels
from labapp.views.review import Compared, Review, error_panel, is_labapp_file, review, spectrum_panel
from labapp_recon.errors import LabError, message_of
from labapp_recon.methods import METHODS
from labapp_recon.progress import Progress

_COLUMNS = 3
_EXPORTS = "OME-TIFF of all frames (*.tif);;Table of all frames (*.csv);;These pictures (*.png)"


class ReviewTab(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.job = Job(self)
        self.path: Path | None = None
        self.shown: Review | None = None
        self.about = plain_label()
        self.figures = plain_label()
        self.importer = ImportDialog(self)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.index = whole_number(0, 0, 0, "")
        self.slider.setMaximum(0)
        self.first, self.second = MethodBox(workspace), MethodBox(workspace, baseline=True)
        self.absorbing = QCheckBox("The specimen absorbs: show amplitude")
        self.lower_row = QComboBox()
        self.lower_row.addItems(["error maps", "spectra"])
        self.export = button(
            "Export…", "Save these pictures, a table, or all frames as OME-TIFF", self._export
        )
        form = Form()
        form.add(
            "",
            button("Open…", "A dataset, a result, or frames from elsewhere. Or drop one here", self.choose),
        )
        form.add("", self.about)
        form.add("Frame", row(self.slider, self.index), "Counted from 0")
        form.add("Method", self.first)
        form.add("Compare with", self.second)
        form.add("", self.absorbing, "For approximant, gerchberg-saxton and poisson-tv")
        form.add("Lower row", self.lower_row, "Error maps need the true object")
        form.add("", self.figures)
        form.add("", self.export)
        self.grid = PanelGrid(_COLUMNS, "Open or drop a dataset, a result, or frames from elsewhere.")
        self.controls = JobBar(
            self.job, "Reconstruct all", "Every frame, by the first method, into a result file", self._start
        )
        layout = QGridLayout(self)
        layout.addWidget(form.as_sidebar(), 0, 0)
        layout.addWidget(self.grid, 0, 1)
        layout.addWidget(self.controls, 1, 0, 1, 2)
        layout.setRowStretch(0, 1)
        self.loading = Latest(self._show, self)
        self._panels: dict[str, Panel] = {}
        self._then: Callable[[Path | Exception], None] = self._opened
        self.slider.valueChanged.connect(self.index.setValue)
        self.index.valueChanged.connect(self.slider.setValue)
        for signal in (
            self.index.valueChanged,
            self.first.currentIndexChanged,
            self.second.currentIndexChanged,
            self.absorbing.toggled,
        ):
            signal.connect(self._refresh)
        self.lower_row.currentIndexChanged.connect(lambda: self._show(self.shown) if self.shown else None)
        self.importer.accepted.connect(self._import)
        self.job.ended.connect(lambda outcome: self._then(outcome))
        workspace.recorded.connect(self.open)

    def choose(self) -> None:
        start = next(iter(self._workspace.remembered("recent")), self._workspace.folder / "x").parent
        if path := choose_file(self, "Open", start):
            self.open(path)

    def open(self, path: Path) -> None:
        if not is_labapp_file(path):
            self._bring_in(path)
            return
        with suppress(LabError), open_stored(path) as stored:  # the review says what is wrong with the file
            for box in (self.first, self.second):
                box.suit(type(stored.modality))
            self.absorbing.setVisible(stored.modality.quantity == "phase")
        self.path = path
        self.shown = None
        self._workspace.remember("recent", path)
        self.index.setValue(0)
        self._refresh()

    def _bring_in(self, file: Path) -> None:
        """A PtyLab file states all that is needed. Other frames need the operator's word."""
        with suppress(LabError):
            if is_ptylab(file):
                self._run_import(file, {})
                return
        self.importer.ask(file)

    def _import_path(self, file: Path) -> Path:
        with suppress(OSError):  # the import says what is wrong with the folder
            self._workspace.folder.mkdir(parents=True, exist_ok=True)
        return unused_path(self._workspace.folder / f"{file.stem}.h5")

    def _choice(self, box: MethodBox) -> dict[str, Any]:
        """Its options, with absorption if the operator says so and it is no trained method."""
        options: dict[str, Any] = box.currentData()
        trained = "model" in options or any(
            each.weights for each in METHODS if each.name == options.get("method")
        )
        return options | {
            "absorbing": self.absorbing.isChecked() and not (self.absorbing.isHidden() or trained)
        }

    def showEvent(self, event: QShowEvent | None) -> None:
        if self.shown is None:
            self._refresh()

    def _result_path(self) -> Path:
        assert self.path is not None
        choice = self.first.choice
        name = Path(choice.model).stem if choice.model else choice.method or "result"
        return unused_path(self.path.with_suffix(f".{name}.h5"))

    def _refresh(self) -> None:
        if (path := self.path) is None or not self.isVisible():
            return
        index = self.index.value()
        choices = [MethodChoice(**self._choice(box)) for box in (self.first, self.second)]
        say(self.figures, "Working…")
        self.loading.ask(lambda: review(path, index, choices, self.loading.show_early))
        if not self.job.running:
            self.controls.show_command(
                command_line("reconstruct", path, **self._choice(self.first), output=self._result_path())
            )

    def _show(self, found: Review | Exception) -> None:
        if isinstance(found, Exception):
            self.shown = None
            self.grid.show_panels({}, False)
            say(self.figures, message_of(found), RED)
            return
        assert self.path is not None
        self.shown = found
        simulated = bool(found.origin.simulated_devices)
        light = (
            "light level unknown" if math.isnan(found.photons) else f"{found.photons:.3g} photons per pixel"
        )
        say(
            self.about,
            f"{self.path.name}\n{found.origin}\n{found.counted}; {light}",
            AMBER if simulated else None,
        )
        self.slider.setMaximum(found.frames - 1)
        self.index.setMaximum(found.frames - 1)
        for widget in (self.first, self.second, self.absorbing):
            widget.setEnabled(found.kind == "dataset")
        estimates = [panel for compared in found.compared for panel in compared.panels]
        truth = found.truth
        upper = [panel for panel in (truth or found.frame, *estimates) if panel]
        if truth and self.lower_row.currentText() == "error maps":
            lower = [
                found.frame or spectrum_panel(truth),
                *(error_panel(panel, truth) for panel in estimates),
            ]
        else:
            lower = [spectrum_panel(panel) for panel in upper]
        lower[: len(found.others)] = found.others
        self._panels = {f"{number}": panel for number, panel in enumerate(upper + lower)}
        self.grid.show_panels(self._panels, simulated, columns=len(upper))
        flagged = any(compared.misfit > 1 for compared in found.compared[:1])
        lines = [_figures_line(compared) for compared in found.compared]
        if not found.finished:
            lines = ["A first picture. Working…"]
        say(self.figures, "\n\n".join([*lines, *found.notes]), RED if flagged else None)

    def _run(
        self, work: Callable[[Progress], Path], then: Callable[[Path | Exception], None], command: str = ""
    ) -> None:
        if self.job.running:
            self.controls.tell("Wait for the running job, or stop it.", AMBER)
            return
        if command:
            self.controls.show_command(command)
        self._then = then
        self.job.start(work)

    def _opened(self, outcome: Path | Exception) -> None:
        if isinstance(outcome, Path):
            self.open(outcome)
        self._saved(outcome)

    def _saved(self, outcome: Path | Exception, damage: Sequence[str] = ()) -> None:
        if isinstance(outcome, Path):
            self.controls.tell(" ".join([f"Saved {outcome}.", *damage[:5]]), AMBER if damage else GREEN)

    def _start(self) -> None:
        if self.path is None or (self.shown and self.shown.kind != "dataset"):
            self.controls.fail(LabError("Open a dataset first."))
            return
        request = Reconstruct(self.path, self._result_path(), **self._choice(self.first))
        self._run(lambda progress: replace(request, progress=progress).run(), self._opened)

    def _import(self) -> None:
        options = self.importer.options()
        if self.importer.on_bench.isChecked():
            options |= {
                "bench": self._workspace.config.source,
                "calibration": self._workspace.calibration_path,
            }
        self._run_import(self.importer.file, options)

    def _run_import(self, file: Path, options: dict[str, Any]) -> None:
        output = self._import_path(file)

        def then(outcome: Path | Exception) -> None:
            self._opened(outcome)
            if options and isinstance(outcome, LabError):
                self.importer.ask(file, str(outcome))

        self._run(
            lambda progress: from_options(
                ImportFrames, options, file=file, output=output, progress=progress
            ).run(),
            then,
            command_line("import", file, **options, output=output),
        )

    def _export(self) -> None:
        path = self.path
        found = self.shown
        panels = list(self._panels.values())
        if path is None or found is None:
            self.controls.fail(LabError("Open a file first."))
        elif output := choose_output(self, "Export", path.with_suffix(""), _EXPORTS):
            heading = f"{found.origin}: {path.name}, frame {self.index.value()}"

            damage: list[str] = []

            def work(progress: Progress) -> Path:
                if output.suffix.lower() != ".png":
                    return Export(
                        path, output, overwrite=True, progress=progress, on_damage=damage.append
                    ).run()
                with atomic_output(output, overwrite=True) as scratch:
                    save_panels(scratch, [panels[: len(panels) // 2], panels[len(panels) // 2 :]], heading)
                return output

            self._run(
                work,
                lambda outcome: self._saved(outcome, damage),
                command_line("export", path, frame=self.index.value() or None, output=output),
            )


def _figures_line(compared: Compared) -> str:
    scores = (
        "PCC {pcc:.3f}, PSNR {psnr_db:.1f} dB, SSIM {ssim:.3f}\n".format(**compared.scores)
        if compared.scores
        else ""
    )
    fit = "does NOT explain its frame" if compared.misfit > 1 else "explains its frame"
    return (
        f"{compared.method}\n{scores}{'its fit could not be judged' if math.isnan(compared.misfit) else fit}"
    )
