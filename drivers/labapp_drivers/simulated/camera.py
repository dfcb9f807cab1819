"""The simulated EM-CCD, as a Python device inside a Micro-Manager core."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from labapp_drivers.cameras.loading import LABEL
from labapp_drivers.cameras.micro_manager import MicroManagerCamera
from labapp_drivers.cameras.options import MicroManagerOptions
from labapp_drivers.imports import import_pymmcore_plus
from labapp_drivers.options import CameraOptions
from labapp_drivers.protocols import Frame
from labapp_drivers.simulated.faults import Fault
from labapp_drivers.simulated.scene import Scene

import_pymmcore_plus()

from pymmcore_plus.experimental.unicore import CameraDevice, UniMMCore  # noqa: E402

GetBuffer = Callable[[Sequence[int], DTypeLike], NDArray[Any]]


class SimulatedEmccd(CameraDevice):
    """The scene holds only the region that the bench file reads out, so that is all it can deliver."""

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        self._scene = scene
        self._binning = 1
        self._region: tuple[int, int, int, int] | None = None
        self._held: deque[tuple[Frame, float]] = deque()
        self._add_properties()

    def _add_properties(self) -> None:
        scene = self._scene
        self.register_property(
            "EMGain",
            getter=lambda _device: scene.em_gain_setting,
            setter=lambda _device, value: scene.set_em_gain(float(value)),
            limits=(1, 1000),
            property_type=float,
        )
        self.register_property(
            "CCDTemperature", getter=lambda _device: scene.temperature_c(), property_type=float
        )
        self._add_set_point()

    def _add_set_point(self) -> None:
        self.register_property(
            "CCDTemperatureSetPoint",
            getter=lambda _device: self._scene.set_point_c,
            setter=lambda _device, value: self._scene.cool_to(float(value)),
            property_type=float,
        )

    def announce_sequence(self) -> None:
        """A Python device takes single snaps as sequences too, and cannot tell them apart by itself."""

    def get_camera_name(self) -> str:
        return "Simulated EM-CCD"

    def get_camera_id(self) -> str:
        return f"SIMULATED-{self._scene.truth.seed}"

    def get_exposure(self) -> float:
        return self._scene.exposure_s * 1e3

    def set_exposure(self, exposure: float) -> None:
        self._scene.set_exposure(float(exposure) / 1e3)

    def get_binning(self) -> int:
        return self._binning

    def set_binning(self, value: int) -> None:
        self._binning = int(value)

    def get_roi(self) -> tuple[int, int, int, int]:
        rows, columns = self._scene.layout.camera.shape
        return self._region or (0, 0, columns // self._binning, rows // self._binning)

    def set_roi(self, x: int, y: int, width: int, height: int) -> None:
        self._region = (x, y, width, height)

    def clear_roi(self) -> None:
        self._region = None

    def shape(self) -> tuple[int, int]:
        return self.get_roi()[3], self.get_roi()[2]

    def dtype(self) -> DTypeLike:
        return np.uint16

    def start_sequence(self, n: int | None, get_buffer: GetBuffer) -> Iterator[Mapping[str, Any]]:
        for _ in count() if n is None else range(n):
            if self._scene.faults.take("camera", *Fault):
                raise RuntimeError("the frame did not arrive.")
            while len(self._held) <= self._scene.truth.camera.stale_frames:
                self._held.append(self._scene.expose())
            frame, self._scene.true_photons = self._held.popleft()
            get_buffer(self.shape(), np.uint16)[:] = frame
            yield {}


def simulated_camera(scene: Scene, kind: type[SimulatedEmccd], profile: str) -> MicroManagerCamera:
    core = UniMMCore(mm_path=".")  # it loads no adapter, so it need not look for Micro-Manager
    device = kind(scene)
    core.loadPyDevice(LABEL, device)
    core.events.sequenceAcquisitionStarting.connect(device.announce_sequence)
    core.initializeDevice(LABEL)
    core.setCameraDevice(LABEL)
    common = scene.layout.camera.model_dump(include=set(CameraOptions.model_fields))
    own = {"simulated": True, "profile": profile, "bit_depth": scene.truth.camera.bit_depth}
    return MicroManagerCamera(core, MicroManagerOptions.model_validate(common | own))
