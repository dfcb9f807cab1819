"""The steps with their verdicts. One opens when all before it are done."""

from collections.abc import Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
)

from labapp.gui.wizard.pages import Page, StepPage
from labapp_calibration.record import Calibration

_OPEN = Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemIsEnabled
_MARKS = {"passed": "✓", "warning": "!", "skipped": "–"}


class StepList(QListWidget):
    def __init__(self, pages: Sequence[Page]) -> None:
        super().__init__()
        self._items = {page: QListWidgetItem(page.title, self) for page in pages}
        self.setMinimumHeight(len(pages) * (self.fontMetrics().height() + 7))
        self.setSpacing(3)
        self.setCurrentRow(0)

    def present(self, record: Calibration | None) -> None:
        reachable = True
        for page, item in self._items.items():
            verdict = record.verdicts.get(page.step.name) if record and isinstance(page, StepPage) else None
            item.setText(f"{page.title}  {_MARKS[verdict.outcome]}" if verdict else page.title)
            item.setFlags(_OPEN if reachable else Qt.ItemFlag.NoItemFlags)
            reachable = reachable and record is not None and page.is_done(record)
