"""Reads the rows of an xlsx worksheet as the text that a spreadsheet displays."""

import re
from collections.abc import Iterator
from typing import Any

from more_itertools import map_reduce

_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)["']""")


def format_cell_value(value: object) -> str:
    """Return the text of a typed cell, with integral floats as integers so that the id 7 does not become 7.0."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def iterate_sheet_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and cells of each row of a read-only openpyxl sheet.

    A merged cell's value is repeated in every non-empty row of its range, in the first column of the range.
    """
    sheet.reset_dimensions()  # Some programs store a wrong size, which would truncate the rows.
    merged_ranges = _read_merged_ranges(sheet)
    active_ranges: dict[int, tuple[int, str]] = {}
    for row_number, row in enumerate(sheet.iter_rows(), start=1):
        cells = [_format_cell(cell) for cell in row]
        if any(cells):
            active_ranges = {
                index: merged_range for index, merged_range in active_ranges.items() if merged_range[0] >= row_number
            }
            for column_index, (_, value) in active_ranges.items():
                cells += [""] * (column_index + 1 - len(cells))
                cells[column_index] = value
        for column_index, last_row_number in merged_ranges.get(row_number, []):
            if column_index < len(cells):
                active_ranges[column_index] = last_row_number, cells[column_index]
        yield row_number, cells


def _read_merged_ranges(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """Return (first column index, last row number) of each merged range, by its first row number."""
    from openpyxl.worksheet.cell_range import CellRange

    # Read-only mode discards the ranges, and the full mode allocates an object for every cell in every range.
    with sheet._get_source() as source:
        references = _MERGED_RANGE.findall(source.read())
    cell_ranges = (CellRange(reference.decode()) for reference in references)
    return map_reduce(
        cell_ranges,
        lambda merged_range: merged_range.min_row,
        lambda merged_range: (merged_range.min_col - 1, merged_range.max_row),
    )


def _format_cell(cell: Any) -> str:
    """Return the text of `cell` with its zero padding: Excel stores the id 007 as 7 with the format 000."""
    is_zero_padded = isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or "")
    return format_cell_value(cell.value).zfill(len(cell.number_format) if is_zero_padded else 0)
