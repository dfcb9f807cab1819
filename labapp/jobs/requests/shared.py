"""Fields that several requests have."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Ge, Interval, Lt

from labapp.files import StrPath
from labapp.jobs.requests.base import Built, Option, Validated
from labapp.units import parse_length_m
from labapp_recon.methods import METHODS, Method

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from labapp.bench_file import BenchConfig
    from labapp_recon.measurement import Measurement
    from labapp_recon.ptychography.scan.apertures import ApertureScan
    from labapp_recon.solver import Solver

MAX_ITERATIONS = 100_000

OnDamage = Callable[[str], None]  # is told of each measurement that a job had to leave out
log_damage: OnDamage = logging.getLogger("labapp").warning
Output = Annotated[StrPath, Option("The file to write.")]
Overwrite = Annotated[bool, Option("Replace the output if it exists.")]
BenchFile = Annotated[
    "StrPath | BenchConfig | None", Option("Bench file. Default: the simulated standard bench.")
]
CalibrationFile = Annotated[StrPath | None, Option("A file from `labapp calibrate`.")]
Scheduler = Annotated[str | None, Option("Run on the workers of the Dask scheduler at this address.")]
Seed = Annotated[int | None, Interval(ge=0, lt=2**32), Option("Makes the job repeat exactly.")]
Count = Annotated[int | None, Option("How many objects. Default: all, or 20 of builtin.")]
Published = Annotated[bool, Option("Deep Ptych: the paper's optimiser and weights.")]
AnyMethod = str | Method | Callable[..., Any]

_METHOD_NAMES = ", ".join(dict.fromkeys(each.name for each in METHODS))


@dataclass(frozen=True, kw_only=True)
class MethodChoice(Validated):
    """A method and its options. Those that are set go to its function as keywords."""

    method: Annotated[
        AnyMethod | None, Option(f"{_METHOD_NAMES}, or an installed one. Default: the best valid.")
    ] = None
    model: Annotated[StrPath | None, Option("A file from `labapp train`. Default: shipped weights.")] = None
    best: Annotated[bool, Option("The closest picture, in up to ten times as long.")] = False
    iterations: Annotated[
        int | None, Interval(ge=1, le=MAX_ITERATIONS), Option("For the iterative methods.")
    ] = None
    absorbing: Annotated[bool, Option("Solve for the amplitude too.")] = False
    clear: Annotated[bool, Option("Holograms: the specimen absorbs nothing. Default: found.")] = False
    smoothing: Annotated[float, Ge(0), Lt(float("inf")), Option("Scales the weight of total variation.")] = (
        1.0
    )
    published: Published = False
    polynomial: Annotated[bool, Option("Deep Ptych: apply the model's polynomial.")] = False
    led_axes: Annotated[str | None, Option("epry: as-given, flip-rows, swap and so on. Default: found.")] = (
        None
    )
    fixed_leds: Annotated[bool, Option("epry: do not refine the LEDs' positions.")] = False
    upsampling: Annotated[int | None, Option("epry: image pixels across a frame's pixel.")] = None
    tile_px: Annotated[int, Option("epry: a tile's side, in the frames' pixels.", "tile")] = 256
    pupil: Annotated[
        "StrPath | ArrayLike | None", Option("epry: a known pupil, from a result, .npy or .mat.")
    ] = None
    defocus_m: Annotated[
        float | None, Option("epry: a known defocus, such as -60um.", "defocus", parse_length_m)
    ] = None

    def settings(self) -> dict[str, Any]:
        own = {field.name for field in fields(MethodChoice)} - {"method"}
        settings = {name: getattr(self, name) for name in sorted(own)}
        if self.pupil is not None:
            settings["pupil"] = Path(self.pupil).name if isinstance(self.pupil, str | Path) else "array"
        return settings

    def solver(self, samples: Sequence["Measurement"]) -> "Solver":
        from labapp_recon.solver import choose_solver

        options = {
            name: value for name, value in self.settings().items() if value != getattr(MethodChoice, name)
        }
        if self.pupil is not None:
            from labapp.formats.pupil import read_pupil

            options["pupil"] = read_pupil(self.pupil)
        return choose_solver(
            self.method, options | ({"model": Path(self.model).resolve()} if self.model else {}), samples
        )


def described_scan(
    preset: Annotated[str, Option("digits (56 x 56, grey) or faces (64 x 64, colour).")] = "digits",
    size: Annotated[int | None, Option("The images' side in pixels. Default: the preset's.")] = None,
    colour: Annotated[bool | None, Option("Default: the preset's.", opposite="grey")] = None,
    aperture: Annotated[float | None, Option("Its diameter in pixels. Default: in step with --size.")] = None,
    overlap: Annotated[float | None, Option("Of neighbouring apertures. Default: 0.65.")] = None,
    grid: Annotated[int | None, Option("Apertures along each side. Default: 9.")] = None,
) -> "ApertureScan":
    from labapp_recon.ptychography.scan.apertures import as_scan

    scan = as_scan(preset)
    side_px = scan.side_px if size is None else size
    return replace(
        scan,
        side_px=side_px,
        diameter=scan.diameter * side_px / scan.side_px if aperture is None else aperture,
        overlap=scan.overlap if overlap is None else overlap,
        grid=scan.grid if grid is None else grid,
        channels=scan.channels if colour is None else 3 if colour else 1,
    )


Scan = Annotated["str | ApertureScan", Built(described_scan)]
