"""Commands that run a bench."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from labapp.cli.bench import Simulate
from labapp.cli.terminal import (
    AsJson,
    BenchFile,
    CalibrationFile,
    Output,
    Overwrite,
    Seed,
    print_facts,
    progress_bar,
)
from labapp_recon.errors import LabError


def has_display() -> bool:
    return sys.platform != "linux" or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
    )


def gui(
    bench: BenchFile = None,
    calibration: CalibrationFile = None,
    folder: Annotated[
        Path | None, typer.Option(help="Where runs are saved. Default: labapp in Documents.")
    ] = None,
) -> None:
    """Open the window. With no display, run its job on the simulator and save the picture."""
    from labapp.jobs.selftest import default_folder, new_run_path, run_headless

    if has_display():
        from labapp.gui.main import run_window

        raise typer.Exit(run_window(bench, calibration, folder))
    if bench or calibration:
        raise LabError("There is no display for the window. Use `labapp acquire` to run this bench.")
    typer.echo("There is no display, so the window's job runs headless, on the SIMULATED bench.", err=True)
    dataset = new_run_path(folder or default_folder(), simulated=True)
    with progress_bar() as progress:
        picture = run_headless(dataset, progress)
    typer.echo(f"Dataset: {dataset}\nPicture: {picture}")


def selftest(
    keep: Annotated[Path | None, typer.Option(help="A folder in which to keep the files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole pipeline on the simulator and check its result."""
    from labapp.jobs import selftest as first_run

    with progress_bar() as progress:
        checks = first_run.selftest(keep, progress=progress)
    failed = [check.name for check in checks if not check.passed]
    if as_json:
        print_facts({"passed": not failed, "checks": [asdict(check) for check in checks]}, as_json)
    else:
        for check in checks:
            verdict = "ok  " if check.passed else "FAIL"
            typer.echo(
                f"{verdict} {check.name}: {check.value:.4g} (expected {check.least:g} to {check.most:g})"
            )
    if failed:
        raise LabError(f"The self-test failed: {', '.join(failed)}.")


def acquire(
    output: Output,
    objects: Annotated[
        str | None,
        typer.Option(help="A folder or zip of images, an .npz, builtin (the default), or specimen."),
    ] = None,
    photons: Annotated[
        str | None, typer.Option(help="Light levels in photons per pixel, such as 1.1,10. Default: 1.1.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(help="How many objects. Default: all, or 20 of builtin.")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(help="Frames of each object at each level. Default: 1.")
    ] = None,
    validation: Annotated[float, typer.Option(help="Percent of the objects held back to validate.")] = 4.5,
    test: Annotated[float, typer.Option(help="Percent of the objects held back to test.")] = 0.5,
    seed: Seed = None,
    bench: BenchFile = None,
    calibration: CalibrationFile = None,
    simulate: Simulate = "",
    sample: Annotated[str, typer.Option(help="A name, stored with the data.")] = "",
    notes: Annotated[str, typer.Option(help="Free text, stored with the data.")] = "",
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in -o that was cut off.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Record every object at every light level."""
    from labapp.units import parse_levels

    levels = None if photons is None else parse_levels(photons)
    if resume and overwrite:
        raise LabError("Choose either --resume or --overwrite.")

    from labapp.bench_file import load_bench
    from labapp.cli.operator import TerminalOperator
    from labapp.formats.objects import BUILTIN
    from labapp.jobs import acquire as acquisition
    from labapp.jobs import resume as resuming
    from labapp.storage.dataset import Dataset
    from labapp.storage.opening import open_dataset

    with progress_bar() as progress:
        request: dict[str, Any] = {
            "photons": levels,
            "count": count,
            "seed": seed,
            "bench": load_bench(bench).with_simulated(simulate) if bench or not resume else None,
            "calibration": calibration,
            "operator": TerminalOperator(),
            "progress": progress,
        }
        if resume:
            resuming.resume(output, objects=objects, repeats=repeats, **request)
        else:
            acquisition.acquire(
                output,
                objects=BUILTIN if objects is None else objects,
                repeats=1 if repeats is None else repeats,
                held_back=(validation / 100, test / 100),
                sample=sample,
                notes=notes,
                overwrite=overwrite,
                **request,
            )
    with open_dataset(output) as dataset:
        things = "frames" if isinstance(dataset, Dataset) else "stacks"
        typer.echo(f"{output}: {len(dataset)} {things}, {dataset.origin}", err=True)
