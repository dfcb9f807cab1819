"""Devices that a person works, and the prompts in the terminal and the window."""

import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QApplication, QLabel

from labapp.bench.answers import parse_answer
from labapp.bench.terminal_operator import TerminalOperator
from labapp.bench_file import parse_bench, preset_text
from labapp.benches import open_bench, simulator_of
from labapp.gui.bench_dialogs import DialogOperator, offer_stand_ins
from labapp_drivers import manual
from labapp_drivers.conformance import assert_conforms
from labapp_drivers.errors import ConnectError, Failure
from labapp_drivers.operator import Action, Prompt
from labapp_drivers.registry import Context
from labapp_recon.errors import CancelledError, LabError
from tests.drivers.support import BY_HAND, ScriptedOperator, bench_with

CARD = 'driver = "manual"'
READING = Prompt(Action.READ_METER, "What does <b>it</b> read?", "meter", unit="W")
BLOCK = Prompt(Action.BLOCK_BEAM, "Block the beam.", "shutter")


def by_hand(real=("filter", "shutter", "meter")):
    return bench_with(filters=[BY_HAND], shutter=CARD, meter=CARD, real=real)


@pytest.mark.parametrize(
    ("driver", "keys"),
    [
        (manual.FILTER, {"positions": (0, 270), "densities": (0, 4)}),
        (manual.FILTER, {"densities": (0, 1, 2)}),
        (manual.SHUTTER, {}),
        (manual.METER, {}),
    ],
)
def test_manual_drivers_conform(driver, keys):
    assert_conforms(driver, driver.options(**keys), Context(operator=ScriptedOperator(0.0, 0.0)))


def test_the_operator_is_asked_for_each_step_and_again_after_an_impossible_answer():
    operator = ScriptedOperator(999, 90, 12.5, 12.5e-9)
    with open_bench(by_hand(), operator=operator) as bench:
        bench.settle_s = 0
        assert not operator.requests
        assert bench.filter_position == (90,)
        assert bench.move_filters((100.2,)) == (100,)
        bench.block_beam()
        bench.block_beam()
        bench.zero_meter()
        bench.unblock_beam()
        assert bench.read_meter_w() == 12.5e-9
    assert [request.text for request in operator.requests] == [
        "What does the filter's scale read, in degrees?",
        "999 is not one of its positions, 0 to 270. What does the filter's scale read, in degrees?",
        "Set the filter to 100 degrees.",
        "Block the beam with a card, close to the laser.",
        "Set the meter to 633 nm and to watts, then zero it.",
        "Take the card out of the beam.",
        "What does the meter read? Give the unit, as in 12.5 nW.",
        "12.5 W cannot be right. What does the meter read? Give the unit, as in 12.5 nW.",
    ]


def test_the_gain_is_off_while_a_person_works():
    with open_bench(by_hand(real=())) as bench:
        simulator, gains = simulator_of(bench), []
        bench.move_filters((200,))
        bench.unblock_beam()
        bench.set_em_gain(54)
        simulator.operator.confirm = lambda request: gains.append(simulator.scene.em_gain_setting)
        bench.move_filters((210,))
        bench.block_beam()
        bench.zero_meter()
        assert (gains, bench.em_gain) == ([1, 1, 1], 54)


def test_with_nobody_there_a_prompt_is_an_error():
    with open_bench(by_hand()) as bench, pytest.raises(LabError, match=r"^shutter .*needs a person"):
        bench.block_beam()


@pytest.mark.parametrize(("typed", "watts"), [("12.5 nW", 12.5e-9), ("3µW", 3e-6), (" -2e-3 uW ", -2e-9)])
def test_readings_as_typed(typed, watts):
    assert parse_answer(typed, READING) == pytest.approx(watts)


@pytest.mark.parametrize("typed", ["12.5", "12,5 nW", "12 nm", "", "nan W"])
def test_a_doubtful_reading_is_not_guessed_at(typed):
    with pytest.raises(LabError):
        parse_answer(typed, READING)


def test_piped_text_confirms_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n"))
    with pytest.raises(LabError, match="no terminal"):
        TerminalOperator().confirm(BLOCK)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="this system has no pseudo-terminals")
def test_prompts_in_a_terminal(monkeypatch):
    keyboard, terminal = os.openpty()
    answers = [b"\n\n\n", b"12,5 nW\n", b"12.5 nW\n", b"Q\n"]

    class Screen(io.StringIO):
        def flush(self):  # a prompt has appeared
            os.write(keyboard, answers.pop(0))

    with os.fdopen(terminal) as stdin, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stderr", screen := Screen())
        TerminalOperator().confirm(BLOCK)
        assert TerminalOperator().read_number(READING) == pytest.approx(12.5e-9)
        with pytest.raises(CancelledError):
            TerminalOperator().confirm(BLOCK)
    os.close(keyboard)
    assert screen.getvalue().count("Cannot read") == 1, "the spare Enters answered nothing"


def test_prompts_in_the_window(qtbot):
    operator = DialogOperator()
    with ThreadPoolExecutor(1) as worker:
        try:
            answer = worker.submit(operator.read_number, READING)
            qtbot.waitUntil(lambda: operator.dialog is not None)
            dialog = operator.dialog
            assert all(label.textFormat() == Qt.TextFormat.PlainText for label in dialog.findChildren(QLabel))
            qtbot.keyClicks(dialog.entry, "12.5")
            qtbot.keyClick(dialog.entry, Qt.Key.Key_Return)
            assert dialog.problem.isVisible() and not answer.done()
            qtbot.keyClicks(dialog.entry, " nW")
            qtbot.keyClick(dialog.entry, Qt.Key.Key_Return)
            assert answer.result(30) == pytest.approx(12.5e-9)
            answer = worker.submit(operator.confirm, BLOCK)
            qtbot.waitUntil(lambda: operator.dialog is not None)
        finally:
            operator.cancel()
        assert isinstance(answer.exception(30), CancelledError)


@pytest.mark.parametrize("key", [Qt.Key.Key_Return, Qt.Key.Key_Escape, None])
def test_stand_ins_are_offered_and_taken_only_on_a_click(qtbot, key):
    config, texts = parse_bench(preset_text("hardware")), []

    def respond():
        box = QApplication.activeModalWidget()
        texts.append(box.text())
        if key is None:
            next(button for button in box.buttons() if button.text() == "Simulate meter").click()
        else:
            qtbot.keyClick(box, key)

    QTimer.singleShot(0, respond)
    chosen = offer_stand_ins(
        None, config, ConnectError([Failure("meter", "pm101", "no reply.", "Plug it in.")])
    )
    assert "meter: no reply.\nPlug it in." in texts[0]
    assert (chosen and chosen.simulated_roles) == (("meter",) if key is None else None)


def test_the_offer_of_many_stand_ins_fits_a_low_screen(qtbot):
    config = parse_bench(preset_text("hardware"))
    failures = [
        Failure(name, "", "no reply.", "Check its power and its cable. " * 9) for name in config.devices
    ]
    seen = []

    def respond():
        box = QApplication.activeModalWidget()
        seen.extend((box.height(), box.detailedText()))
        qtbot.keyClick(box, Qt.Key.Key_Escape)

    QTimer.singleShot(0, respond)
    assert offer_stand_ins(None, config, ConnectError(failures)) is None
    assert seen[0] < 300 and "shutter: no reply." in seen[1]
