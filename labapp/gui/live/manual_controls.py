"""Exposure, gain, filter, shutter and meter, by hand. Each passes through the interlock."""

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QCheckBox

from labapp.bench.control import BenchState
from labapp.bench.status import BenchStatus
from labapp.bench_file import BenchConfig
from labapp.gui.fields import Form, button, number, plain_label, row
from labapp_drivers.bench import Bench
from labapp_drivers.options import MAX_EXPOSURE_S


class ManualControls(Form):
    commanded = pyqtSignal(object)  # a function of the bench
    _meter_read = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.exposure, self.gain = number(0.001, MAX_EXPOSURE_S * 1e3, 2, "ms", 3), number(1, 1, 1, "×", 0)
        self.density = number(0, 20, 0, "OD", 2)
        self.beam = QCheckBox("Beam on")
        self.density.setSingleStep(0.1)
        self.meter = button("Read", "Read the photodetector once", self._read_meter)
        self.power = plain_label()
        self.add("Exposure", self.exposure, "Of each frame")
        self.add("EM gain", self.gain, "Refused if this light would saturate the register")
        self.add("Filter", self.density, "Optical density by the maker's labels; lower is brighter")
        self.add("Shutter", self.beam, "Opens and closes the shutter")
        self.add("Meter", row(self.meter, self.power))
        command = self.commanded.emit
        self.exposure.valueChanged.connect(lambda ms: command(lambda bench: bench.set_exposure(ms / 1e3)))
        self.gain.valueChanged.connect(lambda gain: command(lambda bench: bench.set_em_gain(gain)))
        self.density.valueChanged.connect(
            lambda density: command(lambda bench: bench.move_filters(bench.filters.position_for(density)))
        )
        self.beam.toggled.connect(lambda on: command(Bench.unblock_beam if on else Bench.block_beam))
        self._meter_read.connect(self.power.setText)

    def suit(self, config: BenchConfig) -> None:
        with QSignalBlocker(self.gain), QSignalBlocker(self.density):
            self.gain.setMaximum(config.layout.camera.max_em_gain)
            self.density.setRange(*config.layout.filters.density_range)
        self.meter.setEnabled("meter" in config.devices)

    def read_back(self, state: BenchState) -> None:
        """The fields show what the bench really has, except one that is being typed in."""
        values = {
            self.exposure: state.exposure_s * 1e3,
            self.gain: state.em_gain,
            self.density: state.density,
        }
        for box, value in values.items():
            entry = box.lineEdit()
            if value is not None and not (entry and entry.isModified() and box.hasFocus()):
                with QSignalBlocker(box):
                    box.setValue(value)
        with QSignalBlocker(self.beam):
            self.beam.setChecked(not state.beam_blocked)

    def show_status(self, status: BenchStatus) -> None:
        """While no live view reads the bench back."""
        with QSignalBlocker(self.gain), QSignalBlocker(self.beam):
            self.gain.setValue(status.em_gain or 1)
            self.beam.setChecked(bool(status.devices) and status.beam_open is not False)

    def _read_meter(self) -> None:
        self.commanded.emit(lambda bench: self._meter_read.emit(f"{bench.read_meter_w():.4g} W"))
