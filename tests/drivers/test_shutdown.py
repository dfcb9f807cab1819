"""However a program ends, the gain is off and the shutter closed."""

import os
import signal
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


def test_a_long_exposure_is_waited_for():
    camera = DEMO_CAMERA + "names = { em_gain = 'Gain' }\ndeadline_s = 1\n"
    text = small_bench_text().replace("[camera]\nsimulated = true\n", camera)
    with open_bench(parse_bench(text)) as bench, ThreadPoolExecutor(1) as worker:
        bench.set_exposure(2.0)
        frame = worker.submit(bench.snap)
        time.sleep(0.2)
        bench.make_safe()
        assert isinstance(frame.exception(), CancelledError)
        assert bench.describe()["camera"]["settings"]["em_gain"] == 1


PROGRAM = """
import atexit, sys, threading
atexit.register(lambda: print(scene.em_gain_setting, scene.beam_open))  # first, so it runs last
from tests.drivers.test_shutdown import lit, open_bench, small_bench

def work():
    global scene
    with open_bench(small_bench()) as bench:
        scene = lit(bench)
        print(scene.em_gain_setting, scene.beam_open, flush=True)
        working.set()
        while True:
            bench.snap() if sys.argv[1] == "main" else threading.Event().wait()

working = threading.Event()
if sys.argv[1] == "main":
    work()
else:
    threading.Thread(target=work, daemon=True).start()
    working.wait()
"""


@pytest.mark.parametrize(("thread", "ending"), [("main", "SIGINT"), ("main", "SIGTERM"), ("other", None)])
def test_a_process_that_ends(thread, ending):
    if ending and os.name != "posix":
        pytest.skip("sending signals needs POSIX")
    # A shell starts background jobs with Ctrl-C ignored.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + PROGRAM
    with subprocess.Popen(
        [sys.executable, "-c", program, thread],
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
    ) as process:
        try:
            assert process.stdout.readline() == "54.0 True\n"
            if ending:
                process.send_signal(getattr(signal, ending))
            process.wait(60)
            assert process.stdout.read() == "1.0 False\n"
        finally:
            process.kill()
