"""However a program ends, the gain is off and the shutter closed."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from labapp.bench_file import parse_bench
from labapp.benches import open_bench, simulator_of
from labapp_recon.errors import CancelledError
from tests.drivers.small_bench import small_bench, small_bench_text
from tests.drivers.support import DEMO_CAMERA, set_level


def lit(bench):
    set_level(bench, 1.1)
    bench.unblock_beam()
    bench.set_em_gain(54)
    return simulator_of(bench).scene


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_error_in_the_block(error):
    with pytest.raises(error), open_bench(small_bench()) as bench:
        scene = lit(bench)
        raise error
    assert (scene.em_gain_setting, scene.beam_open) == (1, False)


def test_ctrl_c_while_the_bench_is_being_made_safe():
    with pytest.raises(KeyboardInterrupt), open_bench(small_bench()) as bench:
        scene = lit(bench)

        def interrupted(gain):
            del scene.set_em_gain
            raise KeyboardInterrupt

        scene.set_em_gain = interrupted
    assert (scene.em_gain_setting, scene.beam_open) == (1, False)


def test_a_long_exposure_is_waited_for_but_not_by_the_shutter():
    camera = DEMO_CAMERA + "names = { em_gain = 'Gain' }\ndeadline_s = 1\n"
    text = small_bench_text().replace("[camera]\nsimulated = true\n", camera)
    with open_bench(parse_bench(text)) as bench, ThreadPoolExecutor(2) as worker:
        bench.set_exposure(2.0)
        bench.unblock_beam()
        frame = worker.submit(bench.snap)
        time.sleep(0.2)
        stopping = worker.submit(bench.make_safe)
        time.sleep(0.8)
        assert not simulator_of(bench).scene.beam_open
        stopping.result()
        assert isinstance(frame.exception(), CancelledError)
        assert bench.describe()["camera"]["settings"]["em_gain"] == 1


PROGRAM = """
import os, signal, sys, threading
from labapp_drivers.shutdown import on_console_event
from labapp_drivers.simulated.camera import SimulatedEmccd
from tests.drivers.test_shutdown import lit, open_bench, small_bench

def tell(event):
    print(event, scene.em_gain_setting, scene.beam_open, flush=True)

def work():
    global scene
    with open_bench(small_bench()) as bench:
        scene = lit(bench)
        tell("lit")
        working.set()
        threading.Thread(target=exec, args=(sys.argv[2], globals()), daemon=True).start()
        while True:
            threading.Event().wait(0.05)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
SimulatedEmccd.shutdown = lambda camera: tell("unloaded")
working = threading.Event()
if sys.argv[1] == "main":
    work()
else:
    threading.Thread(target=work, daemon=True).start()
    working.wait()
"""
ENDINGS = {
    "Ctrl-C": "signal.raise_signal(signal.SIGINT)",
    "SIGTERM": "signal.raise_signal(signal.SIGTERM)",
    "console closed": "on_console_event(2); os._exit(1)",  # as Windows does
}


@pytest.mark.parametrize(("thread", "ending"), [*(("main", name) for name in ENDINGS), ("other", None)])
def test_a_process_that_ends(thread, ending):
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM, thread, ENDINGS.get(ending, "")],
        capture_output=True,
        text=True,
        timeout=120,
        cwd=Path(__file__).parents[2],
    )
    assert ended.stdout.splitlines() == ["lit 54.0 True", "unloaded 1.0 False"], ended.stderr
    assert "could not be made safe" not in ended.stderr
