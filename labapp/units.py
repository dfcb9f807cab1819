"""Quantities as people type them: `632.8 nm`, `8µm`, `2ms`."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from labapp_recon.errors import LabError

if TYPE_CHECKING:
    import pint

# The number is split off here because pint would evaluate it as an expression and drop its commas.
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d]{1,20}|°C?)\s*")
MAX_LEVELS = 100


@cache
def _registry() -> pint.UnitRegistry[Any]:
    import pint

    return pint.UnitRegistry()


def parse_quantity(text: str, unit: str, name: str, example: str = "632.8nm") -> float:
    """The value of `text` in `unit`. `name` is what an error calls it."""
    import pint

    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise LabError(
            f"{name}: cannot read {text!r}. "
            f"Write a number with a decimal point and its unit, as in {example}."
        )
    typed_unit = match[2].lower() if unit in ("m", "s") else match[2]  # nobody here means megametres
    try:
        value = float(_registry().Quantity(float(match[1]), typed_unit).m_as(unit))
    except (pint.PintError, ValueError) as error:
        raise LabError(f"{name}: {match[2]!r} in {text!r} is not a unit that converts to {unit}.") from error
    if not math.isfinite(value):
        raise LabError(f"{name}: {text!r} is too large.")
    return value


def split_list(text: str, name: str = "") -> list[str]:
    return [item for item in re.split(r"[,;\s]+", text) if item]


def parse_length_m(text: str, name: str) -> float:
    return parse_quantity(text, "m", name)


def parse_duration_s(text: str, name: str) -> float:
    return parse_quantity(text, "s", name, "1.5s, 10min or 2h")


def parse_start(text: str, name: str) -> datetime:
    """`22:00` is the next time that this computer's clock shows that. `now` is now."""
    now = datetime.now()
    typed = text.strip().lower()
    try:
        if typed == "now":
            return now
        if re.fullmatch(r"\d?\d:\d\d", typed):
            start = datetime.combine(now, datetime.strptime(typed, "%H:%M").time())
            return start if start > now - timedelta(minutes=1) else start + timedelta(days=1)
        if ":" in typed:
            return datetime.fromisoformat(typed.upper())
    except ValueError:
        pass
    raise LabError(f'{name}: cannot read {text!r}. Write a time as in 22:00 or "2031-05-17 22:00".')


def duration_text(duration_s: float, exact: bool = False) -> str:
    """Rounded as befits an estimate, unless `exact` asks for three digits."""
    if duration_s < 90:
        return f"{duration_s:.3g} s" if exact else f"{max(duration_s, 1):.0f} s"
    if duration_s < 5400:
        return f"{duration_s / 60:{'.3g' if exact else '.0f'}} min"
    return f"{duration_s / 3600:{'.3g' if exact else '.1f'}} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def parse_lengths_m(text: str, name: str) -> list[float]:
    """Each with its unit, as in `205um, -45 um`."""
    return [parse_length_m(item, name) for item in re.split("[,;]", text)]


def parse_levels(text: str, name: str = "") -> tuple[float, ...]:
    """Light levels in photons per pixel, separated by commas, as in `1.1,10`."""
    try:
        levels = [float(part) for part in split_list(text)]
    except ValueError as error:
        raise LabError(
            f"Cannot read the light levels {text!r}. Write photons per pixel, as in 1.1,10."
        ) from error
    if re.search(r"(^|[,;\s])0,\d|\d,0\d", text):
        raise LabError(
            f"Commas separate light levels, so {text!r} is not clear. Write decimals with a point."
        )
    return checked_levels(levels)


def checked_levels(photons: float | Sequence[float]) -> tuple[float, ...]:
    levels = (photons,) if isinstance(photons, int | float) else tuple(photons)
    if not 1 <= len(levels) <= MAX_LEVELS:
        raise LabError(f"Give 1 to {MAX_LEVELS} light levels, not {len(levels)}.")
    for level in levels:
        if not 0 < level < math.inf:
            raise LabError(f"A light level must be a positive number of photons per pixel, not {level:g}.")
    return tuple(map(float, levels))
