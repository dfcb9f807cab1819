"""Opens the bench that a bench file describes: real devices, simulated ones, or any mixture."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from labapp.bench_file import BenchConfig
from labapp_drivers.bench import Bench
from labapp_drivers.clock import SimulatedClock, SystemClock
from labapp_drivers.errors import ConnectError, Failure
from labapp_drivers.guard import Guard, cause_of
from labapp_drivers.operator import Nobody, Operator
from labapp_drivers.registry import Context, find_driver, role_of
from labapp_drivers.shutdown import safe_at_exit
from labapp_drivers.simulated.operator import SimulatedOperator
from labapp_drivers.simulated.scan_path import with_scan
from labapp_drivers.simulated.scene import Scene
from labapp_drivers.simulated.stand_ins import Simulator
from labapp_drivers.simulated.truth import Truth, misaligned_truth, standard_truth

_simulators: WeakKeyDictionary[Bench, Simulator] = WeakKeyDictionary()


def true_bench(config: BenchConfig) -> Truth:
    """What the simulated devices of this bench are really like."""
    simulation = config.simulation
    truth = standard_truth(
        config.geometry, config.layout.camera.quantum_efficiency, config.modulation.phase_range_rad
    )
    if simulation.preset == "misaligned":
        truth = misaligned_truth(truth, simulation.seed)
    if relay := config.layout.relay:
        truth = with_scan(truth, relay, misaligned=simulation.preset == "misaligned")
    if simulation.slm_time_constant_ms is not None:
        truth = replace(truth, slm=replace(truth.slm, time_constant_s=simulation.slm_time_constant_ms / 1e3))
    return replace(truth, camera=replace(truth.camera, stale_frames=simulation.stale_frames))


def simulator_of(bench: Bench) -> Simulator | None:
    return _simulators.get(bench)


def true_photons(bench: Bench) -> float | None:
    """The light level that the last frame really had. Only a simulated camera can know."""
    return _simulators[bench].scene.true_photons if bench.layout.camera.simulated else None


@dataclass
class Connections:
    context: Context
    simulator: Simulator | None
    guards: dict[str, Guard[Any]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)


@contextmanager
def connect_devices(config: BenchConfig, seed: int | None, operator: Operator) -> Iterator[Connections]:
    """Try every device, whatever becomes of the others."""
    clock = SimulatedClock() if config.is_simulated else SystemClock()
    simulator = None
    if any(options.simulated for options in config.devices.values()):
        scene = Scene(true_bench(config), config.layout, clock, seed)
        simulator = Simulator(scene, SimulatedOperator(scene, operator))
        operator = simulator.operator
    context = Context(wavelength_m=config.geometry.wavelength_m, clock=clock, operator=operator)
    connections = Connections(context, simulator)
    with ExitStack() as stack:
        # The camera comes first, so that its gain is off before anything moves.
        for name, options in config.devices.items():
            driver = find_driver(role_of(name), options.driver)
            connect = partial(simulator.connect, driver) if simulator else driver.connect
            label = f"{name} ({'simulated ' if options.simulated else ''}{options.driver})"
            try:
                guard = Guard(
                    label,
                    partial(connect, options, replace(context, name=name)),
                    options.deadline_s,
                    driver.manual,
                )
            except Exception as error:
                advice = "" if options.simulated else driver.advice
                connections.failures.append(Failure(name, options.driver, cause_of(error), advice))
            else:
                stack.callback(guard.close)
                connections.guards[name] = guard
        yield connections


@contextmanager
def open_bench(
    config: BenchConfig, seed: int | None = None, operator: Operator | None = None
) -> Iterator[Bench]:
    """The bench at gain 1 with its shutter closed. However the block ends, it is left so again.

    Raises ConnectError, naming every device that failed. `seed` makes the simulator's noise repeat.
    """
    with connect_devices(config, seed, operator or Nobody()) as connections:
        if connections.failures:
            raise ConnectError(connections.failures)
        context = connections.context
        bench = Bench(config.layout, connections.guards, context.clock, context.operator)
        if connections.simulator is not None:
            _simulators[bench] = connections.simulator
        with safe_at_exit(bench.make_safe):
            bench.start()
            yield bench
