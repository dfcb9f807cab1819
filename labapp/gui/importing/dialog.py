"""Shows a file from elsewhere, crops and focuses it, and asks for what it does not say."""

import math
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSignalBlocker, Qt, QTimer
from PyQt6.QtWidgets import QApplication, QDialog, QGridLayout, QHBoxLayout, QProgressBar, QSlider, QWidget

from labapp.formats.stack import Selection
from labapp.gui.fields import button, plain_label, row, say, whole_number
from labapp.gui.importing.focus_pane import FocusPane, distance_text
from labapp.gui.importing.form import BENCH, HOLOGRAMS, LED_STACK, ImportForm
from labapp.gui.jobs import Latest
from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.theme import AMBER, RED
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.data import ImportFrames
from labapp.units import parse_lengths_m
from labapp.views.focusing import FocusCurve, Focusing, HologramFocusing, Opened, StackFocusing, opened
from labapp.views.measuring import bounds_px
from labapp.views.panels import Mark, Panel
from labapp_recon.errors import LabError, message_of

_CROP = "Crop"
_SETTLING_MS = 300
_SELECTION = ("dataset", "frame_axis", "channel", "gamma")


class ImportDialog(QDialog):
    """Reading, preparing and focusing each follow from the one before."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import frames")
        self.file = Path()
        self.form = ImportForm()
        self.heading = plain_label()
        self.message = plain_label()
        self.grid = PanelGrid(3, "")
        self.index = whole_number(0, 0, 0, "")
        self.index.setPrefix("frame ")
        self.index.setKeyboardTracking(False)
        self.frames = QSlider(Qt.Orientation.Horizontal)
        self.frames.setTracking(False)
        self.autofocus = button(
            "Autofocus", "Plot the focus curve, and go to its lowest point", self._autofocus
        )
        self.focus = FocusPane(self.autofocus)
        self.bar = QProgressBar()
        self.go = button(
            "Import", "Make a dataset of them in the runs' folder, and reconstruct it", self.accept
        )
        self._lay_out()
        self._opened: Opened | None = None
        self._focusing: Focusing | None = None
        self._focused: dict[str, Panel] = {}
        self._described: object = None  # the options that the preview is of
        self._problem = ""
        self._reading = Latest(self._show_frame, self)
        self._preparing = Latest(self._prepared, self)
        self._refocusing = Latest(self._show_focused, self)
        self._searching = Latest(self._searched, self)
        self._behind = False  # the slider has moved on since the refocusing began
        self._cropping = QTimer(self)
        self._cropping.setSingleShot(True)
        self._cropping.timeout.connect(lambda: self._changed("region"))
        self.form.changed.connect(self._changed)
        self.frames.valueChanged.connect(self.index.setValue)
        self.index.valueChanged.connect(self._read)
        self.focus.moved.connect(self._set_distance)
        self.grid.marks_changed.connect(self._crop_dragged)
        self.finished.connect(self._stop_search)

    def _lay_out(self) -> None:
        self.heading.setWordWrap(False)
        self.heading.setMinimumWidth(1)
        self.message.setMinimumHeight(2 * self.message.fontMetrics().lineSpacing())
        self.bar.setFixedWidth(160)
        self.bar.hide()
        self._frame_row = row(self.index, self.frames)
        buttons = QHBoxLayout()
        buttons.addWidget(self.message, 1)
        for widget in (self.bar, self.go, button("Cancel", "", self.reject)):
            buttons.addWidget(widget)
        layout = QGridLayout(self)
        layout.addWidget(self.heading, 0, 0, 1, 2)
        layout.addWidget(self.form.as_sidebar(), 1, 0, 3, 1)
        layout.addWidget(self.grid, 1, 1)
        layout.addWidget(self._frame_row, 2, 1)
        layout.addWidget(self.focus, 3, 1)
        layout.addLayout(buttons, 4, 0, 1, 2)
        layout.setRowStretch(1, 1)

    @property
    def busy(self) -> bool:
        workers = self._reading, self._preparing, self._refocusing, self._searching
        return self._cropping.isActive() or any(each.busy for each in workers)

    @property
    def on_bench(self) -> bool:
        return self.form.kind.currentText() == BENCH

    def ask(self, file: Path, problem: str = "") -> None:
        """The optics stay as they were for the last file."""
        if file.parent != self.file.parent:
            self.form.forget_the_files()
        if file != self.file:
            self.file = file
            self._opened = None
            self._focused = {}
            self.grid.start_afresh()
            self.form.crop.clear()
            with QSignalBlocker(self.index):
                self.index.setValue(0)
        self.heading.setText(file.name)
        self._problem = problem
        self._described = None
        self._tell("")
        if (parent := self.parentWidget()) and not self.isVisible():
            self.resize(parent.size())
        self.open()
        self._read()

    def _tell(self, text: str, colour: str | None = None) -> None:
        """Why the import failed stays until something is changed."""
        say(self.message, self._problem or text, RED if self._problem else colour)

    def _changed(self, name: str) -> None:
        if not self.isVisible():
            return
        self._problem = ""
        if name in _SELECTION:
            self._read()
        elif name in ("distance", "defocus"):
            self._tell("")
            self._refocus()
        else:
            self._prepare()

    def _read(self) -> None:
        options = self.form.options()
        selection = Selection(options["dataset"] or None, *(options[name] for name in _SELECTION[1:]))
        file = self.file
        index = self.index.value()
        self._reading.ask(lambda: opened(file, selection, index))

    def _show_frame(self, found: Opened | Exception) -> None:
        self._opened = None if isinstance(found, Exception) else found
        if isinstance(found, Exception):
            self._forget_focus()
            self._tell(message_of(found), RED)
            return
        self.heading.setText(f"{self.file.name}: {found.description}")
        for widget in (self.index, self.frames):
            with QSignalBlocker(widget):
                widget.setMaximum(found.count - 1)
                widget.setValue(found.index)
        self._frame_row.setVisible(found.count > 1)
        self._draw()
        self._prepare()

    def _draw(self) -> None:
        found = self._opened
        self.grid.show_panels(
            {"frame": found.panel, **self._focused} if found else {}, bool(found and found.simulated)
        )

    def _forget_focus(self) -> None:
        self._described = self._focusing = None
        self._focused = {}
        self._preparing.ask(lambda: None)
        self._stop_search()
        self.focus.setEnabled(False)
        self._draw()

    def _prepare(self) -> None:
        if (found := self._opened) is None:
            return
        kind = self.form.kind.currentText()
        options = self.form.options() | {"distance": None}
        described = self.file, kind, options, found.index if kind == HOLOGRAMS else None
        self.focus.setVisible(kind != BENCH)
        self.grid.tools.draw["crop"].setVisible(kind != BENCH)
        try:
            request = from_options(ImportFrames, options, file=self.file, output="")
        except LabError as error:
            self._forget_focus()
            self._tell(message_of(error), AMBER)
            return
        self._place_crop(found.panel, request.region)
        if described == self._described:
            return
        if kind == BENCH:
            self._forget_focus()
            self._tell("")
            return
        self._described = described
        self._stop_search()
        self._preparing.ask(
            lambda: StackFocusing(request) if kind == LED_STACK else HologramFocusing(request, found.index)
        )

    def _prepared(self, outcome: Focusing | Exception | None) -> None:
        if isinstance(outcome, Exception):
            self._forget_focus()
            self._tell(message_of(outcome), AMBER)
        elif outcome:
            self._focusing = outcome
            self.focus.setEnabled(True)
            self.focus.set_stops(outcome.stops_m)
            self._tell("Drag the slider until the specimen is sharp, or press Autofocus.")
            self._refocus()

    def _place_crop(self, frame: Panel, region: tuple[int, int, int, int] | None) -> None:
        if QApplication.mouseButtons() != Qt.MouseButton.NoButton:  # a crop may be in the drawing
            return
        with QSignalBlocker(self.grid):
            if region is None:
                self.grid.remove_marks(_CROP)
            else:
                corners_mm = frame.point_at(*region[::2]), frame.point_at(*region[1::2])
                self.grid.put_mark(Mark("crop", _CROP, frame.field, *corners_mm))

    def _crop_dragged(self) -> None:
        if self._opened is None or self.on_bench:
            return
        frame = self._opened.panel
        if (crop := self.grid.marks.get(_CROP)) is None:
            self.form.crop.clear()
        elif crop.field == frame.field:
            rows, columns = bounds_px(frame, (crop.start_mm, crop.end_mm))
            self.form.crop.setText(f"{rows.start}:{rows.stop}, {columns.start}:{columns.stop}")
        else:
            self._tell("Draw the crop on the frame itself.", AMBER)
        self._cropping.start(_SETTLING_MS)

    @property
    def _distance_field(self) -> Any:
        return self.form.defocus if self.form.kind.currentText() == LED_STACK else self.form.distance

    def _distances_m(self) -> tuple[list[float], int]:
        """As typed, and which is the shown frame's."""
        text = self._distance_field.text().strip()
        distances_m = parse_lengths_m(text, "The distance") if text.lower() not in ("", "auto") else [0.0]
        return distances_m, self.index.value() % len(distances_m)

    def _set_distance(self, distance_m: float) -> None:
        """Several planes move together, as a stage's steps are known better than its zero."""
        try:
            distances_m, shown = self._distances_m()
        except LabError:
            distances_m, shown = [0.0], 0
        own_m = float(f"{distance_m:.4g}")
        moved_m = [each - distances_m[shown] + own_m for each in distances_m]
        self._distance_field.setText(", ".join(distance_text(each, 6) for each in moved_m))
        self._distance_field.setCursorPosition(0)
        self._refocus()

    def _refocus(self) -> None:
        if (focusing := self._focusing) is None:
            return
        try:
            distances_m, shown = self._distances_m()
        except LabError as error:
            self._tell(message_of(error), AMBER)
            return
        self.focus.show_distance(distances_m[shown])
        self._behind = self._refocusing.busy  # a newer request would discard its pictures, all through a drag
        if not self._behind:
            self._refocusing.ask(lambda: focusing.pictures(distances_m[shown]))

    def _show_focused(self, outcome: dict[str, Panel] | Exception) -> None:
        if isinstance(outcome, Exception):
            self._tell(message_of(outcome), AMBER)
        self._focused = outcome if self._focusing and not isinstance(outcome, Exception) else {}
        self._draw()
        if self._behind:
            self._refocus()

    def _autofocus(self) -> None:
        if self._searching.busy:
            self._stop_search()
        elif focusing := self._focusing:
            near_m = self.focus.distance_m
            self.autofocus.setText("Stop")
            self._searching.ask(
                lambda: focusing.curve(near_m, lambda *report: self._searching.show_early(report))
            )

    def _stop_search(self) -> None:
        self.focus.show_curve(None)
        if self._searching.busy:
            self._searching.ask(lambda: None)

    def _searched(self, outcome: FocusCurve | Exception | tuple[str, int, int] | None) -> None:
        self.bar.setVisible(isinstance(outcome, tuple))
        if isinstance(outcome, tuple):
            self.bar.setFormat(outcome[0])
            self.bar.setRange(0, outcome[2])
            self.bar.setValue(outcome[1])
            return
        self.autofocus.setText("Autofocus")
        if isinstance(outcome, Exception):
            self._tell(message_of(outcome), AMBER)
        elif outcome:
            self.focus.show_curve(outcome)
            self._tell(outcome.remark, AMBER if math.isnan(outcome.best_m) else None)
            if not math.isnan(outcome.best_m):
                self._set_distance(outcome.best_m)
