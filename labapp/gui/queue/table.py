"""A queue's runs, a row each, and their total."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem
from rich.filesize import decimal

from labapp.gui.acquire.plan_form import cost_text
from labapp.gui.fields import plain_tip
from labapp.gui.theme import AMBER, BLUE, GREEN, RED
from labapp.gui.wording import in_window_words
from labapp.jobs.plan import Cost
from labapp.jobs.queue_file import Queue, QueuedRun
from labapp.units import duration_text
from labapp_recon.errors import LabError, message_of

COLUMNS = ("Plan", "Frames", "Time", "Disk", "Method", "State", "Outcome")
_WORDY = ("Plan", "Outcome")


class QueueTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, len(COLUMNS))
        self.setHorizontalHeaderLabels(COLUMNS)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setTabKeyNavigation(False)
        columns = self.horizontalHeader()
        rows = self.verticalHeader()
        assert columns is not None and rows is not None
        modes = QHeaderView.ResizeMode
        for index, name in enumerate(COLUMNS):
            columns.setSectionResizeMode(index, modes.Stretch if name in _WORDY else modes.ResizeToContents)
        columns.setMinimumSectionSize(50)
        rows.setSectionResizeMode(modes.ResizeToContents)
        columns.sectionResized.connect(self.resizeRowsToContents)  # the text wraps anew

    def show_runs(self, runs: Sequence[QueuedRun], costs: Sequence[Cost | str], running: bool) -> None:
        """A text in place of a cost says why the plan cannot be run."""
        self.setRowCount(len(runs))
        for index, run in enumerate(runs):
            cost = costs[index] if len(costs) == len(runs) else ""
            cells = _cells(run, cost, running)
            for column, name in enumerate(COLUMNS):
                text, colour = cells.get(name, ("", None))
                item = QTableWidgetItem(text)
                item.setToolTip(plain_tip(text) if name in _WORDY and text else "")
                if colour:
                    item.setForeground(QColor(colour))
                self.setItem(index, column, item)

    def cell(self, index: int, column: str) -> str:
        item = self.item(index, COLUMNS.index(column))
        return item.text() if item else ""


def _cells(run: QueuedRun, cost: Cost | str, running: bool) -> dict[str, tuple[str, str | None]]:
    method = Path(run.model).name if run.model else run.method or "automatic"
    colour = {"waiting": None, "done": GREEN, "failed": RED}.get(run.state, BLUE)
    cells: dict[str, tuple[str, str | None]] = {
        "Plan": (run.plan.description, None),
        "Method": (method if run.reconstruct else "none", None),
        "State": ("unfinished", AMBER) if colour == BLUE and not running else (run.state, colour),
    }
    if isinstance(cost, Cost):
        time = duration_text(run.spent_s) if run.state == "done" else f"≈ {duration_text(cost.duration_s)}"
        cells |= {"Frames": (f"{cost.frames:,}", None), "Time": (time, None)}
        cells["Disk"] = (decimal(cost.size_bytes), None)
    if run.outcome:
        text = "\n".join([run.outcome, *run.warnings])
        cells["Outcome"] = (
            in_window_words(text),
            RED if run.state == "failed" else AMBER if run.warnings else None,
        )
    else:
        cells["Outcome"] = (cost.warning, AMBER) if isinstance(cost, Cost) else (in_window_words(cost), RED)
    return cells


def total_text(queue: Queue, costs: Sequence[Cost | str], folder: Path) -> tuple[str, str | None]:
    """Of what is left, with its colour."""
    left = [cost for run, cost in zip(queue.runs, costs, strict=False) if run.state != "done"]
    if not left:
        return queue.headline(), None
    if any(isinstance(cost, str) for cost in left):
        return "A plan cannot be run. Its row says why.", RED
    total = sum((cost for cost in left if isinstance(cost, Cost)), Cost())
    now = datetime.now().astimezone()
    start = now if queue.begun or queue.start is None else max(queue.start, now)
    end = start + timedelta(seconds=total.duration_s)
    try:
        text = cost_text(total, folder)
    except LabError as error:
        return message_of(error), RED
    return f"{text} Recording ends about {end:%a %H:%M}, plus the reconstructions' time.", None
