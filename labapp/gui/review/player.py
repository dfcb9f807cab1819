"""Steps through the frames of a series, or plays them."""

from collections.abc import Callable

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QHBoxLayout, QSlider, QWidget

from labapp.gui.fields import button, number, whole_number


class Player(QWidget):
    """Playing waits for each frame, and so skips none."""

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        super().__init__()
        self._is_busy = is_busy
        self.play = button("Play", "Go through the frames, round and round", lambda: None)
        self.play.setCheckable(True)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.index = whole_number(0, 0, 0, "")
        self.index.setToolTip("The frame, counted from 0")
        self.index.setKeyboardTracking(False)
        self.index.setPrefix("frame ")
        self.index.setMinimumWidth(96)
        self.rate = number(0.1, 60, 10, "frames/s")
        self.rate.setToolTip(
            "At most. A result plays sooner than a dataset, which is reconstructed as it goes"
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.play, self.slider, self.index, self.rate):
            layout.addWidget(widget)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._step)
        self.slider.valueChanged.connect(self.index.setValue)
        self.index.valueChanged.connect(self.slider.setValue)
        self.play.toggled.connect(self._toggled)
        self.set_count(1)

    def set_count(self, frames: int) -> None:
        self.slider.setMaximum(frames - 1)
        self.index.setMaximum(frames - 1)
        self.setEnabled(frames > 1)
        if frames == 1:
            self.play.setChecked(False)

    def _toggled(self, playing: bool) -> None:
        self.play.setText("Pause" if playing else "Play")
        self._step()

    def _step(self) -> None:
        if not self.play.isChecked():
            return
        if self._is_busy():
            self._timer.start(5)
            return
        self._timer.start(round(1e3 / self.rate.value()))
        self.index.setValue((self.index.value() + 1) % (self.index.maximum() + 1))
