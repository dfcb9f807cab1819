"""Keeps a bench connected, and lends it to one job at a time."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from labapp.bench.connections import Connections, TruthOf
from labapp.bench.status import BenchStatus
from labapp.bench_file import BenchConfig
from labapp_drivers import shutdown
from labapp_drivers.bench import Bench
from labapp_drivers.errors import DeviceError
from labapp_drivers.guard import Guard
from labapp_drivers.operator import Action, Operator
from labapp_drivers.options import DeviceOptions
from labapp_drivers.simulated.stand_ins import Simulator
from labapp_recon.errors import CancelledError, LabError

_holders: list[BenchHolder] = []
_simulators: WeakKeyDictionary[Bench, Simulator] = WeakKeyDictionary()


def simulator_of(bench: Bench) -> Simulator | None:
    return _simulators.get(bench)


def holder_for(config: BenchConfig) -> BenchHolder | None:
    """Whoever holds this bench; or any, if it has real devices, which two benches may have in common."""
    newest_first = _holders[::-1]
    same = [holder for holder in newest_first if holder.config.is_same_bench(config)]
    return next(iter(same or ([] if config.is_simulated else newest_first)), None)


class BenchHolder:
    """It connects when a job first needs it. Any thread may call `make_safe`, `status` and `disconnect`."""

    def __init__(self, config: BenchConfig, truth_of: TruthOf) -> None:
        self.config = config
        self.connections: Connections | None = None
        self._truth_of = truth_of
        self._turn = threading.Lock()  # the borrower's
        self._safety = threading.RLock()  # no device is closed or handed on while it is being made safe
        self._bench: Bench | None = None
        self._idle_camera: tuple[DeviceOptions, Guard[Any]] | None = None  # kept cold from an earlier bench
        self._stop_asked = False
        self._stopping = False
        self._is_dark = False
        self._fault = ""

    def hold(self) -> None:
        """From now until `close`, `open_bench` borrows from it."""
        _holders.append(self)

    def close(self) -> None:
        try:
            self.disconnect()
        finally:
            if self in _holders:
                _holders.remove(self)

    @contextmanager
    def lend_devices(
        self, config: BenchConfig, seed: int | None, operator: Operator
    ) -> Iterator[Connections]:
        with self._borrowing(config, seed, operator) as connections:
            self._darken_if_held()
            yield connections

    @contextmanager
    def lend(self, config: BenchConfig, seed: int | None, operator: Operator) -> Iterator[Bench]:
        with self._borrowing(config, seed, operator) as connections:
            if connections.failures:
                self._darken_if_held()
            connections.require_all()
            guards = {name: connections.guards[name] for name in config.devices}
            with shutdown.leaving_safe(self._take_back):
                bench = Bench(config.layout, guards, connections.context.clock, connections.context.operator)
                if connections.simulator:
                    _simulators[bench] = connections.simulator
                with self._safety:
                    if self._stop_asked:
                        raise CancelledError
                    self._bench = bench
                    self._is_dark = False
                    self._fault = ""
                bench.start()
                if connections.specimen_left_in:
                    bench.ask(Action.REMOVE_SAMPLE, "The last job left a specimen in the beam. Take it out.")
                try:
                    yield bench
                finally:
                    connections.specimen_left_in = bench.specimen_in_beam

    @contextmanager
    def _borrowing(self, config: BenchConfig, seed: int | None, operator: Operator) -> Iterator[Connections]:
        if not self._turn.acquire(blocking=False):
            raise LabError("Another job is using the bench. Let it finish, or stop it.")
        try:
            self._stop_asked = False
            connections = self._connections_for(config, seed)
            try:
                shutdown.watch(self)
                connections.connect(operator)
            finally:
                shutdown.watch(self)
            yield connections
        finally:
            try:
                self._close_other_bench()
            finally:
                self._turn.release()

    def _close_other_bench(self) -> None:
        """Or the status would tell of devices, perhaps stand-ins, that are not the held bench's."""
        with self._safety:
            if self.connections and not self.connections.config.is_same_bench(self.config):
                self._close_devices(keep_camera=True)

    def _connections_for(self, config: BenchConfig, seed: int | None) -> Connections:
        with self._safety:
            if self.connections and self.connections.config.is_same_bench(config):
                if self.connections.simulator and seed is not None:
                    self.connections.simulator.scene.restart_noise([seed])
                return self.connections
            self._close_devices(keep_camera=True)
            self.connections = Connections(config, self._truth_of, seed)
            if self._idle_camera and self._idle_camera[0] == config.devices["camera"]:
                self.connections.guards["camera"] = self._idle_camera[1]
                self._idle_camera = None
            elif not config.devices["camera"].simulated:
                self._close_idle_camera()
            return self.connections

    def _darken_if_held(self) -> None:
        if self in _holders:
            with self._safety, suppress(DeviceError):  # the status tells
                self._cut_gain_and_beam()

    def _take_back(self) -> None:
        """Not with `finally`: after Ctrl-C it is called again, and needs the bench."""
        with self._safety:
            try:
                self.make_safe()
            except DeviceError:
                self._retire_bench()
                raise
            self._retire_bench()

    def _retire_bench(self) -> None:
        if self._bench:
            self._bench.retire()
        self._bench = None

    def make_safe(self) -> None:
        """Cut the EM gain, close the shutter, and stop the job that has the bench or is connecting it."""
        self._stop_asked = True
        with self._safety:
            self._cut_gain_and_beam()

    def _cut_gain_and_beam(self) -> None:
        if self.connections is None:
            return
        guards = dict(self.connections.guards)
        self._stopping = True
        try:
            if self._bench:
                self._bench.make_safe()
            else:
                shutdown.cut_gain_and_beam(guards, self.connections.config.layout.camera.exposure_ms / 1e3)
            self._is_dark = "shutter" in guards and not guards["shutter"].manual
            self._fault = ""
        except DeviceError as error:
            self._fault = str(error)
            raise
        finally:
            self._stopping = False

    def status(self) -> BenchStatus:
        """At once: it asks no device."""
        connections = self.connections
        bench = self._bench
        devices = tuple(connections.guards) if connections else ("camera",) if self._idle_camera else ()
        em_gain = 1.0 if "camera" in devices else None
        beam_open = False if self._is_dark else None
        if bench:
            em_gain = bench.em_gain
            beam_open = bench.beam_open
        return BenchStatus(devices, self._turn.locked(), em_gain, beam_open, self._stopping, self._fault)

    def temperature_c(self) -> float | None:
        """Of the camera's sensor between jobs. A job's camera is not disturbed."""
        camera = self.connections.guards.get("camera") if self.connections else None
        if camera is None or self._turn.locked():
            return None
        temperature_c: float | None = camera.call(lambda device: device.temperature_c())
        return temperature_c

    def change_to(self, config: BenchConfig) -> None:
        """Hold this bench instead, between jobs. A real camera that both have in common stays connected."""
        self.config = config
        with self._safety:
            if not self._turn.locked():
                self._close_other_bench()
            if self._idle_camera and self._idle_camera[0] != config.devices["camera"]:
                self._close_idle_camera()

    def disconnect(self) -> None:
        """Make the bench safe, then close its devices. Raises if a job had it and it could not be."""
        with self._safety, ExitStack() as finishing:
            finishing.callback(shutdown.unwatch, self)
            finishing.callback(self._close_idle_camera)
            finishing.callback(self._close_devices, keep_camera=False)
            if self._bench:
                shutdown.insist(self._take_back)

    def _close_devices(self, keep_camera: bool) -> None:
        connections = self.connections
        if connections is None:
            return
        was_safe = not self._fault  # a device may have been switched off since, which is no danger
        self._darken_if_held()
        is_safe = was_safe or not self._fault
        options = connections.config.devices["camera"]
        if keep_camera and is_safe and not options.simulated and "camera" in connections.guards:
            self._idle_camera = options, connections.guards.pop("camera")
        self.connections = None
        self._is_dark = False
        self._fault = "" if is_safe else self._fault
        connections.close(is_safe)

    def _close_idle_camera(self) -> None:
        if self._idle_camera:
            self._idle_camera[1].close()
        self._idle_camera = None
