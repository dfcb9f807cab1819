"""Tables of numbers as instruments, spreadsheets and people save them."""

import csv
import re
import unicodedata
import zipfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from labapp_recon.errors import LabError

MAX_TABLE_BYTES = 50_000_000
MAX_CELL_CHARACTERS = 200
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 64

_NUMBER = re.compile(r"([-+]?[.,]?\d(?:[\d.,]|[ '](?=\d{3}))*)([eE][-+]?\d{1,3})? ?(%|[^\W\d]{1,3})?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_UNIT_IN_NAME = re.compile(r"[(\[]\s*([^)\]]*?)\s*[)\]]|(?:/|_| in )\s*(\S+)$")


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    unit: str  # from the name or from a row of units beneath it
    header: Row


@dataclass(frozen=True)
class Table:
    path: Path
    rows: list[Row]
    decimal_mark: str | None  # None where no number in the file settles it

    def number(self, row: Row, column: int) -> tuple[float, str] | None:
        """A cell's value and the unit typed beside it, or None if it holds no number."""
        match = _NUMBER.fullmatch(row.cell(column))
        if match is None:
            return None
        digits = re.sub("[ ']", "", match[1])
        mark = _decimal_mark_of(match) or self.decimal_mark
        if mark is None and "," in digits:
            raise self.error(row, f"the comma in {match[0]!r} could mark decimals or thousands; use a point")
        plain = digits.replace(".", "").replace(",", ".") if mark == "," else digits.replace(",", "")
        try:
            return float(plain + (match[2] or "")), match[3] or ""
        except ValueError:
            return None

    def columns_named(self, name: re.Pattern[str]) -> list[Column]:
        """The columns whose name matches, in the last row of names above their numbers."""
        found: list[Column] = []
        for position, row in enumerate(self.rows):
            if any(self.number(row, column.index) for column in found):
                break
            named = [index for index, cell in enumerate(row.cells) if name.fullmatch(cell)]
            if named:
                beneath = self.rows[position + 1] if position + 1 < len(self.rows) else Row(0, ())
                found = [self._column(index, row, beneath) for index in named]
        return found

    def rows_below(self, column: Column) -> list[Row]:
        rows = [
            row for row in self.rows if row.line > column.header.line and row.cells != column.header.cells
        ]
        for row in rows:
            if self.number(row, len(column.header.cells)) and self.number(row, column.index):
                raise self.error(
                    row, "it has more numbers than there are column names. Do commas also mark decimals?"
                )
        return rows

    def error(self, row: Row, cause: str) -> LabError:
        return LabError(f"{self.path}, line {row.line}: {cause}" + ("" if cause.endswith("?") else "."))

    def _column(self, index: int, header: Row, beneath: Row) -> Column:
        name = header.cells[index]
        if match := _UNIT_IN_NAME.search(name):
            return Column(index, name, match[1] or match[2] or "", header)
        unit = beneath.cell(index).strip("()[] ")
        return Column(index, name, unit if re.fullmatch(r"%|[^\W\d]{1,3}", unit) else "", header)


def read_table(path: Path) -> Table:
    """The rows of a delimited UTF-8 text file or of a workbook's first sheet, without the empty ones."""
    _check_size(path, path.stat().st_size)
    raw_rows = _sheet_rows(path) if zipfile.is_zipfile(path) else _text_rows(path)
    rows = [Row(line, cells) for line, raw in raw_rows if (cells := _tidied(raw))]
    if not rows:
        raise LabError(f"{path} is empty.")
    numbers = (_NUMBER.fullmatch(cell) for row in rows for cell in row.cells)
    marks = {_decimal_mark_of(number) for number in numbers if number} - {None}
    return Table(path, rows, marks.pop() if len(marks) == 1 else None)


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise LabError(f"{path} holds more than {MAX_TABLE_BYTES // 10**6} MB, the limit for a table.")


def _tidied(raw: list[str]) -> tuple[str, ...]:
    cells = [
        unicodedata.normalize("NFKC", cell[:MAX_CELL_CHARACTERS]).replace("−", "-").strip() for cell in raw
    ]
    while cells and not cells[-1]:
        cells.pop()
    return tuple(cells)


def _decimal_mark_of(number: re.Match[str]) -> str | None:
    """The decimal mark that this number proves: 1,234 proves none, and 1,234E-5 or 0,234 the comma."""
    marks = re.findall("[.,]", number[1])
    if not marks or (_GROUPED.fullmatch(number[1]) and not number[2]) or marks.count(marks[-1]) > 1:
        return None
    return str(marks[-1])


def _text_rows(path: Path) -> list[tuple[int, list[str]]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if text.count("\0") > len(text) / 4:
        raise LabError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8) or as .xlsx.")
    lines = text.split("\n")
    # Preambles use separators of their own, so only the lines of numbers have a say.
    numeric = [line for line in lines if re.match(r"[\s\"',;+-]*\d", line)] or list(filter(None, lines))
    separator = next(
        (mark for mark in "\t;," if 2 * sum(mark in line for line in numeric) > len(numeric)), None
    )
    if separator is None:
        return list(enumerate((re.split(r"\s+(?![\s(\[%])", line.strip()) for line in lines), start=1))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise LabError(f"{path}, line {reader.line_num}: this is not a table ({error}).") from error


def _sheet_rows(path: Path) -> list[tuple[int, list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    try:
        with path.open("rb") as file:
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
            rows = islice(sheet.iter_rows(max_col=MAX_SHEET_COLUMNS), MAX_SHEET_ROWS)
            return list(enumerate(([_shown(c.value, c.number_format) for c in row] for row in rows), start=1))
    except (KeyError, IndexError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise LabError(f"{path} is not an .xlsx workbook that can be read ({error}).") from error


def _shown(value: object, number_format: str | None) -> str:
    if isinstance(value, int | float) and "%" in (number_format or ""):
        return f"{value * 100:.15e}%"
    if isinstance(value, float):
        return f"{value:.15e}"
    return "" if value is None else str(value)
