"""Reads the number that an operator typed, in the terminal or the window."""

import math

from labapp.units import parse_quantity
from labapp_drivers.operator import Prompt
from labapp_recon.errors import LabError


def parse_answer(text: str, prompt: Prompt) -> float:
    if prompt.unit:
        try:
            return parse_quantity(text, prompt.unit, "The reading")
        except LabError as error:
            raise LabError(
                f"Cannot read {text!r}. Write a number with a decimal point and its unit, "
                f"as in 12.5 n{prompt.unit}."
            ) from error
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise LabError(f"Cannot read {text!r}. Write a plain number with a decimal point, as in 12.5.")
    return number
