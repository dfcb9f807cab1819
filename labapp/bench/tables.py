"""Reads a bench file's tables as people type them, and words their mistakes."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from labapp.units import parse_quantity
from labapp_drivers.options import BenchTable, DeviceOptions
from labapp_drivers.registry import find_driver, role_of
from labapp_recon.errors import LabError

_DEFAULT_DRIVERS = {"camera": "micro-manager", "slm": "screen"}
_UNITS = {  # by a key's last word
    **{unit: unit for unit in ("nm", "um", "mm", "ms", "s", "deg", "percent")},
    **{"hz": "Hz", "nw": "nW", "c": "degC"},
}
_BARE_VALUE = re.compile(r"""^([ \t]*[\w.-]+[ \t]*=[ \t]*)([^\s"'\[{#][^#\r\n]*)""", re.MULTILINE)
_NUMBER_AND_UNIT = re.compile(r"([-+]?[\d.][\d.,]*(?:[eE][-+]?\d+)?)\s*(\D*)")


def strict_toml(text: str) -> str:
    """Puts quotes around values such as `8 µm`, `COM3` or `True`, which TOML does not let stand bare."""
    with suppress(tomllib.TOMLDecodeError):
        tomllib.loads(text)
        return text
    return _BARE_VALUE.sub(_quoted_if_needed, text.replace("\xa0", " "))


def parse_toml(text: str, where: object) -> dict[str, Any]:
    try:
        return lower_keys(tomllib.loads(strict_toml(text)))
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].strip()[:100] if number else ""
        hint = "\n  Put Windows paths in single quotes." if "\\" in line else ""
        raise LabError(f"{where} is not valid TOML: {error}.\n  {line}{hint}".rstrip()) from error


def _quoted_if_needed(assignment: re.Match[str]) -> str:
    try:
        tomllib.loads(assignment[0])
    except tomllib.TOMLDecodeError:
        value = assignment[2].strip().strip("\u201c\u201d\u2018\u2019")  # a word processor's quotes
        return assignment[1] + json.dumps(value, ensure_ascii=False)
    return assignment[0]


def lower_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise LabError(f"The bench file gives {key.lower()} twice, in different letter case.")
        lowered[key.lower()] = value
    return lowered


def nearest(key: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(key[:100], list(known), n=1)), None)


def unknown(key: str, known: Iterable[str]) -> str:
    similar = nearest(key, known)
    return f"{key:.60} is not known" + (f"; did you mean {similar}?" if similar else "")


def _in_own_unit(key: str, value: Any) -> Any:
    """`"0.4 m"` under a key that ends in `_mm` is 400."""
    suffix = key.rpartition("_")[2]
    if suffix in _UNITS and isinstance(value, bool):
        raise LabError(f"{key} = {value} must be a number")
    match = suffix in _UNITS and isinstance(value, str) and _NUMBER_AND_UNIT.fullmatch(value.strip())
    if not match:
        return value
    number = match[1]
    unit = match[2].replace("%", "percent")
    if unit.lower() in ("", suffix):
        return number
    return float(f"{parse_quantity(f'{number} {unit}', _UNITS[suffix], key):.12g}")


def _nested_model(model: type[BenchTable], key: str) -> type[BenchTable] | None:
    field = model.model_fields.get(key)
    return type(field.default) if field and isinstance(field.default, BenchTable) else None


def _worded(problem: ErrorDetails, model: type[BenchTable]) -> str:
    path = [part for part in problem["loc"][:2] if isinstance(part, str)]
    kind = problem["type"]
    given = problem["input"]
    key = ".".join(path)
    if kind == "extra_forbidden":
        inner = _nested_model(model, path[0]) if len(path) > 1 else None
        return unknown(
            key, [f"{path[0]}.{name}" for name in inner.model_fields] if inner else model.model_fields
        )
    if kind == "missing":
        return f"{key} is missing" if len(problem["loc"]) == 1 else f"{key} has too few numbers"
    message = problem["msg"].removeprefix("Value error, ")
    if kind == "tuple_type":
        message = "write numbers in square brackets, as in [512, 640]"
    elif kind in ("float_parsing", "int_parsing") and re.search(r"\d,\d", str(given)):
        message = "write decimals with a point, and thousands with no separator"
    return f"{key} = {given!r:.60}: {message}" if key else message


class TableReader:
    """Collects the mistakes of all tables, to report them at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.problems: list[str] = []

    def table[TableT: BenchTable](self, name: str, table: Any, model: type[TableT]) -> TableT | None:
        if not isinstance(table, dict):
            self.problems.append(f"[{name}] {'is missing' if table is None else 'must be one table'}")
            return None
        values = {}
        explained = set[object]()
        for key, value in lower_keys(table).items():
            try:
                nested = isinstance(value, dict) and _nested_model(model, key)
                values[key] = lower_keys(value) if nested else _in_own_unit(key, value)
            except LabError as error:
                self.problems.append(f"[{name}] {error}")
                explained.add(key)
        explained |= {nearest(key, model.model_fields) for key in values if key not in model.model_fields}
        try:
            return model.model_validate(values, context={"folder": self._folder})
        except ValidationError as error:
            self.problems += [
                f"[{name}] {_worded(problem, model)}"
                for problem in error.errors()
                if not (problem["type"] == "missing" and problem["loc"][0] in explained)
            ]
            return None

    def device(self, name: str, table: Any) -> DeviceOptions | None:
        if not isinstance(table, dict):
            return self.table(name, table, DeviceOptions)
        table = {"driver": _DEFAULT_DRIVERS.get(name, "")} | lower_keys(table)
        try:
            driver = find_driver(role_of(name), str(table["driver"]).strip().lower())
        except LabError as error:
            self.problems.append(f"[{name}] {error}")
            return None
        options: DeviceOptions | None = self.table(name, table, driver.options)
        return options
