"""The devices, and what was read back from each."""

from collections.abc import Mapping
from typing import Any

from PyQt6.QtWidgets import QTreeWidget, QTreeWidgetItem

from labapp.bench.status import BenchStatus
from labapp.gui.wording import in_window_words, label_of
from labapp.gui.workspace import Workspace


class DeviceTree(QTreeWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._listed = workspace.status
        self.setHeaderLabels(["Device", "State and read-back values"])
        self.setColumnWidth(0, 240)
        workspace.watching.ended.connect(self.forget_values)
        workspace.bench_changed.connect(self.forget_values)
        workspace.status_changed.connect(self._status_changed)
        self.forget_values()

    def forget_values(self) -> None:
        self.show_devices({}, {})

    def show_devices(self, working: Mapping[str, Mapping[str, Any]], failed: Mapping[str, str]) -> None:
        bar = self.verticalScrollBar()
        assert bar is not None
        scrolled = bar.value()
        self.clear()
        self._listed = self._workspace.status
        for name, options in self._workspace.config.devices.items():
            facts = working.get(name)
            link = "connected" if name in self._listed.devices else "not connected"
            state = failed.get(name) or (f"answers: {facts['model']} {facts['serial']}" if facts else link)
            mark = "SIMULATED, " * (name in self._workspace.config.simulated_roles)
            item = QTreeWidgetItem(
                self, [f"{label_of(name)} ({options.driver})", in_window_words(mark + state)]
            )
            for key, value in facts["settings"].items() if facts else ():
                if value is not None:
                    QTreeWidgetItem(
                        item, ["Region" if key == "region" else label_of(key), _value_text(value)]
                    )
        self.expandAll()
        bar.setValue(scrolled)

    def _status_changed(self, status: BenchStatus) -> None:
        """Values that were read back before another job or Make safe may no longer be true."""
        if not self._workspace.watching.going_on and not status.stopping and status != self._listed:
            self.forget_values()


def _value_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(_value_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
