"""A dark theme, for a dark room."""

import pyqtgraph as pg
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

AMBER, RED, GREEN, BLUE = "#f0a830", "#ff7b72", "#6fcf7c", "#58a6ff"
_TEXT, _WINDOW, _BASE = "#d4d4d4", "#25272b", "#151618"
# Fusion draws their outlines darker than the window, which here is nearly black.
_EMPTY_BOXES = f"""
QCheckBox::indicator:unchecked, QRadioButton::indicator:unchecked, QAbstractItemView::indicator:unchecked {{
    width: 12px; height: 12px; border: 1px solid #a8acb3; background: {_BASE};
}}
QRadioButton::indicator {{ border-radius: 7px; }}
QRadioButton::indicator:checked {{
    width: 12px; height: 12px; border: 1px solid {_TEXT}; background: {BLUE};
}}
QCheckBox::indicator:unchecked:disabled {{ border-color: #55585d; }}
"""
# So it does a pressed tool and a slider's handle, and its file dialog has black icons.
_DIM_CONTROLS = f"""
QToolBar QToolButton:checked {{ background: #2f6db5; color: white; border: none; border-radius: 3px; }}
QSlider::groove:horizontal {{ height: 4px; background: {_BASE}; }}
QSlider::handle:horizontal {{ width: 12px; margin: -6px 0; border-radius: 3px; background: #a8acb3; }}
QSlider::handle:horizontal:disabled {{ background: #4a4d52; }}
QFileDialog QToolButton {{ background: #a8acb3; border: none; border-radius: 3px; padding: 3px; }}
"""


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
    app.setStyleSheet(_EMPTY_BOXES + _DIM_CONTROLS)
    pg.setConfigOptions(background=_BASE, foreground=_TEXT)
