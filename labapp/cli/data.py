"""Commands that work on files."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from labapp.cli import ptychography as stacks
from labapp.cli.terminal import (
    AsJson,
    BenchFile,
    CalibrationFile,
    Output,
    Overwrite,
    Scheduler,
    print_facts,
    progress_bar,
)
from labapp.units import parse_quantity
from labapp_recon.errors import LabError
from labapp_recon.options import METHODS

File = Annotated[Path, typer.Argument()]


def import_frames(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="TIFF, PNG, .npy, MATLAB or HDF5, or a folder of frames.")],
    output: Output,
    wavelength: Annotated[str | None, typer.Option(help="In vacuum, such as 632.8nm.")] = None,
    pixel: Annotated[str | None, typer.Option(help="The pixel's size at the specimen, such as 8um.")] = None,
    distance: Annotated[str | None, typer.Option(help="The defocus, such as 22.3mm, or auto.")] = None,
    medium_index: Annotated[
        float, typer.Option(help="Refractive index between specimen and camera plane.")
    ] = 1.0,
    region: Annotated[
        str | None, typer.Option(help="Rows and columns to keep, such as 280:720,225:665.")
    ] = None,
    background: Annotated[Path | None, typer.Option(help="Frames with no specimen, to divide by.")] = None,
    dark: Annotated[Path | None, typer.Option(help="Frames with no light, to subtract.")] = None,
    units: Annotated[
        str | None,
        typer.Option(
            help="counts (the default), or photons if dark-corrected and scaled. "
            "LED array: intensities or amplitudes."
        ),
    ] = None,
    em_gain: Annotated[
        float | None, typer.Option(help="The bench camera's gain setting. Default: found.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="Which array of a MATLAB or HDF5 file.")] = None,
    frame_axis: Annotated[
        int | None, typer.Option(help="The array's axis along which frames run, from 0.")
    ] = None,
    channel: Annotated[int | None, typer.Option(help="Which colour or channel, from 0.")] = None,
    leds: stacks.LedTable = None,
    led_grid: stacks.LedGridShape = None,
    led_pitch: stacks.LedPitch = None,
    led_order: stacks.LedOrder = None,
    led_centre: stacks.LedCentre = None,
    led_height: stacks.LedHeight = None,
    na: stacks.NumericalAperture = None,
    magnification: stacks.Magnification = None,
    bench: BenchFile = None,
    calibration: CalibrationFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a dataset of frames from elsewhere.

    With --wavelength and --distance they show a specimen in a plane wave. With --leds or --led-grid, or in a
    PtyLab file, they are an LED-array microscope's stack. Otherwise they are the bench's.
    """
    from labapp.formats.ptylab import is_ptylab
    from labapp.formats.stack import Selection
    from labapp.jobs import import_frames as importing
    from labapp.ptychography.importing import import_led_stack
    from labapp.storage.dataset import Dataset

    if leds or led_grid or is_ptylab(file):
        stacks.refuse(
            context, "an LED-array stack", "distance medium_index background em_gain bench calibration"
        )
        with progress_bar() as progress:
            import_led_stack(
                file,
                output,
                leds=stacks.described_leds(context, leds, led_grid, led_pitch, led_order, led_centre),
                led_height_m=_length_m(led_height, "--led-height"),
                wavelength_m=_length_m(wavelength, "--wavelength"),
                pixel_m=_length_m(pixel, "--pixel"),
                magnification=magnification,
                numerical_aperture=na,
                units=units,
                dark=dark,
                region=None if region is None else _region(region),
                selection=Selection(dataset, frame_axis, channel),
                overwrite=overwrite,
                progress=progress,
            )
        stacks.report_dataset(output)
        return
    stacks.refuse(
        context,
        "frames without --leds or --led-grid",
        "led_pitch led_order led_centre led_height na magnification",
    )
    distance_m: float | Literal["auto"] | None
    distance_m = "auto" if (distance or "").lower() == "auto" else _length_m(distance, "--distance")
    with progress_bar() as progress:
        importing.import_frames(
            file,
            output,
            wavelength_m=_length_m(wavelength, "--wavelength"),
            pixel_m=_length_m(pixel, "--pixel"),
            distance_m=distance_m,
            medium_index=medium_index,
            region=None if region is None else _region(region),
            background=background,
            dark=dark,
            units=units or "counts",
            em_gain=em_gain,
            dataset=dataset,
            frame_axis=frame_axis,
            channel=channel,
            bench=bench,
            calibration=calibration,
            overwrite=overwrite,
            progress=progress,
        )
    with Dataset(output) as made:
        pixel_um, distance_mm = made.geometry.camera_pitch_m * 1e6, made.geometry.distance_m * 1e3
        typer.echo(
            f"{output}: {len(made)} frames, pixel {pixel_um:.5g} um, defocus {distance_mm:.4g} mm", err=True
        )


def _length_m(text: str | None, name: str) -> float | None:
    return None if text is None else parse_quantity(text, "m", name)


def _region(text: str) -> tuple[int, int, int, int]:
    match = re.fullmatch(r"(\d{1,9}):(\d{1,9}),(\d{1,9}):(\d{1,9})", text.replace(" ", ""))
    if match is None:
        raise LabError(f"Cannot read the region {text!r}. Write rows, then columns, as in 280:720,225:665.")
    return int(match[1]), int(match[2]), int(match[3]), int(match[4])


def reconstruct(
    dataset: File,
    output: Output,
    method: Annotated[
        str | None,
        typer.Option(
            help=f"{', '.join(METHODS)}. Default: unrolled where valid, else poisson-tv. "
            + stacks.METHOD_HELP
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A file from `labapp train`. Default: shipped weights.")
    ] = None,
    iterations: Annotated[int | None, typer.Option(help="For the iterative methods.")] = None,
    absorbing: Annotated[bool, typer.Option("--absorbing", help="Solve for the amplitude too.")] = False,
    smoothing: Annotated[float, typer.Option(help="Scales the weight of total variation.")] = 1.0,
    published: stacks.Published = False,
    polynomial: stacks.WithPolynomial = False,
    led_axes: stacks.LedAxes = None,
    fixed_leds: stacks.FixedLeds = False,
    upsampling: stacks.Upsampling = None,
    tile: stacks.Tile = stacks.TILE_PX,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Reconstruct every frame or stack. An interrupted job resumes when the command is repeated."""
    from labapp.jobs import reconstruct as reconstruction
    from labapp.storage.opening import open_result
    from labapp.storage.result import Result

    with progress_bar() as progress:
        reconstruction.reconstruct(
            dataset,
            output,
            method=method,
            model=model,
            iterations=iterations,
            absorbing=absorbing,
            smoothing=smoothing,
            published=published,
            polynomial=polynomial,
            led_axes=led_axes,
            fixed_leds=fixed_leds,
            upsampling=upsampling,
            tile_px=tile,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    with open_result(output) as result:
        if result.process.note:
            typer.echo(result.process.note, err=True)
        flagged = f"; {count} do not explain their frames" if (count := result.flagged.sum()) else ""
        made = "phases" if isinstance(result, Result) else f"images (residual {result.residual.mean():.2g})"
        typer.echo(
            f"{output}: {len(result)} {made} by {result.process.method}, {result.origin}{flagged}", err=True
        )


def evaluate(
    result: File,
    split: Annotated[
        str | None,
        typer.Option(help="all, training, validation or test. Default: what the model has not seen."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a result against the true objects."""
    from labapp.jobs import evaluate as evaluation

    with progress_bar() as progress:
        found = evaluation.evaluate(result, split=split, progress=progress)
    if as_json:
        print_facts(asdict(found), as_json)
        return
    typer.echo(f"{found.method}, {found.data}, {found.split} objects; mean +- standard deviation")
    typer.echo(f"{'photons':>8} {'frames':>7} {'flagged':>8} {'PCC':>16} {'PSNR dB':>15} {'SSIM':>16}")
    for row in found.levels if len(found.levels) == 1 else (*found.levels, found.overall):
        typer.echo(
            f"{'all' if row.photons is None else format(row.photons, 'g'):>8} {row.frames:7} {row.flagged:8} "
            f"{row.pcc:7.3f} +- {row.pcc_std:.3f} {row.psnr_db:7.2f} +- {row.psnr_db_std:.2f} "
            f"{row.ssim:7.3f} +- {row.ssim_std:.3f}"
        )


def info(file: File, as_json: AsJson = False) -> None:
    """Describe a dataset, a result, a model or a calibration."""
    from labapp.jobs import info as description

    print_facts(description.info(file), as_json)


def verify(file: File, as_json: AsJson = False) -> None:
    """Check every frame of a dataset or result against its checksum."""
    from labapp.jobs import verify as verification

    with progress_bar() as progress:
        verdict = verification.verify(file, progress=progress)
    if as_json:
        print_facts(asdict(verdict), as_json)
    else:
        for index, parts in verdict.damaged.items():
            typer.echo(f"frame {index}: damaged {', '.join(parts)}")
        whole = verdict.frames - len(verdict.damaged)
        typer.echo(f"{whole} of {verdict.frames} frames are whole; {verdict.frames_planned} were planned.")
    if verdict.damaged:
        raise LabError(
            f"{file} has {len(verdict.damaged)} damaged frames, the first being {min(verdict.damaged)}."
        )


def export(
    file: File,
    output: Output,
    frame: Annotated[int, typer.Option(help="Which frame or stack a .png or .hdf5 takes, from 0.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write OME-TIFF (.tif), a figure (.png), a table (.csv), or a stack for PtyLab (.hdf5)."""
    from labapp.jobs import export as exporting

    with progress_bar() as progress:
        exporting.export(file, output, frame=frame, overwrite=overwrite, progress=progress)
