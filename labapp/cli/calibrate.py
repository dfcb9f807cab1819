"""`labapp calibrate`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from labapp.cli.bench import Simulate
from labapp.cli.terminal import AsJson, BenchFile, Overwrite, Seed, print_facts, progress_bar
from labapp_recon.errors import LabError


def calibrate(
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="The file to write. Without it, the files named are only read."),
    ] = None,
    bench: BenchFile = None,
    start_from: Annotated[
        Path | None, typer.Option("--from", help="An earlier calibration, to finish or to change.")
    ] = None,
    step: Annotated[
        list[str] | None,
        typer.Option(help="With --from, a step to repeat: camera, dark, meter, geometry, slm or photons."),
    ] = None,
    no_meter: Annotated[bool, typer.Option("--no-meter", help="Rely on the camera's own scale.")] = False,
    camera_side: Annotated[
        Literal["before", "after"] | None,
        typer.Option(
            case_sensitive=False, help="Of the focus. Default: the sign of the bench file's defocus."
        ),
    ] = None,
    stacks: Annotated[
        Path | None, typer.Option(help="A folder of TIFF stacks that give the camera's scale and gains.")
    ] = None,
    meter_log: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[DENSITY=]FILE", help="The meter's log at this nominal density of the filters."
        ),
    ] = None,
    filter_table: Annotated[
        Path | None, typer.Option(help="The maker's table for a filter between the meter and the camera.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="The printable report, in HTML. Default: beside the output.")
    ] = None,
    simulate: Simulate = "",
    seed: Seed = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Measure the camera, the photon level, the geometry and the SLM."""
    from labapp.bench_file import load_bench

    config = load_bench(bench).with_simulated(simulate)
    logs = list(map(_density_and_file, meter_log or ()))
    facts = {}
    if output is not None:
        from labapp.cli.operator import TerminalOperator
        from labapp.jobs import calibrate as calibrating

        with progress_bar() as progress:
            calibrating.calibrate(
                output,
                bench=config,
                start_from=start_from,
                steps=[name for names in step or () for name in names.split(",")],
                use_meter=not no_meter,
                camera_side=camera_side,
                stacks=stacks,
                meter_logs=_by_density(logs),
                filter_table=filter_table,
                report=report,
                seed=seed,
                overwrite=overwrite,
                operator=TerminalOperator(),
                progress=progress,
            )
        facts = _stored(output)
        typer.echo(f"Wrote {output} and its report{', SIMULATED' * bool(config.simulated_roles)}.", err=True)
    elif step or no_meter or camera_side or (report and not start_from):
        raise LabError("Name the calibration to write with -o.")
    else:
        facts |= _stored(start_from, report, overwrite) if start_from else {}
        facts |= _existing(stacks, [path for _, path in logs], filter_table, config.geometry.wavelength_m)
    if not facts:
        raise LabError("Name the calibration to write with -o.")
    print_facts(facts, as_json)


def _density_and_file(text: str) -> tuple[float | None, Path]:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)=(.+)", text)
    return (float(match[1]), Path(match[2])) if match else (None, Path(text))


def _by_density(logs: list[tuple[float | None, Path]]) -> dict[float, Path]:
    by_density = {density: path for density, path in logs if density is not None}
    if len(by_density) < len(logs):
        raise LabError("Give each meter log a density of its own, as in --meter-log 0.5=log.csv.")
    return by_density


def _stored(path: Path, report: Path | None = None, overwrite: bool = False) -> dict[str, Any]:
    from labapp.bench.calibration_files import write_report
    from labapp.jobs.calibrate import load_calibration
    from labapp_calibration.summary import summary

    record = load_calibration(path)
    if report:
        write_report(record, report, overwrite, (path,))
    return summary(record)


def _existing(
    stacks: Path | None, logs: list[Path], table: Path | None, wavelength_m: float
) -> dict[str, Any]:
    from labapp_calibration.existing.filter_table import read_filter_table
    from labapp_calibration.existing.meter_log import read_meter_log
    from labapp_calibration.existing.stacks import camera_from_stacks

    facts: dict[str, Any] = {}
    if stacks:
        with progress_bar() as progress:
            camera, left_out = camera_from_stacks(stacks, progress)
        gains = {f"{gain.setting:g}": gain.model_dump(exclude={"setting"}) for gain in camera.gains}
        scale = camera.model_dump(include={"electrons_per_count", "read_noise_e"})
        facts["camera"] = scale | {"gains": gains, "left_out": left_out}
    for number, path in enumerate(logs, 1):
        facts["meter_log" + f"_{number}" * (number > 1)] = asdict(read_meter_log(path))
    if table:
        transmission = read_filter_table(table).transmission_at(wavelength_m)
        facts["filter_table"] = {
            "wavelength_nm": round(wavelength_m * 1e9, 6),
            "transmission_percent": 100 * transmission,
        }
    return facts
