"""The one picture view: pictures that zoom together, and the tools that read them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from itertools import count

from PyQt6.QtCore import QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QResizeEvent
from PyQt6.QtWidgets import QWIDGETSIZE_MAX, QSizePolicy, QVBoxLayout, QWidget

from labapp.gui.fields import plain_label
from labapp.gui.pictures.board import Board
from labapp.gui.pictures.contrast import ContrastPane
from labapp.gui.pictures.drawer import Drawer
from labapp.gui.pictures.figure_dialog import FigureDialog, Source
from labapp.gui.pictures.picture import PanelView, point_of
from labapp.gui.pictures.readings import ProfilePane, RegionsPane
from labapp.gui.pictures.toolbar import PictureTools
from labapp.views.looks import Looks
from labapp.views.measuring import reading_at
from labapp.views.panels import Field, Mark, MarkKind, Panel, Point

_LOW_PX = 420  # a grid that is lower has room for one pane at a time
_LOW_DRAWER_PX = 130
_HINT = "Scroll to zoom, drag to pan, and double-click to fit. Click a picture to have the tools act on it."
_ONLY_ONE = {"line": "Profile", "background": "Background", "crop": "Crop"}


class PanelGrid(QWidget):
    """Pictures of one field share their zoom and their marks. Each name keeps its contrast."""

    marks_changed = pyqtSignal()
    lowness_changed = pyqtSignal(bool)

    def __init__(self, columns: int, placeholder: str) -> None:
        super().__init__()
        self.looks = Looks()
        self.marks: dict[str, Mark] = {}
        self.source = Source()
        self.figure_dialog: FigureDialog | None = None
        self.tools = PictureTools()
        self.readout = plain_label()
        self.drawer = Drawer()
        self._aside: QVBoxLayout | None = None
        self._board = Board(placeholder, self._adopt)
        self._columns = self._usual_columns = columns
        self._large = 0
        self._panels: Mapping[str, Panel] = {}
        self._simulated = False
        self._clicked = ""
        self._zooms: dict[Field, QRectF] = {}
        self._pointer: tuple[PanelView, Point] | None = None
        self._drawing = ""  # the name of the mark
        self._lay_out()
        self.drawer.due.connect(lambda: self._read(at_once=False))
        self.tools.fit.triggered.connect(self.fit)
        self.tools.contrast.toggled.connect(lambda: self._read())
        self.tools.optical_path.toggled.connect(self._show)
        self.tools.hidden_changed.connect(self._show)
        self.tools.drawing_changed.connect(self._tool_changed)
        self.tools.clear_marks.triggered.connect(lambda: self.remove_marks(*self.marks))
        self.tools.figure.triggered.connect(self._ask_for_figure)
        self._show()
        self._read()

    def _lay_out(self) -> None:
        self.readout.setWordWrap(False)
        self.readout.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        layout = self._column = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.tools)
        layout.addWidget(self._board, 1)
        layout.addWidget(self.readout)
        layout.addWidget(self.drawer)

    def beside(self, sidebar: QWidget) -> QVBoxLayout:
        """A column for the sidebar. On a low screen the drawer moves under it, and leaves the pictures be."""
        self._aside = QVBoxLayout()
        self._aside.addWidget(sidebar, 1)
        return self._aside

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        if (is_low := self.height() < _LOW_PX) != self.drawer.is_low:
            column = self._aside if is_low and self._aside is not None else self._column
            column.addWidget(self.drawer)
            self.drawer.setMaximumHeight(
                _LOW_DRAWER_PX if is_low and column is self._column else QWIDGETSIZE_MAX
            )
            self.drawer.set_low(is_low)
            self.lowness_changed.emit(is_low)

    @cached_property
    def contrast(self) -> ContrastPane:
        """Panes are made when first needed, as each takes a while."""
        pane = ContrastPane()
        pane.levels_set.connect(lambda levels: self._restyle(levels=levels))
        pane.colour_map_set.connect(lambda name: self._restyle(colour_map=name))
        return self.drawer.add(pane, "Contrast", share=3)

    @cached_property
    def profile(self) -> ProfilePane:
        pane = ProfilePane()
        pane.width_px.valueChanged.connect(self._widen_line)
        return self.drawer.add(pane, "Profile", share=4)

    @cached_property
    def regions(self) -> RegionsPane:
        return self.drawer.add(RegionsPane(), "Regions", share=6)

    @property
    def views(self) -> dict[str, PanelView]:
        return self._board.views

    @property
    def shown(self) -> dict[str, Panel]:
        """With their present units, contrast and marks."""
        return {name: view.picture.panel for name, view in self.views.items() if view.picture.panel}

    @property
    def chosen(self) -> str:
        """The name of the picture that the tools act on: the last one clicked, or else the first."""
        return self._clicked if self._clicked in self.views else next(iter(self.views), "")

    def choose(self, name: str) -> None:
        self._clicked = name
        self._read()

    def show_panels(
        self, panels: Mapping[str, Panel], simulated: bool, columns: int | None = None, large: int = 0
    ) -> None:
        """With `large`, that many stand abreast, and the rest above one another beside them."""
        self._panels = panels
        self._simulated = simulated
        self._columns = columns or self._usual_columns
        self._large = large
        self._show()

    def start_afresh(self) -> None:
        """For another file: no pictures, zoom, contrast or marks."""
        self.looks = Looks()
        self._clicked = ""
        self.fit()
        self.remove_marks(*self.marks)
        self.show_panels({}, False)

    def fit(self) -> None:
        self._zooms.clear()
        for view in self.views.values():
            view.picture.fit()

    def put_mark(self, mark: Mark) -> None:
        self.marks[mark.name] = mark
        self._show()
        self.marks_changed.emit()

    def remove_marks(self, *names: str) -> None:
        for name in names:
            self.marks.pop(name, None)
        self._show()
        self.marks_changed.emit()

    def measured(self, regions: bool) -> str:
        """The picture on which the regions, or else the line, are read: the chosen one if it has them."""
        shown = self.shown
        for name in filter(None, (self.chosen, *shown)):
            if any(mark.is_region if regions else mark.kind == "line" for mark in shown[name].marks):
                return name
        return ""

    def _show(self) -> None:
        self.tools.offer(self._panels, bool(self.marks))
        visible = [name for name in self._panels if name not in self.tools.hidden] or list(self._panels)
        large = len(set(visible) & set(list(self._panels)[: self._large]))
        self._board.arrange(visible, self._columns, large)
        for name, view in self.views.items():
            panel = self.looks.applied(name, self._panels[name], self.tools.optical_path.isChecked())
            field = panel.field
            before = view.picture.panel
            marks = tuple(mark for mark in self.marks.values() if mark.field == field)
            view.show_panel(replace(panel, marks=marks) if marks else panel, self._simulated)
            if before is None or before.field != field:
                self._zoom(view)
        self.drawer.mark_stale()

    def _adopt(self, view: PanelView) -> None:
        view.picture.view.sigRangeChangedManually.connect(lambda: self._follow(view))
        view.pressed.connect(
            lambda: self.choose(next(name for name in self.views if self.views[name] is view))
        )
        view.double_clicked.connect(self.fit)
        view.pointed.connect(partial(self._point, view))
        view.marks.moved.connect(self.put_mark)
        view.marks.removed.connect(self.remove_marks)

    def _follow(self, leader: PanelView) -> None:
        assert leader.picture.panel is not None
        self._zooms[leader.picture.panel.field] = leader.picture.view.viewRect()
        for view in self.views.values():
            if view is not leader:
                self._zoom(view)

    def _zoom(self, view: PanelView) -> None:
        if view.picture.panel and (zoom := self._zooms.get(view.picture.panel.field)):
            view.picture.view.setRange(zoom, padding=0)
        else:
            view.picture.fit()

    def _restyle(self, **changes: object) -> None:
        if self.chosen:
            self.looks.change(self.chosen, **changes)
            self._show()

    def _tool_changed(self, kind: MarkKind | None) -> None:
        self._drawing = ""
        for view in self.views.values():
            view.picture.view.draw = partial(self._draw, view, kind) if kind else None
            view.marks.set_passive(kind is not None)
            view.setCursor(Qt.CursorShape.CrossCursor if kind else Qt.CursorShape.ArrowCursor)
        self._read_pointer()

    def _draw(self, view: PanelView, kind: MarkKind, start_mm: Point, end_mm: Point, finished: bool) -> None:
        assert view.picture.panel is not None
        if not self._drawing:
            names = (f"{'Ruler' if kind == 'ruler' else 'Region'} {number}" for number in count(1))
            self._drawing = _ONLY_ONE.get(kind) or next(name for name in names if name not in self.marks)
        width_px = self.profile.width_px.value() if kind == "line" else 1
        self.put_mark(Mark(kind, self._drawing, view.picture.panel.field, start_mm, end_mm, width_px))
        if finished:
            self.tools.stop_drawing()
            self._read()

    def _widen_line(self, width_px: int) -> None:
        if line := self.marks.get(_ONLY_ONE["line"]):
            self.put_mark(replace(line, width_px=width_px))

    def _point(self, view: PanelView, point_mm: Point | None) -> None:
        self._pointer = None if point_mm is None else (view, point_mm)
        self._read_pointer()

    def _read_pointer(self) -> None:
        reading = ""
        if self._pointer and (panel := self._pointer[0].picture.panel) and not panel.abscissa:
            reading = reading_at(panel, self._pointer[1])
        hint = "Drag on a picture to draw it." if self.tools.drawing else _HINT * bool(self.views)
        self.readout.setText(reading or hint)
        self.readout.setEnabled(bool(reading or self.tools.drawing))

    def _read(self, at_once: bool = True) -> None:
        if self._drawing:  # a pane that opened now would move the picture under the pointer
            return
        wanted = self._wanted_panes()
        self.drawer.fill(wanted, at_once)
        for name, view in self.views.items():
            view.set_framed(name == self.chosen and len(self.views) > 1 and bool(wanted))
        self._read_pointer()

    def _wanted_panes(self) -> dict[QWidget, Callable[[], None]]:
        """Each with what fills it."""
        shown = self.shown
        wanted: dict[QWidget, Callable[[], None]] = {}
        if self.tools.contrast.isChecked() and shown:
            automatic = self.looks.is_automatic(self.chosen)
            wanted[self.contrast] = partial(self.contrast.show_panel, shown[self.chosen], automatic)
        if own := shown.get(self.measured(regions=False)):
            alike = [each for each in shown.values() if (each.field, each.units) == (own.field, own.units)]
            alike.sort(key=lambda panel: panel is not own)
            line = self.marks[_ONLY_ONE["line"]]
            wanted[self.profile] = partial(self.profile.show_profiles, alike, line, self._simulated)
        if own := shown.get(self.measured(regions=True)):
            wanted[self.regions] = partial(self.regions.show_regions, own, self._simulated)
        return wanted

    def _ask_for_figure(self) -> None:
        panels = {}
        for name, panel in self.shown.items():
            zoom = self._zooms.get(panel.field)
            window_mm = None if zoom is None else (point_of(zoom.topLeft()), point_of(zoom.bottomRight()))
            panels[name] = replace(panel, window_mm=window_mm)
        columns = (
            math.ceil(math.sqrt(len(panels))) if self._large and len(panels) > 3 else self._board.columns
        )
        if self.figure_dialog and not self.figure_dialog.job.running:
            self.figure_dialog.previewing.wait()
            self.figure_dialog.deleteLater()
        self.figure_dialog = FigureDialog(self, panels, columns, self._simulated, self.source)
        self.figure_dialog.open()
