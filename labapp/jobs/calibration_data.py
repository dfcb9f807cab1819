"""Reads a calibration, or recordings that could take part in one, and measures nothing."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from labapp.bench.calibration_files import write_report
from labapp.bench.calibrations import load_calibration
from labapp.formats.camera_stacks import STACK_READER
from labapp.jobs.requests.bench import ReadCalibrationData
from labapp_calibration.existing.filter_table import read_filter_table
from labapp_calibration.existing.meter_log import read_meter_log
from labapp_calibration.existing.stacks import camera_from_stacks
from labapp_calibration.summary import summary
from labapp_recon.errors import LabError


def run(request: ReadCalibrationData) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if request.start_from:
        record = load_calibration(request.start_from)
        if request.report:
            write_report(record, Path(request.report), request.overwrite, (request.start_from,))
        facts |= summary(record)
    if request.stacks:
        camera, left_out = camera_from_stacks(Path(request.stacks), STACK_READER, request.progress)
        gains = {f"{gain.setting:g}": gain.model_dump(exclude={"setting"}) for gain in camera.gains}
        scale = camera.model_dump(include={"electrons_per_count", "read_noise_e"})
        facts["camera"] = scale | {"gains": gains, "left_out": left_out}
    for number, path in enumerate(request.meter_logs, 1):
        facts["meter_log" + f"_{number}" * (number > 1)] = asdict(read_meter_log(path))
    if request.filter_table is not None:
        wavelength_m = request.config().geometry.wavelength_m
        transmission = read_filter_table(request.filter_table).transmission_at(wavelength_m)
        facts["filter_table"] = {
            "wavelength_nm": round(wavelength_m * 1e9, 6),
            "transmission_percent": 100 * transmission,
        }
    if not facts or (request.report and not request.start_from):
        raise LabError("Name the calibration to write with -o.")
    return facts
