"""The connections to one bench's devices: real ones, simulated ones, or any mixture."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from labapp.bench_file import BenchConfig
from labapp_drivers.clock import SimulatedClock, SystemClock
from labapp_drivers.errors import ConnectError, DeviceError, Failure
from labapp_drivers.guard import Guard, cause_of
from labapp_drivers.operator import Nobody, Operator, Prompt
from labapp_drivers.options import DeviceOptions
from labapp_drivers.protocols import Camera
from labapp_drivers.registry import Context, find_driver, role_of
from labapp_drivers.simulated.operator import SimulatedOperator
from labapp_drivers.simulated.scene import Scene
from labapp_drivers.simulated.stand_ins import Simulator
from labapp_drivers.simulated.truth import Truth
from labapp_drivers.watchdog import Watchdog, recover

TruthOf = Callable[[BenchConfig], Truth]

_STAND_IN_DEADLINE_S = 120.0

log = logging.getLogger("labapp")


def _deadline_s(options: DeviceOptions) -> float:
    """A stand-in loads torch and computes its optics within a call, which takes long on a busy computer."""
    if options.simulated and "deadline_s" not in options.model_fields_set:
        return max(options.deadline_s, _STAND_IN_DEADLINE_S)
    return options.deadline_s


class _PresentOperator:
    """Devices outlast a job, and ask whoever runs the present one."""

    person: Operator = Nobody()

    def confirm(self, prompt: Prompt) -> None:
        self.person.confirm(prompt)

    def read_number(self, prompt: Prompt) -> float:
        return self.person.read_number(prompt)


class Connections:
    def __init__(self, config: BenchConfig, truth_of: TruthOf, seed: int | None) -> None:
        self.config = config
        self.guards: dict[str, Guard[Any]] = {}
        self.failures: list[Failure] = []
        self.specimen_left_in = False  # by a job that was stopped
        self.simulator: Simulator | None = None
        self.watchdog: Watchdog | None = None
        self._operator = _PresentOperator()
        operator: Operator = self._operator
        clock = SimulatedClock() if config.is_simulated else SystemClock()
        if any(options.simulated for options in config.devices.values()):
            scene = Scene(truth_of(config), config.layout, clock, seed)
            self.simulator = Simulator(scene, SimulatedOperator(scene, operator))
            operator = self.simulator.operator
        self.context = Context(wavelength_m=config.geometry.wavelength_m, clock=clock, operator=operator)

    def connect(self, operator: Operator) -> None:
        """Try every device, whatever becomes of the others. One that is connected and works is kept."""
        self._operator.person = operator
        self.failures = []
        if not (self.config.is_simulated or self.guards):
            for message in recover():
                log.warning("%s", message)
        # The camera comes first, so that its gain is off before anything moves.
        for name in self.config.devices:
            if name in self.guards and not self._is_fit(name):
                self.guards.pop(name).close()
            if name not in self.guards:
                self._connect(name)
        self._start_watchdog()

    def require_all(self) -> None:
        if self.failures:
            raise ConnectError(self.failures)

    def close(self, is_safe: bool) -> None:
        while self.guards:
            self.guards.popitem()[1].close()
        if self.watchdog:
            self.watchdog.dismiss(is_safe)
            self.watchdog = None

    def _connect(self, name: str) -> None:
        options = self.config.devices[name]
        driver = find_driver(role_of(name), options.driver)
        connect = partial(self.simulator.connect, driver) if self.simulator else driver.connect
        label = f"{name} ({'simulated ' if options.simulated else ''}{options.driver})"
        context = replace(self.context, name=name)
        try:
            self.guards[name] = Guard(
                label, partial(connect, options, context), _deadline_s(options), driver.manual
            )
        except Exception as error:
            advice = "" if options.simulated else driver.advice
            self.failures.append(Failure(name, options.driver, cause_of(error), advice))
        else:
            log.info("Connected the %s.", label)

    def _is_fit(self, name: str) -> bool:
        """Whether it can serve another job. It is left as if it had just been connected."""
        guard = self.guards[name]
        layout = self.config.layout
        exposure_s = layout.camera.exposure_ms / 1e3

        def reset(camera: Camera) -> None:
            camera.set_em_gain(1.0)
            camera.set_exposure(exposure_s)
            camera.snap()

        try:
            if name == "camera":
                guard.call(reset, takes_s=2 * exposure_s)
            elif name == "slm":
                guard.call(lambda slm: slm.display(np.zeros(layout.slm.shape, np.uint8)))
            guard.call(lambda device: device.settings())
        except DeviceError as error:
            log.info("Connecting again, after: %s", error)
            return False
        return not guard.manual  # nobody knows what hands have done to it since

    def _start_watchdog(self) -> None:
        devices = self.config.devices
        camera = self.guards.get("camera")
        if self.watchdog or camera is None or devices["camera"].simulated:
            return
        if camera.call(lambda device: device.em_gain_range())[1] > 1:
            shutter = devices["shutter"]
            has_motor = not (shutter.simulated or find_driver("shutter", shutter.driver).manual)
            self.watchdog = Watchdog(
                {"camera": devices["camera"]} | ({"shutter": shutter} if has_motor else {})
            )
