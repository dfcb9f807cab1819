"""The window speaks its own words, keeps its buttons still, and shows its state."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PyQt6.QtCore import QPoint, Qt, QTimer
from PyQt6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QLabel,
    QLineEdit,
    QMessageBox,
    QSpinBox,
    QTextBrowser,
    QWidget,
)

from labapp.bench.calibrations import load_calibration
from labapp.gui.fields import Form
from labapp.gui.job_bar import JobBar
from labapp.gui.wording import in_window_words
from labapp_calibration.plots import exposure_plot, plots_of, transfer_plot
from labapp_calibration.results import ExposurePoint, TransferPoint
from labapp_calibration.values import Measurand
from labapp_drivers.registry import driver_names, role_of
from tests.calibration.test_wizard import Hands

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/formats"
FLAG = r"(?<![\w-])--[a-z]|`"
LEAK = re.compile(
    rf"{FLAG}|\b(?!relu\d)[a-z]+_[a-z]+\b|\bCfg\b|"
    r"(?<![\d.,])\b1 (frame|object|step|pattern|run|measurement)s\b|Held back"
)


def texts_in(root):
    for widget in root.findChildren(QWidget):
        yield widget.toolTip()
        if isinstance(widget, QLabel | QAbstractButton | QAbstractSpinBox):
            yield widget.text()
        elif isinstance(widget, QLineEdit):
            yield widget.placeholderText()
        elif isinstance(widget, QTextBrowser):
            yield widget.toPlainText()
        elif isinstance(widget, QAbstractItemView) and (model := widget.model()):
            first = model.index(0, 0)
            flags = Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive
            yield from (
                str(index.data()) for index in model.match(first, Qt.ItemDataRole.DisplayRole, "", -1, flags)
            )


def leaks_in(root):
    """A path is the user's own word."""
    return {text for text in texts_in(root) if LEAK.search(re.sub(r"\S*[/\\]\S*", "", text))}


def test_no_widget_shows_a_flag_or_a_raw_name(user):
    window = user.window
    bench = user.go(window.bench)
    assert bench.use(SAMPLES / "bench-1.toml", SAMPLES / "calibration-1.json")
    user.run(bench)
    assert "Exposure (s)" in texts_in(bench)
    for box in window.findChildren(QSpinBox):
        box.setValue(1)
    leaks = leaks_in(window)
    user.click(bench.set_up)
    for name, page in bench.editor.pages.items():
        for driver in driver_names(role_of(name)):
            page.driver.setCurrentText(driver)
            leaks |= leaks_in(page)
    leaks |= leaks_in(bench.editor)
    bench.editor.reject()
    user.click(bench.calibrate)
    hands = Hands(user.qtbot, bench.wizard)
    leaks |= leaks_in(bench.wizard)
    hands.click("Cancel")
    assert not leaks


def messages_in(node):
    """All texts but docstrings and the help of options."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Option":
        return
    if isinstance(node, ast.JoinedStr):
        yield "".join(
            getattr(part, "value", "") if isinstance(part, ast.Constant) else "X" for part in node.values
        )
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from messages_in(child)


def test_no_message_of_any_job_reaches_the_window_with_a_flag():
    messages = [
        message
        for package in ("labapp", "calibration", "drivers", "recon")
        for path in (ROOT / package).rglob("*.py")
        if not {"cli", "studies", "wording.py"} & set(path.relative_to(ROOT).parts)
        for message in messages_in(ast.parse(path.read_text("utf-8")))
        if re.search(FLAG, message) and re.search("[a-z] ", message)
    ]
    assert len(messages) > 50
    assert not [message for message in map(in_window_words, messages) if re.search(FLAG, message)]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "a.tif does not state its pixel size. Give --pixel.",
            "a.tif does not state its pixel size. Give “Pixel”.",
        ),
        ("Resume it to record the rest (--resume).", "Resume it to record the rest."),
        (
            r"C:\a --b\my_run--2.h5 and --c.h5 do not exist.",
            r"C:\a --b\my_run--2.h5 and --c.h5 do not exist.",
        ),
    ],
)
def test_flags_become_fields_and_paths_stay(message, shown):
    assert in_window_words(message) == shown


def test_no_button_moves_when_a_message_appears(user):
    window = user.window
    for index in range(window.tabs.count()):
        tab = user.go(window.tabs.widget(index))
        bar = tab.findChild(JobBar)
        places = []
        for message in ("", "Saved.", "It failed,\nand this is why,\nand what to do."):
            bar.tell(message)
            user.qtbot.wait(20)
            buttons = (bar.start, bar.stop, window.make_safe)
            places.append([each.mapTo(window, QPoint()) for each in buttons if each.isVisible()])
        assert places[0] == places[1] == places[2], window.tabs.tabText(index)


def test_labels_stay_beside_their_fields_in_a_large_window(user):
    window = user.window
    window.resize(1920, 1400)
    for index in range(window.tabs.count()):
        tab = user.go(window.tabs.widget(index))
        user.qtbot.wait(20)
        for form in filter(QWidget.isVisible, tab.findChildren(Form)):
            for field in filter(
                QWidget.isVisible,
                form.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly),
            ):
                if isinstance(label := form.rows.labelForField(field), QLabel):
                    assert abs(label.geometry().center().y() - field.geometry().center().y()) < 12, (
                        label.text()
                    )


def test_pause_and_stop_show_their_state_and_esc_in_a_dialog_spares_the_run(small_user):
    user = small_user
    window = user.window
    tab = user.go(window.acquire)
    bar = tab.controls
    tab.method.setCurrentText("approximant")
    user.type(tab.form.repeats, 500)
    user.click(bar.start)
    user.wait(lambda: tab.photons_seen)
    user.click(bar.pause)
    assert bar.pause.text() == "Go on" and bar.bar.format().startswith("PAUSED")
    assert bar.pause.shortcut().toString() == "F6"

    def press_in_a_dialog(key):
        def press():
            dialog = QApplication.activeModalWidget()
            user.qtbot.keyClick(dialog, key)
            dialog.reject()

        QTimer.singleShot(0, press)
        QMessageBox.information(window, "labapp", "Something aside.")

    press_in_a_dialog(Qt.Key.Key_Escape)
    tab.method.showPopup()
    user.qtbot.wait(20)
    user.qtbot.keyClick(tab.method.view(), Qt.Key.Key_Escape)
    user.qtbot.wait(20)
    assert tab.job.going_on
    states = []
    tab.job.stopping.connect(lambda: states.append((bar.stop.text(), bar.stop.isEnabled())))
    press_in_a_dialog(Qt.Key.Key_F12)
    user.wait(lambda: not tab.job.running and window.interlock.text() == "EM gain off; beam blocked.")
    assert states == [("Stopping…", False)] and (bar.pause.text(), bar.stop.text()) == ("Pause", "Stop")


def test_an_unticked_box_stands_out(user):
    box = user.go(user.window.train).form.fine_tune
    box.setChecked(False)
    image = box.grab().toImage()
    greys = [image.pixelColor(x, image.height() // 2).lightness() for x in range(16)]
    assert max(greys) - min(greys) > 120


@pytest.mark.parametrize(
    ("value", "sigma", "text"),
    [
        (383.37692, 0.0009, "383.4 ± 0.1"),
        (1.47231, 0.0059, "1.472 ± 0.006"),
        (1.4231, 0.118, "1.42 ± 0.12"),
        (-0.0001, 0.04, "0.00 ± 0.04"),
        (2468.2, 35, "2468 ± 35"),
    ],
)
def test_a_measurand_has_no_more_digits_than_it_bears(value, sigma, text):
    assert str(Measurand(value=value, sigma=sigma)) == text


@given(st.floats(0.1, 5), st.floats(1, 500))
def test_a_fit_goes_through_points_on_a_line_and_leaves_out_saturation(slope, offset):
    x = np.array([10.0, 40, 200, 900])
    transfer = [
        TransferPoint(em_gain_setting=1, signal=each, variance=offset + slope * each, samples=99)
        for each in x
    ]
    signals = [*(offset + slope * x), offset + slope * 1000]
    exposures = [
        ExposurePoint(exposure_s=ms / 1e3, mean_signal=signal, peak_signal=signal)
        for ms, signal in zip([*x, 5000], signals, strict=True)
    ]
    for plot in (transfer_plot(transfer), exposure_plot(exposures, offset + slope * 950)):
        line = plot.series[-1]
        assert line.as_line and line.y == pytest.approx(offset + slope * np.array(line.x))
        assert plot.residuals[0].y == pytest.approx([0] * 4, abs=1e-6)


@pytest.mark.parametrize(("step", "most"), [("camera", 3), ("slm", 0.05)])
def test_a_sound_calibrations_residuals_are_small(step, most):
    plot = plots_of(step, load_calibration(SAMPLES / "calibration-2.json"))[0]
    assert 0 < np.abs(plot.residuals[0].y).max() < most
