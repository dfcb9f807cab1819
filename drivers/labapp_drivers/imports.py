"""Imports the two instrument libraries without the changes that they make to the whole process."""

import importlib
import logging
import os
import threading
import warnings
from types import ModuleType

# OpenCV, which slmsuite loads, points these at its own copy of Qt, and child processes would inherit that.
_OPENCV_VARIABLES = ("QT_QPA_PLATFORM_PLUGIN_PATH", "QT_QPA_FONTDIR", "LD_LIBRARY_PATH")
_lock = threading.Lock()


def import_slmsuite(module: str) -> ModuleType:
    with _lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of missing vendor SDKs, which connecting reports properly
        before = {name: os.environ[name] for name in _OPENCV_VARIABLES if name in os.environ}
        try:
            importlib.import_module("slmsuite").configure_logging(None)  # or it writes to standard output
            return importlib.import_module(f"slmsuite.hardware.slms.{module}")
        finally:
            for name in _OPENCV_VARIABLES:
                os.environ.pop(name, None)
            os.environ.update(before)


def import_pymmcore_plus() -> ModuleType:
    # Otherwise it switches to Qt signals, and needs qtpy, whenever a window happens to be open.
    os.environ.setdefault("PYMM_SIGNALS_BACKEND", "psygnal")
    with _lock:
        level = logging.getLogger().level
        module = importlib.import_module("pymmcore_plus")
        logging.getLogger().setLevel(level)  # it lowers the root logger to DEBUG
        return module
