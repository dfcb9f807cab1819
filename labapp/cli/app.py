"""The `labapp` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from labapp.cli import bench, calibrate, data, learning, running
from recon.errors import CancelledError, LabError

app = typer.Typer(
    help="Calibration, acquisition and live phase retrieval at one photon per pixel. Alone, it opens the window.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for name, command in {
    "gui": running.gui,
    "selftest": running.selftest,
    "init": bench.init,
    "check": bench.check,
    "calibrate": calibrate.calibrate,
    "acquire": running.acquire,
    "import": data.import_frames,
    "train": learning.train,
    "sweep": learning.sweep,
    "reconstruct": data.reconstruct,
    "evaluate": data.evaluate,
    "info": data.info,
    "export": data.export,
}.items():
    app.command(name)(command)


@app.callback(invoke_without_command=True)
def _no_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        running.gui()


def main() -> None:
    try:
        app(prog_name="labapp")
    except CancelledError as error:
        print(error, file=sys.stderr)
        sys.exit(130)
    except LabError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except MemoryError:
        sys.exit("Error: this computer has too little memory for the job.")
