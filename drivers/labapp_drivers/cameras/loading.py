"""Starts a Micro-Manager core with a camera in it, from an adapter's name or an existing .cfg file."""

import sysconfig
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from labapp_drivers.errors import DeviceError
from labapp_drivers.imports import import_pymmcore_plus

if TYPE_CHECKING:
    from pymmcore_plus import CMMCorePlus

LABEL = "Camera"
INSTALL_COMMAND = f'"{Path(sysconfig.get_path("scripts"), "mmcore")}" install'


def load_core(adapter: str, device: str, cfg: Path | None, folder: Path | None) -> CMMCorePlus:
    for path in (cfg, folder):
        if path is not None and not path.exists():
            raise DeviceError(f"{path} does not exist.")
    folder = folder or find_installation(adapters_of(cfg) if cfg else {adapter})
    core: CMMCorePlus = import_pymmcore_plus().CMMCorePlus(mm_path=str(folder))
    try:
        if cfg is not None:
            core.loadSystemConfiguration(cfg)
            if not core.getCameraDevice():
                raise DeviceError(f"{cfg} selects no camera.")
        elif adapter not in core.getDeviceAdapterNames():
            raise DeviceError(f"the adapter {adapter!r} is not in {folder}.")
        else:
            core.loadDevice(LABEL, adapter, device)
            core.initializeDevice(LABEL)
            core.setCameraDevice(LABEL)
    except Exception as error:
        core.unloadAllDevices()
        raise DeviceError(f"{error} (This program needs: {core.getAPIVersionInfo()}.)") from error
    return core


def adapters_of(cfg: Path) -> set[str]:
    lines = (line.split(",") for line in cfg.read_text("utf-8", "replace").splitlines())
    return {fields[2] for fields in lines if fields[0] == "Device" and len(fields) > 3}


def find_installation(adapters: set[str]) -> Path:
    """The first that has these adapters. pymmcore-plus would take its test adapters for an installation."""
    import_pymmcore_plus()
    discovery = import_module("pymmcore_plus._discovery")
    wanted = ", ".join(sorted(adapters))
    found = [
        installation
        for installation in discovery.discover_mm()
        if all(any(installation.path.glob(f"*mmgr_dal_{adapter}*")) for adapter in adapters)
    ]
    for installation in found:
        if installation.div_compatible:
            return Path(installation.path)
    if found:
        raise DeviceError(
            f"the Micro-Manager in {found[0].path} has device interface {found[0].device_interface}, and "
            f"this program needs {discovery.PYMMCORE_DIV}. Install a matching one."
        )
    raise DeviceError(
        f"no Micro-Manager with the adapter {wanted} was found. Install one with device interface "
        f"{discovery.PYMMCORE_DIV}, or give its folder in the bench file."
    )
