"""The `labapp` command. A job is imported only when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import logging
import shlex
import sys

import typer

from labapp.bench.log_file import logging_to_file
from labapp.cli import bench, data, learning  # noqa: F401  (they register their commands)
from labapp.cli.commands import app
from labapp_drivers.state import notes_folder
from labapp_recon.errors import CancelledError, LabError, message_of

_OBJECTS_PER_COLLECTION = 10_000

log = logging.getLogger("labapp")


@app.callback(invoke_without_command=True)
def _before_each_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        bench.gui({})
    elif context.invoked_subcommand != "gui" and any(
        notes_folder().glob("*.json")
    ):  # the window tells itself
        from labapp_drivers.watchdog import recover

        for message in recover():
            log.warning("%s", message)
            print(f"Warning: {message}", file=sys.stderr)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which torch's optimisers load, and which would print a page of leaks
        gc.freeze()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows would give a pipe a code page that lacks π
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Searching torch's many objects for cycles, as they load and on the way out, would take half a second.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(_skip_last_collection)
    with logging_to_file():
        log.info("labapp %s", shlex.join(sys.argv[1:]))
        try:
            app(prog_name="labapp")
        except (LabError, OSError, MemoryError) as error:
            stopped = isinstance(error, CancelledError)
            log.error("%s", message_of(error))
            print(message_of(error) if stopped else f"Error: {message_of(error)}", file=sys.stderr)
            sys.exit(130 if stopped else 1)
        except Exception:
            log.exception("An unexpected fault.")
            raise
