"""Commands that use a bench."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labapp.cli.commands import command, run
from labapp.cli.terminal import AsJson, Typed, print_facts, progress_bar, report_dataset
from labapp.jobs.requests.base import from_options
from labapp.jobs.requests.bench import (
    Acquire,
    Calibrate,
    CheckBench,
    Init,
    OpenWindow,
    ReadCalibrationData,
    Resume,
    RunQueue,
    Selftest,
)
from labapp_recon.errors import LabError

if TYPE_CHECKING:
    from labapp.jobs.plan import Cost
    from labapp.jobs.queue_file import Queue


@command("gui", OpenWindow)
def gui(typed: Typed) -> None:
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise typer.Exit(from_options(OpenWindow, typed).run())
    if typed.keys() - {"folder"}:
        raise LabError("There is no display for the window. Use `labapp acquire` to run this bench.")
    from labapp.jobs.selftest import default_folder, new_run_path, run_headless

    typer.echo("There is no display, so the window's job runs headless, on the SIMULATED bench.", err=True)
    dataset = new_run_path(Path(typed.get("folder") or default_folder()), simulated=True)
    with progress_bar() as progress:
        picture = run_headless(dataset, progress)
    typer.echo(f"Dataset: {dataset}\nPicture: {picture}")


@command("selftest", Selftest)
def selftest(typed: Typed, as_json: AsJson = False) -> None:
    checks = run(Selftest, typed)
    failed = [check.name for check in checks if not check.passed]
    if as_json:
        print_facts({"passed": not failed, "checks": [asdict(check) for check in checks]}, as_json)
    for check in () if as_json else checks:
        verdict = "ok  " if check.passed else "FAIL"
        typer.echo(f"{verdict} {check.name}: {check.value:.4g} (expected {check.least:g} to {check.most:g})")
    if failed:
        raise LabError(f"The self-test failed: {', '.join(failed)}.")


@command("init", Init)
def init(typed: Typed) -> None:
    path = run(Init, typed)
    typer.echo(f"Wrote {path}. Edit it, then run: labapp check --bench {path}", err=True)


@command("check", CheckBench)
def check(typed: Typed, as_json: AsJson = False) -> None:
    from labapp_drivers.errors import ConnectError

    report = run(CheckBench, typed)
    if as_json:
        print_facts({"ok": not report.failures, **asdict(report)}, as_json=True)
    else:
        typer.echo(f"Compute device: {report.compute_device}")
        if not from_options(CheckBench, typed).config().is_simulated:
            print_facts({"Serial ports": report.ports or "none"}, as_json=False)
        for name, facts in report.devices.items():
            serial = f", serial {facts['serial']}" if facts["serial"] else ""
            typer.echo(f"{name}: {'SIMULATED' if facts['simulated'] else 'ok'}, {facts['model']}{serial}")
            known = {key: value for key, value in facts["settings"].items() if value is not None}
            print_facts(known, as_json=False, indent="  ")
        for warning in report.warnings:
            typer.echo(f"Warning: {warning}")
    if "report" in typed:
        typer.echo(f"Wrote {typed['report']}. It names your files: read it before you pass it on.", err=True)
    if report.failures:
        raise ConnectError(report.failures)


@command("calibrate", Calibrate, ReadCalibrationData)
def calibrate(typed: Typed, as_json: AsJson = False) -> None:
    if "output" in typed:
        output = run(Calibrate, typed)
        simulated = from_options(Calibrate, typed).config().simulated_roles
        typer.echo(f"Wrote {output} and its report{', SIMULATED' if simulated else ''}.", err=True)
        typed = {"from": output}
    print_facts(
        run(ReadCalibrationData, typed, "reading files. Name the calibration to write with -o"), as_json
    )


@command("acquire", Acquire, Resume)
def acquire(
    typed: Typed,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in -o that was cut off.")] = False,
) -> None:
    report_dataset(run(Resume if resume else Acquire, typed, "--resume"))


@command("queue", RunQueue)
def queue(typed: Typed, as_json: AsJson = False) -> None:
    def announce(checked: Queue, cost: Cost) -> None:
        if checked.unfinished:
            start = f" from {checked.start:%a %d %b %H:%M}" if checked.start and not checked.begun else ""
            typer.echo(f"To record{start}: {cost}. Reconstruction takes its time on top.", err=True)
        for warning in cost.warning.splitlines():
            typer.echo(f"Warning: {warning}", err=True)

    ended = run(RunQueue, typed, on_start=announce)
    typer.echo(ended.model_dump_json(indent=2) if as_json else ended.summary())
    if ended.unfinished and "dry_run" not in typed:
        raise LabError(f"{ended.headline()} Repeat the command to try the rest again.")
