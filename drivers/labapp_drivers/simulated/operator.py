"""The simulated operator, who works the simulated devices and leaves the real ones to a person."""

import numpy as np
from numpy.typing import NDArray

from labapp_drivers.operator import Action, Operator, Prompt
from labapp_drivers.registry import role_of
from labapp_drivers.simulated.scene import Scene

_EMPTY_WINDOW = np.ones((2, 2))


def filter_index(scene: Scene, name: str) -> int:
    return [device for device in scene.layout.devices if role_of(device) == "filter"].index(name)


class SimulatedOperator:
    def __init__(self, scene: Scene, person: Operator) -> None:
        self._scene, self._person = scene, person
        self._zero_w = 0.0
        self.overlooks: set[Action] = set()  # confirmed but not done, to rehearse a mistake
        self.next_sample: NDArray[np.inexact] = _EMPTY_WINDOW

    def confirm(self, prompt: Prompt) -> None:
        scene = self._scene
        action = prompt.action
        if not self._is_simulated(prompt):
            self._person.confirm(prompt)
        elif action not in self.overlooks:
            if action in (Action.BLOCK_BEAM, Action.UNBLOCK_BEAM):
                scene.set_beam(action is Action.UNBLOCK_BEAM)
            elif action is Action.SET_FILTER and prompt.value is not None:
                scene.move_filter(filter_index(scene, prompt.device), prompt.value)
            elif action in (Action.COVER_CAMERA, Action.UNCOVER_CAMERA):
                scene.set_camera_covered(action is Action.COVER_CAMERA)
            elif action in (Action.PLACE_SAMPLE, Action.REMOVE_SAMPLE) and not scene.truth.relay:
                scene.set_specimen_in_beam(action is Action.PLACE_SAMPLE)
            elif action in (Action.PLACE_HOLDER, Action.PLACE_SAMPLE):
                scene.place_sample(self.next_sample if action is Action.PLACE_SAMPLE else _EMPTY_WINDOW)
            elif action is Action.REMOVE_HOLDER:
                scene.place_sample(None)
            elif action is Action.ZERO_METER:
                self._zero_w = scene.meter_zero_w()
        if action in (Action.INSERT_METER, Action.REMOVE_METER) and action not in self.overlooks:
            scene.set_meter_in_beam(action is Action.INSERT_METER)

    def read_number(self, prompt: Prompt) -> float:
        if not self._is_simulated(prompt):
            return self._person.read_number(prompt)
        if prompt.action is Action.READ_FILTER:
            return self._scene.filter_drives[filter_index(self._scene, prompt.device)]
        return float(f"{self._scene.meter_reading_w() - self._zero_w:.4g}")

    def _is_simulated(self, prompt: Prompt) -> bool:
        options = self._scene.layout.devices.get(prompt.device)
        return options is not None and options.simulated
