"""The panes under the pictures."""

from collections.abc import Callable, Mapping

from PyQt6.QtCore import QSignalBlocker, QTimer, pyqtSignal
from PyQt6.QtWidgets import QHBoxLayout, QSizePolicy, QTabBar, QVBoxLayout, QWidget

_PANE_PX = 100, 140
_READING_PERIOD_MS = 150  # the numbers follow a live picture no faster than they can be read


class Drawer(QWidget):
    """The open panes stand abreast. On a low screen one is shown at a time, and `tabs` choose it.

    They are filled in turn, so that a live view costs no more with all of them open.
    """

    due = pyqtSignal()  # it is time to call `fill`

    def __init__(self) -> None:
        super().__init__()
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.setUsesScrollButtons(False)
        self.hide()
        self._names: dict[QWidget, str] = {}
        self._open: list[QWidget] = []
        self._stale: list[QWidget] = []  # the one that has waited longest comes first
        self.is_low = False
        self._row = QHBoxLayout()
        self._row.setSpacing(8)
        self._rows = QVBoxLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setSpacing(3)
        self._rows.addWidget(self.tabs)
        self._rows.addLayout(self._row)
        self._pace = QTimer(self)
        self._pace.setSingleShot(True)
        self._pace.timeout.connect(self.due)
        self.tabs.currentChanged.connect(self._arrange)

    def add[Pane: QWidget](self, pane: Pane, name: str, share: int) -> Pane:
        pane.setMinimumHeight(_PANE_PX[0])
        pane.setMaximumHeight(_PANE_PX[1])
        pane.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        pane.hide()
        self._row.addWidget(pane, share)
        self._names[pane] = name
        return pane

    def add_row(self, pane: QWidget, name: str) -> None:
        """For a pane that fills itself."""
        pane.hide()
        self._rows.addWidget(pane)
        self._names[pane] = name

    def set_open(self, pane: QWidget, is_open: bool) -> None:
        if is_open == (pane in self._open):
            return
        with QSignalBlocker(self.tabs):
            if is_open:
                self._open.append(pane)
                self.tabs.setCurrentIndex(self.tabs.addTab(self._names[pane]))
            else:
                self.tabs.removeTab(self._open.index(pane))
                self._open.remove(pane)
        self._arrange()

    def set_low(self, is_low: bool) -> None:
        self.is_low = is_low
        self._arrange()

    def mark_stale(self) -> None:
        self._stale += [pane for pane in self._open if pane not in self._stale]
        if not self._pace.isActive():
            self._pace.start(_READING_PERIOD_MS)

    def fill(self, wanted: Mapping[QWidget, Callable[[], None]], at_once: bool) -> None:
        """Opens the `wanted`, each of which comes with what fills it, and closes the rest of their row."""
        self._stale = [pane for pane in self._stale if pane in wanted]
        in_turn = self._stale[:1]
        for pane, fill in wanted.items():
            if at_once or pane in in_turn or pane not in self._open:
                fill()
        self._stale = [] if at_once else self._stale[1:]
        for pane in self._names:
            if self._row.indexOf(pane) >= 0:
                self.set_open(pane, pane in wanted)
        if self._stale:
            self._pace.start(_READING_PERIOD_MS)

    def _arrange(self) -> None:
        one_at_a_time = self.is_low and len(self._open) > 1
        shown = [self._open[self.tabs.currentIndex()]] if one_at_a_time else self._open
        for pane in sorted(self._names, key=shown.__contains__):  # hidden first, or the window would grow
            pane.setVisible(pane in shown)
        self.tabs.setVisible(one_at_a_time)
        self.setVisible(bool(shown))
