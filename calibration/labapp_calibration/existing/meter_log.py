"""A power meter's own log, such as Thorlabs' Optical Parameter Monitor writes."""

import math
import re
from dataclasses import dataclass

import numpy as np

from labapp_calibration.existing.sources import TableSource, checked_array, checked_path
from labapp_calibration.existing.tables import Row, Table, read_table
from labapp_recon.errors import LabError

_POWER = re.compile(r"(optical )?(power|reading|value)\s*([(\[].*[)\]]|(/|_|in )\s*\S+)?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(mean|average|avg|median|total|sum|std\.? ?(dev)?|min(imum)?|max(imum)?)[.:]?", re.IGNORECASE
)
_WAVELENGTH = re.compile(r"wavelength\D*?(\d+(?:[.,]\d+)?) ?nm", re.IGNORECASE)
_WATTS = {"w": 1.0, "mw": 1e-3, "μw": 1e-6, "µw": 1e-6, "uw": 1e-6, "nw": 1e-9, "pw": 1e-12}
_OVER_RANGE = 1e30


@dataclass(frozen=True)
class MeterLog:
    rows: int
    mean_w: float
    deviation_w: float
    wavelength_m: float | None  # what the meter was set to, where the log says

    @property
    def mean_uncertainty_w(self) -> float:
        return self.deviation_w / math.sqrt(self.rows)


def read_meter_log(source: TableSource) -> MeterLog:
    """The readings in a log's power column, or an array of them in watts."""
    if isinstance(source, np.ndarray):
        return _summary(checked_array(source, (), "A meter log must be (readings,) in watts").tolist(), None)
    path = checked_path(source, "A meter log")
    table = read_table(path)
    columns = table.columns_named(_POWER)
    if len(columns) != 1:
        found = f"{len(columns)} columns" if columns else "no column of readings"
        raise LabError(f"{path} has {found} named like 'Power (W)'; a meter log needs exactly one.")
    column = columns[0]
    readings_w = []
    for row in table.rows_below(column):
        cell = row.cell(column.index)
        if cell.strip("()[] ") in ("", column.unit) or any(map(_SUMMARY.fullmatch, row.cells)):
            continue
        number = table.number(row, column.index)
        if number is None and len(row.cells) == 1 and not any(map(str.isalnum, cell)):
            continue
        if number is None or abs(number[0]) > _OVER_RANGE:
            raise table.error(row, f"{cell!r} is not a power. Was the meter over its range?")
        readings_w.append(_in_watts(number[0], number[1] or column.unit, table, row))
    if not readings_w:
        raise LabError(f"{path} holds no readings under {column.name!r}.")
    preamble = "\n".join(" ".join(row.cells) for row in table.rows if row.line < column.header.line)
    wavelength = _WAVELENGTH.search(preamble)
    return _summary(readings_w, float(wavelength[1].replace(",", ".")) / 1e9 if wavelength else None)


def _summary(readings_w: list[float], wavelength_m: float | None) -> MeterLog:
    return MeterLog(
        rows=len(readings_w),
        mean_w=float(np.mean(readings_w)),
        deviation_w=float(np.std(readings_w, ddof=min(1, len(readings_w) - 1))),
        wavelength_m=wavelength_m,
    )


def _in_watts(value: float, unit: str, table: Table, row: Row) -> float:
    if not unit:
        raise table.error(row, "the power has no unit. Name the column 'Power (W)'")
    if unit.lower() == "dbm" and value < 100:
        return float(1e-3 * 10 ** (value / 10))
    if unit.lower() not in _WATTS:
        raise table.error(row, f"{value:g} {unit!r} is not a power in W, mW, uW, nW, pW or dBm")
    return value * _WATTS[unit.lower()]
