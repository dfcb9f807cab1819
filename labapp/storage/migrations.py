"""Older datasets and results, read as today's. Reading never changes a file."""

import json
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from labapp.files import atomic_output
from labapp.storage.checked import checksum, create_stack, read_checked, write_checked
from labapp.storage.conditions import camera_state
from labapp.storage.nexus import FORMAT_VERSION
from labapp_recon.noise.conditions import Conditions

_WORST_RESIDUAL_1 = 0.05


def missing_from(file: h5py.File) -> dict[str, Any]:
    """By their paths under /entry, the texts and arrays that an old file lacks, or has in another form."""
    if file.attrs["format_version"] == FORMAT_VERSION:
        return {}
    entry = file["entry"]
    return _ptychography_1(entry) if file.attrs["labapp"].startswith("ptychography") else _defocus_1(entry)


def _defocus_1(entry: h5py.Group) -> dict[str, Any]:
    geometry = json.loads(read_checked(entry["instrument/geometry"]))
    missing: dict[str, Any] = {"modality": "defocus"}
    if not geometry["square_pixels"]:
        missing = {
            "modality": "hologram",
            "instrument/planes": json.dumps({"distances_m": [geometry["distance_m"]]}),
        }
    if "reconstruction" in entry:
        return missing | {"reconstruction/residual": np.full(len(entry["data/split"]), np.nan)}
    # Each frame's row of `camera_state` vouched for its photon count.
    photons = entry["data/camera_state"][: entry["data/frames_done"][()]]["photons"]
    return missing | {"data/photons_crc32": np.array([checksum(each) for each in photons], np.uint32)}


def _ptychography_1(entry: h5py.Group) -> dict[str, Any]:
    missing: dict[str, Any] = {
        "modality": "led-array" if "microscope" in entry["instrument"] else "aperture-scan"
    }
    if "reconstruction" in entry:  # it had only the residual and the flag
        ratio = entry["reconstruction/residual"][()] / _WORST_RESIDUAL_1
        misfit = np.where(entry["reconstruction/flagged"][()], np.maximum(ratio, 1.001), np.minimum(ratio, 1))
        return missing | {"reconstruction/misfit": misfit}
    data = entry["data"]
    conditions = Conditions(offset_counts=data["dark"][()] if "dark" in data else 0.0)
    missing["end_time"] = ""
    missing["data/camera_state"] = np.broadcast_to(camera_state(conditions), data["frames"].shape[:2])
    if "dark" in data:
        missing["references/offset_counts"] = np.array([conditions.offset_counts])
    if "relative_exposure" in data:
        missing["data/relative_exposure"] = data["relative_exposure"][()][None]
    if "camera_state" in data:
        missing |= _scan_states_1(entry)
    return missing


def _scan_states_1(entry: h5py.Group) -> dict[str, Any]:
    """A bench scan's rows had four numbers, and left the noise to the calibration."""
    from labapp_calibration.record import Calibration

    calibration = Calibration.from_json(read_checked(entry["instrument/calibration"]), entry.file.filename)
    old = entry["data/camera_state"][()]
    states = np.full(old.shape, camera_state(Conditions()))
    checksums = np.zeros(len(old), np.uint32)
    for index in range(entry["data/frames_done"][()]):
        if checksum(old[index]) == entry["data/camera_state_crc32"][index]:
            for aperture, (exposure_s, gain, dark_counts, beam_photons) in enumerate(old[index].tolist()):
                noise = calibration.noise(gain, exposure_s)
                states[index, aperture] = camera_state(
                    Conditions(beam_photons, noise, dark_counts, exposure_s=exposure_s, em_gain_setting=gain)
                )
            checksums[index] = checksum(states[index])
    return {"data/camera_state": states, "data/camera_state_crc32": checksums}


def make_recordable(path: Path) -> None:
    """Upgrades an unfinished run that today's recorder could not fill. A copy takes its place once whole."""
    with h5py.File(path) as file:
        missing = missing_from(file)
    if "data/camera_state_crc32" not in missing:
        return
    with atomic_output(path, overwrite=True) as scratch, h5py.File(shutil.copy(path, scratch), "r+") as file:
        entry, states = file["entry"], missing["data/camera_state"]
        del entry["data/camera_state"], entry["data/camera_state_crc32"]
        create_stack(entry, "data/camera_state", states.shape, states.dtype)[...] = states
        entry["data/camera_state_crc32"][...] = missing["data/camera_state_crc32"]
        entry["end_time"] = np.array(b"", "S32")
        write_checked(entry, "modality", missing["modality"])
        file.attrs.update(labapp="dataset", format_version=FORMAT_VERSION)
