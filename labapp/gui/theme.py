"""A dark theme, for a dark room."""

import pyqtgraph as pg
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

AMBER, RED, GREEN, BLUE = "#f0a830", "#ff7b72", "#6fcf7c", "#58a6ff"
_TEXT, _WINDOW, _BASE = "#d4d4d4", "#25272b", "#151618"


def apply_theme(app: QApplication) -> None:
    app.setStyle("Fusion")
    role, palette = QPalette.ColorRole, QPalette(QColor("#26282c"), QColor(_WINDOW))
    for name in (role.WindowText, role.Text, role.ButtonText, role.ToolTipText):
        palette.setColor(name, QColor(_TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, name, QColor("#74777c"))
    colours = {
        role.Base: _BASE,
        role.ToolTipBase: _BASE,
        role.Highlight: "#2f6db5",
        role.PlaceholderText: "#85888d",
    }
    for name, colour in colours.items():
        palette.setColor(name, QColor(colour))
    app.setPalette(palette)
    pg.setConfigOptions(background=_BASE, foreground=_TEXT)
