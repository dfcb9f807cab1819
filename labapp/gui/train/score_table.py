"""A model's scores on the validation objects, before and after its training."""

from collections.abc import Mapping
from typing import Any

from PyQt6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from labapp.views.terms import explained

Scores = dict[str, float]  # PSNR in dB, by light level


def scores_of(facts: Mapping[str, Any]) -> Scores:
    """From what `info` says of a model or a generator."""
    if "levels" not in facts:
        return {"any": facts["validation_psnr_db"]}
    return {level: fit["validation_psnr_db"] for level, fit in facts["levels"].items()}


class ScoreTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, 4)
        self.setHorizontalHeaderLabels(["Photons", "Before", "After", "Gain"])
        self.setToolTip(explained("PSNR"))
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setMinimumHeight(90)
        columns = self.horizontalHeader()
        rows = self.verticalHeader()
        assert columns is not None and rows is not None
        columns.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        rows.hide()

    def show_scores(self, before: Scores, after: Scores) -> None:
        levels = list(after or before)
        self.setRowCount(len(levels))
        for index, level in enumerate(levels):
            texts = [f"{each[level]:.2f} dB" if level in each else "–" for each in (before, after)]
            gain = f"{after[level] - before[level]:+.2f} dB" if level in before and level in after else "–"
            for column, text in enumerate([level, *texts, gain]):
                self.setItem(index, column, QTableWidgetItem(text))
