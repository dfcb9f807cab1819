"""The parts that the wizard's pages are made of."""

from html import escape

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel, QTextBrowser

from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.wording import in_window_words
from labapp_calibration.summary import Facts
from labapp_drivers.protocols import Frame

_VERDICT_COLOURS = {"passed": GREEN, "warning": AMBER, "skipped": AMBER, "failed": RED}


class Banner(QLabel):
    """A verdict and its reason."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.hide()

    def say(self, outcome: str, text: str) -> None:
        colour = _VERDICT_COLOURS[outcome]
        self.setStyleSheet(f"color: {colour}; border: 1px solid {colour}; padding: 7px;")
        self.setText(in_window_words(text))
        self.show()


class FactsView(QTextBrowser):
    def set_facts(self, facts: Facts) -> None:
        rows = (
            f"<tr><td>{escape(name)}&emsp;</td><td><b>{escape(value)}</b></td></tr>"
            for name, value in facts.items()
        )
        self.setHtml(f"<table>{''.join(rows)}</table>")


class FrameView(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._image = pg.ImageItem(axisOrder="row-major")
        self._caption = self.addLabel("The last frame", row=0, col=0)
        self.addViewBox(row=1, col=0, lockAspect=True, invertY=True, enableMenu=False).addItem(self._image)

    def set_frame(self, frame: Frame) -> None:
        low, high = np.quantile(frame, (0.001, 0.999))
        self._image.setImage(frame, levels=(low, high + 1))
        self._caption.setText(f"{low:.0f} to {high:.0f} counts")
