"""The `labapp` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from collections.abc import Callable

import typer

from labapp.cli import bench, calibrate, data, learning, ptychography, running
from labapp_recon.errors import CancelledError, LabError, message_of

app = typer.Typer(
    help="Calibration, acquisition and live phase retrieval in very little light. Alone: the window.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "gui": running.gui,
    "selftest": running.selftest,
    "init": bench.init,
    "check": bench.check,
    "calibrate": calibrate.calibrate,
    "acquire": running.acquire,
    "simulate": ptychography.simulate,
    "import": data.import_frames,
    "train": learning.train,
    "sweep": learning.sweep,
    "compare": ptychography.compare,
    "reconstruct": data.reconstruct,
    "evaluate": data.evaluate,
    "info": data.info,
    "verify": data.verify,
    "export": data.export,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


@app.callback(invoke_without_command=True)
def _no_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        running.gui()


def main() -> None:
    try:
        app(prog_name="labapp")
    except (LabError, OSError, MemoryError) as error:
        stopped = isinstance(error, CancelledError)
        print(message_of(error) if stopped else f"Error: {message_of(error)}", file=sys.stderr)
        sys.exit(130 if stopped else 1)
