"""Opens the bench that a bench file describes: real devices, simulated ones, or any mixture."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from labapp.bench.connections import Connections
from labapp.bench.holder import BenchHolder, holder_for
from labapp.bench.holder import simulator_of as simulator_of
from labapp.bench_file import BenchConfig, load_bench
from labapp.files import StrPath
from labapp_drivers.bench import Bench
from labapp_drivers.operator import Nobody, Operator
from labapp_drivers.simulated.scan_path import with_scan
from labapp_drivers.simulated.specimens import Cells
from labapp_drivers.simulated.truth import Truth, misaligned_truth, realistic_truth, standard_truth


def true_bench(config: BenchConfig) -> Truth:
    """What the simulated devices of this bench are really like."""
    simulation = config.simulation
    truth = standard_truth(
        config.geometry, config.layout.camera.quantum_efficiency, config.modulation.phase_range_rad
    )
    if simulation.preset == "misaligned":
        truth = misaligned_truth(truth, simulation.seed)
    elif simulation.preset == "realistic":
        truth = realistic_truth(truth, simulation.seed)
    truth = replace(truth, specimen=Cells(simulation.specimen, config.geometry.object_shape, simulation.seed))
    if relay := config.layout.relay:
        truth = with_scan(truth, relay, misaligned=simulation.preset != "standard")
    if simulation.slm_time_constant_ms is not None:
        truth = replace(truth, slm=replace(truth.slm, time_constant_s=simulation.slm_time_constant_ms / 1e3))
    return replace(truth, camera=replace(truth.camera, stale_frames=simulation.stale_frames))


def true_photons(bench: Bench) -> float | None:
    """The light level that the last frame really had. Only a simulated camera can know."""
    simulator = simulator_of(bench)
    return simulator.scene.true_photons if simulator and bench.layout.camera.simulated else None


@contextmanager
def hold_bench(bench: StrPath | BenchConfig | None = None) -> Iterator[BenchConfig]:
    """Keep a bench connected, and its camera cold, for all the jobs in the block. Yields its `bench=`.

    The jobs borrow it one at a time. Between them it is dark and at gain 1.
    """
    config = load_bench(bench)
    with ExitStack() as stack:
        if holder_for(config) is None:
            stack.enter_context(closing(BenchHolder(config, true_bench))).hold()
        with connect_devices(config, None, Nobody()) as connections:
            connections.require_all()
        yield config


@contextmanager
def _lender(config: BenchConfig) -> Iterator[BenchHolder]:
    if holder := holder_for(config):
        yield holder
    else:
        with closing(BenchHolder(config, true_bench)) as holder:
            yield holder


@contextmanager
def connect_devices(config: BenchConfig, seed: int | None, operator: Operator) -> Iterator[Connections]:
    """Try every device, whatever becomes of the others."""
    with _lender(config) as holder, holder.lend_devices(config, seed, operator) as connections:
        yield connections


@contextmanager
def open_bench(
    config: BenchConfig, seed: int | None = None, operator: Operator | None = None
) -> Iterator[Bench]:
    """The bench at gain 1 with its shutter closed. However the block ends, it is left so again.

    A bench that the window or `hold_bench` holds is borrowed, and stays connected afterwards.
    Raises ConnectError, naming every device that failed. `seed` makes the simulator's noise repeat.
    """
    with _lender(config) as holder, holder.lend(config, seed, operator or Nobody()) as bench:
        yield bench
