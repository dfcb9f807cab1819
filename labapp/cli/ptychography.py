"""Ptychography's own commands, and the options that it adds to the others."""

import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labapp.cli.terminal import AsJson, Output, Overwrite, Seed, print_facts, progress_bar
from labapp.units import parse_quantity
from labapp_recon.errors import LabError
from labapp_recon.ptychography.generators.recipe import GENERATORS
from labapp_recon.ptychography.options import BASELINES, DEEP_METHODS, LED_AXES, METHODS, PtychographyOptions

if TYPE_CHECKING:
    from labapp.formats.led_table import LedGrid
    from labapp_recon.ptychography.scan.apertures import ApertureScan

METHOD_HELP = f"Ptychography: {', '.join(METHODS)}. Default: epry for an LED array, else masked-fit."
TILE_PX = PtychographyOptions.tile_px

Preset = Annotated[str, typer.Option(help="digits (56 x 56, grey) or faces (64 x 64, colour).")]
GeneratorPreset = Annotated[
    str | None, typer.Option(help="Generator: digits or faces. Default: faces for a GAN.")
]
Objects = Annotated[str, typer.Option(help="A folder or zip of images, an .npz, or builtin.")]
Count = Annotated[int | None, typer.Option(help="How many objects. Default: all, or 20 of builtin.")]
Size = Annotated[int | None, typer.Option(help="The images' side in pixels. Default: the preset's.")]
Colour = Annotated[bool | None, typer.Option("--colour/--grey", help="Default: the preset's.")]
Aperture = Annotated[float | None, typer.Option(help="Its diameter in pixels. Default: in step with --size.")]
Overlap = Annotated[float | None, typer.Option(help="Of neighbouring apertures. Default: 0.65.")]
Grid = Annotated[int | None, typer.Option(help="Apertures along each side. Default: 9.")]
Latents = Annotated[int | None, typer.Option(help="Generator: the length of z.")]
Published = Annotated[
    bool, typer.Option("--published", help="Deep Ptych: the paper's optimiser and weights.")
]
WithPolynomial = Annotated[
    bool, typer.Option("--polynomial", help="Deep Ptych: apply the model's polynomial.")
]
LedAxes = Annotated[str | None, typer.Option(help=f"epry: {', '.join(LED_AXES)}. Default: found.")]
FixedLeds = Annotated[bool, typer.Option("--fixed-leds", help="epry: do not refine the LEDs' positions.")]
Upsampling = Annotated[int | None, typer.Option(help="epry: image pixels across a frame's pixel.")]
Tile = Annotated[int, typer.Option(help="epry: a tile's side, in the frames' pixels.")]
LedTable = Annotated[Path | None, typer.Option(help="LED array: a table of na_row, na_col or x_mm, y_mm.")]
LedGridShape = Annotated[str | None, typer.Option(help="LED array: rows x columns, such as 15x15.")]
LedPitch = Annotated[str | None, typer.Option(help="The grid's spacing, such as 4mm.")]
LedOrder = Annotated[
    str | None, typer.Option(help="The grid's order: raster (the default), snake or spiral.")
]
LedCentre = Annotated[str | None, typer.Option(help="The grid's middle off the axis, such as 0.35mm,0mm.")]
LedHeight = Annotated[str | None, typer.Option(help="From the LEDs to the specimen, such as 90mm.")]
NumericalAperture = Annotated[float | None, typer.Option("--na", help="LED array: the objective's.")]
Magnification = Annotated[float | None, typer.Option(help="LED array: given, --pixel is the camera's.")]


def simulate(
    output: Output,
    preset: Preset = "digits",
    objects: Objects = "builtin",
    count: Count = None,
    fraction: Annotated[float, typer.Option(help="The share of the samples kept: 0.01 is 1 %.")] = 1.0,
    noise: Annotated[float, typer.Option(help="The amplitudes' deviation: 0.01 is 1 %.")] = 0.0,
    mask: Annotated[
        Path | None, typer.Option(help="An .npy of booleans: the samples that may be kept.")
    ] = None,
    size: Size = None,
    colour: Colour = None,
    aperture: Aperture = None,
    overlap: Overlap = None,
    grid: Grid = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate Deep Ptych's subsampled stacks of a set of images."""
    scan = described_scan(preset, size, colour, aperture, overlap, grid)
    from labapp.ptychography import simulation

    with progress_bar() as progress:
        simulation.simulate(
            output,
            scan=scan,
            objects=objects,
            count=count,
            fraction=fraction,
            noise=noise,
            mask=mask,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    report_dataset(output)


def compare(
    output: Annotated[Path, typer.Option("-o", "--output", help="The folder for tables and figures.")],
    objects: Objects,
    preset: Preset = "digits",
    count: Annotated[int, typer.Option(help="How many objects.")] = 50,
    methods: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(BASELINES + DEEP_METHODS),
    model: Annotated[Path | None, typer.Option(help="A generator. Default: the shipped digits.")] = None,
    published: Published = False,
    fractions: Annotated[str, typer.Option(help="Shares kept, without noise.")] = "0.005,0.01,0.02,0.03,0.05",
    noises: Annotated[str, typer.Option(help="Noise levels, with a tenth kept.")] = "0.01,0.02,0.05,0.1",
    size: Size = None,
    colour: Colour = None,
    aperture: Aperture = None,
    overlap: Overlap = None,
    grid: Grid = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make Deep Ptych's table and curves: each method's quality against samples kept and against noise."""
    from labapp.studies import comparison

    with progress_bar() as progress:
        cells = comparison.compare(
            output,
            objects=objects,
            scan=described_scan(preset, size, colour, aperture, overlap, grid),
            count=count,
            methods=_items(methods.lower()),
            model=model,
            published=published,
            fractions=_shares(fractions, "--fractions"),
            noises=_shares(noises, "--noises"),
            seed=seed or 0,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        print_facts({"data": "SIMULATED", "cells": [asdict(cell) for cell in cells]}, as_json)
    else:
        typer.echo(
            f"SIMULATED. Mean PSNR in dB; the rest is in {output}.\n{comparison.markdown_table(cells)}"
        )


def _items(text: str) -> list[str]:
    return [item for item in re.split(r"[,;\s]+", text) if item]


def _shares(text: str, name: str) -> list[float]:
    if not all(re.fullmatch(r"1(\.0*)?|0?\.\d+|\d(\.\d+)?[eE]-\d", item) for item in _items(text)):
        raise LabError(f"{name}: cannot read {text!r}. Write shares with a decimal point, as in 0.01,0.03.")
    return [float(item) for item in _items(text)]


def described_scan(
    preset: str,
    size: int | None,
    colour: bool | None,
    aperture: float | None = None,
    overlap: float | None = None,
    grid: int | None = None,
) -> "ApertureScan":
    from labapp_recon.ptychography.scan.apertures import preset_scan

    scan = preset_scan(preset)
    side_px = scan.side_px if size is None else size
    return replace(
        scan,
        side_px=side_px,
        diameter=scan.diameter * side_px / scan.side_px if aperture is None else aperture,
        overlap=scan.overlap if overlap is None else overlap,
        grid=scan.grid if grid is None else grid,
        channels=scan.channels if colour is None else 3 if colour else 1,
    )


def described_leds(
    context: typer.Context,
    table: Path | None,
    grid: str | None,
    pitch: str | None,
    order: str | None,
    centre: str | None,
) -> "Path | LedGrid | None":
    from labapp.formats.led_table import LedGrid

    if table or grid is None:
        refuse(context, "LEDs that a file lists", "led_grid led_pitch led_order led_centre")
        return table
    sides = re.fullmatch(r"\s*(\d{1,4})\s*(?:[x×*,]\s*(\d{1,4})\s*)?", grid.lower())
    if sides is None or pitch is None:
        raise LabError("Describe the grid as in --led-grid 15x15 --led-pitch 4mm.")
    offsets = (centre or "0mm,0mm").split(",")
    if len(offsets) != 2:
        raise LabError("Give --led-centre along the rows and the columns, as in 0.35mm,0mm.")
    row_m, column_m = (parse_quantity(offset, "m", "--led-centre") for offset in offsets)
    shape = int(sides[1]), int(sides[2] or sides[1])
    return LedGrid(
        shape, parse_quantity(pitch, "m", "--led-pitch"), (order or "raster").lower(), (row_m, column_m)
    )


def generator_kind(method: str | None, dataset: Path | None) -> str | None:
    """The generator that `labapp train` is asked for, if it is one. A Deep Ptych method means a VAE."""
    from labapp.ptychography.datasets import is_ptychographic

    method = method and method.lower()
    if method in DEEP_METHODS or (method is None and dataset and is_ptychographic(dataset)):
        return "vae"
    return method if method in GENERATORS else None


def refuse(context: typer.Context, subject: str, names: str) -> None:
    """An option that would be ignored is a mistake."""
    for name in names.split():
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            raise LabError(f"--{name.replace('_', '-')} does not apply to {subject}.")


def report_dataset(path: Path) -> None:
    from labapp.ptychography.datasets import StackDataset

    with StackDataset(path) as made:
        frames, rows, columns = made.frames.shape[1:4]
        typer.echo(
            f"{path}: {len(made)} stacks of {frames} frames of {rows} x {columns}, {made.origin}", err=True
        )
