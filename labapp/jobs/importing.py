"""Turns frames from elsewhere into a dataset."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from labapp.files import check_output
from labapp.jobs.requests.base import flag_of, options_of
from labapp.jobs.requests.data import FramesRequest, ImportFrames
from labapp.modalities import all_modalities
from labapp.modalities.base import Imported
from labapp.storage.recorder import write_dataset
from labapp_recon.errors import LabError

_FOR_ANY_FILE = ("dataset", "frame_axis", "channel", "gamma")


def run(request: ImportFrames) -> Path:
    output = Path(request.output)
    inputs = request.file, request.dark, request.background, request.leds, request.bench, request.calibration
    check_output(output, request.overwrite, inputs)
    with imported(request) as (plan, captures):
        return write_dataset(output, plan, captures, request.overwrite, request.progress)


def imported(request: FramesRequest[Any]) -> AbstractContextManager[Imported]:
    """An option that would be ignored is a mistake."""
    modality = next(each for each in all_modalities() if each.claims(request))
    for flag, (parameter, _) in options_of(FramesRequest).items():
        if parameter.name in (*_FOR_ANY_FILE, *modality.import_options):
            continue
        value = getattr(request, parameter.name, None)
        if value is not None and (parameter.default is None or value != parameter.default):
            takers = [each.name for each in all_modalities() if parameter.name in each.import_options]
            raise LabError(
                f"{flag_of(flag)} does not apply to {modality.name} measurements, which the other options "
                f"describe. It is for {' and '.join(takers)} ones."
            )
    return modality.imported(request)
