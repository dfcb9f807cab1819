"""What Review says of a frame: how it was taken, and how each method fared."""

import math
from html import escape
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QVBoxLayout, QWidget

from labapp.gui.fields import plain_label, say
from labapp.gui.theme import AMBER, RED
from labapp.views.measuring import error_bars_text
from labapp.views.review import Compared, Review


class Summary(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.about = plain_label()
        self.about.setTextFormat(Qt.TextFormat.RichText)
        self.figures = plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.about)
        layout.addWidget(self.figures)
        layout.addStretch()

    def show_name(self, path: Path) -> None:
        self.about.setText(f"<b>{escape(path.name)}</b>")
        self.figures.clear()

    def show_review(self, found: Review) -> None:
        self.about.setText(_facts_table(found))
        lines = [*map(_figures_text, found.compared), *found.notes] if found.finished else ["Working…"]
        flagged = any(compared.misfit > 1 for compared in found.compared[:1])
        say(self.figures, "\n\n".join(lines), RED if flagged else None)


def _facts_table(found: Review) -> str:
    cells = {name: escape(text) for name, text in found.facts.items()}
    if found.simulated:
        cells["Data"] = f'<font color="{AMBER}">{cells["Data"]}</font>'
    rows = "".join(
        f'<tr><td nowrap><font color="#9a9da2">{name}</font>&ensp;</td><td>{text}</td></tr>'
        for name, text in cells.items()
    )
    return f"<b>{escape(found.path.name)}</b><table>{rows}</table>"


def _figures_text(compared: Compared) -> str:
    fit = "does NOT explain its frame" if compared.misfit > 1 else "explains its frame"
    lines = [f"{compared.method}: {'its fit could not be judged' if math.isnan(compared.misfit) else fit}"]
    if compared.scores:
        lines.append(
            "correlation (PCC) {pcc:.3f}, PSNR {psnr_db:.1f} dB, SSIM {ssim:.3f}".format(**compared.scores)
        )
    return "\n".join([*lines, *filter(None, map(error_bars_text, compared.panels))])
