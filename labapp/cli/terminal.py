"""What all commands share: the progress bar and printed results."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from labapp_recon.errors import CancelledError
from labapp_recon.progress import Progress

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON to standard output.")]
Typed = dict[str, Any]  # options by their flags


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, one line for each stage."""
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
    )
    # Drawn only when the job reports, so that it never wipes out a prompt to the operator.
    bar = rich.Progress(*columns, console=Console(stderr=True), redirect_stdout=False, auto_refresh=False)
    drawn_s = 0.0
    tasks: dict[str, rich.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        nonlocal drawn_s
        bar.start()
        if stage not in tasks:
            tasks[stage] = bar.add_task(stage, total=total)
        bar.update(tasks[stage], completed=done, total=total)
        if done == total or time.monotonic() - drawn_s > 0.1:
            bar.refresh()
            drawn_s = time.monotonic()

    try:
        yield report
    except KeyboardInterrupt as interrupt:
        raise CancelledError("\n".join(["Stopped.", *getattr(interrupt, "__notes__", ())])) from None
    finally:
        if tasks:
            bar.stop()


def print_facts(facts: Mapping[str, Any], as_json: bool, indent: str = "") -> None:
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        if isinstance(value, Mapping):
            typer.echo(f"{indent}{name}:")
            print_facts(value, False, indent + "  ")
        else:
            typer.echo(f"{indent}{name}: {f'{value:.6g}' if isinstance(value, float) else value}")


def report_dataset(path: Path) -> None:
    from labapp.jobs.time_lapse import missed_intervals
    from labapp.storage.dataset import Dataset

    with Dataset(path) as made:
        if made.origin.source == "imported" and (notes := made.read("notes")):
            typer.echo(notes, err=True)
        typer.echo(
            f"{path}: {made.modality.counted(len(made))} {made.modality.summary()}, {made.origin}", err=True
        )
        if missed := missed_intervals(made.times_s, made.interval_s):
            typer.echo(f"Warning: {missed}", err=True)
