"""The buttons above the pictures."""

from collections.abc import Mapping

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QAction, QActionGroup
from PyQt6.QtWidgets import QMenu, QToolBar, QToolButton

from labapp.views.panels import MarkKind, Panel

_DRAWING_TOOLS: dict[MarkKind, tuple[str, str]] = {
    "crop": ("Crop", "Draw round the part of the frame that is to be imported"),
    "line": ("Profile", "Draw a line, and plot the pictures along it"),
    "ruler": ("Ruler", "Measure a length and an angle"),
    "box": ("Box", "Draw a rectangular region, and read its statistics"),
    "oval": ("Oval", "Draw an oval region, and read its statistics"),
    "background": ("Background", "Draw a region of empty ground. Its mean is taken from all other regions"),
}


class PictureTools(QToolBar):
    drawing_changed = pyqtSignal(object)  # the kind of mark that a drag draws, or None
    hidden_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.hidden: set[str] = set()
        self._panels: Mapping[str, Panel] = {}
        self.fit = self._add("Fit", "Show all of each picture")
        self.contrast = self._add("Contrast", "The histogram, black and white, and the colour map", True)
        self.optical_path = self._add("Optical path", "Read phase as nanometres of optical path", True)
        self.addSeparator()
        self.draw = {kind: self._add(*words, True) for kind, words in _DRAWING_TOOLS.items()}
        self.draw["crop"].setVisible(False)
        group = QActionGroup(self)
        group.setExclusionPolicy(QActionGroup.ExclusionPolicy.ExclusiveOptional)
        for action in self.draw.values():
            group.addAction(action)
            action.toggled.connect(lambda: self.drawing_changed.emit(self.drawing))
        self.clear_marks = self._add("Clear", "Remove all lines and regions. A right click removes one")
        self.addSeparator()
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._list_panels)
        self._choose = self._add("Panels ", "Choose which pictures are shown")
        self._choose.setMenu(self.menu)
        self.button(self._choose).setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.figure = self._add(
            "Figure…", "Save pictures as they are shown: PDF, SVG, PNG, or a film of a series"
        )
        # On a narrow screen the last tools lie behind this button, whose own icon is black.
        more = self.findChild(QToolButton, "qt_toolbar_ext_button")
        assert more is not None
        more.setArrowType(Qt.ArrowType.RightArrow)

    def button(self, action: QAction) -> QToolButton:
        widget = self.widgetForAction(action)
        assert isinstance(widget, QToolButton)
        return widget

    @property
    def drawing(self) -> MarkKind | None:
        return next((kind for kind, action in self.draw.items() if action.isChecked()), None)

    def stop_drawing(self) -> None:
        for action in self.draw.values():
            action.setChecked(False)

    def offer(self, panels: Mapping[str, Panel], has_marks: bool) -> None:
        """Enables what applies."""
        self._panels = panels
        for action in (self.fit, self.contrast, self.figure, *self.draw.values()):
            action.setEnabled(bool(panels))
        self._choose.setEnabled(len(panels) > 1)
        self.clear_marks.setEnabled(has_marks)
        self.optical_path.setEnabled(any(panel.wavelength_m for panel in panels.values()))

    def _add(self, text: str, tip: str, checkable: bool = False) -> QAction:
        action = QAction(text, self)
        action.setIconText(text)
        action.setToolTip(tip)
        action.setCheckable(checkable)
        self.addAction(action)
        return action

    def _list_panels(self) -> None:
        self.menu.clear()
        for name, panel in self._panels.items():
            action = QAction(panel.title.replace("&", "&&"), self.menu)
            action.setCheckable(True)
            action.setChecked(name not in self.hidden)
            action.toggled.connect(lambda _, name=name: self._toggle(name))
            self.menu.addAction(action)

    def _toggle(self, name: str) -> None:
        self.hidden ^= {name}
        self.hidden_changed.emit()
