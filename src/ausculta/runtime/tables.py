"""CSV and Parquet output, with escaping against spreadsheet formula injection."""

import re
from pathlib import Path

import pandas as pd

from ausculta.runtime.atomic_io import write_file_atomically

_FORMULA_PATTERN = re.compile(r"(?!-\d+\Z)'*[=+\-@\t\r]")  # A label such as -1 is not a formula.


def escape_cell(cell: object) -> object:
    """Prefix `cell` with an apostrophe if it is a string that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def unescape_cell(cell: str) -> str:
    """Undo `escape_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV text without its index, with `escape_cell` applied to headers and text cells."""
    escaped_table = table.rename(columns=lambda name: str(escape_cell(name)))
    for column in escaped_table.select_dtypes(exclude=["number", "bool"]):
        escaped_table[column] = escaped_table[column].map(escape_cell)
    return escaped_table.to_csv(index=False, lineterminator="\n")


def write_table(table: pd.DataFrame, target: Path) -> None:
    """Atomically write `table` as Parquet if the suffix of `target` is `.parquet`, and otherwise as CSV."""
    with write_file_atomically(target) as temporary_path:
        if target.suffix.lower() == ".parquet":
            table.to_parquet(temporary_path, index=False)
        else:
            temporary_path.write_text(format_csv(table), encoding="utf-8", newline="")
