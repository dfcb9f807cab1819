"""Calibrates a bench."""

from pathlib import Path
from typing import Any

from labapp.bench.calibration_files import CalibrationFiles
from labapp.bench.calibrations import load_calibration
from labapp.benches import open_bench
from labapp.formats.camera_stacks import STACK_READER
from labapp.jobs.requests.bench import Calibrate
from labapp.modalities import bench_modality
from labapp_calibration.existing.filter_table import read_filter_table
from labapp_calibration.existing.meter_log import read_meter_log
from labapp_calibration.existing.stacks import camera_from_stacks
from labapp_calibration.steps.catalogue import run_step, starting_record, step_named, steps_for
from labapp_calibration.steps.session import Choices, Session
from labapp_recon.errors import LabError


def run(request: Calibrate) -> Path:
    config, progress = request.config(), request.progress
    camera_side: Any = request.camera_side and request.camera_side.lower()
    if camera_side not in (None, "before", "after"):
        raise LabError(f"The camera stands 'before' or 'after' the focus, not {camera_side!r}.")
    if camera_side and bench_modality(config).scanning:
        raise LabError("--camera-side does not apply to an aperture scan, whose camera is in focus.")
    wanted = {step_named(name).name for name in request.steps}
    if wanted and request.start_from is None:
        raise LabError("To repeat a step alone, name the calibration to start from with --from.")
    logs = request.meter_logs or {}
    files = CalibrationFiles(
        Path(request.output),
        request.report,
        request.overwrite,
        request.start_from,
        inputs=(config.source, request.stacks, request.filter_table, *logs.values()),
    )
    earlier = None if request.start_from is None else load_calibration(request.start_from)
    table = None if request.filter_table is None else read_filter_table(request.filter_table)
    choices = Choices(
        use_meter=request.use_meter,
        camera_side=camera_side,
        camera_response=None
        if request.stacks is None
        else camera_from_stacks(Path(request.stacks), STACK_READER, progress)[0],
        meter_logs=tuple((density, read_meter_log(path)) for density, path in logs.items()),
        transmission_after_meter=table.transmission_at(config.geometry.wavelength_m) if table else None,
    )
    wanted |= choices.steps_affected
    progress("Connecting", 0, 1)
    with open_bench(config, request.seed, request.operator) as devices:
        progress("Connecting", 1, 1)
        session = Session(devices, config.geometry, choices, progress)
        record = starting_record(session, earlier)
        for step in steps_for(bench_modality(config).scanning):
            if step.name in wanted or step.name not in record.verdicts:
                try:
                    record = run_step(session, record, step)
                except LabError as error:
                    error.add_note(f"This was in the {step.name} step.")
                    files.advise(error)
                    raise
                files.keep(record)
        files.save(record)
    return files.output
