"""Reads CSV, TSV and xlsx tables, keeping every cell as text."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from ausculta.core.errors import InputError, raise_if_errors
from ausculta.corpus.markers import is_missing_number
from ausculta.corpus.text import MAX_FILE_BYTES, is_possible_speech, normalise_name, read_text, validate_input_file
from ausculta.corpus.workbook import iterate_sheet_rows
from ausculta.runtime.tables import unescape_cell

MAX_ROW_COUNT = 200_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_ROW_COUNT = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_Line = tuple[int, Sequence[str]]
_Rename = Callable[[str], str]


@dataclass(frozen=True)
class Row:
    """One data row of a table."""

    location: str
    """The file and row number, for messages."""
    cells: dict[str, str]
    """The non-empty cells, stripped, by lower-case header."""


@dataclass(frozen=True)
class Table:
    """The normalised column names and the data rows of a table."""

    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    has_decimal_comma: bool = False
    """Whether the file's delimiter implies that a comma in a number is the decimal separator."""

    def get_cells(self, column: str) -> list[str]:
        """Return each row's cell in `column`, or an empty string where it is blank."""
        return [row.cells.get(column, "") for row in self.rows]


def read_table(path: Path, required_columns: Collection[str]) -> Table:
    """Read the table whose header is the first row that has all of the lower-case `required_columns`.

    Raises:
        InputError: If there is no such header, or the file is missing, malformed or too large.
    """
    table = find_table(path, required_columns)
    if table is None:
        raise InputError(
            f"{path}: has no header row with the column {' and '.join(f'`{column}`' for column in required_columns)}"
        )
    return table


def find_table(path: Path, required_columns: Collection[str], *, rename: _Rename = str) -> Table | None:
    """Read a table as `read_table` does, but return None if no header has `required_columns`.

    `rename` maps each header before the comparison with `required_columns`. The table keeps the original headers.
    """
    if path.suffix.lower() == ".xlsx":
        return _find_workbook_table(path, required_columns, rename)
    text = read_text(path)
    candidates = []
    for delimiter in _DELIMITERS:
        if header := _find_header(_iterate_csv_lines(path, text, delimiter, strict=False), required_columns, rename):
            candidates.append((-header[0], len(header[1]), -_DELIMITERS.index(delimiter), delimiter))
    if not candidates:
        return None
    delimiter = max(candidates)[-1]
    lines = _iterate_csv_lines(path, text, delimiter)
    return parse_table_lines(str(path), lines, required_columns, has_decimal_comma=delimiter == ";", rename=rename)


def parse_table_lines(
    name: str,
    lines: Iterable[_Line],
    required_names: Collection[str],
    *,
    has_decimal_comma: bool = False,
    rename: _Rename = str,
) -> Table | None:
    """Parse `(line_number, cells)` pairs into a table, or return None if no header has the `required_names`.

    `name` identifies the table in messages. See `find_table` for `rename`.

    Raises:
        InputError: If a column name repeats, a row is longer than the header, or the row count exceeds the limit.
    """
    lines = iter(lines)
    header = _find_header(lines, required_names, rename)
    if header is None:
        return None
    columns = header[1]
    required_columns = [column for column in columns if rename(column) in required_names]
    # In a header of two rows, the lower row names the columns under each group heading.
    next_lines = list(islice(lines, 1))
    if lower_header := _find_header(iter(next_lines), required_columns, str):
        columns = [
            lower_name or upper_name for upper_name, lower_name in zip_longest(columns, lower_header[1], fillvalue="")
        ]
    else:
        lines = chain(next_lines, lines)
    if duplicate_columns := [column for column, count in Counter(columns).items() if column and count > 1]:
        description = (
            "with the same name" if is_possible_speech(duplicate_columns[0]) else f"named `{duplicate_columns[0]}`"
        )
        raise InputError(f"{name}: has more than one column {description}; rename or remove one")
    rows: list[Row] = []
    ragged_rows = []
    for line_number, line in lines:
        cells = [unescape_cell(cell.strip("\0").strip()) for cell in line]
        if any(cells[len(columns) :]):
            ragged_rows.append(f"row {line_number}")
        non_empty_cells = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}
        if non_empty_cells and not all(
            normalise_name(non_empty_cells.get(column, "")) == column for column in required_columns
        ):
            rows.append(Row(f"{name}, row {line_number}", non_empty_cells))
        if len(rows) > MAX_ROW_COUNT:
            raise InputError(f"{name}: has more than the limit of {MAX_ROW_COUNT:,} rows; split it")
    raise_if_errors(
        f"{name} has rows with more cells than its header. Quote cells that contain the delimiter", ragged_rows
    )
    return Table(tuple(filter(None, columns)), tuple(rows), has_decimal_comma)


def is_number(cell: str) -> bool:
    """Return whether `parse_number` accepts `cell`."""
    return parse_number(cell) is not None


def parse_number(cell: str) -> float | None:
    """Return the value of `cell`, with a comma as a decimal separator, or None if it is not a number."""
    text = _normalise_number_text(cell)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def parse_numeric_column(table: Table, column: str) -> list[float | None]:
    """Return the values of `column`, with None for a missing value. A comma can be the decimal separator.

    Raises:
        InputError: If a cell is not a number, or its separator could be either decimal or a thousands separator.
    """
    cells = list(map(_normalise_number_text, table.get_cells(column)))
    invalid_locations = [
        row.location
        for row, cell in zip(table.rows, cells, strict=True)
        if not (is_number(cell) or is_missing_number(cell))
    ]
    raise_if_errors(f"`{column}` must be a number, or blank, in", invalid_locations)
    # A separator is decimal if any cell has it in a position where it cannot group thousands.
    decimal_separators = {
        separator
        for cell in filter(is_number, cells)
        if not _THOUSANDS.fullmatch(cell)
        for separator in ".,"
        if separator in cell
    }
    decimal_separators = decimal_separators or {"," if table.has_decimal_comma else "."}
    for row, cell in zip(table.rows, cells, strict=True):
        if _THOUSANDS.fullmatch(cell) and cell[-4] not in decimal_separators:
            raise InputError(
                f"{row.location}: `{column}` is {cell}, which could be {cell[:-4]}.{cell[-3:]} or "
                f"{cell[:-4]}{cell[-3:]}; write the column with decimal points and no thousands separator"
            )
    return list(map(parse_number, cells))


def _normalise_number_text(cell: str) -> str:
    return normalise_name(cell).replace("\N{MINUS SIGN}", "-")


def _find_header(
    lines: Iterator[_Line], required_names: Collection[str], rename: _Rename
) -> tuple[int, list[str]] | None:
    for line_number, line in islice(lines, _HEADER_SEARCH_ROW_COUNT):
        names = [normalise_name(unescape_cell(cell)) for cell in line]
        if set(required_names) <= set(map(rename, names)):
            return line_number, names
    return None


def _iterate_csv_lines(path: Path, text: str, delimiter: str, *, strict: bool = True) -> Iterator[_Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for line in reader:
            yield line_number, line
            line_number = reader.line_num + 1
    except csv.Error as error:
        # Without strict mode, an unclosed quote would consume the following rows.
        if strict:
            raise InputError(
                f"{path}, row {line_number}: has an unmatched quotation mark or an oversized cell ({error})"
            ) from error


def _find_workbook_table(path: Path, required_names: Collection[str], rename: _Rename) -> Table | None:
    import openpyxl

    validate_input_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        if uncompressed_bytes > 5 * MAX_FILE_BYTES:
            raise InputError(f"{path}: decompresses to more than the limit of {5 * MAX_FILE_BYTES // 10**6} MB")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            tables = {
                sheet.title: parse_table_lines(str(path), iterate_sheet_rows(sheet), required_names, rename=rename)
                for sheet in sheets
            }
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError):
        # The cause can quote a cell.
        raise InputError(f"{path}: is corrupt, password-protected, or not an xlsx workbook") from None
    matching_tables = {title: table for title, table in tables.items() if table}
    if len(matching_tables) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(matching_tables)} each have the required header; keep or merge into one"
        )
    return next(iter(matching_tables.values()), None)
