"""Small widgets that every tab uses."""

import re
from collections.abc import Callable
from html import escape
from pathlib import Path

from PyQt6.QtCore import QSize, Qt, pyqtSignal
from PyQt6.QtWidgets import (
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSpinBox,
    QToolButton,
    QWidget,
)

from labapp.files import unused_path
from labapp.gui.wording import in_window_words
from labapp.views.terms import explained

SIDEBAR_WIDTH_PX = 340
_FRAME = QSize(10, 36)  # a window's border and title bar


def plain_label(text: str = "") -> QLabel:
    """Never reads its text as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    return label


def caption(text: str = "") -> QLabel:
    """One line, which stays beside its neighbour however wide the window is."""
    label = plain_label(text)
    label.setWordWrap(False)
    label.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)
    return label


def resize_within_screen(window: QWidget, size: QSize) -> None:
    """At 200 % a full HD screen has 960 x 540 points. What the parent takes is known to fit."""
    screen = window.screen()
    assert screen is not None
    room = screen.availableSize() - _FRAME
    if (parent := window.parentWidget()) and (outer := parent.window()):
        room = room.expandedTo(outer.size())
    window.resize(size.boundedTo(room))


def keep_its_place(widget: QWidget) -> None:
    """So that nothing moves when it is hidden."""
    policy = widget.sizePolicy()
    policy.setRetainSizeWhenHidden(True)
    widget.setSizePolicy(policy)


def say(label: QLabel, text: str, colour: str | None = None) -> None:
    """In the window's own words, and with its terms explained in the tooltip."""
    label.setText(in_window_words(text))
    label.setToolTip(explained(text))
    if (style := f"color: {colour}" if colour else "") != label.styleSheet():
        label.setStyleSheet(style)


def plain_tip(text: str) -> str:
    return f"<span>{escape(text)}</span>"


def button(text: str, tip: str, action: Callable[[], object], shortcut: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(f"{tip} ({shortcut})" if shortcut else tip)
    widget.setShortcut(shortcut)
    widget.setAutoDefault(False)  # Enter in a field must not press whichever button comes first
    widget.clicked.connect(lambda: action())
    return widget


def whole_number(least: int, most: int, value: int, unit: str, least_means: str = "") -> QSpinBox:
    box = QSpinBox()
    box.setRange(least, most)
    box.setValue(value)
    box.setSpecialValueText(least_means)

    def name_unit(count: int) -> None:
        box.setSuffix(f" {unit.removesuffix('s') if count == 1 and len(unit) > 2 else unit}")

    box.valueChanged.connect(name_unit)
    name_unit(value)
    return box


def number(least: float, most: float, value: float, unit: str, decimals: int = 1) -> QDoubleSpinBox:
    box = QDoubleSpinBox()
    box.setDecimals(decimals)
    box.setRange(least, most)
    box.setValue(value)
    box.setSuffix(f" {unit}")
    box.setKeyboardTracking(False)  # or typing 100 would pass through 1 and 10
    return box


def row(*widgets: QWidget) -> QWidget:
    holder = QWidget()
    holder.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        if isinstance(widget, QLabel) and widget.text():  # a field's name or unit
            widget.setWordWrap(False)
            widget.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Preferred)
        layout.addWidget(widget)
    return holder


class Form(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(4, 4, 4, 4)
        self.rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, label: str, widget: QWidget, tip: str = "") -> None:
        if tip:
            widget.setToolTip(tip)
        if label:
            name = QLabel(label)
            name.setToolTip(widget.toolTip())
            self.rows.addRow(name, widget)
        else:
            self.rows.addRow(widget)

    def add_heading(self, text: str) -> None:
        heading = QLabel(text)
        heading.setStyleSheet("font-weight: bold")
        heading.setContentsMargins(0, 10 * bool(self.rows.rowCount()), 0, 0)
        self.rows.addRow(heading)

    def as_sidebar(self) -> QScrollArea:
        area = QScrollArea()
        area.setWidget(self)
        area.setWidgetResizable(True)
        area.setFixedWidth(SIDEBAR_WIDTH_PX)
        return area


def choose_file(parent: QWidget, title: str, start: Path | str, kinds: str = "") -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, str(start), kinds)
    return Path(name) if name else None


def choose_output(parent: QWidget, title: str, start: Path, kinds: str) -> Path | None:
    """Adds the chosen kind's extension to a name without one. It suggests no file that exists."""
    return _ask_for_output(parent, title, unused_path(start), kinds)


def _ask_for_output(parent: QWidget, title: str, start: Path, kinds: str) -> Path | None:
    """The dialog asks before it names a file that exists, but knows nothing of an added extension."""
    name, chosen = QFileDialog.getSaveFileName(parent, title, str(start), kinds)
    if not name:
        return None
    suffixes = re.findall(r"\*(\.\w+)", f"{chosen} {kinds}")
    if not suffixes or Path(name).suffix.lower() in suffixes:
        return Path(name)
    path = Path(name + suffixes[0])
    return _ask_for_output(parent, title, path, kinds) if path.exists() else path


class PathField(QWidget):
    """A path to type or pick. `kinds` filters files, or is None for folders; `words` stand in for paths."""

    changed = pyqtSignal()

    def __init__(
        self, text: str, kinds: str | None, folders: bool = False, words: dict[str, str] | None = None
    ) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.entry = QLineEdit(text)
        picker = QToolButton()
        menu = QMenu(self)
        self.entry.editingFinished.connect(self.changed)
        for word, meaning in (words or {}).items():
            menu.addAction(meaning, lambda word=word: self.set(word))
        if kinds is not None:
            menu.addAction("A file…", lambda: self._picked(choose_file(self, "Choose", self.text, kinds)))
        if kinds is None or folders:
            menu.addAction(
                "A folder…", lambda: self._picked(QFileDialog.getExistingDirectory(self, "Choose", self.text))
            )
        picker.setText("…")
        if len(menu.actions()) == 1:
            picker.clicked.connect(menu.actions()[0].trigger)
        else:
            picker.setMenu(menu)
            picker.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.entry)
        layout.addWidget(picker)

    @property
    def text(self) -> str:
        return self.entry.text().strip().strip('"')  # Windows' "Copy as path" adds quotes

    def set(self, text: str) -> None:
        self.entry.setText(text)
        self.changed.emit()

    def _picked(self, path: Path | str | None) -> None:
        if path:
            self.set(str(path))
