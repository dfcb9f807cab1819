"""Commands that work on frames and files."""

from collections.abc import Sequence
from dataclasses import asdict

import typer

from labapp.cli.commands import command, run
from labapp.cli.terminal import AsJson, Typed, print_facts, report_dataset
from labapp.jobs.requests.data import Evaluate, Export, ImportFrames, Info, Reconstruct, Simulate, Verify
from labapp.jobs.requests.holograms import Autofocus, Refocus
from labapp_recon.errors import LabError

_MOST_LISTED = 10


def _listed(numbers: Sequence[int]) -> str:
    return (
        "number " + ", ".join(map(str, numbers[:_MOST_LISTED])) + (", ..." if numbers[_MOST_LISTED:] else "")
    )


@command("simulate", Simulate)
def simulate(typed: Typed) -> None:
    report_dataset(run(Simulate, typed))


@command("import", ImportFrames)
def import_frames(typed: Typed) -> None:
    report_dataset(run(ImportFrames, typed))


@command("reconstruct", Reconstruct)
def reconstruct(typed: Typed) -> None:
    import numpy as np

    from labapp.storage.result import Result

    with Result(run(Reconstruct, typed)) as result:
        for note in result.notes(*np.argsort(~result.skipped, kind="stable").tolist())[:_MOST_LISTED]:
            typer.echo(note, err=True)
        counted = result.modality.counted(len(result))
        parts = [f"{result.path}: {counted} by {result.process.method}, {result.origin}"]
        parts.append(f"computed on {result.process.settings['device']}")
        if not np.isnan(result.residual).all():
            parts.append(f"residual {np.nanmean(result.residual):.2g}")
        for verdict, chosen in (
            ("SKIPPED, and left blank", result.skipped),
            ("FLAGGED, as they do not explain their frames", result.flagged & ~result.skipped),
            ("could not be judged", np.isnan(result.misfit)),
        ):
            if numbers := np.flatnonzero(chosen).tolist():
                parts.append(f"{len(numbers)} {verdict} ({_listed(numbers)})")
        typer.echo("; ".join(parts), err=True)


@command("autofocus", Autofocus)
def autofocus(typed: Typed, as_json: AsJson = False) -> None:
    focus = run(Autofocus, typed)
    if as_json:
        print_facts(asdict(focus), as_json)
    else:
        for distance_m, cost in zip(focus.distances_m, focus.costs, strict=True):
            typer.echo(f"{distance_m * 1e3:10.4g} mm {cost:7.3f} {'#' * min(round(100 * cost), 60)}")
    focus.require_settled("The lowest point of the curve is only a guess.")
    typer.echo(f"In focus at {focus.distance_m * 1e3:.4g} mm, confidence {focus.confidence:.1f}.", err=True)


@command("refocus", Refocus)
def refocus(typed: Typed) -> None:
    if "output" not in typed:
        raise LabError("Name the file to write, with -o.")
    run(Refocus, typed)


@command("evaluate", Evaluate)
def evaluate(typed: Typed, as_json: AsJson = False) -> None:
    found = run(Evaluate, typed)
    if found.left_out:
        typer.echo(f"Left out, as skipped or damaged: {_listed(found.left_out)}", err=True)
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


@command("info", Info)
def info(typed: Typed, as_json: AsJson = False) -> None:
    print_facts(run(Info, typed), as_json)


@command("verify", Verify)
def verify(typed: Typed, as_json: AsJson = False) -> None:
    found = run(Verify, typed)
    if as_json:
        print_facts(asdict(found), as_json)
    else:
        for index, parts in found.damaged.items():
            typer.echo(f"frame {index}: damaged {', '.join(parts)}")
        whole = found.frames - len(found.damaged)
        typer.echo(f"{whole} of {found.frames} frames are whole; {found.frames_planned} were planned.")
    if found.damaged:
        raise LabError(
            f"{typed['file']} has {len(found.damaged)} damaged frames, the first being {min(found.damaged)}."
        )


@command("export", Export)
def export(typed: Typed) -> None:
    run(Export, typed)
