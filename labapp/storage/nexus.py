"""What datasets and results share: HDF5 in NeXus style, with a kind and a format version."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
from pydantic import TypeAdapter

from labapp.storage.checked import reading, write_checked
from labapp_recon.errors import LabError

if TYPE_CHECKING:
    from labapp.modalities.base import Modality

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Origin:
    """Where frames came from. Everything made from them repeats it."""

    source: str  # "acquired", "imported" or "simulated"
    simulated_devices: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.simulated_devices:
            return f"SIMULATED ({', '.join(self.simulated_devices)})"
        return "measured" if self.source == "acquired" else self.source


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def as_json(value: object) -> str:
    return TypeAdapter(type(value)).dump_json(value).decode()


def create_entry(
    file: h5py.File,
    kind: str,
    title: str,
    origin: Origin,
    modality: Modality,
    instrument: Mapping[str, str],
) -> h5py.Group:
    """`instrument` holds texts that stand beside the modality's optics."""
    file.attrs.update(NX_class="NXroot", default="entry", labapp=kind, format_version=FORMAT_VERSION)
    shown = "data" if kind == "dataset" else "reconstruction"
    entry = create_group(file, "entry", "NXentry", default=shown, simulated=bool(origin.simulated_devices))
    create_group(entry, "instrument", "NXinstrument")
    texts = {**instrument, **{name: as_json(value) for name, value in modality.optics().items()}}
    texts = {f"instrument/{name}": text for name, text in texts.items()}
    texts |= {
        "title": f"{origin}: {title}",
        "start_time": now(),
        "program_name": f"labapp {version('labapp')}",
    }
    for name, text in (texts | {"origin": as_json(origin), "modality": modality.name}).items():
        write_checked(entry, name, text)
    return entry


def create_group(parent: h5py.Group, name: str, nexus_class: str, **attributes: Any) -> h5py.Group:
    group = parent.create_group(name)
    group.attrs.update(NX_class=nexus_class, **attributes)
    return group


def file_kind(path: Path) -> str:
    """What labapp wrote there: a dataset or a result."""
    if not path.is_file():
        raise LabError(f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist.")
    with reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                kind, found = file.attrs.get("labapp"), file.attrs.get("format_version")
            if kind is not None and found not in range(1, FORMAT_VERSION + 1):
                raise LabError(
                    f"{path} has {kind} format {found}; this labapp reads 1 to {FORMAT_VERSION}. Upgrade it."
                )
            if kind is not None:
                return str(kind).rpartition(" ")[2]  # version 1 put the layout in front
    raise LabError(
        f"{path} is not a file that labapp wrote. Frames from elsewhere go through `labapp import`."
    )
