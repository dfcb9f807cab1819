"""Prompts the operator in the terminal, or in a notebook."""

import sys

from labapp.bench.answers import parse_answer
from labapp_drivers.operator import Nobody, Prompt
from labapp_recon.errors import CancelledError, LabError


class TerminalOperator:
    def confirm(self, prompt: Prompt) -> None:
        _ask(prompt, "Press Enter when done, or type q to stop.")

    def read_number(self, prompt: Prompt) -> float:
        while True:
            answer = _ask(prompt, "(q stops.)")
            try:
                return parse_answer(answer, prompt)
            except LabError as error:
                print(error, file=sys.stderr)


def _ask(prompt: Prompt, hint: str) -> str:
    if "ipykernel" in sys.modules:
        line = input(f"{prompt.text} {hint}") + "\n"
    elif sys.stdin is None or not sys.stdin.isatty():  # piped text is no proof that anyone did anything
        Nobody().confirm(prompt)
    else:
        _discard_typed_ahead()
        print(f"{prompt.text} {hint}", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
    if not line or line.strip().lower() == "q":
        raise CancelledError
    return line.strip()


def _discard_typed_ahead() -> None:
    """An Enter too many must not confirm what has not been asked yet."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
