"""`labapp init` and `labapp check`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from labapp.cli.terminal import AsJson, BenchFile, Overwrite, Seed, print_facts

Simulate = Annotated[
    str,
    typer.Option(
        "--simulate",
        metavar="DEVICES",
        show_default=False,
        help="Use simulated stand-ins for these devices: camera,slm,filter,shutter,meter or all.",
    ),
]


def init(
    path: Annotated[Path, typer.Argument(metavar="BENCH.toml", help="The bench file to write.")],
    preset: Annotated[
        str, typer.Option(help="standard, misaligned or aperture-scan (all simulated), or hardware.")
    ] = "standard",
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a bench file to edit."""
    from labapp.bench_file import preset_text
    from labapp.files import atomic_output

    text = preset_text(preset.lower(), seed or 0)
    with atomic_output(path, overwrite) as scratch:
        scratch.write_text(text, encoding="utf-8")
    typer.echo(f"Wrote {path}. Edit it, then run: labapp check --bench {path}", err=True)


def check(
    bench: BenchFile = None,
    search: Annotated[
        bool,
        typer.Option(
            "--search", help="Look for missing devices by sending a query to every free serial port."
        ),
    ] = False,
    simulate: Simulate = "",
    as_json: AsJson = False,
) -> None:
    """Connect to each device of a bench and report."""
    from labapp.bench_file import load_bench
    from labapp.jobs.check import check_bench
    from labapp_drivers.errors import ConnectError

    config = load_bench(bench).with_simulated(simulate)
    report = check_bench(config, search)
    if as_json:
        print_facts({"ok": not report.failures, **asdict(report)}, as_json=True)
    else:
        if not config.is_simulated:
            print_facts({"Serial ports": report.ports or "none"}, as_json=False)
        for name, facts in report.devices.items():
            serial = f", serial {facts['serial']}" if facts["serial"] else ""
            typer.echo(f"{name}: {'SIMULATED' if facts['simulated'] else 'ok'}, {facts['model']}{serial}")
            known = {key: value for key, value in facts["settings"].items() if value is not None}
            print_facts(known, as_json=False, indent="  ")
        for warning in report.warnings:
            typer.echo(f"Warning: {warning}")
    if report.failures:
        raise ConnectError(report.failures)
