"""Lays pictures out. A name keeps its view for as long as it is shown."""

from collections.abc import Callable, Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QPalette
from PyQt6.QtWidgets import QGridLayout, QWidget

from labapp.gui.fields import plain_label
from labapp.gui.pictures.picture import PanelView

_LARGE_SHARE, _SMALL_SHARE = 3, 2


class Board(QWidget):
    def __init__(self, placeholder: str, on_new_view: Callable[[PanelView], None]) -> None:
        super().__init__()
        self.views: dict[str, PanelView] = {}
        self.columns = 1
        self._on_new_view = on_new_view
        self._spare: list[PanelView] = []
        self._arrangement: tuple[Sequence[str], int, int] = ([], 0, 0)
        self._placeholder = plain_label(placeholder)
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._placeholder.setBackgroundRole(QPalette.ColorRole.Base)
        self._placeholder.setAutoFillBackground(True)
        self._placeholder.setMinimumSize(160, 100)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        self._grid.addWidget(self._placeholder, 0, 0)

    def arrange(self, names: Sequence[str], columns: int, large: int) -> None:
        if (names, columns, large) == self._arrangement:
            return
        self._arrangement = names, columns, large
        for name in self.views.keys() - set(names):
            self._spare.append(self.views.pop(name))
            self._spare[-1].picture.panel = None
        self.views = {name: self.views.get(name) or self._free_view() for name in names}
        for view in self._spare:
            view.hide()
            self._grid.removeWidget(view)
        self._placeholder.setVisible(not names)
        if large:
            rows = max(len(names) - large, 1)
            places = [(0, number, rows, 1) for number in range(large)]
            places += [(row, large, 1, 1) for row in range(len(names) - large)]
        else:
            places = [(*divmod(number, columns), 1, 1) for number in range(len(names))]
        for view, place in zip(self.views.values(), places, strict=True):
            self._grid.addWidget(view, *place)
            view.show()
        self.columns = max((column + 1 for _, column, _, _ in places), default=1)
        rows = max((row + 1 for row, _, _, _ in places), default=1)
        for column in range(self._grid.columnCount()):
            share = _LARGE_SHARE if column < large else _SMALL_SHARE
            self._grid.setColumnStretch(column, share if column < self.columns else 0)
        for row in range(self._grid.rowCount()):
            self._grid.setRowStretch(row, int(row < rows))

    def _free_view(self) -> PanelView:
        if self._spare:
            return self._spare.pop()
        view = PanelView()
        self._on_new_view(view)
        return view
