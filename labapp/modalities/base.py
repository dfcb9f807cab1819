"""What a kind of measurement must know: how to expose, model and show itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from labapp.views.panels import Panel, frame_panel
from labapp_recon.errors import LabError
from labapp_recon.measurement import Measurement
from labapp_recon.noise.conditions import Conditions
from labapp_recon.progress import Progress

if TYPE_CHECKING:
    from labapp.bench_file import BenchConfig
    from labapp.jobs.requests.data import FramesRequest
    from labapp.storage.dataset import Dataset
    from labapp.storage.nexus import Origin
    from labapp.storage.recorder import Capture, DatasetPlan, Slot
    from labapp.storage.result import Result
    from labapp.storage.stored import StoredFile
    from labapp_calibration.record import Calibration
    from labapp_drivers.bench import Bench
    from labapp_recon.defocus.learning.examples import Examples
    from labapp_recon.ptychography.scan.apertures import ApertureScan

Greys = NDArray[np.uint8]
Imported = tuple["DatasetPlan", Iterable["Capture"]]


@dataclass(frozen=True, eq=False)
class Wavefield:
    values: NDArray[np.complex64]
    wavelength_m: float  # in the medium
    pitch_m: float
    distance_m: float = 0.0  # from the specimen


class Modality(ABC):
    """An instance is one dataset's optics. A subclass that has a `name` is registered by it."""

    registry: ClassVar[dict[str, type[Modality]]] = {}

    name: ClassVar[str]
    noun: ClassVar[str] = "frame"  # what users call one measurement
    quantity: ClassVar[str] = "phase"  # the image that is scored and shown first
    phase_zero: ClassVar[str] = ""  # what the phase is measured from; empty if it is relative
    levels_first: ClassVar[bool] = True  # a run goes through all objects at each level, not the other way
    baseline: ClassVar[str] = ""  # a simple method to compare with
    default_trainee: ClassVar[str] = "plt-phenn"
    import_options: ClassVar[tuple[str, ...]] = ()  # the fields of an import's request that it reads
    export_suffixes: ClassVar[tuple[str, ...]] = ()  # those that `export` writes

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Modality.registry[cls.name] = cls

    @classmethod
    @abstractmethod
    def load(cls, stored: StoredFile) -> Self: ...

    @abstractmethod
    def optics(self) -> dict[str, Any]:
        """The dataclasses that `load` reads, by their names under /entry/instrument."""

    @property
    @abstractmethod
    def frame_shape(self) -> tuple[int, ...]:
        """Of one exposure."""

    def measurement(self, dataset: Dataset, index: int) -> Measurement:
        return self.measurement_of(dataset.capture(index))

    def measurement_of(self, capture: Capture) -> Measurement:
        raise LabError(f"{self.name} measurements are read from a dataset: import them, then reconstruct.")

    @property
    def exposure_axis(self) -> tuple[int, ...]:
        """(exposures,), or () where a measurement is stored as a single frame."""
        return ()

    @property
    def frames_shape(self) -> tuple[int, ...]:
        return *self.exposure_axis, *self.frame_shape

    @property
    def exposure_count(self) -> int:
        return prod(self.exposure_axis)

    @property
    def camera_pitch_m(self) -> float | None:
        """None where a frame has no physical size."""
        return None

    @property
    def wavelength_m(self) -> float | None:
        """In vacuum. None where it is not known."""
        return None

    def object_pitch_m(self, shape: tuple[int, ...]) -> float | None:
        return self.camera_pitch_m

    @property
    def white(self) -> float | None:
        """The `quantity` that an object's grey 255 stands for. None where it has no bounds."""
        return 1.0

    def stored_object(self, greys: Greys) -> NDArray[Any]:
        return greys

    def truth(self, stored_object: NDArray[Any]) -> NDArray[np.float32]:
        """As the `quantity`."""
        return np.asarray(stored_object * np.float32((self.white or 1) / 255))

    def facts(self, stored: StoredFile) -> dict[str, Any]:
        """For `info`, as JSON values."""
        return {}

    @classmethod
    def counted(cls, count: int) -> str:
        return f"{count:,} {cls.noun}{'' if count == 1 else 's'}"

    def summary(self) -> str:
        """What follows "12 frames"."""
        each = f"of {self.exposure_count} frames " if self.exposure_axis else ""
        return f"{each}of {self.frame_shape[0]} x {self.frame_shape[1]}"

    def frames_panel(self, dataset: Dataset, index: int) -> Panel:
        return frame_panel(next(dataset.exposures(index)), dataset.conditions(index)[0], self.camera_pitch_m)

    def result_panels(self, result: Result, index: int) -> list[Panel]:
        """Whatever is worth showing besides the images."""
        return []

    @classmethod
    def claims(cls, request: FramesRequest[Any]) -> bool:
        return False

    @classmethod
    def imported(cls, request: FramesRequest[Any]) -> AbstractContextManager[Imported]:
        raise NotImplementedError

    def export(self, dataset: Dataset, index: int, path: Path, progress: Progress) -> None:
        raise NotImplementedError

    def wavefield(self, stored: Dataset | Result, index: int) -> Wavefield:
        raise LabError(f"{stored.path} holds {self.name} measurements; only holograms can be refocused.")

    def training_examples(self, dataset: Dataset) -> Examples:
        raise LabError(f"{dataset.path} holds {self.name} measurements, which no phase network learns from.")

    def generator_scan(self, dataset: Dataset) -> ApertureScan:
        raise LabError(f"{dataset.path} holds {self.name} measurements, which no generator learns from.")


@dataclass(frozen=True, eq=False)
class Exposure:
    """One frame as it comes from the bench, with all that is needed to show and reconstruct it."""

    origin: Origin
    counts: NDArray[Any]
    conditions: Conditions
    pitch_m: float
    modality: BenchModality | None = None  # None: it cannot be reconstructed
    truth: NDArray[Any] | None = None  # as stored; None for a specimen
    measurement: Callable[[], Measurement] | None = None  # of the exposures so far
    photons: float = np.nan  # the measurement's light level
    capture: Capture | None = None  # the whole measurement, with its last exposure
    caption: str = ""  # how much of it there is so far


class Exposer(Protocol):
    bench: Bench

    def check(self, levels: Iterable[float]) -> dict[str, float]:
        """Refuses a level out of reach, and a bench that has moved. Returns by how little it has."""

    def forget_level(self) -> None:
        """The next frame gets fresh references."""

    def watch(self, greys: Greys, photons: float) -> Exposure:
        """The next frame of a live view."""

    def measure(self, slot: Slot, restart_noise: Callable[..., None]) -> Iterator[Exposure]:
        """Prepares at once, and exposes only as the iterator is read. The beam may be blocked in between.

        `restart_noise(*key)` makes a simulator's noise depend on the key alone.
        """


class BenchModality(Modality):
    """One that labapp can record."""

    scanning: ClassVar[bool] = False  # the SLM stands in the Fourier plane, and shows no objects
    simulated_pause_s: ClassVar[float] = 0.7  # long enough to take in each picture
    snaps_per_exposure: ClassVar[int] = 1
    snaps_per_level: ClassVar[int] = 0
    exposure_stretch: ClassVar[float] = 1.0  # a snap's mean exposure, over that which the level needs
    simulated_s_per_pixel: ClassVar[float] = 6e-8  # of one snap, in the window

    @classmethod
    def describes(cls, config: BenchConfig) -> bool:
        return cls.scanning == (config.scan is not None)

    @classmethod
    @abstractmethod
    def on_bench(cls, config: BenchConfig, calibration: Calibration | None) -> Self: ...

    @classmethod
    @abstractmethod
    def exposer(cls, bench: Bench, config: BenchConfig, calibration: Calibration | None) -> Exposer: ...

    def recording(
        self, bench: Bench, config: BenchConfig, calibration: Calibration | None, resumed: bool = False
    ) -> AbstractContextManager[Exposer]:
        """Lasts for one run."""
        return nullcontext(self.exposer(bench, config, calibration))

    @classmethod
    def for_specimens(cls) -> type[BenchModality]:
        """The kind that this bench records of a real specimen."""
        return cls

    def with_patterns(self, count: int) -> Self:
        raise LabError("--patterns is for --objects specimen, on a defocus bench.")

    def within(self, interval_s: float) -> Self:
        """For a time-lapse."""
        return self

    @property
    def unhurried_s(self) -> float:
        """The exposure that it would take, if the light can be dimmed so far. 0: no longer than need be."""
        return 0.0

    def capture_arrays(self) -> dict[str, NDArray[Any]]:
        """Of the shapes that each measurement stores beside its frames."""
        return {"pick_off_w": np.empty(self.exposure_axis, np.float64)}

    @abstractmethod
    def first_look(self, measurement: Any) -> Panel:
        """What the live view shows between the frame and the reconstruction."""

    def level_conditions(self) -> Conditions:
        """With maps and reference frames of the shapes that each light level stores."""
        return Conditions()
