"""The simulated SLM, as an slmsuite SLM."""

from labapp_drivers.imports import import_slmsuite
from labapp_drivers.protocols import Greys, Identity
from labapp_drivers.simulated.faults import Fault
from labapp_drivers.simulated.scene import Scene
from labapp_drivers.slms.slmsuite_slm import SlmsuiteSlm


class ScenePanel(import_slmsuite("slm").SLM):  # type: ignore[misc]
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        options = scene.layout.slm
        wavelength_um = scene.truth.geometry.wavelength_m * 1e6
        super().__init__(
            options.shape[::-1], name="Simulated", wav_um=wavelength_um, pitch_um=options.pixel_um, gpu=False
        )

    def _set_phase_hw(self, display: Greys) -> None:
        if self._scene.faults.take("slm", *Fault):
            raise RuntimeError("the screen is gone.")
        self._scene.display(display)

    def close(self) -> None:
        pass


def simulated_slm(scene: Scene) -> SlmsuiteSlm:
    return SlmsuiteSlm(ScenePanel(scene), scene.layout.slm, Identity("Simulated SLM", "SIMULATED"))
