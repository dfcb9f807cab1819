"""Quantities as people type them: `632.8 nm`, `8µm`, `2ms`."""

import math
import re
from functools import cache
from typing import TYPE_CHECKING, Any

from recon.errors import LabError

if TYPE_CHECKING:
    import pint

# The number is split off here because pint would evaluate it as an expression and drop its commas.
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d]{1,20}|°C?)\s*")


@cache
def _registry() -> "pint.UnitRegistry[Any]":
    import pint

    return pint.UnitRegistry()


def parse_quantity(text: str, unit: str, name: str) -> float:
    """The value of `text` in `unit`. `name` is what an error calls it."""
    import pint

    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise LabError(
            f"{name}: cannot read {text!r}. Write a number with a decimal point and its unit, as in 632.8nm."
        )
    try:
        value = float(_registry().Quantity(float(match[1]), match[2]).m_as(unit))
    except (pint.PintError, ValueError) as error:
        raise LabError(f"{name}: {match[2]!r} in {text!r} is not a unit that converts to {unit}.") from error
    if not math.isfinite(value):
        raise LabError(f"{name}: {text!r} is too large.")
    return value
