"""The calibration of a bench that is not switched on: for importing its frames, or simulating them."""

from pathlib import Path

from labapp.bench_file import load_bench
from labapp.files import StrPath
from labapp.jobs.calibrate import calibration_for
from labapp_calibration.record import Calibration
from labapp_recon.errors import LabError


def require_calibration(bench: StrPath | None, calibration: StrPath | None) -> Calibration:
    config = load_bench(Path(bench) if bench else None)
    if config.scan:
        raise LabError(f"{bench} is an aperture-scan bench, and this job is for the defocus layout.")
    record = calibration_for(config, calibration)
    if record is None:
        raise LabError(
            f"This needs the calibration of {bench}. Run `labapp calibrate`, and pass --calibration."
        )
    return record
