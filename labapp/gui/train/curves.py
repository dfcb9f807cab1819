"""A network as it learns: its picture, its losses and its polynomial."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtWidgets import QGridLayout, QWidget

from labapp.gui.pictures.grid import PanelGrid
from labapp.gui.pictures.plots import legend_text
from labapp.gui.theme import AMBER, BLUE
from labapp.modalities.base import Modality
from labapp.views.panels import image_panel
from labapp_recon.defocus.learning.snapshot import Snapshot

_COLOURS = {"training": BLUE, "validation": AMBER}
_SAMPLES = 1500


class LearningCurves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.grid = PanelGrid(2, "A validation object appears here as the model learns.")
        losses = pg.PlotWidget(
            enableMenu=False, title=f"Loss: {legend_text(_COLOURS)}", labels={"bottom": "step"}
        )
        self.losses = {
            f"{name}_loss": losses.plot(pen=colour, symbol="o", symbolSize=4, symbolPen=colour)
            for name, colour in _COLOURS.items()
        }
        labels = {"bottom": "raw output", "left": "phase (rad)"}
        polynomial = pg.PlotWidget(enableMenu=False, title="Polynomial", labels=labels)
        self.samples = polynomial.plot(pen=None, symbol="o", symbolSize=2, symbolPen=None, symbolBrush=BLUE)
        self.fit = polynomial.plot(pen=pg.mkPen(AMBER, width=2))
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.grid, 0, 0, 1, 2)
        layout.addWidget(losses, 1, 0)
        layout.addWidget(polynomial, 1, 1)
        for index in (0, 1):
            layout.setRowStretch(index, 1)

    def show_snapshot(self, snapshot: Snapshot, modality: Modality, simulated: bool) -> None:
        for name, curve in self.losses.items():
            curve.setData(*([point[key] for point in snapshot.curve] for key in ("step", name)))
        title = f"Network, PCC {snapshot.curve[-1]['validation_pcc']:.3f}" if snapshot.curve else "Network"
        panels = {
            "object": image_panel(modality, "Validation object", "phase", snapshot.truth_rad),
            "network": image_panel(modality, title, "raw output", snapshot.raw_output),
        }
        self.grid.show_panels(panels, simulated)
        chosen = np.random.default_rng(0).integers(snapshot.truth_rad.size, size=_SAMPLES)
        self.samples.setData(snapshot.raw_output.flat[chosen], snapshot.truth_rad.flat[chosen])

    def show_polynomial(self, levels: dict[str, Any]) -> None:
        """Of the model's level that is nearest to one photon."""
        polynomial = levels[min(levels, key=lambda level: abs(math.log(float(level))))]["polynomial"]
        position = np.linspace(-1, 1, 100)
        phase_rad = np.polynomial.polynomial.polyval(position, polynomial["coefficients"])
        self.fit.setData(np.interp(position, (-1, 1), polynomial["raw_range"]), phase_rad)
