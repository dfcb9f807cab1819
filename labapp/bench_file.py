"""The bench file: TOML that says which instruments stand on the table, and how the optics are laid out."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from labapp.bench.tables import TableReader, parse_toml, unknown
from labapp.files import StrPath, as_path
from labapp_drivers.filters import FilterSeries
from labapp_drivers.layout import Layout
from labapp_drivers.options import (
    AnyCase,
    BenchTable,
    CameraOptions,
    Density,
    DeviceOptions,
    FilterOptions,
    MeterOptions,
    Positive,
    SlmOptions,
)
from labapp_drivers.registry import find_driver
from labapp_drivers.simulated.specimens import SpecimenKind
from labapp_recon.errors import LabError
from labapp_recon.geometry import Beam, Geometry
from labapp_recon.modulation import Modulation
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.relay import Relay

FORMAT_VERSION = 1
PRESETS = ("standard", "misaligned", "realistic", "aperture-scan", "hardware")
MAX_FILE_BYTES = 1_000_000
MAX_FILTERS = 4
_SECTIONS = ("format", "optics", "scan", "camera", "slm", "filter", "shutter", "meter", "simulation")


class OpticsTable(BenchTable):
    wavelength_nm: Annotated[float, Field(ge=100, le=20_000)]
    defocus_mm: Annotated[float, Field(ge=-1e5, le=1e5)]
    """Negative with the camera before the focus. Calibration measures it."""
    reduction: Positive = 1.0
    """Of the telescope between SLM and camera."""
    beam_diameter_mm: Positive | None = None
    """At the SLM."""
    fixed_filters: tuple[Density, ...] = ()
    """Optical densities of filters that never move."""


class ScanTable(BenchTable):
    """Its presence makes the layout aperture-scan."""

    focal_length_mm: Positive
    """Of the lens between the SLM and the camera."""
    window_mm: Positive
    """The side of the sample holder's window, as imaged on the camera."""
    side: int = 56
    aperture: float = 15.0
    overlap: float = 0.65
    """Of neighbouring apertures, as a share of their diameter."""
    grid: int = 9
    reverse_phase: bool = False
    """No frame tells which way round the SLM lies in the spectrum."""

    @property
    def apertures(self) -> ApertureScan:
        return ApertureScan(self.side, self.aperture, self.overlap, self.grid)


class SimulationTable(BenchTable):
    preset: Annotated[Literal["standard", "misaligned", "realistic"], AnyCase] = "standard"
    seed: Annotated[int, Field(ge=0)] = 0
    stale_frames: Annotated[int, Field(ge=0, le=16)] = 0
    specimen: Annotated[SpecimenKind, AnyCase] = "still"
    slm_time_constant_ms: Annotated[float, Field(ge=0)] | None = None


@dataclass(frozen=True)
class BenchConfig:
    text: str  # as typed
    source: Path | None
    optics: OpticsTable
    simulation: SimulationTable
    devices: Mapping[str, DeviceOptions]  # camera, slm, filter, filter2, ..., shutter, meter
    scan: ScanTable | None = None

    @property
    def layout(self) -> Layout:
        camera = self.devices["camera"]
        slm = self.devices["slm"]
        meter = self.devices.get("meter")
        assert isinstance(camera, CameraOptions) and isinstance(slm, SlmOptions)
        assert meter is None or isinstance(meter, MeterOptions)
        scales = tuple(
            options.scale for options in self.devices.values() if isinstance(options, FilterOptions)
        )
        filters = FilterSeries(scales, sum(self.optics.fixed_filters))
        if self.scan:
            return Layout(
                camera, slm, meter, filters, self.devices, relay=self._relay(self.scan, camera, slm)
            )
        return Layout(camera, slm, meter, filters, self.devices, self._sharpest_focus_px(camera, slm))

    def _relay(self, scan: ScanTable, camera: CameraOptions, slm: SlmOptions) -> Relay:
        """With the zero order in the middle of the panel, and the window in the middle of the frame."""
        pixel_um = camera.pixel_um * camera.binning
        cycles = slm.pixel_um * pixel_um / (self.optics.wavelength_nm * scan.focal_length_mm)
        cycles *= -1 if scan.reverse_phase else 1
        zero_order, centre = (
            ((rows - 1) / 2, (columns - 1) / 2) for rows, columns in (slm.shape, camera.frame_shape)
        )
        return Relay(zero_order, ((cycles, 0.0), (0.0, cycles)), centre, scan.window_mm * 1e3 / pixel_um)

    def _sharpest_focus_px(self, camera: CameraOptions, slm: SlmOptions) -> float:
        """lambda z / D, for a lens as wide as the lit part of the panel."""
        optics = self.optics
        lit_mm = min(max(slm.shape) * slm.pixel_um / 1e3, optics.beam_diameter_mm or math.inf)
        focus_um = optics.wavelength_nm / 1e3 * abs(optics.defocus_mm) / (lit_mm / optics.reduction)
        return focus_um / (camera.pixel_um * camera.binning)

    @property
    def geometry(self) -> Geometry:
        """As the file states it, with the object's image in the middle of the sensor."""
        optics = self.optics
        camera = self.layout.camera
        slm = self.layout.slm
        top, left, rows, columns = camera.region or (0, 0, *camera.shape)
        diameter_mm = optics.beam_diameter_mm
        return Geometry(
            wavelength_m=_metres(optics.wavelength_nm, -9),
            distance_m=_metres(optics.defocus_mm, -3),
            camera_pitch_m=_metres(camera.pixel_um, -6) * camera.binning,
            camera_shape=camera.frame_shape,
            object_pitch_m=_metres(slm.pixel_um, -6) / optics.reduction,
            object_shape=slm.object_shape,
            beam=None if diameter_mm is None else Beam(_metres(diameter_mm, -3) / optics.reduction),
            shift_px=(
                ((camera.shape[0] - rows) / 2 - top) / camera.binning,
                ((camera.shape[1] - columns) / 2 - left) / camera.binning,
            ),
        )

    @property
    def object_shape(self) -> tuple[int, ...]:
        return self.scan.apertures.image_shape if self.scan else self.layout.slm.object_shape

    @property
    def modulation(self) -> Modulation:
        return Modulation(math.pi * self.layout.slm.phase_range_pi)

    @property
    def simulated_roles(self) -> tuple[str, ...]:
        return self.layout.simulated_roles

    @property
    def is_simulated(self) -> bool:
        """Every device is a stand-in."""
        return all(options.simulated for options in self.devices.values())

    @property
    def is_ideal(self) -> bool:
        """Wholly simulated and exactly as the file says, so that it needs no calibration."""
        return self.is_simulated and self.simulation.preset == "standard" and self.scan is None

    @property
    def added_stand_ins(self) -> list[str]:
        """The devices that are simulated although the file does not say so."""
        as_written = parse_bench(self.text, self.source).devices
        return [name for name, each in self.devices.items() if each.simulated > as_written[name].simulated]

    def is_same_bench(self, other: BenchConfig) -> bool:
        """Whatever the files' names, comments and spelling."""
        return replace(other, text=self.text, source=self.source) == self

    def with_simulated(self, names: str | Iterable[str]) -> BenchConfig:
        """The same bench with stand-ins for these devices: names, or `camera,meter`, or `all`."""
        chosen = {
            name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)
        } - {""}
        if strangers := chosen - {"all", *self.devices}:
            raise LabError(
                f"Cannot simulate {min(strangers)!r}: choose from {', '.join(self.devices)}, or all."
            )
        devices = {
            name: options.model_copy(update={"simulated": True}) if chosen & {name, "all"} else options
            for name, options in self.devices.items()
        }
        return replace(self, devices=devices)


def _metres(value: float, exponent: int) -> float:
    """Scaled in decimal, so that 632.8 nm is the very number 632.8e-9."""
    return float(Decimal(repr(value)).scaleb(exponent))


def preset_text(preset: str, seed: int = 0) -> str:
    if preset not in PRESETS:
        raise LabError(f"There is no preset {preset!r}; choose from {', '.join(PRESETS)}.")
    return (
        files("labapp.bench.presets")
        .joinpath(f"{preset}.toml")
        .read_text("utf-8")
        .replace("seed = 0", f"seed = {seed}")
    )


def load_bench(path: StrPath | BenchConfig | None = None) -> BenchConfig:
    """With no path, the simulated standard bench."""
    if path is None:
        return parse_bench(preset_text("standard"))
    if isinstance(path, BenchConfig):
        return path
    path = as_path(path, "A bench")
    if not path.is_file():
        raise LabError(f"There is no bench file {path}. `labapp init` writes one.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LabError(f"{path} is too large to be a bench file (over {MAX_FILE_BYTES // 1000} kB).")
    try:
        return parse_bench(path.read_text("utf-8-sig"), path.resolve())
    except UnicodeDecodeError as error:
        raise LabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def parse_bench(text: str, source: Path | None = None) -> BenchConfig:
    """Reports every mistake at once. Relative paths are taken from the folder of `source`."""
    where = source or "The bench file"
    document = parse_toml(text, where)
    version = document.get("format", FORMAT_VERSION)
    if str(version) != str(FORMAT_VERSION):
        raise LabError(
            f"{where} has format {version!r}; this version of labapp reads format {FORMAT_VERSION}."
        )
    reader = TableReader(source.parent if source else Path())
    reader.problems += [unknown(key, _SECTIONS) for key in document if key not in _SECTIONS]
    optics = reader.table("optics", document.get("optics"), OpticsTable)
    simulation = reader.table("simulation", document.get("simulation", {}), SimulationTable)
    scan = reader.table("scan", document["scan"], ScanTable) if "scan" in document else None
    devices = {
        name: options
        for name, table in _device_tables(document, reader)
        if (options := reader.device(name, table))
    }
    if reader.problems or optics is None or simulation is None:
        raise LabError("\n  ".join([f"{where} has mistakes:", *reader.problems]))
    if "shutter" not in devices:
        card = find_driver("shutter", "manual").options(
            driver="manual", simulated=devices["camera"].simulated
        )
        devices["shutter"] = card
    config = BenchConfig(text, source, optics, simulation, devices, scan)
    if scan:
        try:
            _check_scan(scan, config.layout)
        except LabError as error:
            raise LabError(f"{where} has mistakes:\n  [scan] {error}") from error
    return config


def _check_scan(scan: ScanTable, layout: Layout) -> None:
    assert layout.relay is not None
    if layout.slm.object_corner is not None:
        raise LabError("The apertures are placed by the calibration; leave out object_corner under [slm].")
    if layout.relay.window_side_px > 0.9 * min(layout.camera.frame_shape):
        raise LabError("The window must leave a dark margin on the camera: at most 90 % of the frame's side.")
    layout.relay.require_room(scan.apertures, layout.slm.shape)


def _device_tables(document: Mapping[str, Any], reader: TableReader) -> list[tuple[str, Any]]:
    filters = document.get("filter", [])
    filters = filters if isinstance(filters, list) else [filters]
    if len(filters) > MAX_FILTERS:
        reader.problems.append(f"[[filter]]: at most {MAX_FILTERS} movable filters are supported")
    return [
        *((name, document.get(name)) for name in ("camera", "slm")),
        *(
            (f"filter{number if number > 1 else ''}", table)
            for number, table in enumerate(filters[:MAX_FILTERS], 1)
        ),
        *((name, document[name]) for name in ("shutter", "meter") if name in document),
    ]
