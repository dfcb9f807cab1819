"""Commands that run a bench."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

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
from recon.errors import LabError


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
    from labapp.first_run import default_folder, new_run_path, run_headless

    folder = folder or default_folder()
    if has_display():
        from labapp.gui.main import run_window

        raise typer.Exit(run_window(bench, calibration, folder))
    if bench or calibration:
        raise LabError("There is no display for the window. Use `labapp acquire` to run this bench.")
    typer.echo("There is no display, so the window's job runs headless, on the SIMULATED bench.", err=True)
    dataset = new_run_path(folder, simulated=True)
    with progress_bar() as progress:
        picture = run_headless(dataset, progress)
    typer.echo(f"Dataset: {dataset}\nPicture: {picture}")


def selftest(
    keep: Annotated[Path | None, typer.Option(help="A folder in which to keep the files.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole pipeline on the simulator and check its result."""
    from labapp import first_run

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
    objects: Annotated[str, typer.Option(help="A folder or zip of images, an .npz, or builtin.")] = "builtin",
    photons: Annotated[
        str | None, typer.Option(help="Light levels in photons per pixel, such as 1.1,10. Default: 1.1.")
    ] = None,
    count: Annotated[
        int | None, typer.Option(help="How many objects. Default: all, or 20 of builtin.")
    ] = None,
    seed: Seed = None,
    bench: BenchFile = None,
    calibration: CalibrationFile = None,
    simulate: Simulate = "",
    notes: Annotated[str, typer.Option(help="Free text, stored with the data.")] = "",
    overwrite: Overwrite = False,
) -> None:
    """Record every object at every light level."""
    from labapp.units import parse_levels

    levels = None if photons is None else parse_levels(photons)

    from labapp import acquisition
    from labapp.bench_file import load_bench
    from labapp.cli.operator import TerminalOperator
    from labapp.storage.dataset import Dataset

    with progress_bar() as progress:
        acquisition.acquire(
            output,
            objects=objects,
            photons=levels,
            count=count,
            seed=seed,
            bench=load_bench(bench).with_simulated(simulate),
            calibration=calibration,
            notes=notes,
            overwrite=overwrite,
            operator=TerminalOperator(),
            progress=progress,
        )
    with Dataset(output) as dataset:
        typer.echo(f"{output}: {len(dataset)} frames, {dataset.origin}", err=True)
