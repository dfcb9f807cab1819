import numpy as np

import labapp
from tests.calibration.test_wizard import Hands
from tests.ptychography.scan_bench import scan_bench_text
from tests.ptychography.test_led_files import write_ptylab


def test_an_aperture_scan_from_the_wizard_to_the_review(user, tmp_path):
    window = user.window
    (tmp_path / "scan.toml").write_text(scan_bench_text(seed=1, grid=5), "utf-8")
    bench = user.go(window.bench)
    assert bench.use(tmp_path / "scan.toml", None)
    user.wait(lambda: "needs a calibration" in window.acquire.estimate.text())
    user.click(bench.calibrate)
    hands = Hands(user.qtbot, bench.wizard)
    for title in ("Camera", "Darkness", "Power meter", "SLM", "Apertures", "Photon counts"):
        hands.click("Next")
        assert bench.wizard.page.title == title
        assert hands.click("Measure").startswith("Passed")
    hands.click("Next")
    hands.click("Save")
    user.wait(lambda: "500 frames" in window.acquire.estimate.text())

    live = user.go(window.live)
    user.click(live.controls.start)
    user.wait(
        lambda: "of 25 apertures" in "".join(view.picture.title.text for view in live.grid.views.values())
    )
    user.run(live, live.controls.stop)

    tab = user.go(window.acquire)
    tab.rest.setValue(0)
    user.type(tab.form.count, 1)
    user.type(tab.form.photons, 30)
    assert tab.method.findText("deep-ptych-plus") > 0 > tab.method.findText("unrolled")
    assert "Saved" in user.run(tab)
    user.wait(lambda: "25 of 25" in tab.grid.views["reconstruction"].picture.title.text)
    truth, found = (tab.grid.views[name].picture.panel.image.ravel() for name in ("object", "reconstruction"))
    assert np.corrcoef(truth, found)[0, 1] > 0.85

    review = user.go(window.review)
    user.wait(lambda: review.shown and review.shown.finished)
    assert [compared.method for compared in review.shown.compared] == ["masked-fit", "iera"]
    assert "Saved" in user.run(review)
    assert labapp.info(review.path)["method"] == "masked-fit"


def test_a_ptylab_file_is_opened_and_reconstructed(user, tmp_path):
    write_ptylab(tmp_path / "theirs.hdf5")
    review = user.go(user.window.review)
    review.open(tmp_path / "theirs.hdf5")
    user.wait(lambda: review.shown and review.shown.finished)
    assert "epry: explains its frame" in review.summary.figures.text()
    assert "Saved" in user.run(review)
    user.wait(lambda: review.shown and review.shown.kind == "result")
    assert [panel.units for panel in review.shown.compared[0].panels] == [
        "amplitude",
        "relative phase (rad)",
    ]
