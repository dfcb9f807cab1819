"""Where each frame's LED stood: from a table, or from the description of a grid."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from natsort import natsorted, realsorted
from numpy.typing import NDArray

from labapp.units import parse_quantity
from labapp_calibration.existing.tables import Column, Row, Table, read_table
from labapp_recon.errors import LabError
from labapp_recon.ptychography.microscope.geometry import MAX_LEDS, Pairs, direction_sines, tangents_of

ORDERS = ("raster", "snake", "spiral")

_AXES = ("y|rows?", "x|col(?:umn)?s?")
_UNIT = r"(?:\s*(?:[(\[]\s*\w{1,3}\s*[)\]]|[_/]\s*\w?m| (?:in )?\w?m))?"
_SINES = [re.compile(rf"na[ _-]?(?:{axis})", re.IGNORECASE) for axis in _AXES]
_POSITIONS = [re.compile(rf"(?:led[ _]?)?{axis}{_UNIT}", re.IGNORECASE) for axis in "yx"]
_NUMBER_OF = r"[ _-]?(?:number|num|no\.?|nr\.?|index|idx|id|#)"
_FRAME = re.compile(rf"(?:frame|image|img)(?:{_NUMBER_OF})?|index", re.IGNORECASE)
_TIME_UNIT = r"[ _/-]*(?:in )?[(\[]?\s*(?:[mμun]|milli|micro)?s(?:ecs?|econds?)?\s*[)\]]?"
_EXPOSURE = re.compile(
    rf"(?:(?:exposure|exp|integration)(?:[ _.-]*time)?|t[ _]?exp)(?:{_TIME_UNIT}|{_UNIT})", re.IGNORECASE
)
# Names of what would change the result if it were understood, and of what does not while it only counts up.
_COUNTS_UP = "frame|image|order|sequence|file|time"
_LOOKS_MEANT = re.compile(
    rf"{_COUNTS_UP}|expos|integrat|shutter|dwell|duration|gain|power|bright|intensit|current|weight|scale"
    r"|wavelength|lambda|colou?r|height|(?<![a-z])(?:exp|z|ms)(?![a-z])",
    re.IGNORECASE,
)
_BEFORE_UNIT = re.compile(r"(?:led[ _]?)?[xy] ?", re.IGNORECASE)  # as in "X mm"
_HEIGHT = re.compile(rf"(?:led[ _]?)?(?:z|height){_UNIT}", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Leds:
    sines: Pairs  # (row, column)
    height_m: float | None
    exposures: NDArray[np.float64] | None = None  # in any one unit


@dataclass(frozen=True)
class LedGrid:
    """A board whose middle lies `centre_m` off the axis.

    A spiral runs from there along +column, then +row. On an even grid it starts half a pitch back on each.
    """

    shape: tuple[int, int]
    pitch_m: float
    order: str = "raster"
    centre_m: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if self.order not in ORDERS:
            raise LabError(f"Unknown order of LEDs {self.order!r}; choose {', '.join(ORDERS)}.")
        if min(self.shape) < 1 or math.prod(self.shape) > MAX_LEDS or not 0 < self.pitch_m < math.inf:
            raise LabError(f"A grid has 1 to {MAX_LEDS} LEDs and a positive pitch.")
        if self.order == "spiral" and (self.shape[0] != self.shape[1]):
            raise LabError("A spiral needs a square grid, such as 15x15.")

    def leds(self, height_m: float | None) -> Leds:
        if height_m is None:
            raise LabError("A grid of LEDs needs --led-height, their distance from the specimen.")
        places = np.moveaxis(np.indices(self.shape), 0, -1) - (np.array(self.shape) - 1) / 2
        if self.order == "snake":
            places[1::2] = places[1::2, ::-1].copy()
        places = _spiral(self.shape[0]) if self.order == "spiral" else places.reshape(-1, 2)
        return Leds(direction_sines(places * self.pitch_m + self.centre_m, height_m), height_m)


def _spiral(side: int) -> Pairs:
    turns = ((0, 1), (1, 0), (0, -1), (-1, 0))
    steps = [turns[leg % 4] for leg in range(2 * side) for _ in range(leg // 2 + 1)]
    places = np.cumsum([(0, 0), *steps], axis=0, dtype=np.float64)[: side**2]
    return np.asarray(places - places.mean(0))


def read_led_table(path: Path, height_m: float | None) -> Leds:
    """Needs the columns na_row and na_col, or y and x with a unit. `frame` and `exposure` are optional."""
    table = read_table(path)
    sine_columns, position_columns = (
        [_column(table, name) for name in names] for names in (_SINES, _POSITIONS)
    )
    sines, positions = (
        [column for column in columns if column] for columns in (sine_columns, position_columns)
    )
    if len(sines) < 2 and len(positions) < 2:
        raise LabError(
            f"{path} needs the columns na_row and na_col, or x_mm and y_mm, named in a row above them."
        )
    used = sines if len(sines) == 2 else positions
    rows = [
        row for row in table.rows_below(used[0]) if any(table.number(row, column.index) for column in used)
    ]
    if not 1 <= len(rows) <= MAX_LEDS:
        raise LabError(f"{path} lists {len(rows)} LEDs; there must be 1 to {MAX_LEDS}.")
    if frame := _column(table, _FRAME):
        numbers = _values(table, rows, frame)
        if not (np.diff(np.sort(numbers)) == 1).all():
            raise LabError(f"The column {frame.name!r} of {path} skips or repeats a number.")
        rows = [rows[index] for index in np.argsort(numbers)]
    exposure = _column(table, _EXPOSURE)
    heights = table.columns_named(_HEIGHT) if used is sines else []  # the sines say all that they would
    _refuse_unread(table, rows, [*used, *heights, *filter(None, (frame, exposure))])
    exposures = None if exposure is None else _values(table, rows, exposure)
    if exposures is not None and exposures.min() <= 0:
        raise LabError(f"The exposures in {path} must be positive.")
    if used is positions:
        if height_m is None:
            raise LabError(
                f"{path} gives positions, so --led-height must give their distance from the specimen."
            )
        return Leds(direction_sines(_positions_m(table, rows, positions), height_m), height_m, exposures)
    found = np.column_stack([_values(table, rows, column) for column in sines])
    if height_m is None and len(positions) == 2 and positions[0].unit and 0 < np.hypot(*found.T).max() < 1:
        height_m = float(
            np.linalg.norm(_positions_m(table, rows, positions)) / np.linalg.norm(tangents_of(found))
        )
    return Leds(found, height_m, exposures)


def _refuse_unread(table: Table, rows: list[Row], read: list[Column]) -> None:
    """A column that is the same for every LED, or only counts the rows, changes nothing."""
    for index, name in enumerate(read[0].header.cells):
        if not _LOOKS_MEANT.search(name) or any(column.index == index for column in read):
            continue
        cells = [row.cell(index) for row in rows]
        rising = cells in (natsorted(set(cells)), realsorted(set(cells)))
        counts_rows = rising and re.search(_COUNTS_UP, name, re.IGNORECASE)
        if len(set(cells)) > 1 and not counts_rows:
            raise LabError(
                f"The column {name!r} of {table.path} differs from LED to LED, and is not understood. "
                "Name it 'exposure' if the frames' brightness is proportional to it, or 'frame' if it "
                "numbers them; else remove it."
            )


def _column(table: Table, name: re.Pattern[str]) -> Column | None:
    columns = table.columns_named(name)
    if len(columns) > 1:
        raise LabError(
            f"{table.path} has both {columns[0].name!r} and {columns[1].name!r}. Keep one of them."
        )
    return columns[0] if columns else None


def _number(table: Table, row: Row, column: Column) -> tuple[float, str]:
    number = table.number(row, column.index)
    if number is None or not math.isfinite(number[0]):
        raise table.error(row, f"{column.name} must be a number, not {row.cell(column.index)!r}")
    return number


def _values(table: Table, rows: list[Row], column: Column) -> NDArray[np.float64]:
    numbers = [_number(table, row, column) for row in rows]
    if len({unit for _, unit in numbers}) > 1:
        raise LabError(f"The column {column.name!r} of {table.path} mixes units.")
    return np.array([value for value, _ in numbers])


def _positions_m(table: Table, rows: list[Row], columns: list[Column]) -> Pairs:
    def metres_per_unit(column: Column) -> float:
        if not (
            unit := _number(table, rows[0], column)[1] or column.unit or _BEFORE_UNIT.sub("", column.name)
        ):
            raise LabError(
                f"The column {column.name!r} of {table.path} has no unit. Name it {column.name}_mm."
            )
        return parse_quantity(f"1 {unit.lower()}", "m", f"{column.name} in {table.path}")

    return np.column_stack([_values(table, rows, column) * metres_per_unit(column) for column in columns])
