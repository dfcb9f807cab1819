"""The `labapp` command. A job is imported only when it runs, so that `--help` is quick."""

import sys

import typer

from labapp.cli import bench, data, learning  # noqa: F401  (they register their commands)
from labapp.cli.commands import app
from labapp_recon.errors import CancelledError, LabError, message_of


@app.callback(invoke_without_command=True)
def _no_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        bench.gui({})


def main() -> None:
    try:
        app(prog_name="labapp")
    except (LabError, OSError, MemoryError) as error:
        stopped = isinstance(error, CancelledError)
        print(message_of(error) if stopped else f"Error: {message_of(error)}", file=sys.stderr)
        sys.exit(130 if stopped else 1)
