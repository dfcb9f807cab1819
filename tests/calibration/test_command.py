"""`labapp calibrate`, and the files that it reads and leaves."""

import json
from unittest import mock

import h5py
import pytest
import tifffile
from typer.testing import CliRunner

from labapp import acquire, benches, calibrate
from labapp.bench.calibrations import calibration_for, load_calibration
from labapp.cli.app import app
from labapp_calibration.record import Calibration
from labapp_calibration.report import report_html
from labapp_recon.errors import CancelledError, LabError
from tests.calibration.support import altered_truth, bench_config, bench_text, opened


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, record):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bench.toml").write_text(bench_text(), "utf-8")
    (tmp_path / "old.json").write_text(record.to_json(), "utf-8")
    return tmp_path


def run(arguments):
    words = ["calibrate", "--bench", "bench.toml", "--json", *arguments.split()]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name not in ("bench.toml", "old.json"))


def test_calibrate_then_acquire(folder):
    assert run("-o cal.json --seed 1")["missing_steps"] == []
    assert names(folder) == ["cal-report.html", "cal.json"]
    report = (folder / "cal-report.html").read_text("utf-8")
    assert "SIMULATED" in report and report.count("<svg") == 6
    acquire("run.h5", bench="bench.toml", calibration="cal.json", photons=[1.1, 100], count=3, seed=2)
    with h5py.File("run.h5") as file:
        stored, true = file["entry/data/photons"][()], file["entry/simulator/true_photons"][()]
        copy = Calibration.from_json(file["entry/instrument/calibration"][()])
    assert stored == pytest.approx(true, rel=0.02)
    assert copy == load_calibration("cal.json")


def test_a_step_is_repeated_alone(record):
    run("--from old.json --step Geometry -o new.json")
    again = load_calibration("new.json")
    assert [name for name, verdict in again.verdicts.items() if verdict != record.verdicts[name]] == [
        "geometry",
        "beam",
    ]
    assert (again.camera, again.dark, again.photons) == (record.camera, record.dark, record.photons)


def test_a_failure_or_a_stop_keeps_the_steps_before_it(folder, config):
    def stop_at_the_meter(stage, done, total):
        if stage.startswith("Meter"):
            raise CancelledError

    with pytest.raises(CancelledError, match=r"--from cal-unfinished\.json"):
        calibrate("cal.json", bench=config, seed=0, progress=stop_at_the_meter)
    camera = load_calibration("cal-unfinished.json").camera
    with pytest.raises(LabError, match="unfinished: it lacks the steps geometry, slm, photons"):
        calibration_for(config, "cal-unfinished.json")
    with (
        mock.patch.object(benches, "true_bench", return_value=altered_truth(config, meter={"scale": 2.0})),
        pytest.raises(LabError, match=r"(?s)The meter gives.*photons step.*--from cal-unfinished\.json"),
    ):
        run("--from cal-unfinished.json -o cal.json")
    facts = run("--from cal-unfinished.json --no-meter -o cal.json")
    assert facts["photons"]["Verdict"].startswith("warning")
    assert load_calibration("cal.json").camera == camera
    assert names(folder) == ["cal-report.html", "cal.json"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "with -o"),
        ("--from old.json --step slm", "with -o"),
        ("-o old.json", "already exists"),
        ("-o bench.toml --overwrite", "is an input"),
        ("-o new.json --report new.json", "different names"),
        ("-o new.json --from old.json --report old.json --overwrite", "is an input"),
        ("-o old.json --from old.json --overwrite", "is an input"),
        ("-o new.json --step slm", "--from"),
        ("-o new.json --from old.json --step lens", "no step 'lens'"),
        ("-o new.json --from bench.toml", "not a calibration"),
        ("-o new.json --meter-log bench.toml", "a density of its own"),
        ("-o new.json --stacks nowhere", "not a folder"),
    ],
)
def test_mistakes_are_refused_before_any_work(folder, arguments, cause):
    with pytest.raises(LabError, match=cause):
        run(arguments)
    assert names(folder) == []


def test_logs_and_a_filter_table_stand_in_for_the_meter(folder, config, record):
    """The logs were taken ahead of a filter that passes a tenth."""
    logs = ""
    for number, point in enumerate(record.meter.points[:2]):
        (folder / f"{number}.csv").write_text("Power (W)\n" + f"{10 * point.power_w.value:e}\n" * 3, "utf-8")
        logs += f" --meter-log {point.density}={number}.csv"
    (folder / "nd.csv").write_text("Wavelength (nm),T (%)\n600,10\n700,10\n", "utf-8")
    with pytest.raises(LabError, match=r"meter gives \d+\.\d+ times"):
        run(f"--from old.json -o new.json{logs}")
    run(f"--from old.json -o new.json{logs} --filter-table nd.csv")
    found = load_calibration("new.json").photons.effective_quantum_efficiency.value
    assert found == pytest.approx(record.photons.effective_quantum_efficiency.value, rel=0.05)
    read = run("--meter-log 0.csv --filter-table nd.csv")
    assert (read["meter_log"]["rows"], read["filter_table"]["transmission_percent"]) == (3, pytest.approx(10))


def test_stacks_stand_in_for_photon_transfer(folder, config):
    (folder / "stacks").mkdir()
    with opened(config) as (session, _):
        session.set_density(3)
        for gain, exposure_s in ((1, 0.02), (1, 0.2), (1, 0.6), (10, 0.02)):
            session.expose(exposure_s)
            session.bench.set_em_gain(gain)
            for name, stack in (("dark", session.dark(6)), (f"lit-{exposure_s}s", session.lit(6))):
                tifffile.imwrite(f"stacks/{name}_gain{gain}.tif", stack, photometric="minisblack")
    true = benches.true_bench(config).camera
    assert run("--stacks stacks")["camera"]["gains"]["10"]["true_gain"]["value"] == pytest.approx(
        true.gain(10), rel=0.02
    )
    run("--from old.json --stacks stacks -o new.json")
    assert [gain.setting for gain in load_calibration("new.json").camera.gains] == [1, 10]
    other = bench_config(seed=2)
    with pytest.raises(LabError, match="another camera"):
        calibrate("other.json", bench=other, stacks="stacks", seed=0)


def test_another_wavelength_is_refused():
    with pytest.raises(LabError, match=r"wavelength: 632\.8 nm, now 532 nm"):
        calibration_for(bench_config(("632.8", "532")), "old.json")


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["version"], 3, "format version 3"),
        (["format"], "other", "not a file from"),
        (["camera", "electrons_per_count", "value"], -1, "damaged at camera.electrons_per_count.value"),
        (["camera", "gains"], [{"setting": 3}], "damaged at camera.gains"),
        (["dark", "offset_map_counts", "data"], "AAAA", "damaged at dark.offset_map_counts"),
        (["dark", "hot_pixels"], [10**9], "different sizes"),
        (["alignment", "geometry", "camera_pitch_m"], 0, "damaged"),
        (["slm"], None, "a verdict and no result"),
        (["slm", "look_up_table"], [0], "damaged at slm"),
    ],
)
def test_a_damaged_record_is_named(record, place, value, cause):
    part = document = json.loads(record.to_json())
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    with pytest.raises(LabError, match=cause):
        Calibration.from_json(json.dumps(document))


def test_a_report_keeps_names_as_text(record):
    named = record.with_changes(bench=record.bench.model_copy(update={"devices": {"camera": "<script>"}}))
    assert "<script>" not in report_html(named.with_changes(camera=None, dark=None, alignment=None, slm=None))


def test_the_same_seed_gives_the_same_calibration(config, record):
    again = load_calibration(calibrate("cal.json", bench=config, seed=0))
    assert again.with_changes(verdicts=record.verdicts) == record
