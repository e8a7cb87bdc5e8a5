"""Selects the score and covariate columns of a manifest, and normalises their categories and numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from more_itertools import map_reduce

from ausculta.core.errors import InputError
from ausculta.corpus.markers import is_missing_number
from ausculta.corpus.synonyms import find_alias_columns, get_canonical_column, normalise_cell
from ausculta.corpus.table import Row, Table, is_number, parse_numeric_column
from ausculta.corpus.text import format_truncated_list, is_possible_speech, normalise_name
from ausculta.corpus.workbook import format_cell_value

DEFAULT_SCORE_COLUMN = "mmse"
DEFAULT_COVARIATES = ("site", "device", "age", "sex", "education")

CATEGORICAL_COLUMNS = frozenset({"site", "device"})
_TEXT_COLUMNS = ("label", "speaker", "visit")
_SEX_SPELLINGS = {"f": "female", "woman": "female", "m": "male", "man": "male"}


def select_analysis_columns(
    table: Table, score: str | None, covariates: Sequence[str]
) -> tuple[str | None, tuple[str, ...]]:
    """Return the name of the score column (None if it is empty or absent) and of each non-empty covariate column.

    Raises:
        InputError: If `score` or one of `covariates` is not a column of `table`.
    """
    for parameter_name, name in [("score", score), *(("covariates", covariate) for covariate in covariates)]:
        if name is not None and normalise_name(name) not in table.columns:
            headers = format_truncated_list((column for column in table.columns if not is_possible_speech(column)), 30)
            raise InputError(f"`{parameter_name}={name}` is not a column of the manifest. Its columns are: {headers}.")
    non_empty_columns = {column for row in table.rows for column in row.cells}
    score_name = normalise_name(score or DEFAULT_SCORE_COLUMN)
    requested_columns = list(map(normalise_name, covariates))
    # A covariate that is requested by its synonym is tested once, under the requested name.
    aliases = find_alias_columns([row.cells for row in table.rows]) if requested_columns else {}
    replaced_columns = {aliases[name] for name in requested_columns if name in aliases}
    selected_columns = dict.fromkeys([*DEFAULT_COVARIATES, *requested_columns])
    return score_name if score_name in non_empty_columns else None, tuple(
        name for name in selected_columns if name in non_empty_columns - replaced_columns
    )


def normalise_table(table: Table, score: str | None, covariates: Sequence[str]) -> Table:
    """Return `table` with decimal points in numeric columns and one spelling per category.

    Values that differ only in case or whitespace get their most frequent spelling.

    Raises:
        InputError: If the `score` column is not numeric, or a number has an ambiguous separator.
    """
    aliases = find_alias_columns([row.cells for row in table.rows])
    covariates = [aliases.get(column, column) for column in covariates]
    score = aliases.get(score or "", score)
    numeric_columns = {column for column in covariates if _is_numeric_column(table, column)} - {
        *CATEGORICAL_COLUMNS,
        *_TEXT_COLUMNS,
    }
    numeric_columns |= {score} if score else set()
    cells_by_column = {
        column: [format_cell_value(number) for number in parse_numeric_column(table, column)]
        for column in sorted(numeric_columns)
    }
    cells_by_column |= {
        column: _canonicalise_categories(table, column) for column in {*_TEXT_COLUMNS, *covariates} - numeric_columns
    }
    cells_by_column["split"] = [normalise_cell("split", cell) for cell in table.get_cells("split")]
    cells_by_column |= {
        alias: cells_by_column[canonical] for alias, canonical in aliases.items() if canonical in cells_by_column
    }
    rows = []
    for index, row in enumerate(table.rows):
        cells = row.cells | {column: values[index] for column, values in cells_by_column.items()}
        rows.append(Row(row.location, {column: cell for column, cell in cells.items() if cell}))
    return replace(table, rows=tuple(rows))


def describe_mixed_columns(table: Table, covariates: Sequence[str]) -> list[str]:
    """Return a note for each mostly numeric covariate that has non-numeric cells, such as `90+`."""
    notes = []
    for column in sorted(name for name in covariates if get_canonical_column(name) not in CATEGORICAL_COLUMNS):
        non_missing_rows = [row for row in table.rows if not is_missing_number(row.cells.get(column, ""))]
        non_numeric_locations = [row.location for row in non_missing_rows if not is_number(row.cells[column])]
        if 0 < len(non_numeric_locations) < len(non_missing_rows) / 2:
            notes.append(
                f"`{column}` is not a number in: {format_truncated_list(non_numeric_locations, 3)}. "
                "The first number in such a cell is used."
            )
    return notes


def _is_numeric_column(table: Table, column: str) -> bool:
    cells = table.get_cells(column)
    return any(map(is_number, cells)) and all(is_number(cell) or is_missing_number(cell) for cell in cells)


def normalise_sex(cell: str) -> str:
    """Return `female` or `male` for the usual English spellings, and otherwise the normalised `cell`."""
    return _SEX_SPELLINGS.get(normalise_name(cell), normalise_name(cell))


def _canonicalise_categories(table: Table, column: str) -> list[str]:
    cells = table.get_cells(column)
    normalise = normalise_sex if column == "sex" else normalise_name
    counts = Counter(cells)
    spellings = map_reduce(counts, normalise, lambda spelling: (counts[spelling], spelling))
    most_frequent_spellings = {name: max(counted_spellings)[1] for name, counted_spellings in spellings.items()} | {
        "": ""
    }
    return [most_frequent_spellings[normalise(cell)] for cell in cells]
