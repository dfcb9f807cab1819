import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from labapp.bench_file import parse_bench
from labapp.benches import open_bench, simulator_of
from labapp_drivers.clock import SimulatedClock
from labapp_drivers.conformance import assert_conforms
from labapp_drivers.errors import DeviceError
from labapp_drivers.imports import import_slmsuite
from labapp_drivers.registry import Context
from labapp_drivers.slms import holoeye
from labapp_drivers.slms.screen import ScreenOptions, ScreenSlm, choose_screen
from labapp_recon.errors import LabError
from tests.drivers.small_bench import small_bench_text

PANEL = {"shape": (768, 1024), "pixel_um": 36}
MAIN, LC2012 = (0, (0, 0, 1920, 1080), True, False, "A"), (1, (1920, 0, 1024, 768), False, False, "B")
ONLY = (0, (0, 0, 1024, 768), True, False, "A")


def test_the_secondary_screen_of_the_panels_size_is_found():
    assert choose_screen([MAIN, LC2012], ScreenOptions(**PANEL)) == 1
    assert choose_screen([ONLY], ScreenOptions(**PANEL, screen=0, take_main_screen=True)) == 0


@pytest.mark.parametrize(
    ("screens", "keys", "message"),
    [
        ([ONLY], {}, "no secondary screens"),
        ([ONLY], {"take_main_screen": True}, "no secondary screens"),
        ([ONLY], {"screen": 0}, "take_main_screen = true"),
        ([MAIN, LC2012, (2, *LC2012[1:])], {}, "2 secondary screens have its shape; set screen"),
        ([MAIN, LC2012], {"screen": 2}, r"no screen 2.*0: \[1080, 1920\] \(main\); 1: \[768, 1024\]"),
        ([MAIN, (1, (1920, 0, 819, 614), False, False, "B")], {"screen": 1}, "does not have the shape"),
    ],
)
def test_no_screen_is_taken_on_a_guess(screens, keys, message):
    with pytest.raises(DeviceError, match=message):
        choose_screen(screens, ScreenOptions(**PANEL, **keys))


def test_a_closed_window_or_an_unplugged_screen_is_an_error():
    library = MagicMock(shape=(768, 1024), window=SimpleNamespace(has_exit=False))
    clock, panel = SimulatedClock(), np.zeros((768, 1024), np.uint8)
    slm = ScreenSlm(library, ScreenOptions(**PANEL), LC2012, clock)
    clock.sleep(3)
    library.info.return_value = [MAIN]
    with pytest.raises(DeviceError, match="unplugged"):
        slm.display(panel)
    library.window.has_exit = True
    with pytest.raises(DeviceError, match="window was closed"):
        slm.display(panel)
    library.set_phase.assert_not_called()


def test_the_object_is_placed_looked_up_and_left_to_settle():
    text = small_bench_text().replace("[slm]", "[slm]\nobject_corner = [10, 70]\nsettle_ms = 120")
    greys, table = np.random.default_rng(0).integers(0, 256, (32, 32)), 200 - np.arange(256) // 2
    with open_bench(parse_bench(text)) as bench:
        panels = []
        simulator_of(bench).scene.display = lambda panel: panels.append(panel.copy())
        bench.lookup_table = table
        before_s = bench.clock.now()
        bench.show(greys)
        assert bench.clock.now() - before_s == pytest.approx(0.12)
    expected = np.full((96, 128), 200)
    expected[10:42, 70:102] = 200 - greys // 2
    assert np.array_equal(panels, [expected])


@pytest.mark.parametrize(
    "pattern", [np.ones((32, 32)), np.full((32, 32), 256), np.ones(32, int), np.ones((97, 32), int)]
)
def test_what_is_no_pattern_is_refused(bench, pattern):
    with pytest.raises(LabError, match="pattern"):
        bench.show(pattern)


def test_holoeye_on_an_imitation_of_its_sdk(monkeypatch):
    module, options = import_slmsuite("holoeye"), holoeye.HoloeyeOptions(**PANEL, preselect="name:lc2012")
    monkeypatch.setattr(module, "HEDS", None)
    with pytest.raises(DeviceError, match=r"SDK 4\.0 was not found"):
        holoeye.connect(options, Context())
    sdk, sent = MagicMock(), []
    unit = sdk.SLM.Init.return_value
    unit.width_px.return_value, unit.height_px.return_value, unit.pixelsize_um.return_value = 1024, 768, 36
    for call in (sdk.SDK.Init, unit.errorCode, unit.setWavelength, unit.window().close):
        call.return_value = 0
    unit.showPhaseData = lambda data, phase_unit: sent.append(data.copy()) or 0
    monkeypatch.setattr(module, "HEDS", sdk)
    monkeypatch.setattr(module, "heds_types", SimpleNamespace(HEDSERR_NoError=0), raising=False)
    assert_conforms(holoeye.DRIVER, options)
    panel = np.random.default_rng(1).integers(0, 256, (768, 1024), np.uint8)
    holoeye.connect(options, Context()).display(panel)
    assert np.array_equal(sent[-1], panel)
    sdk.SLM.Init.assert_called_with(preselect="name:lc2012")


ON_A_SCREEN = """
import shutil, sys
from pathlib import Path
import numpy as np
from PyQt6.QtWidgets import QApplication
from labapp_drivers.conformance import assert_conforms
from labapp_drivers.errors import ConnectError
from labapp_drivers.slms.screen import DRIVER
from labapp.bench_file import parse_bench, preset_text
from labapp.benches import open_bench

folder, application = Path(sys.argv[1]), QApplication([])
text = preset_text("standard").replace("[slm]\\nsimulated = true", "[slm]\\nsettle_ms = 200")
try:
    with open_bench(parse_bench(text)):
        sys.exit("it took the only screen")
except ConnectError:
    config = parse_bench(text.replace("[slm]", "[slm]\\nscreen = 0\\ntake_main_screen = true"))
assert_conforms(DRIVER, config.layout.slm)
with open_bench(config) as bench:
    bench.lookup_table = np.load(folder / "table.npy")
    for name in ("object", "panel"):
        bench.show(np.load(folder / f"{name}.npy"))
        shutil.copy(folder / "Xvfb_screen0", folder / f"{name}.xwd")
"""


def screenshot(path):
    """Blue, green and red, from the X server's own memory."""
    data = path.read_bytes()
    header = struct.unpack(">25I", data[:100])
    start, width, height = header[0] + 12 * header[19], header[4], header[5]
    return np.frombuffer(data, np.uint8, height * width * 4, start).reshape(height, width, 4)[..., :3]


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Xvfb is not installed")
def test_a_screenshot_shows_the_pattern_pixel_for_pixel(tmp_path):
    rng = np.random.default_rng(0)
    table = rng.permutation(256)
    greys = {"object": rng.integers(0, 256, (256, 256)), "panel": rng.integers(0, 256, (768, 1024))}
    for name, array in {"table": table, **greys}.items():
        np.save(tmp_path / name, array)
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1024x768x24", "-noreset", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-fbdir", tmp_path], stdout=subprocess.PIPE, text=True) as server:
        try:
            display = {"DISPLAY": f":{server.stdout.readline().strip()}", "QT_QPA_PLATFORM": "xcb"}
            script = [sys.executable, "-c", ON_A_SCREEN, tmp_path]
            subprocess.run(script, env=os.environ | display, check=True, timeout=300)
        finally:
            server.terminate()
    placed = np.pad(greys["object"], ((256, 256), (384, 384)))
    for name, pattern in (("object", placed), ("panel", greys["panel"])):
        assert np.count_nonzero(screenshot(Path(tmp_path, f"{name}.xwd")) != table[pattern][..., None]) == 0
