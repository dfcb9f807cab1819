"""Commands that train and compare."""

from dataclasses import asdict

import typer

from labapp.cli.commands import command, run
from labapp.cli.terminal import AsJson, Typed, print_facts
from labapp.jobs.requests.learning import Compare, Sweep, Train, TrainGenerator
from labapp_recon.errors import LabError
from labapp_recon.ptychography.generators.recipe import DEEP_METHODS, GENERATORS


@command("train", Train, TrainGenerator)
def train(typed: Typed) -> None:
    method = typed.get("method", "").lower()
    if not method and "dataset" in typed:
        from labapp.storage.dataset import Dataset

        with Dataset(typed["dataset"]) as dataset:
            method = dataset.modality.default_trainee
    if method not in (*GENERATORS, *DEEP_METHODS):
        output = run(Train, typed, "plt-phenn or unrolled")
        typer.echo(f"{output}: `labapp info` gives its scores and where it is valid.", err=True)
        return
    if "dataset" in typed and (unused := typed.keys() & {"preset", "size", "colour", "count"}):
        raise LabError(f"--{min(unused)} does not apply to a dataset.")
    preset = "digits" if method in ("vae", *DEEP_METHODS) else "faces"
    output = run(TrainGenerator, {"preset": preset} | typed, "a generator")
    typer.echo(f"{output}: name it with --model. `labapp info` gives its score.", err=True)


@command("sweep", Sweep)
def sweep(typed: Typed) -> None:
    typer.echo(run(Sweep, typed))


@command("compare", Compare)
def compare(typed: Typed, as_json: AsJson = False) -> None:
    from labapp.studies.comparison import markdown_table

    cells = run(Compare, {"count": 50} | typed)
    if as_json:
        print_facts({"data": "SIMULATED", "cells": [asdict(cell) for cell in cells]}, as_json)
    else:
        typer.echo(f"SIMULATED. Mean PSNR in dB; the rest is in {typed['output']}.\n{markdown_table(cells)}")
