"""Benches, patterns and cables that several test files use."""

import math
import os
import select
import socket
import threading
from collections import deque
from contextlib import ExitStack, contextmanager, suppress

import mm_test_adapters
import numpy as np

from labapp.bench_file import parse_bench
from labapp.benches import true_bench
from labapp_drivers.clock import SimulatedClock
from labapp_drivers.known_light import KnownLight
from labapp_drivers.simulated.protocol_labsim import Cable
from labapp_drivers.simulated.scene import Scene
from labapp_drivers.simulated.stand_ins import firmware_for
from tests.drivers.small_bench import small_bench_text

ROTATOR = 'driver = "ell14"\npositions = [0, 270]\ndensities = [0.04, 6.0]'
WHEEL = 'driver = "fw102c"\ndensities = [4, 0, 5, 1, 2, 3]'
BY_HAND = 'driver = "manual"\npositions = [0, 270]\ndensities = [0.04, 6.0]'
SLIDER = 'driver = "ell6"\naddress = "1"\nopen_slot = 2'
DEMO_CAMERA = f"""[camera]
profile = "demo"
folder = '{mm_test_adapters.device_adapter_path()}'
bit_depth = 14
properties = {{ OnCameraCCDXSize = 128, OnCameraCCDYSize = 126, Mode = "Noise" }}
"""


def bench_text(filters=(ROTATOR,), shutter=SLIDER, meter='driver = "pm101"', simulation="", real=(), **small):
    """The small bench with other instruments, all simulated but for the tables named in `real`."""
    text = small_bench_text(**small)
    tables = [*(("[[filter]]", table) for table in filters), ("[shutter]", shutter), ("[meter]", meter)]
    body = "".join(
        f"{header}\n{table}\nsimulated = {str(header.strip('[]') not in real).lower()}\n\n"
        for header, table in tables
        if table
    )
    return text[: text.index("[[filter]]")] + body + text[text.index("[simulation]") :] + simulation


def bench_with(**changes):
    return parse_bench(bench_text(**changes))


def set_level(bench, photons):
    """On an ideal bench, at its present exposure."""
    return bench.move_filters(bench.filters.position_for(math.log10(5e6 * bench.exposure_s / photons)))


def calibrate_from_truth(bench, config):
    truth = true_bench(config)
    bench.expect_light(
        KnownLight(
            lambda position: truth.laser_photons_per_s * 10 ** -bench.filters.density(position),
            lambda gain: gain,
            truth.geometry,
            config.modulation,
            truth.camera.offset_counts,
        )
    )


def zone_plate(geometry, centre_px=(0, 0), strength=1.0):
    """Greys 0 and 255 in the Fresnel zones of a point on the camera."""
    rows, columns = (
        (np.arange(side) - (side - 1) / 2 - centre) * geometry.object_pitch_m
        for side, centre in zip(geometry.object_shape, centre_px, strict=True)
    )
    zones = strength * (rows[:, None] ** 2 + columns**2) / geometry.fresnel_area_m2
    return (255 * (np.floor(zones) % 2 == 0)).astype(np.uint8)


def cable_to(config, *names):
    scene = Scene(true_bench(config), config.layout, SimulatedClock(), seed=0)
    return Cable(scene.clock, [firmware_for(scene, name, config.devices[name]) for name in names]), scene


class Transcript(Cable):
    """Expects exactly these requests, in order, and gives these replies."""

    def __init__(self, *exchanges):
        super().__init__(SimulatedClock())
        self.unused, self._heard = deque(exchanges), b""

    def transfer(self, data):
        self._heard += data
        replies = b""
        while self._heard:
            assert self.unused, f"unexpected request {self._heard!r}"
            request, reply = self.unused[0]
            assert self._heard[: len(request)] == request[: len(self._heard)], (
                f"{self._heard!r} for {request!r}"
            )
            if len(self._heard) < len(request):
                break
            self.unused.popleft()
            self._heard, replies = self._heard[len(request) :], replies + reply
        return replies


def system_port(cable, folder, again=None):
    """A port of the operating system's own, with the cable's devices at its far end. `again` reopens one."""
    if hasattr(os, "openpty"):
        return _pseudo_terminal(cable, folder / "port")
    return _loopback_socket(cable, int(again.rpartition(":")[2]) if again else 0)


@contextmanager
def _loopback_socket(cable, number):
    done = threading.Event()

    def serve():
        with ExitStack() as stack:
            open_sockets = [server]
            while not done.is_set():
                for ready in select.select(open_sockets, [], [], 0.01)[0]:
                    if ready is server:
                        open_sockets.append(stack.enter_context(server.accept()[0]))
                        continue
                    with suppress(OSError):
                        if request := ready.recv(1024):
                            ready.sendall(cable.transfer(request))
                            continue
                    open_sockets.remove(ready)

    with socket.create_server(("127.0.0.1", number)) as server:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"socket://127.0.0.1:{server.getsockname()[1]}"
        finally:
            done.set()
            thread.join()


@contextmanager
def _pseudo_terminal(cable, path):
    import tty

    far, near = os.openpty()
    tty.setraw(near)
    path.symlink_to(os.ttyname(near))
    done = threading.Event()

    def serve():
        while not done.is_set():
            if select.select([far], [], [], 0.01)[0]:
                with suppress(OSError):
                    os.write(far, cable.transfer(os.read(far, 1024)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield str(path)
    finally:
        done.set()
        thread.join()
        path.unlink()
        os.close(far)
        os.close(near)


class ScriptedOperator:
    def __init__(self, *numbers):
        self.numbers, self.requests = deque(numbers), []

    def confirm(self, request):
        self.requests.append(request)

    def read_number(self, request):
        self.requests.append(request)
        return self.numbers.popleft()
