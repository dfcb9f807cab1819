"""Edits a bench file through forms made from the drivers' own options. Its comments are kept."""

from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from PyQt6.QtGui import QGuiApplication
from PyQt6.QtWidgets import QComboBox, QDialog, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from labapp.bench.tables import strict_toml
from labapp.bench_file import MAX_FILTERS, BenchConfig, OpticsTable, parse_bench
from labapp.files import atomic_output
from labapp.gui.fields import button, choose_output, plain_label, row, say
from labapp.gui.jobs import Latest
from labapp.gui.options_form import OptionsForm
from labapp.gui.theme import GREEN, RED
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
        self._area.setWidgetResizable(True)
        layout = QVBoxLayout(self)
        layout.addWidget(row(plain_label("Driver"), self.driver, self.test))
        layout.addWidget(self._area)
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
            else {"port": available_ports()}
        )
        self.form = (
            None
            if driver == _ABSENT
            else OptionsForm(find_driver(role, driver).options, self.table, choices, typed)
        )
        self._area.setWidget(self.form or QWidget())
        self.test.setEnabled(self.form is not None)

    def edited(self) -> MutableMapping[str, Any] | None:
        if self.form is None:
            return None
        self.table["driver"] = self.driver.currentText()
        self.form.write(self.table)
        return self.table


def _screens() -> Mapping[str, str]:
    return {
        str(number): f"{screen.name()}, {round(screen.size().width() * screen.devicePixelRatio())} wide"
        for number, screen in enumerate(QGuiApplication.screens())
    }


class BenchEditor(QDialog):
    def __init__(self, config: BenchConfig, folder: Path, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Set up the devices")
        self.resize(640, 660)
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
        for name, page in {"optics": self.optics, **self.pages}.items():
            self.tabs.addTab(page, name.upper() if name == "slm" else name.capitalize())
        self.message = plain_label()
        self._testing = Latest(self._show_test, self)
        self.save = button("Save and use", "Write the bench file", self._save)
        layout = QVBoxLayout(self)
        for widget in (
            self.tabs,
            self.message,
            row(self.save, button("Cancel", "Change nothing", self.reject)),
        ):
            layout.addWidget(widget)

    def _config(self) -> BenchConfig:
        self.optics.write(self._optics_table)
        filters = tomlkit.aot()
        names = {name.lower(): name for name in self._document}
        edited: dict[str, Any] = {name: page.edited() for name, page in self.pages.items()}
        filters.extend(table for name, table in edited.items() if table and role_of(name) == "filter")
        for name, table in (("filter", filters), ("shutter", edited["shutter"]), ("meter", edited["meter"])):
            if table:
                self._document[names.get(name, name)] = table
            else:
                self._document.pop(names.get(name, name), None)
        return parse_bench(self._document.as_string(), self._path.resolve())

    def _test(self, name: str) -> None:
        try:
            config = self._config()
        except LabError as error:
            say(self.message, str(error), RED)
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
            say(self.message, "\n".join(map(str, report.failures)), RED)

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
            say(self.message, message_of(error), RED)
            return
        self.saved_path = path
        self.accept()
