"""Records aperture scans into a dataset whose space was claimed beforehand, one whole stack at a time."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from labapp.bench_file import BenchConfig
from labapp.benches import simulator_of, true_photons
from labapp.exposing import Shot
from labapp.ptychography.bench_frames import STATE, FrameReader
from labapp.ptychography.datasets import StackOutline, as_greys, create_stacks
from labapp.ptychography.exposing import ScanExposer, simulated_specimen
from labapp.storage.checked import CheckedStack, allocate_checked
from labapp.storage.nexus import create_group, reading, reserve_space
from labapp_calibration.record import Calibration
from labapp_drivers.operator import Action
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress
from labapp_recon.ptychography.scan.apertures import ApertureScan


def calibrated_scan(config: BenchConfig, calibration: Calibration | None) -> ApertureScan:
    """The bench file's apertures, with the measured leak."""
    assert config.scan is not None
    if calibration is None:
        raise LabError(
            "An aperture scan needs a calibration, to know where the apertures go. "
            "Run `labapp calibrate`, and pass --calibration."
        )
    reader = FrameReader(calibration, config.scan.apertures)
    reader.relay.require_room(reader.scan, config.layout.slm.shape)
    return reader.scan


def create_scan_dataset(path: Path, outline: StackOutline, progress: Progress) -> None:
    with create_stacks(path, outline, progress) as file:
        allocate_checked(
            file["entry/data"], "camera_state", (outline.frame_count, outline.optics.count), STATE
        )
        if "camera" in outline.origin.simulated_devices:
            create_group(file["entry"], "simulator", "NXcollection")["true_photons"] = np.full(
                outline.frame_count, np.nan
            )
    reserve_space(path)


def record_scans(
    exposer: ScanExposer,
    path: Path,
    seed: int | None,
    progress: Progress,
    on_frame: Callable[[Shot], None] | None,
) -> None:
    """Fills the dataset from where it stands. A stack that is cut off is recorded again from its start."""
    bench = exposer.bench
    simulator = simulator_of(exposer.bench)
    apertures = exposer.reader.scan.count
    with reading(path):
        file = h5py.File(path, "r+")
    with file, path.open("r+b") as handle:
        data = file["entry/data"]
        placed = None
        stacks, states = CheckedStack(data, "frames"), CheckedStack(data, "camera_state")
        for index in range(int(data["frames_done"][()]), len(stacks)):
            progress("Recording", index * apertures, len(stacks) * apertures)
            truth = data["objects"][index] if "objects" in data else None
            if simulator and seed is not None:
                simulator.scene.restart_noise([seed, index])
            if (number := int(data["object_index"][index])) != placed:
                if simulator:
                    side_px = exposer.reader.scan.side_px
                    simulator.operator.next_sample = (
                        simulated_specimen(side_px, number) if truth is None else truth
                    )
                name = "" if truth is None else f" ({data['object_names'].asstr()[number]})"
                bench.ask(Action.PLACE_SAMPLE, f"Put sample {number + 1}{name} in the holder's window.")
                placed = number
            frames, rows = np.zeros(stacks.shape[1:], stacks.dtype), np.zeros(apertures, STATE)
            greys = None if truth is None else as_greys(truth)
            for done, shot in enumerate(
                exposer.scan(float(data["photons_requested"][index]), greys), start=1
            ):
                frames[shot.aperture], rows[shot.aperture] = shot.counts, shot.state
                if done == 1 and "simulator" in file["entry"]:
                    file["entry/simulator/true_photons"][index] = true_photons(bench)
                if done == apertures:
                    stacks[index], states[index] = frames, rows
                    data["photons"][index] = shot.photons
                    data["photons_errors"][index] = shot.photons_uncertainty
                    data["time"][index] = time.time()
                    # The count is raised only once the stack is out of our hands.
                    file.flush()
                    os.fsync(handle.fileno())
                    data["frames_done"][()] = index + 1
                    file.flush()
                if on_frame:
                    on_frame(shot)
                progress("Recording", index * apertures + done, len(stacks) * apertures)
