"""The calibration wizard."""

from labapp.gui.wizard.dialog import CalibrationWizard

__all__ = ["CalibrationWizard"]
