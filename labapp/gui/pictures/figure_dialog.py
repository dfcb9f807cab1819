"""Saves chosen pictures as they are shown: as a figure, or over all frames as a film."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QPixmap
from PyQt6.QtWidgets import QCheckBox, QComboBox, QDialog, QGridLayout, QListWidget, QListWidgetItem, QWidget

from labapp.files import atomic_output
from labapp.gui.fields import Form, button, choose_output, number, plain_label, say, whole_number
from labapp.gui.job_bar import JobBar
from labapp.gui.jobs import Job, Latest
from labapp.gui.theme import GREEN, RED
from labapp.views.page import DPI_RANGE, FILM_DPI, FILM_SUFFIX, WIDTH_RANGE_MM, Page, in_rows
from labapp.views.panels import Panel
from labapp_recon.errors import LabError, message_of
from labapp_recon.progress import Progress

Stills = Callable[[Mapping[str, Panel], Progress], Iterable[tuple[Sequence[Panel], str]]]

_FORMATS = {"PDF": ".pdf", "SVG": ".svg", "PNG": ".png"}
_PREVIEW_PX = 620, 380


@dataclass(frozen=True)
class Source:
    """What the pictures are of."""

    caption: str = ""
    stem: Path = Path("figure")  # the suggested file, less its extension
    stills: Stills | None = None  # of every frame, like the given pictures; None where there is no series


class FigureDialog(QDialog):
    def __init__(
        self, parent: QWidget, panels: Mapping[str, Panel], columns: int, simulated: bool, source: Source
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Save a figure")
        self._panels = panels
        self._simulated = simulated
        self._source = source
        self.job = Job(self)
        self.chosen = QListWidget()
        self.chosen.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        for name, panel in panels.items():
            item = QListWidgetItem(panel.title, self.chosen)
            item.setData(Qt.ItemDataRole.UserRole, name)
            item.setCheckState(Qt.CheckState.Checked)
        self.format = QComboBox()
        for label, suffix in (_FORMATS | ({"Film (MP4)": FILM_SUFFIX} if source.stills else {})).items():
            self.format.addItem(label, suffix)
        self.width_mm = number(*WIDTH_RANGE_MM, Page.width_mm, "mm")
        self.dpi = whole_number(*DPI_RANGE, Page.dpi, "dpi")
        self.columns = whole_number(1, len(panels), columns, "")
        self.rate = number(0.1, 120, 10, "frames/s")
        self.lettered = QCheckBox("Letter the panels")
        self.with_marks = QCheckBox("Show lines and regions")
        self.with_caption = QCheckBox("Name the file and the frame")
        self.with_marks.setChecked(True)
        self.with_caption.setChecked(True)
        self.size_text = plain_label()
        self.preview = plain_label()
        self.preview.setFixedSize(*_PREVIEW_PX)
        self.preview.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.controls = JobBar(self.job, "Save…", "At the present zoom and contrast", self._save)
        self.controls.command.hide()
        self._lay_out()
        self.previewing = Latest(self._show_preview, self)
        model = self.chosen.model()
        assert model is not None
        self.format.currentIndexChanged.connect(self._format_changed)
        for signal in (
            self.chosen.itemChanged,
            model.rowsMoved,
            *(box.valueChanged for box in (self.width_mm, self.dpi, self.columns)),
            *(box.toggled for box in (self.lettered, self.with_marks, self.with_caption)),
        ):
            signal.connect(self._changed)
        self.job.ended.connect(self._ended)
        self.finished.connect(self.job.cancel)
        self._format_changed()

    def _lay_out(self) -> None:
        form = Form()
        form.add("", self.chosen, "Tick the pictures, and drag them into order")
        form.add("Format", self.format, "PDF and SVG keep text and lines editable")
        form.add("Width", self.width_mm, "A journal's column is about 86 mm, and its page 180 mm")
        form.add("Resolution", self.dpi)
        form.add("Columns", self.columns)
        form.add("Speed", self.rate, "Of a film")
        for widget in (self.lettered, self.with_marks, self.with_caption, self.size_text):
            form.add("", widget)
        layout = QGridLayout(self)
        layout.addWidget(form, 0, 0)
        layout.addWidget(self.preview, 0, 1, 1, 2)
        layout.addWidget(self.controls, 1, 0, 1, 2)
        layout.addWidget(button("Close", "", self.reject), 1, 2, Qt.AlignmentFlag.AlignBottom)
        layout.setColumnStretch(1, 1)

    @property
    def _is_film(self) -> bool:
        return bool(self.format.currentData() == FILM_SUFFIX)

    def _ticked(self) -> dict[str, Panel]:
        items = filter(None, map(self.chosen.item, range(self.chosen.count())))
        names = [item.data(Qt.ItemDataRole.UserRole) for item in items if item.checkState().value]
        bare = not self.with_marks.isChecked()
        return {name: replace(self._panels[name], marks=()) if bare else self._panels[name] for name in names}

    def _layout(self) -> tuple[list[Sequence[Panel]], str, Page]:
        """The rows, the heading and the page."""
        if not (panels := list(self._ticked().values())):
            raise LabError("Tick at least one picture.")
        return (
            in_rows(panels, self.columns.value()),
            self._source.caption * self.with_caption.isChecked(),
            Page(self.width_mm.value(), self.dpi.value(), self.lettered.isChecked()),
        )

    def _format_changed(self) -> None:
        self.rate.setEnabled(self._is_film)
        self.dpi.setValue(FILM_DPI if self._is_film else Page.dpi)
        self._changed()

    def _changed(self) -> None:
        try:
            rows, heading, page = self._layout()
        except LabError as error:
            self._show_preview(error)
            return
        dots = _PREVIEW_PX[0] * self.devicePixelRatioF()

        def drawn() -> tuple[bytes, str]:
            from labapp.views.figures import PanelFigure

            figure = PanelFigure(rows, heading, self._simulated, page)
            stream = BytesIO()
            figure.preview(stream, dots)
            pixels = f"{page.pixels(page.width_mm)} x {page.pixels(figure.height_mm)} pixels"
            return stream.getvalue(), f"{page.width_mm:g} x {figure.height_mm:.0f} mm\n{pixels}"

        self.previewing.ask(drawn)

    def _show_preview(self, outcome: tuple[bytes, str] | Exception) -> None:
        if isinstance(outcome, Exception):
            self.preview.clear()
            say(self.size_text, message_of(outcome), RED)
            return
        picture = QPixmap()
        picture.loadFromData(outcome[0])
        ratio = self.devicePixelRatioF()
        picture = picture.scaled(
            self.preview.size() * ratio,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        picture.setDevicePixelRatio(ratio)
        self.preview.setPixmap(picture)
        say(self.size_text, outcome[1])

    def _save(self) -> None:
        try:
            rows, heading, page = self._layout()
        except LabError as error:
            self.controls.fail(error)
            return
        suffix = self.format.currentData()
        stem = self._source.stem
        kind = f"{'Films' if self._is_film else 'Figures'} (*{suffix})"
        if not (output := choose_output(self, "Save a figure", stem.with_name(stem.name + suffix), kind)):
            return
        stills = self._source.stills if self._is_film else None
        ticked = self._ticked()
        frames_per_s = self.rate.value()

        def work(progress: Progress) -> Path:
            from labapp.views.figures import save_figure

            progress("Drawing", 0, 1)
            with atomic_output(output, overwrite=True) as scratch:
                if stills is None:
                    save_figure(scratch, rows, heading, self._simulated, page)
                else:
                    from labapp.views.film import save_film

                    each = ((panels, text * bool(heading)) for panels, text in stills(ticked, progress))
                    save_film(scratch, rows, each, self._simulated, page, frames_per_s)
            return output

        self.job.start(work)

    def _ended(self, outcome: object) -> None:
        if isinstance(outcome, Path):
            self.controls.tell(f"Saved {outcome}.", GREEN)
