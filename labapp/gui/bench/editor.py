"""Edits a bench file through forms made from the drivers' own options. Its comments are kept."""

from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel
from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QGuiApplication, QKeyEvent
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QLineEdit,
    QScrollArea,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from labapp.bench.tables import strict_toml
from labapp.bench_file import MAX_FILTERS, BenchConfig, OpticsTable, ScanTable, SimulationTable, parse_bench
from labapp.files import atomic_output
from labapp.gui.bench.options_form import OptionsForm
from labapp.gui.fields import button, choose_output, plain_label, resize_within_screen, row, say
from labapp.gui.jobs import Latest
from labapp.gui.theme import AMBER, GREEN, RED
from labapp.gui.wording import label_of
from labapp.jobs.check import BenchReport, check_bench
from labapp_drivers.registry import driver_names, find_driver, role_of
from labapp_drivers.serial_devices.line import available_ports
from labapp_recon.errors import LabError, message_of

_OPTIONAL_ROLES = ("filter", "shutter", "meter")
_ABSENT = "none"


class DevicePage(QWidget):
    def __init__(self, name: str, table: MutableMapping[str, Any], test: Callable[[str], None]) -> None:
        super().__init__()
        self.name = name
        self.table = table
        self.driver = QComboBox()
        self._area = QScrollArea()
        self.driver.addItems(driver_names(role_of(name)) + [_ABSENT] * (role_of(name) in _OPTIONAL_ROLES))
        self.driver.setCurrentText(str(table.get("driver", _ABSENT)).lower())
        self.test = button("Test", "Connect to this device alone, and read it back", lambda: test(name))
        self.find_ports = button(
            "Find ports", "List this computer's serial ports. Nothing is sent to them", self._find_ports
        )
        self.ports = plain_label()
        self._area.setWidgetResizable(True)
        layout = QVBoxLayout(self)
        layout.addWidget(row(plain_label("Driver"), self.driver, self.find_ports, self.test))
        layout.addWidget(self._area, 1)
        layout.addWidget(self.ports)
        self._ports_seen = available_ports()
        self.form: OptionsForm | None = None
        self.driver.currentTextChanged.connect(self._rebuild)
        self._rebuild(self.driver.currentText())

    def _rebuild(self, driver: str) -> None:
        role = role_of(self.name)
        typed = self.form.texts() if self.form else {}
        choices = (
            {"screen": _screens()}
            if role == "slm"
            else {}
            if role == "camera"
            else {"port": self._ports_seen}
        )
        self.form = (
            None
            if driver == _ABSENT
            else OptionsForm(find_driver(role, driver).options, self.table, choices, typed)
        )
        self._area.setWidget(self.form or QWidget())
        self.test.setEnabled(self.form is not None)
        self.find_ports.setVisible("port" in choices)
        self.find_ports.setEnabled(self.form is not None and "port" in self.form.fields)

    def _find_ports(self) -> None:
        """A query could move a device that is not ours. So the operator's plug tells which port it is."""
        ports = available_ports()
        new = [port for port in ports if port not in self._ports_seen]
        self._ports_seen = ports
        self._rebuild(self.driver.currentText())
        if len(new) == 1 and self.form and isinstance(field := self.form.fields["port"], QLineEdit):
            field.setText(new[0])
            say(
                self.ports,
                f"{new[0]} ({ports[new[0]]}) has just appeared, and is filled in. Press Test.",
                GREEN,
            )
        elif ports:
            listed = [f"{port}: {description}" for port, description in ports.items()]
            advice = "Unsure which? Unplug the device, press Find ports, plug it in, and press it again."
            say(self.ports, "\n".join([*listed, advice]))
        else:
            say(
                self.ports, "No serial port was found. Plug the device in, and install its USB driver.", AMBER
            )

    def edited(self) -> MutableMapping[str, Any] | None:
        if self.form is None:
            return None
        self.table["driver"] = self.driver.currentText()
        self.form.write(self.table)
        return self.table


class OptionalPage(QWidget):
    """A table that a bench file may lack."""

    def __init__(self, question: str, model: type[BaseModel], table: MutableMapping[str, Any] | None) -> None:
        super().__init__()
        self._table = tomlkit.table() if table is None else table
        self.wanted = QCheckBox(question)
        self.form = OptionsForm(model, self._table, {}, {})
        self.wanted.toggled.connect(self.form.setEnabled)
        self.wanted.setChecked(table is not None)
        self.form.setEnabled(table is not None)
        layout = QVBoxLayout(self)
        layout.addWidget(self.wanted)
        layout.addWidget(self.form, 1)

    def edited(self) -> MutableMapping[str, Any] | None:
        if not self.wanted.isChecked():
            return None
        self.form.write(self._table)
        return self._table


def _screens() -> Mapping[str, str]:
    return {
        str(number): f"{screen.name()}, {round(screen.size().width() * screen.devicePixelRatio())} wide"
        for number, screen in enumerate(QGuiApplication.screens())
    }


class BenchEditor(QDialog):
    def __init__(self, config: BenchConfig, folder: Path, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Set up the devices")
        resize_within_screen(self, QSize(760, 660))
        self.saved_path: Path | None = None
        self._path = config.source or folder / "bench.toml"
        self._document = tomlkit.parse(strict_toml(config.text))
        self._exists = config.source is not None
        tables = {name.lower(): self._document[name] for name in self._document}
        filters: Any = tables.get("filter", [])
        filters = list(filters) if isinstance(filters, list) else [filters]
        filters += [tomlkit.table()] * (len(filters) < MAX_FILTERS)
        devices: dict[str, Any] = {name: tables[name] for name in ("camera", "slm")}
        devices |= {f"filter{number if number > 1 else ''}": table for number, table in enumerate(filters, 1)}
        devices |= {name: tables.get(name, tomlkit.table()) for name in ("shutter", "meter")}
        for name in ("camera", "slm"):
            devices[name].setdefault("driver", config.devices[name].driver)
        self._optics_table: Any = tables["optics"]
        self.optics = OptionsForm(OpticsTable, self._optics_table, {}, {})
        self.tabs = QTabWidget()
        self.pages = {name: DevicePage(name, table, self._test) for name, table in devices.items()}
        self.scan = OptionalPage(
            "Aperture scan: the SLM stands in the sample's Fourier plane",
            ScanTable,
            tables.get("scan"),
        )
        self.simulation = OptionalPage(
            "Choose what the simulated devices are like", SimulationTable, tables.get("simulation")
        )
        pages = {"optics": self.optics, "scan": self.scan, **self.pages, "simulation": self.simulation}
        for name, page in pages.items():
            self.tabs.addTab(page, label_of(name))
        self._as_opened = self._texts()
        self.message = plain_label()
        self._testing = Latest(self._show_test, self)
        self.save = button("Save and use", "Write the bench file", self._save)
        layout = QVBoxLayout(self)
        self.cancel = button("Cancel", "Change nothing", self.reject)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.message)
        layout.addWidget(row(self.save, self.cancel), alignment=Qt.AlignmentFlag.AlignRight)

    def _forms(self) -> list[OptionsForm]:
        pages = (self.scan, *self.pages.values(), self.simulation)
        return [self.optics, *(page.form for page in pages if page.form)]  # type: ignore[attr-defined]

    def _texts(self) -> list[dict[str, str]]:
        return [form.texts() for form in self._forms() if form.isEnabled()]

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() == Qt.Key.Key_Escape and self._texts() != self._as_opened:
            say(self.message, "Your changes are not saved. Cancel discards them.", AMBER)
        else:
            super().keyPressEvent(event)

    def _refuse(self, message: str) -> None:
        for form in self._forms():
            message = form.in_labels(message)
        say(self.message, message, RED)

    def _config(self) -> BenchConfig:
        self.optics.write(self._optics_table)
        filters = tomlkit.aot()
        names = {name.lower(): name for name in self._document}
        edited: dict[str, Any] = {name: page.edited() for name, page in self.pages.items()}
        filters.extend(table for name, table in edited.items() if table and role_of(name) == "filter")
        optional = {"filter": filters or None, "shutter": edited["shutter"], "meter": edited["meter"]}
        optional |= {"scan": self.scan.edited(), "simulation": self.simulation.edited()}
        for name, table in optional.items():
            if table is not None:
                self._document[names.get(name, name)] = table
            else:
                self._document.pop(names.get(name, name), None)
        return parse_bench(self._document.as_string(), self._path.resolve())

    def _test(self, name: str) -> None:
        try:
            config = self._config()
        except LabError as error:
            self._refuse(str(error))
            return
        present = [
            other for other, page in self.pages.items() if page.form and role_of(other) == role_of(name)
        ]
        device = [other for other in config.devices if role_of(other) == role_of(name)][present.index(name)]
        say(self.message, f"Testing the {name}…")
        alone = config.with_simulated(set(config.devices) - {device})
        self._testing.ask(lambda: (device, check_bench(alone, search_ports=False)))

    def _show_test(self, outcome: tuple[str, BenchReport] | Exception) -> None:
        if isinstance(outcome, Exception):
            say(self.message, message_of(outcome), RED)
            return
        device, report = outcome
        if facts := report.devices.get(device):
            state = "is SIMULATED" if facts["simulated"] else "answers"
            warnings = report.warnings if device == "camera" else []
            say(
                self.message,
                " ".join([f"The {device} {state}: {facts['model']} {facts['serial']}.", *warnings]),
                GREEN,
            )
        else:
            self._refuse("\n".join(map(str, report.failures)))

    def _save(self) -> None:
        try:
            text = self._config().text
            path = (
                self._path
                if self._exists
                else choose_output(self, "Save the bench", self._path, "Benches (*.toml)")
            )
            if path is None:
                return
            with atomic_output(path, overwrite=True) as scratch:
                scratch.write_text(text, "utf-8")
        except (LabError, OSError) as error:
            self._refuse(message_of(error))
            return
        self.saved_path = path
        self.accept()
