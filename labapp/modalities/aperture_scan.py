"""A stack of frames through apertures in the object's spectrum: from the bench, or simulated."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from labapp.modalities.base import BenchModality, Exposer, Greys
from labapp.views.panels import Panel, mosaic_panel
from labapp_recon.errors import LabError
from labapp_recon.progress import Progress
from labapp_recon.ptychography.microscope.geometry import Microscope, as_illumination
from labapp_recon.ptychography.scan.apertures import ApertureScan
from labapp_recon.ptychography.scan.measurement import ScanMeasurement, Slip

if TYPE_CHECKING:
    from labapp.bench_file import BenchConfig
    from labapp.modalities.aperture_scan_frames import FrameReader
    from labapp.storage.dataset import Dataset
    from labapp.storage.stored import StoredFile
    from labapp_calibration.record import Calibration
    from labapp_drivers.bench import Bench

# PtyLab's file needs physical sizes, which a scan lacks: any will do.
_NOMINAL_WAVELENGTH_M, _NOMINAL_REACH = 632.8e-9, 0.2


@dataclass(frozen=True)
class Scan(BenchModality):
    name = "aperture-scan"
    noun = "stack"
    quantity = "amplitude"
    levels_first = False  # somebody must put each sample in
    baseline = "iera"
    default_trainee = "vae"
    export_suffixes = (".hdf5", ".h5")
    scanning = True
    simulated_pause_s = 0.1
    snaps_per_exposure = 7  # a probe, a longer frame, and the interlock's steps up to each one's gain
    exposure_stretch = 5.5  # half of them take ten times as long
    simulated_s_per_pixel = 4e-7

    scan: ApertureScan
    reader: FrameReader | None = None  # for a bench's counts; simulated stacks are amplitudes already

    @classmethod
    def load(cls, stored: StoredFile) -> Self:
        scan = stored.record("instrument/scan", ApertureScan)
        if not stored.has("instrument/calibration"):
            return cls(scan)
        from labapp.modalities.aperture_scan_frames import FrameReader
        from labapp_calibration.record import Calibration

        return cls(
            scan,
            FrameReader(Calibration.from_json(stored.read("instrument/calibration"), str(stored.path)), scan),
        )

    def optics(self) -> dict[str, Any]:
        return {"scan": self.scan}

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.reader.camera_shape if self.reader else self.scan.image_shape

    @property
    def exposure_axis(self) -> tuple[int, ...]:
        return (self.scan.count,)

    def stored_object(self, greys: Greys) -> NDArray[Any]:
        return greys / np.float32(255)

    def truth(self, stored_object: NDArray[Any]) -> NDArray[np.float32]:
        return stored_object

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        facts: dict[str, Any] = {"geometry": asdict(self.scan)}
        if len(stored) and stored.has("data/noise"):
            facts["fraction_kept"] = float(f"{stored.stack('data/mask')[0].mean():.4g}")
            facts["noise"] = float(f"{stored.stack('data/noise')[0].max():.4g}")
        return facts

    def measurement(self, dataset: Dataset, index: int) -> ScanMeasurement:
        if self.reader:
            frames = map(self.reader.read, dataset.frame(index), dataset.conditions(index), strict=True)
            return self.reader.measurement(dict(enumerate(frames)), _slip(dataset, index))
        amplitudes, mask, noise = (
            dataset.stack(f"data/{name}")[index] for name in ("frames", "mask", "noise")
        )
        return ScanMeasurement(self.scan, amplitudes, mask, noise)

    def capture_arrays(self) -> dict[str, NDArray[Any]]:
        return super().capture_arrays() | {"slip_px": np.array(Slip())}

    def first_look(self, measurement: ScanMeasurement) -> Panel:
        """A colour stack's green."""
        return mosaic_panel(measurement.stack[self.scan.channels // 2])

    def frames_panel(self, dataset: Dataset, index: int) -> Panel:
        return self.first_look(self.measurement(dataset, index))

    def generator_scan(self, dataset: Dataset) -> ApertureScan:
        return self.scan

    def export(self, dataset: Dataset, index: int, path: Path, progress: Progress) -> None:
        from labapp.formats.ptylab import write_ptylab

        scan, measurement = self.scan, self.measurement(dataset, index)
        if scan.channels > 1 or scan.leak or not measurement.mask.all():
            raise LabError(
                "PtyLab's file cannot describe colours, discarded samples or a leaking SLM. Export a .tif."
            )
        sine_per_cycle = _NOMINAL_REACH / (float(np.abs(scan.centres).max()) + scan.diameter)
        microscope = Microscope(
            _NOMINAL_WAVELENGTH_M,
            _NOMINAL_WAVELENGTH_M / (sine_per_cycle * scan.side_px),
            sine_per_cycle * scan.diameter / 2,
            (scan.side_px, scan.side_px),
            as_illumination(scan.centres * sine_per_cycle),
        )
        write_ptylab(path, microscope, np.maximum(measurement.frames, 0), dataset.origin, progress)

    @classmethod
    def on_bench(cls, config: BenchConfig, calibration: Calibration | None) -> Self:
        """The bench file's apertures, with the measured leak."""
        from labapp.modalities.aperture_scan_frames import FrameReader

        assert config.scan is not None
        if calibration is None:
            raise LabError(
                "An aperture scan needs a calibration, to know where the apertures go. "
                "Run `labapp calibrate`, and pass --calibration."
            )
        reader = FrameReader(calibration, config.scan.apertures)
        reader.relay.require_room(reader.scan, config.layout.slm.shape)
        return cls(reader.scan, reader)

    @classmethod
    def exposer(cls, bench: Bench, config: BenchConfig, calibration: Calibration | None) -> Exposer:
        from labapp.modalities.aperture_scan_bench import ScanExposer

        return ScanExposer(cls.on_bench(config, calibration), bench, config.geometry.camera_pitch_m)


def _slip(dataset: Dataset, index: int) -> Slip:
    """The holder is looked at after a sample's last stack, and that speaks for them all."""
    if not dataset.has("data/slip_px"):
        return Slip()
    slips_px = dataset.stack("data/slip_px")
    objects = dataset.read("data/object_index")[: len(dataset)]
    last = int(np.flatnonzero(objects == objects[index])[-1])
    return Slip(float(slips_px[index][0]), float(slips_px[last][1]))
