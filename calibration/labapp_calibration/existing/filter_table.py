"""A maker's table of a filter's transmission against wavelength."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labapp_calibration.existing.sources import TableSource, checked_array, checked_path
from labapp_calibration.existing.tables import Column, Row, Table, read_table
from labapp_recon.errors import LabError

_UNIT = r"\s*(%|[(\[].*[)\]]|(/|_|in )\s*\S+)?"
_WAVELENGTH = re.compile(r"(wave ?length|lambda|λ|wl)" + _UNIT, re.IGNORECASE)
_TRANSMISSION = re.compile(r"%? ?(transmi(ssion|ttance)|trans\.?|t)" + _UNIT, re.IGNORECASE)
_DENSITY = re.compile(r"(optical density|od|density|absorbance|abs)" + _UNIT, re.IGNORECASE)
_NANOMETRES = {"": 1.0, "nm": 1.0, "um": 1e3, "μm": 1e3, "m": 1e9}
_LARGEST_DENSITY = 10.0
_LARGEST_FRACTION = 1.5  # a spectrometer's noise can carry a clear filter a little past 1
_WIDEST_GAP_NM = 100.0


@dataclass(frozen=True)
class FilterTable:
    name: str
    wavelengths_nm: tuple[float, ...]  # rising
    transmissions: tuple[float, ...]  # 0 to 1; NaN where the table's cell holds no number

    def transmission_at(self, wavelength_m: float) -> float:
        nanometres = round(wavelength_m * 1e9, 6)
        first, last = self.wavelengths_nm[0], self.wavelengths_nm[-1]
        if not first <= nanometres <= last:
            raise LabError(f"{self.name} covers {first:g} to {last:g} nm, not {nanometres:g} nm.")
        above = int(np.searchsorted(self.wavelengths_nm, nanometres))
        exact = self.wavelengths_nm[above] == nanometres
        value = float(np.interp(nanometres, self.wavelengths_nm, self.transmissions))
        gap_nm = 0 if exact else self.wavelengths_nm[above] - self.wavelengths_nm[above - 1]
        if not 0 < value <= _LARGEST_FRACTION or gap_nm > _WIDEST_GAP_NM:
            raise LabError(f"{self.name} has no usable transmission at {nanometres:g} nm.")
        return value


def read_filter_table(source: TableSource) -> FilterTable:
    """A file, or an array of (rows, 2): the wavelength in metres, and the transmission from 0 to 1."""
    if isinstance(source, np.ndarray):
        wanted = "A filter table must be (rows, 2): wavelength in metres, and transmission from 0 to 1"
        array = checked_array(source, (2,), wanted)
        if array.max() > _LARGEST_FRACTION:
            raise LabError(f"{wanted}; this one reaches {array.max():g}.")
        array = array[np.argsort(array[:, 0])]
        nanometres = np.round(array[:, 0] * 1e9, 6)
        return FilterTable("The filter table", tuple(nanometres.tolist()), tuple(array[:, 1].tolist()))
    path = checked_path(source, "A filter table")
    table = read_table(path)
    wavelength, value, rows = _find_columns(table)
    points: dict[float, float] = {}
    percent_signs = "%" in value.name + value.unit or "percent" in value.unit.lower()
    for row in rows:
        if (position := table.number(row, wavelength.index)) is None:
            continue
        scale = _NANOMETRES.get((position[1] or wavelength.unit).lower())
        if scale is None:
            raise table.error(
                row, f"wavelengths must be in nm, um or m, not {position[1] or wavelength.unit!r}"
            )
        number, typed_unit = table.number(row, value.index) or (math.nan, "")
        percent_signs |= typed_unit == "%"
        earlier = points.setdefault(round(position[0] * scale, 6), number)
        if abs(earlier - number) > 0.05 * abs(number):
            raise table.error(row, f"{row.cell(wavelength.index)} is listed twice, with different values")
    wavelengths_nm = sorted(points)
    values = np.array([points[each] for each in wavelengths_nm])
    if not np.isfinite(values).any():
        raise LabError(f"{path} holds no rows of wavelength and transmission.")
    unit = "percent" if percent_signs else _unit_of(value, float(np.nanmax(values)), path)
    fractions = 10.0 ** -values.clip(-1, None) if unit == "od" else values / (100 if unit == "percent" else 1)
    return FilterTable(str(path), tuple(wavelengths_nm), tuple(fractions.tolist()))


def _find_columns(table: Table) -> tuple[Column, Column, list[Row]]:
    wavelengths = table.columns_named(_WAVELENGTH)
    values = table.columns_named(_TRANSMISSION) or table.columns_named(_DENSITY)
    if len(values) > 1:
        names = ", ".join(repr(column.name) for column in values)
        raise LabError(f"{table.path} lists several filters ({names}). Keep the column of the one in use.")
    if wavelengths and values:
        return wavelengths[0], values[0], table.rows_below(wavelengths[0])
    rows = [row for row in table.rows if table.number(row, 0)]
    if wavelengths or any(len(row.cells) > 2 for row in rows):
        raise LabError(
            f"{table.path}: cannot tell which columns to read. "
            "Name them 'Wavelength (nm)' and 'Transmission (%)' or 'Optical density'."
        )
    no_names = Row(0, ())
    return Column(0, "", "", no_names), values[0] if values else Column(1, "", "", no_names), rows


def _unit_of(column: Column, largest: float, path: Path) -> str:
    if _DENSITY.fullmatch(column.name) or column.unit.lower() == "od":
        return "od"
    if column.unit.lower() in ("fraction", "0-1"):
        return "fraction"
    if largest > (_LARGEST_FRACTION if column.name else _LARGEST_DENSITY):
        return "percent"
    raise LabError(
        f"{path}: values up to {largest:g} could be percent, fractions or optical densities. "
        "Name the column 'Transmission (%)', 'Transmission (fraction)' or 'Optical density'."
    )
